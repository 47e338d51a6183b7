"""A rising curve with few parameters: the log of its slope is a quadratic spline."""

from functools import cached_property

import numpy as np

from streambss.numerics import Floats, Signal
from streambss.numerics.cells import Cells, Index
from streambss.numerics.compiled import bare_kernel
from streambss.numerics.curve import Curve
from streambss.stages.base import Stiffness

GENTLE = 0.01  # the squared change of log slope beyond which the prior gives way, so that a knee stays sharp
SUPPORT = 5  # the freedom of a curve falls where its output has a density below the inverse of this
CONCAVITY = 0.3  # the share of the log Jacobian's curvature that a source's own variance does not cancel
_NEIGHBOURS = np.linspace(-0.3, 0.3, 6)[:, None]  # standard deviations over which a density is judged
_BLUR = np.hanning(15)[1:-1]  # cells over which a slope is judged


def basis(places: Floats, size: int) -> Floats:
    """`size` quadratic B-splines, evenly spread from 0 to 1, at each of `places`: (places, size)."""
    distance = np.abs(places[:, None] * (size - 2) + 0.5 - np.arange(size))
    return np.asarray((np.maximum(1.5 - distance, 0) ** 2 - 3 * np.maximum(0.5 - distance, 0) ** 2) / 2)


class Spline:
    """The curves near `curve` on the knots of `cells`. Their outputs are centred, and about as large as `curve`'s."""

    def __init__(self, curve: Curve, cells: Cells, weights: Signal, stiffness: Stiffness) -> None:
        self._cells, self._weights, self._counts = cells, weights, cells.sums(weights)[0]
        knots, self._frames = cells.grid.knots, float(self._counts.sum())
        shares, self._runs = self._counts / self._frames, np.diff(knots) / np.ptp(knots)
        self._masses = np.convolve(shares, [0.5, 0.5])
        self._below = self._masses[:-1].cumsum()
        table = np.append(0, self._runs.cumsum()) if curve.is_identity else curve.extended()(knots)
        deviation = np.sqrt(self._masses @ (table - self._masses @ table) ** 2)
        rises = np.maximum(np.diff(table) / deviation, 1e-5 / len(table))
        self._basis = basis(_places(shares, self._runs, rises, stiffness.tails), stiffness.coefficients)

        weighted = (self._counts + 0.05)[:, None] * self._basis
        self._gram = weighted.T @ self._basis
        steps = np.diff(np.eye(stiffness.coefficients), axis=0)
        fitted = np.linalg.solve(self._gram + 0.1 * steps.T @ steps, np.log(rises / self._runs) @ weighted)
        self.coefficients = fitted + np.log(deviation * rises.sum() / (self._runs @ np.exp(self._basis @ fitted)))

        changes = np.concatenate([steps, np.diff(steps, axis=0)])
        self.prior = (stiffness.prior / (GENTLE + (changes @ fitted) ** 2) * changes.T) @ changes
        self._untied = _untying(cells, weights, shares, rises) if stiffness.untied else 0 * shares
        self._log_span = np.log(np.ptp(knots))

    def move(self, coefficients: Floats) -> None:
        self.coefficients, self._log_slopes = coefficients, self._basis @ coefficients
        self._rises = self._runs * np.exp(self._log_slopes)
        self._values = self._table(self._rises)
        vars(self).pop("_tables", None)

    def forward(self, x: Floats | None, weights: Signal, out: Signal) -> float:
        """Fill `out` from `x`, or from the same samples as before. Gives the sum of the log slope."""
        if x is not None:
            self._cells = Cells(x, self._cells.grid)
        if x is not None or weights is not self._weights:
            self._weights, self._counts = weights, self._cells.sums(weights)[0]
            self._frames = float(self._counts.sum())
        self._cells.look_up(self._values, out)
        return float((self._counts + self._frames * self._untied) @ self._log_slopes - self._frames * self._log_span)

    @property
    def curve(self) -> Curve:
        return Curve(self._cells.grid.knots, self._values)

    def gradient(self, score: Signal, pieces: int) -> Floats:
        """A cell's rise lifts all the samples above it, and its own by their places in it."""
        untied = self._frames / pieces * self._untied @ self._basis
        if pieces > 1:
            sums = np.zeros((pieces, len(untied)), np.float32)
            _sum_tangents(self._cells.index, self._cells.part, self._weights, score, self._tables, sums)
            return np.asarray(sums - untied)
        plain, placed = self._cells.sums(score)
        lifted = plain.sum() * self._below - plain.cumsum() + placed
        return np.asarray((lifted * self._rises - self._counts) @ self._basis - untied)[None]

    def pulled_back(self, score: Signal) -> Signal:
        slopes, bends = self._derivatives()
        return np.asarray(score * slopes[self._cells.index] - self._weights * bends[self._cells.index])

    def tangents(self, earlier: Signal, segments: int) -> tuple[Signal, Floats]:
        """The output's, by the parameters of `earlier` and then its own; and each segment's Jacobian's curvature."""
        cells, tables = self._cells, self._tables
        moves, tilts = np.empty((2, len(earlier), earlier.shape[1] + len(self.prior)), np.float32)
        slopes, bends = self._derivatives()
        _tangents(cells.index, cells.part, self._weights, earlier, slopes, bends, tables, moves, tilts)
        tilts, weights = tilts.reshape(segments, -1, tilts.shape[1]), self._weights.reshape(segments, 1, -1)
        sums = weights @ tilts
        return moves, CONCAVITY * (tilts.mT @ tilts - sums.mT @ sums / (weights.sum(2, keepdims=True) + 1e-9))

    def hessian(self, information: float, visible: float) -> Floats:
        moves = self._table(self._rises[:, None] * self._basis)
        squares = self._frames * (self._masses * moves.T) @ moves
        return np.asarray(visible * (information * squares + self._gram) + self.prior)

    def _table(self, rises: Floats) -> Floats:
        """The values at the knots. Each column of `rises` gives a column."""
        values = np.zeros((len(rises) + 1, *rises.shape[1:]))
        rises.cumsum(0, out=values[1:])
        return np.asarray(values - self._masses @ values)

    @cached_property
    def _tables(self) -> Signal:
        """By each coefficient, in each cell: the derivative of its first value, its rise and its log slope."""
        own = self._rises[:, None] * self._basis
        return np.array([self._table(own)[:-1], own, self._basis], np.float32)

    def _derivatives(self) -> Floats:
        """In each cell, of the output and of the log slope by the input."""
        runs = np.diff(self._cells.grid.knots)
        bends = np.gradient(self._log_slopes, np.cumsum(runs) - runs / 2) if len(runs) > 1 else np.zeros(1)
        return np.array([self._rises / runs, bends])


