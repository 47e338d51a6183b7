"""One channel's samples, placed between the edges of its histogram once so that every curve on them is cheap."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import kernel
from streambss.numerics.curve import MAX_KNOTS
from streambss.numerics.independence import Signal


class Cells:
    """A curve on these samples is a table with one value a knot."""

    def __init__(self, samples: Floats, knots: Floats) -> None:
        self.knots = knots
        self._cell, self._part = np.empty(len(samples), np.uint8), np.empty(len(samples), np.float32)
        self.shares = _place(np.ascontiguousarray(samples), knots, self._cell, self._part) / len(samples)
        """The share of the samples in each cell."""

    @cached_property
    def ties(self) -> Floats:
        """The share of the samples that lie on a knot, in each cell."""
        on_knot = np.abs(self._part - 0.5) > 0.499999
        return np.bincount(self._cell[on_knot], minlength=len(self.shares)) / len(on_knot)

    def look_up(self, values: Floats, out: Signal) -> None:
        _look_up(values, self._cell, self._part, out)

    def gather(self, signal: Signal) -> Floats:
        """The transpose of `look_up`: each knot's sum of `signal` over the samples beside it."""
        return _gather(signal, self._cell, self._part, len(self.knots))


@kernel
def _place(samples: Floats, knots: Floats, cell: NDArray[np.uint8], part: Signal) -> Floats:
    edges, counts = np.full(MAX_KNOTS - 1, np.inf), np.zeros(len(knots) - 1)
    for j in range(len(counts)):
        edges[j] = knots[j]
    for n in range(len(samples)):
        cell[n] = 0
    for halving in range(8):  # one halving for all samples at a time, so that their searches overlap
        step = np.uint8(128 >> halving)
        for n in range(len(samples)):
            cell[n] += step * np.uint8(edges[np.uint8(cell[n] + step)] <= samples[n])
    for n in range(len(samples)):
        j = cell[n]
        part[n] = min(max((samples[n] - knots[j]) / (knots[j + 1] - knots[j]), 0.0), 1.0)
        counts[j] += 1
    return counts


@kernel
def _look_up(values: Floats, cell: NDArray[np.uint8], part: Signal, out: Signal) -> None:
    low, rise = np.empty(len(values), np.float32), np.empty(len(values), np.float32)
    for j in range(len(values) - 1):
        low[j], rise[j] = values[j], values[j + 1] - values[j]
    for n in range(len(out)):
        out[n] = low[cell[n]] + part[n] * rise[cell[n]]


@kernel
def _gather(signal: Signal, cell: NDArray[np.uint8], part: Signal, knots: int) -> Floats:
    sums, upper = np.zeros(knots), np.zeros(knots)
    for n in range(len(signal)):
        sums[cell[n]] += signal[n]
        upper[cell[n]] += signal[n] * part[n]
    for j in range(knots - 1):
        sums[j] -= upper[j]
        sums[j + 1] += upper[j]
    return sums
