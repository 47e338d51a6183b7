"""One channel's samples, placed between the knots of a curve once so that every curve on those knots is cheap."""

from collections.abc import Sequence

import numpy as np

from streambss.numerics import Floats, Index, Samples, Signal
from streambss.numerics.compiled import bare_kernel, kernel
from streambss.numerics.curve import Curve, Table, cell_of, find_slots


class Cells:
    """A curve on these samples is a table with one value a knot."""

    def __init__(self, samples: Samples, grid: Curve) -> None:
        self.grid = grid
        self.index, self.part = np.empty(len(samples), np.uint32), np.empty(len(samples), np.float32)
        """Each sample's cell, and its place in that: from 0 to 1, unless it lies beyond the knots."""
        _place(np.ascontiguousarray(samples, float), grid.table, grid.knots, self.index, self.part)  # type: ignore[arg-type]

    def look_up(self, values: Floats, out: Signal) -> None:
        _look_up(values, self.index, self.part, out)

    def sums(self, signal: Signal) -> Floats:
        """(2, cells): the sums of `signal` in each cell, and of `signal` times the place in it."""
        sums = np.zeros((2, len(self.grid.knots) - 1))
        _sum(signal, self.index, self.part, sums)
        return sums


@bare_kernel
def _place(samples: Floats, tables: Sequence[Table], knots: Floats, index: Index, part: Signal) -> None:
    find_slots(tables[0], samples, index)
    for n in range(len(samples)):
        index[n] = cell = cell_of(tables[0], samples[n], index[n])
        low, high = knots[cell], knots[cell + np.uint64(1)]
        part[n] = min(max((samples[n] - low) / (high - low), -1e9), 1e9)


@kernel
def _look_up(values: Floats, index: Index, part: Signal, out: Signal) -> None:
    lows, rises = np.empty(len(values), np.float32), np.empty(len(values), np.float32)
    for cell in range(len(values) - 1):
        lows[cell], rises[cell] = values[cell], values[cell + 1] - values[cell]
    for n in range(len(out)):
        out[n] = lows[index[n]] + part[n] * rises[index[n]]


@bare_kernel
def _sum(signal: Signal, index: Index, part: Signal, sums: Floats) -> None:
    for n in range(len(signal)):
        sums[0, index[n]] += signal[n]
        sums[1, index[n]] += signal[n] * part[n]