@bare_kernel
def _sum_tangents(index: Index, part: Signal, usable: Signal, score: Signal, tables: Signal, sums: Signal) -> None:
    length = len(index) // len(sums)
    for piece in range(len(sums)):
        total = sums[piece]
        for n in range(piece * length, (piece + 1) * length):
            values, rises, tilts = tables[0, index[n]], tables[1, index[n]], tables[2, index[n]]
            for j in range(len(total)):
                total[j] += score[n] * (values[j] + part[n] * rises[j]) - usable[n] * tilts[j]


@bare_kernel
def _tangents(
    index: Index,
    part: Signal,
    usable: Signal,
    earlier: Signal,
    slopes: Floats,
    bends: Floats,
    tables: Signal,
    moves: Signal,
    tilts: Signal,
) -> None:
    count = earlier.shape[1]
    for n in range(len(index)):
        cell, move, tilt = index[n], moves[n, count:], tilts[n, count:]
        for j in range(count):
            moves[n, j], tilts[n, j] = slopes[cell] * earlier[n, j], usable[n] * bends[cell] * earlier[n, j]
        for j in range(len(move)):
            move[j], tilt[j] = tables[0, cell, j] + part[n] * tables[1, cell, j], usable[n] * tables[2, cell, j]


def _untying(cells: Cells, weights: Signal, shares: Floats, rises: Floats) -> Floats:
    """The shares that move between cells when samples of one value are spread over their surroundings.

    Steepening the curve at a tie would cost no entropy, and so would go on without end.
    """
    x = np.append(0, np.cumsum(rises))

    def spread(masses: Floats) -> Floats:
        below: Floats = np.interp(x + _NEIGHBOURS, x, np.append(0, np.cumsum(masses))).mean(0)
        return np.diff(below)

    ties = cells.sums(weights * (np.abs(cells.part - 0.5) > 0.499999))[0] / weights.sum()
    tied = np.clip(shares - 2 * spread(shares), 0, ties)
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
