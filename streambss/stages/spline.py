"""A rising curve with few parameters: the log of its slope is a quadratic spline."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from streambss.numerics import Floats, Index, Signal
from streambss.numerics.cells import Cells
from streambss.numerics.compiled import kernel
from streambss.numerics.curve import Curve
from streambss.numerics.density import quadratic
from streambss.stages.base import Stiffness

GENTLE = 0.01  # the squared change of log slope beyond which the prior gives way, so that a knee stays sharp
SUPPORT = 5  # the freedom of a curve falls where its output has a density below the inverse of this
CONCAVITY = 0.3  # the share of the log Jacobian's curvature that a source's own variance does not cancel
_NEIGHBOURS = np.linspace(-0.3, 0.3, 6)[:, None]  # standard deviations over which a density is judged
_BLUR = np.hanning(15)[1:-1]  # cells over which a slope is judged

u64 = np.uint64  # an index that cannot count from the end


@kernel
def basis(places: Floats, size: int) -> tuple[Floats, Index]:
    """`size` quadratic B-splines from 0 to 1, at `places`: (places, size). And the first of the three at each."""
    splines, firsts = np.zeros((len(places), size)), np.empty(len(places), np.uint32)
    for n in range(len(places)):
        place = places[n] * (size - 2)
        firsts[n] = first = int(min(place, size - 3.0)) if place > 0 else 0
        splines[n, first], splines[n, first + 1], splines[n, first + 2] = quadratic(place - first)
    return splines, firsts


class Partials(NamedTuple):
    """How a curve moves with each coefficient. Only three of them, from `firsts` on, change the slope of a cell."""

    values: Floats
    """(knots, coefficients)"""
    log_slopes: Floats
    """(cells, coefficients)"""
    rises: Floats
    firsts: Index


class Spline:
    """The curves near `curve` on the knots of `cells`. Their outputs are centred, and about as large as `curve`'s."""

    def __init__(self, curve: Curve, cells: Cells, weights: Signal, stiffness: Stiffness) -> None:
        self._cells, self._weights, self._counts = cells, weights, cells.sums(weights)[0]
        knots, self._frames = cells.grid.knots, float(self._counts.sum())
        shares, span = self._counts / self._frames, knots[-1] - knots[0]
        self._runs, self._log_span = np.diff(knots) / span, np.log(span)
        self._masses = np.convolve(shares, [0.5, 0.5])
        self._below = self._masses[:-1].cumsum()
        table = np.append(0, self._runs.cumsum()) if curve.is_identity else curve.extended()(knots)
        deviation = np.sqrt(self._masses @ (table - self._masses @ table) ** 2)
        rises = np.maximum(np.diff(table) / deviation, 1e-5 / len(table))
        places, size = _places(shares, self._runs, rises, stiffness.tails), stiffness.coefficients
        self._basis, self._firsts = basis(places, size)

        weighted = (self._counts + 0.05)[:, None] * self._basis
        self._gram = weighted.T @ self._basis
        steps, changes = _differences(size)
        fitted = np.linalg.solve(self._gram + 0.1 * steps.T @ steps, np.log(rises / self._runs) @ weighted)
        self.coefficients = fitted + np.log(deviation * rises.sum() / (self._runs @ np.exp(self._basis @ fitted)))

        self.prior = (stiffness.prior / (GENTLE + (changes @ fitted) ** 2) * changes.T) @ changes
        self._untied = (_untying(cells, weights, shares, rises) if stiffness.untied else 0 * shares) @ self._basis

    def move(self, coefficients: Floats) -> None:
        self.coefficients, self._log_slopes = coefficients, self._basis @ coefficients
        self._rises = self._runs * np.exp(self._log_slopes)
        self._values = self._table(self._rises)
        vars(self).pop("_partials", None)

    def forward(self, x: Floats | None, weights: Signal, out: Signal) -> float:
        """Fill `out` from `x`, or from the same samples as before. Gives the sum of the log slope."""
        if x is not None:
            self._cells = Cells(x, self._cells.grid)
        if x is not None or weights is not self._weights:
            self._weights, self._counts = weights, self._cells.sums(weights)[0]
            self._frames = float(self._counts.sum())
        self._cells.look_up(self._values, out)
        each = self._untied.dot(self.coefficients) - self._log_span
        return float(self._counts.dot(self._log_slopes) + self._frames * each)

    @property
    def curve(self) -> Curve:
        return Curve(self._cells.grid.knots, self._values)

    def gradient(self, score: Signal, pieces: int) -> Floats:
        """A cell's rise lifts all the samples above it, and its own by their places in it."""
        cells, untied = self._cells, self._frames / pieces * self._untied
        if pieces > 1:
            return _sum_tangents(cells.index, cells.part, self._weights, score, self._partials, pieces) - untied
        plain, placed = cells.sums(score)
        passed = np.add.accumulate(plain)
        lifted = passed[-1] * self._below - passed + placed
        return np.asarray((lifted * self._rises - self._counts) @ self._basis - untied)[None]

    def pulled_back(self, score: Signal) -> Signal:
        slopes, bends = self._derivatives()
        return np.asarray(score * slopes[self._cells.index] - self._weights * bends[self._cells.index])

    def tangents(self, earlier: Signal, segments: int) -> tuple[Signal, Floats]:
        """The output's, by the parameters of `earlier` and then its own; and each segment's Jacobian's curvature."""
        cells, weights = self._cells, self._weights
        moves = np.zeros((len(self._values), earlier.shape[1] + len(self.prior)), np.float32)
        moves[:, earlier.shape[1] :] = self._partials.values
        moves = moves.take(cells.index, 0)
        # Only an earlier stage needs these.
        derivatives = self._derivatives() if earlier.shape[1] else np.zeros((2, len(self._rises)))
        return moves, _tangents(cells.index, cells.part, weights, earlier, derivatives, self._partials, moves, segments)

    def hessian(self, information: float, visible: float) -> Floats:
        moves = self._partials.values
        squares = self._frames * (self._masses * moves.T) @ moves
        return np.asarray(visible * (information * squares + self._gram) + self.prior)

    def _table(self, rises: Floats) -> Floats:
        """The values at the knots. Each column of `rises` gives a column."""
        values = np.zeros((len(rises) + 1, *rises.shape[1:]))
        np.add.accumulate(rises, out=values[1:])
        return np.asarray(values - self._masses @ values)

    @cached_property
    def _partials(self) -> Partials:
        return Partials(self._table(self._rises[:, None] * self._basis), self._basis, self._rises, self._firsts)

    def _derivatives(self) -> Floats:
        """In each cell, of the output and of the log slope by the input."""
        runs = np.diff(self._cells.grid.knots)
        bends = np.gradient(self._log_slopes, np.cumsum(runs) - runs / 2) if len(runs) > 1 else np.zeros(1)
        return np.array([self._rises / runs, bends])


