"""g: a rising curve for each channel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from streambss.numerics import Floats, Index, Samples, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.cells import Cells
from streambss.numerics.compiled import Record, Records, bare_kernel
from streambss.numerics.curve import MAX_KNOTS, Curve, Table, cell_of, find_slots
from streambss.numerics.histogram import gaussianizer
from streambss.stages.base import (
    CHUNK,
    LARGEST,
    SPREAD,
    VALUE,
    Saved,
    Stage,
    Stiffness,
    Tangents,
    Term,
    numbers,
    require,
)
from streambss.stages.chain import Chain
from streambss.stages.spline import Spline


@bare_kernel
def bend(table: Table, x: Floats, spread: Floats, cells: Index) -> None:
    """Put `x` through the curve in place, and stretch `spread` by its slope. `cells` is room to work in."""
    if table.count == 1:
        intercept, slope = table.intercepts[0], table.slopes[0]
        for i in range(len(x)):
            x[i] = intercept + slope * x[i]
        for i in range(len(spread)):
            spread[i] *= slope
        return
    find_slots(table, x, cells)
    for i in range(len(x)):
        cells[i] = cell = cell_of(table, x[i], cells[i])
        x[i] = table.intercepts[cell] + table.slopes[cell] * x[i]
    for i in range(len(spread)):
        spread[i] *= table.slopes[cells[i]]


class _State(Record):
    table: Table
    uncertain: int  # whether an earlier stage has given the samples a spread
    cells: Annotated[Index, CHUNK]


@bare_kernel
def _play(states: Sequence[_State], signals: Floats, frames: int) -> None:
    for channel in range(len(states)):
        state, rows = states[channel], signals[channel]
        bend(state.table, rows[VALUE, :frames], rows[SPREAD, : frames * state.uncertain], state.cells[:])


@dataclass(frozen=True, eq=False)
class Curves(Stage):
    curves: tuple[Curve, ...]

    State, play, undoes = _State, _play, "curve"

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls((Curve.identity(),) * channels)

    @classmethod
    def standardising(cls, samples: Floats) -> Self:
        """Straight curves whose outputs have no mean and unit variance."""
        ends = [np.array([row.min(), row.max()]) for row in samples]
        return cls(tuple(Curve(x, (x - row.mean()) / row.std()) for x, row in zip(ends, samples, strict=True)))

    @property
    def is_identity(self) -> bool:
        return all(curve.is_identity for curve in self.curves)

    def extended(self) -> Self:
        return type(self)(tuple(curve.extended() for curve in self.curves))

    def scaled(self, gains: Floats, offsets: Floats) -> Self:
        each = zip(self.curves, gains, offsets, strict=True)
        return type(self)(tuple(Curve(curve.knots, gain * curve.values + offset) for curve, gain, offset in each))

    def towards(self, other: Self, share: float) -> Self:
        """`share` of the way to `other`, on its knots."""
        return type(self)(
            tuple(
                Curve(new.knots, (1 - share) * np.clip(old(new.knots), *new.values[[0, -1]]) + share * new.values)
                for old, new in zip(self.curves, other.curves, strict=True)
            )
        )

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        for channel, curve in enumerate(self.curves):
            states["table"][channel] = curve.table[0]
        states["uncertain"] = chain.stages[0] is not self
        return 0

    def saved(self, channel: int) -> Saved:
        return {"knots": self.curves[channel].knots, "values": self.curves[channel].values}

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        curves = []
        for saved in channels:
            knots = numbers(saved, "knots", 2, MAX_KNOTS)
            values = numbers(saved, "values", len(knots), len(knots))
            require((np.diff(knots) > 0).all() and (np.diff(values) >= 0).all(), "a curve does not rise")
            require((np.diff(values) <= LARGEST**2 * np.diff(knots)).all(), "a curve is absurdly steep")
            curves.append(Curve(knots, values))
        return cls(tuple(curves))

    def apply(self, x: Samples, batch: Batch | None = None) -> Signal:
        """Less any large offset, for which single precision has no room."""
        y = np.empty(x.shape, np.float32)
        for curve, channel, row in zip(self.curves, x, y, strict=True):
            if curve.is_identity:
                row[:] = channel - channel.mean()
            else:
                Cells(channel, curve).look_up(curve.values - min(max(0, curve.values[0]), curve.values[-1]), row)
        return y

    def log_jacobian(self, x: Samples) -> Floats:
        pairs = zip(self.curves, x, strict=True)
        return np.asarray(sum(np.log(curve.slopes + 1e-300)[Cells(row, curve).index] for curve, row in pairs))

    def term(self, x: Samples, batch: Batch, usable: Signal, stiffness: Stiffness) -> Term:
        whole = x is batch.samples and usable.all()
        grids = batch.gaussianizers if whole else [gaussianizer(row[usable > 0]) for row in x]
        each = zip(self.curves, grids, x, strict=True)
        return _Splines([Spline(curve, Cells(row, grid), usable, stiffness) for curve, grid, row in each], x)


class _Splines(Term):
    def __init__(self, splines: list[Spline], x: Samples) -> None:
        self._splines, self._x = splines, x
        self.move(np.concatenate([spline.coefficients for spline in splines]))

    def move(self, point: Floats) -> None:
        self.point = point
        for spline, coefficients in zip(self._splines, point.reshape(len(self._splines), -1), strict=True):
            spline.move(coefficients)

    def forward(self, x: Samples, weights: Signal) -> tuple[Signal, float]:
        y, total = np.empty(x.shape, np.float32), 0.0
        for spline, channel, row in zip(self._splines, x, y, strict=True):
            total += spline.forward(None if x is self._x else channel, weights, row)
        self._x = x
        return y, total

    def backward(self, score: Signal, pieces: int, further: bool) -> tuple[Signal, Floats]:
        pairs = list(zip(self._splines, score, strict=True))
        gradient = np.concatenate([spline.gradient(row, pieces) for spline, row in pairs], 1)
        return np.array([spline.pulled_back(row) for spline, row in pairs]) if further else score, gradient

    def stage(self) -> Curves:
        return Curves(tuple(spline.curve for spline in self._splines))

    def prior(self) -> Floats:
        size = len(self._splines[0].prior)
        prior = np.zeros((len(self.point), len(self.point)))
        for at, spline in zip(range(0, len(prior), size), self._splines, strict=True):
            prior[at : at + size, at : at + size] = spline.prior
        return prior

    def tangents(self, before: Sequence[Tangents], first: int, hessians: Floats) -> Iterable[Tangents]:
        size = len(self._splines[0].prior)
        for channel, (spline, earlier) in enumerate(zip(self._splines, before, strict=True)):
            columns = np.concatenate([earlier.columns, first + channel * size + np.arange(size)])
            values, curvature = spline.tangents(earlier.values, len(hessians))
            hessians[:, columns[:, None], columns] += curvature
            yield Tangents(values, columns)

    def preconditioner(self, information: Floats, visible: Floats) -> tuple[Floats, Floats]:
        hessians = [spline.hessian(*each) for spline, *each in zip(self._splines, information, visible, strict=True)]
        return np.asarray(np.linalg.inv(hessians), float), information
