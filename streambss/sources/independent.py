"""Independent samples of any density. The criterion is then the papers' mutual information."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats, Signal, density
from streambss.numerics.batch import Batch
from streambss.sources.base import Likelihood, Source
from streambss.stages.base import Stiffness

CAPACITY, FIRST = 1 << 16, 1 << 10
HOP_SECONDS, HOP_FRAMES = 3, 127_000  # the longest hop is the shorter of the two
FAINT = 0.2  # the visible share of a curve's errors, below which the curve is open to every bias
# Kernel widths are in standard deviations.
FIRST_WIDTH = 0.33  # smooths over most local minima; a wider one leads the curves of flat sources astray
WIDTH, FAINT_WIDTH = 0.24, 0.28  # suit a Gaussian and 1,000 frames. A faint stage bears less of a kernel's noise
TABLE_WIDTH = 0.15  # for frames that a fit has not seen, which scatter more
LEAST_WIDTH = 0.03  # a discrete source would narrow it without end, and turn the curve into a staircase
NARROWING = 2.5  # the most by which one round narrows it
COEFFICIENTS, PRIOR = 12, 0.7  # of a curve for 1,000 frames
GROWTH = 0.28  # the power of the frames by which both grow: the entropy estimate's pull on the sparse tails does too

Table = tuple[density.Grid, Floats]
"""−log p on a grid."""


@dataclass(frozen=True)
class Independent(Source):
    length, white, firm, growth, tolerance, steps = 32, True, 16_384, 1.0, 0.0, 60
    standard_errors = 2.0  # an error rate of 2%, and far less for a needless parameter, which loses when held out

    @classmethod
    def at(cls, rate: float, channels: int, capacity: int | None) -> Self:
        capacity = capacity or CAPACITY
        first = min(FIRST * max(4, channels) // 4, capacity)
        return cls(capacity, first, int(np.clip(HOP_SECONDS * rate, FIRST, HOP_FRAMES)))

    def stiffness(self, frames: int, visible: float) -> Stiffness:
        growth = (frames / 1000) ** GROWTH
        return Stiffness(int(COEFFICIENTS * growth), PRIOR * growth, 0 if visible < FAINT else 0.05, True)

    def likelihood(self, batch: Batch, spared: NDArray[np.bool_]) -> Likelihood:
        return Entropy(batch.frames)

    def given(self, y: Signal) -> Source:
        tables = []
        for row in y:
            grid, _, _, shares = density.binned(row, density.moments(row)[1] * TABLE_WIDTH / density.BINS_PER_WIDTH)
            # As if four samples had been spread evenly, so that no new one is impossible.
            smooth = (len(row) * density.smoothed(shares) + 4 / len(shares)) / (len(row) + 4)
            tables.append((grid, -np.log(smooth / grid.step)))
        return Tabulated(self.capacity, self.first, self.longest_hop, tables=tuple(tables))


@dataclass(frozen=True, kw_only=True)
class Tabulated(Independent):
    """Samples of known densities, one a channel."""

    tables: tuple[Table, ...]

    def likelihood(self, batch: Batch, spared: NDArray[np.bool_]) -> Likelihood:
        return _Surprise(self, batch.frames)


class _White(Likelihood):
    _score: Signal

    def __init__(self, frames: int) -> None:
        self.usable = np.ones(frames, np.float32)

    def information(self) -> Floats:
        return np.array([score @ score / len(score) for score in self._score], float).clip(1)


class Entropy(_White):
    """The density is estimated anew from each output that is tried, and the gradient allows for that."""

    widths: Floats

    def __call__(self, y: Signal) -> tuple[Floats, Signal]:
        self._score = np.empty_like(y)
        return np.array([y.shape[1] * sum(map(density.entropy, y, self.widths, self._score, strict=True))]), self._score

    def adapt(self, y: Signal, visible: float, before: Likelihood | None) -> bool:
        if not isinstance(before, Entropy):
            self.widths = np.full(len(y), WIDTH if visible < FAINT else FIRST_WIDTH)
            return False
        # The best width for a score falls with the seventh root of the frames, and with the sharpness of the density.
        frames, widths = y.shape[1], before.widths
        suited = (
            (FAINT_WIDTH if visible < FAINT else WIDTH) * (frames / 1000) ** (-1 / 7) / np.sqrt(before.information())
        )
        self.widths = np.maximum(suited, widths / NARROWING).clip(max(LEAST_WIDTH, 2 / frames**0.5))
        return bool((widths < 1.4 * self.widths).all())


class _Surprise(_White):
    def __init__(self, source: Tabulated, frames: int) -> None:
        super().__init__(frames)
        self._tables = source.tables

    def __call__(self, y: Signal) -> tuple[Floats, Signal]:
        costs, self._score = np.zeros(y.shape[1] // Tabulated.length), np.empty_like(y)
        for (grid, table), row, score in zip(self._tables, y, self._score, strict=True):
            density.interpolate(table, *grid.place(row), grid.step, costs, score)
        return costs, self._score