@kernel
def _sum_tangents(index: Index, part: Signal, usable: Signal, score: Signal, by: Partials, pieces: int) -> Floats:
    """The coefficients before a sample's own three lift it by all their rise, and those after them not at all."""
    values, log_slopes, rises, firsts = by
    length, size, lowest, highest = len(index) // pieces, values.shape[1], values[0], values[-1]
    sums, entering = np.zeros((pieces, size)), np.zeros(size)
    for piece in range(pieces):
        for n in range(u64(piece * length), u64((piece + 1) * length)):
            cell = index[n]
            tilt = score[n] * part[n] * rises[cell] - usable[n]
            entering[firsts[cell]] += score[n]
            for k in range(3):
                own = u64(firsts[cell] + k)
                sums[piece, own] += score[n] * (values[cell, own] - lowest[own]) + tilt * log_slopes[cell, own]
        above = 0.0
        for j in range(size - 1, -1, -1):
            sums[piece, j] += above * (highest[j] - lowest[j])
            above, entering[j] = above + entering[j], 0
        for j in range(size):
            sums[piece, j] += above * lowest[j]
    return sums


@kernel
def _tangents(
    index: Index, part: Signal, usable: Signal, earlier: Signal, along: Floats, by: Partials, moves: Signal, pieces: int
) -> Floats:
    """Complete `moves`, which hold those of each cell's first value. Gives the scatter of those of the log slope."""
    _, log_slopes, rises, firsts = by
    count, size, length = earlier.shape[1], moves.shape[1], len(index) // pieces
    scatters, sums = np.zeros((pieces, size, size)), np.empty(size)
    for piece in range(pieces):
        scatter, total, sums[:] = scatters[piece], 1e-9, 0
        for n in range(u64(piece * length), u64((piece + 1) * length)):
            cell, square, total = index[n], usable[n] * usable[n], total + usable[n]
            first, bend = firsts[cell], along[1, cell]
            for k in range(3):
                tilt, row = log_slopes[cell, u64(first + k)], u64(count + first + k)
                moves[n, row] += part[n] * rises[cell] * tilt
                sums[row] += square * tilt
                for j in range(k + 1):
                    scatter[row, u64(count + first + j)] += square * tilt * log_slopes[cell, u64(first + j)]
            for i in range(count):
                moves[n, i], tilt = along[0, cell] * earlier[n, i], square * bend * earlier[n, i]
                sums[i] += tilt
                for j in range(i + 1):
                    scatter[i, j] += tilt * bend * earlier[n, j]
                for k in range(3):
                    scatter[count + first + k, i] += tilt * log_slopes[cell, first + k]
        for i in range(size):
            for j in range(i + 1):
                scatter[i, j] = scatter[j, i] = CONCAVITY * (scatter[i, j] - sums[i] * sums[j] / total)
    return scatters


