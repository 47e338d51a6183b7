"""What the update rules work on, and what they make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Self, TypeVar

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.independence import Signal
from streambss.numerics.independence.cells import Cells
from streambss.numerics.independence.stages import Stage

S = TypeVar("S", bound=Stage)

FAINT = 0.2  # of `Fit.visible`: a stage that does so little leaves the curves open to every bias
_MOST_INFORMATION = 40  # a discrete source has more, but then the kernel's width limits the accuracy
_CURVE_PARAMETERS = 40  # what the curves come to, beside the weights


@dataclass(frozen=True, eq=False)
class Batch:
    """A stretch of input, and each channel's Gaussianizing map, on whose knots the curves are fitted."""

    samples: Floats
    gaussianizers: tuple[Curve, ...]

    @property
    def frames(self) -> int:
        return len(self.samples[0])

    @cached_property
    def cells(self) -> list[Cells]:
        return [Cells(row, curve.knots) for row, curve in zip(self.samples, self.gaussianizers, strict=True)]

    @cached_property
    def gaussianized(self) -> Signal:
        return self.look_up([curve.values for curve in self.gaussianizers])

    @property
    def tied(self) -> float:
        """The largest share of a channel's samples that have one value."""
        return max(float(cells.ties.max()) for cells in self.cells)

    def latest(self, frames: int) -> Self:
        return self if frames >= self.frames else replace(self, samples=self.samples[:, -frames:])

    def look_up(self, tables: Sequence[Floats]) -> Signal:
        """The samples through one table a channel, which holds a value for each knot."""
        x = np.empty(self.samples.shape, np.float32)
        for cells, table, row in zip(self.cells, tables, x, strict=True):
            cells.look_up(table, row)
        return x

    def tables(self, curves: Sequence[Curve]) -> list[Floats]:
        return [curve(cells.knots) for curve, cells in zip(curves, self.cells, strict=True)]

    def curves(self, tables: Sequence[Floats]) -> tuple[Curve, ...]:
        return tuple(Curve(cells.knots, table) for cells, table in zip(self.cells, tables, strict=True))


@dataclass(frozen=True, eq=False)
class Fit(Generic[S]):
    """One curve a channel, then the linear stage."""

    curves: tuple[Curve, ...]
    stage: S
    frames: int = 0
    """How many frames it was fitted to: 0 for a start."""
    information: float = 1.0
    """E[ψ²] of the unit-variance outputs, averaged over them: 1 for a Gaussian, more the sharper their density."""
    visible: float = 1.0
    """The share of an error in a curve that shows as dependence: small when the linear stage does little."""
    widths: Floats | None = None
    """The kernel width that suits each output, in standard deviations."""
    cost: float = np.inf
    """The criterion J, in nats a frame."""
    gaussianizers: tuple[Curve, ...] = ()
    """The maps of which the curves are corrections, on the same knots, if they are."""

    @property
    def noise(self) -> float:
        """About the share of an output's power that the error in one parameter adds."""
        return 1 / (self.frames * min(self.information, _MOST_INFORMATION))

    @property
    def error(self) -> float:
        """A generous estimate of the share of an output's power that is error."""
        return (_CURVE_PARAMETERS + 2 * len(self.stage.weights[0])) * self.noise / min(1, 2.5 * self.visible)

    def outputs(self, samples: Floats) -> Signal:
        x = np.empty(samples.shape, np.float32)
        for curve, channel, row in zip(self.curves, samples, x, strict=True):
            Cells(channel, curve.knots).look_up(curve.values, row)
        return self.stage.apply(x)

    def normalised(self, batch: Batch) -> Self:
        """The same on the knots of `batch`, with zero mean and unit variance after the curves and at the outputs."""
        tables = batch.tables(self.curves)
        x = batch.look_up(tables)
        means, deviations = x.mean(1).astype(float), x.std(1).astype(float) + 1e-30
        weights = self.stage.weights * deviations / (self.stage.apply(x).std(1)[:, None] + 1e-30)
        tables = [(table - mean) / deviation for table, mean, deviation in zip(tables, means, deviations, strict=True)]
        return replace(self, curves=batch.curves(tables), stage=self.stage.weighted(weights))

    def towards(self, other: Self, share: float) -> Self:
        """`share` of the way to `other`, on its knots."""
        curves = tuple(
            Curve(new.knots, (1 - share) * np.clip(old(new.knots), *new.values[[0, -1]]) + share * new.values)
            for old, new in zip(self.curves, other.curves, strict=True)
        )
        return replace(other, curves=curves, stage=self.stage.towards(other.stage, share))