@cache
def _differences(size: int) -> tuple[Floats, Floats]:
    """The matrices that give the first differences of so many coefficients, and the first and second."""
    steps = np.diff(np.eye(size), axis=0)
    return steps, np.concatenate([steps, np.diff(steps, axis=0)])


def _untying(cells: Cells, weights: Signal, shares: Floats, rises: Floats) -> Floats:
    """The shares that move between cells when samples of one value are spread over their surroundings.

    Steepening the curve at a tie would cost no entropy, and so would go on without end.
    """
    x = np.append(0, np.cumsum(rises))

    def spread(masses: Floats) -> Floats:
        below: Floats = np.interp(x + _NEIGHBOURS, x, np.append(0, np.cumsum(masses))).mean(0)
        return np.diff(below)

    if not (excess := np.maximum(shares - 2 * spread(shares), 0)).any():
        return excess
    at = np.flatnonzero(np.abs(cells.part - 0.5) > 0.499999)
    tied = np.minimum(excess, np.bincount(cells.index[at], weights[at], len(shares)) / weights.sum())
    rewards = shares - tied + spread(tied)
    return np.asarray(rewards / rewards.sum() - shares)


def _places(shares: Floats, runs: Floats, rises: Floats, tails: float) -> Floats:
    """Each cell's place from 0 to 1 on the spline's axis, which stretches where the curve needs freedom.

    That is where it has samples, where it climbs and where its slope changes, but less so far out in the tails.
    """
    supported = np.minimum(1, tails + SUPPORT * shares / rises)
    slopes = np.convolve(rises, _BLUR) / np.convolve(runs, _BLUR)
    bends = supported * np.abs(np.diff(np.log(slopes[len(_BLUR) // 2 :][: len(runs) + 1])))
    lengths = shares + supported * rises / (supported @ rises) + bends / (bends.sum() + 2)
    return np.asarray((np.cumsum(lengths) - lengths / 2) / lengths.sum())
