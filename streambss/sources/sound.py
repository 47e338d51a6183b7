"""Sound: in each segment an autoregression of its own, whose residual r has a drifting variance.

cost = Σ ½ log v[n],   v = the local mean of r²
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats, Integers, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import Record, aligned, bare_kernel, kernel
from streambss.sources.base import Likelihood, Source
from streambss.stages.base import Stiffness

ORDER = 16  # 12 costs 2 dB, and 24 gains nothing
PREDICTED = 256
LENGTH = ORDER + PREDICTED
TERMS = ORDER + 2  # of a segment's regression: the past samples, a constant, and the predicted sample
# Frames are skipped, with no filter, down to about this rate. A curve still holds exactly, and aliasing fills a
# top band that would otherwise hold only the recorder's noise, which pulls the curve towards the identity.
RATE = 14_000
REACH = 5  # samples on each side over which the variance is tracked; a voice's varies within a pitch period
FLOOR = 1e-4  # of the segment's mean variance, so that no lucky run of samples outweighs the rest
STEADY = 0.03  # the share of the cost that takes the variance as constant, which keeps a curve's ends from soaring
MIN_USABLE = 3 * ORDER  # predictions, below which a segment's own filter would fit anything
CAPACITY = 96 * LENGTH  # more gains nothing: what is left is bias
STIFFNESS = Stiffness(coefficients=24, prior=0.2, tails=1.0, untied=False)

f32, u64 = np.float32, np.uint64


@dataclass(frozen=True)
class Sound(Source):
    length, white, firm, growth, tolerance, steps = LENGTH, False, 128 * LENGTH, 0.5, 5e-5, 5
    standard_errors = 1.5  # attacks scatter the leads widely, and the floors are calibrated with this

    @classmethod
    def at(cls, rate: float, capacity: int) -> Self:
        stride = min(max(1, round(rate / RATE)), 16)
        return cls(max(capacity, 8 * LENGTH), 8 * LENGTH, 64 * LENGTH * stride, stride)

    def stiffness(self, frames: int, visible: float) -> Stiffness:
        return STIFFNESS

    def likelihood(self, batch: Batch, spared: NDArray[np.bool_]) -> Likelihood:
        return Autoregressions(batch, spared)


class Autoregressions(Likelihood):
    """Each call takes every segment's filter one step of reweighted least squares further.

    It counts the frames that can be predicted from known ones, less any that only repeat them.
    """

    def __init__(self, batch: Batch, spared: NDArray[np.bool_]) -> None:
        repeats = (batch.samples[:, 1:] == batch.samples[:, :-1]).all(0)
        known = spared & ~np.append([False] * 2, repeats[1:] & repeats[:-1])
        self._marks, self._orders = np.zeros((len(batch), LENGTH), np.float32), np.zeros(len(batch), int)
        _mark_usable(known.reshape(-1, LENGTH), self._marks, self._orders)
        self.usable = self._marks.ravel()
        self._weights = aligned((len(batch.samples), len(batch), PREDICTED), float)
        self._room: Any = aligned((1,), _Room.dtype)
        self._weights[:], self._room["series"] = self._marks[:, ORDER:], 1

    def adapt(self, y: Signal, visible: float, before: Likelihood | None) -> bool:
        if before is not self:
            self(y)
        return True

    def __call__(self, y: Signal) -> tuple[Floats, Signal]:
        self._y = y = y.reshape(len(y), -1, LENGTH)
        costs, score = np.zeros(len(self._marks)), np.zeros(y.shape, np.float32)
        for channel in range(len(y)):
            _examine(y[channel], self._marks, self._orders, self._weights[channel], costs, score[channel], self._room)
        self._costs = costs
        return costs, score.reshape(len(y), -1)

    def prediction_gain(self) -> float:
        """Of the last output, in nats a sample."""
        counts = self._marks.sum(1)
        return float((counts @ np.log(self._y.var(2, float) + 1e-300).sum(0) / 2 - self._costs.sum()) / counts.sum())

    def curvature(self, channel: int, tangents: Signal) -> Floats:
        out = np.zeros((len(self._marks), tangents.shape[1], tangents.shape[1]))
        _curvature(self._y[channel], self._marks, self._orders, self._weights[channel], tangents, out, self._room)
        return out


class _Room(Record):
    """To work on one segment. Its sizes are fixed, so the compiler unrolls the loops over lags."""

    series: Annotated[Floats, LENGTH + PREDICTED]  # the segment, and then ones for the constant term
    rows: Annotated[Floats, 3, PREDICTED]  # weighted terms
    residual: Annotated[Floats, PREDICTED]
    padded: Annotated[Floats, ORDER + PREDICTED + ORDER]  # with zeros
    shares: Annotated[Floats, PREDICTED]
    local: Annotated[Floats, PREDICTED]
    factor: Annotated[Floats, TERMS, TERMS]  # Cholesky's of the terms' Gram matrix, mirrored, its diagonal inverted
    taps: Annotated[Floats, TERMS]  # which turn the terms into the residual


@bare_kernel
def _mark_usable(known: NDArray[np.bool_], usable: Signal, orders: Integers) -> None:
    """Between clipped samples the order is halved, down to 4, until a third of a segment can be predicted."""
    for k in range(len(known)):
        order, count = 2 * ORDER, 0
        while 3 * count < PREDICTED and order > 4:
            order, count, run = order // 2, 0, 0
            for i in range(LENGTH):
                run = run + 1 if known[k, i] else 0
                usable[k, i] = i >= ORDER and run > order
                count += i >= ORDER and run > order
        orders[k] = order
        for i in range(LENGTH if count < MIN_USABLE else 0):
            usable[k, i] = 0


@bare_kernel
def _examine(
    y: Signal, usable: Signal, orders: Integers, weights: Floats, costs: Floats, score: Signal, rooms: Sequence[_Room]
) -> None:
    room = rooms[0]
    series, taps, padded = room.series, room.taps, room.padded
    for k in range(len(y)):
        scale = _regress(room, y[k], usable[k], orders[k], weights[k])
        if not scale:
            continue
        for n in range(PREDICTED):
            total = taps[ORDER] + series[ORDER + n]
            for lag in range(ORDER):
                total += taps[lag] * series[u64(lag + n)]
            score[k, n] = total  # for now, since a loop that wrote beside the taps would not vectorise
        for n in range(PREDICTED):
            room.residual[n], padded[ORDER + n] = score[k, n], scale * weights[k, n] * score[k, n]
        for i in range(LENGTH):
            total = padded[i]
            for lag in range(ORDER):
                total += taps[lag] * padded[u64(ORDER - lag + i)]
            score[k, i] = total
        costs[k] += _track(room, usable[k, ORDER:], weights[k])


@kernel
def _curvature(
    y: Signal, usable: Signal, orders: Integers, weights: Floats, tangents: Signal, out: Floats, rooms: Sequence[_Room]
) -> None:
    """The Gram matrix of the filtered and weighted tangents, less all that the segment's own filter could absorb."""
    room, size = rooms[0], tangents.shape[1]
    filtered, terms = np.empty((PREDICTED, size), np.float32), np.empty((TERMS, PREDICTED), np.float32)
    taps, factor, shared = room.taps, room.factor, np.empty((TERMS, size))
    flat, moves = filtered.reshape(-1), tangents.reshape(-1)
    for k in range(len(y)):
        scale = _regress(room, y[k], usable[k], orders[k], weights[k])
        if not scale:
            continue
        past = moves[(k * LENGTH + ORDER) * size :]
        for i in range(len(flat)):
            flat[i] = past[i]
        for lag in range(0, ORDER, 4):  # four a pass quarter the stores
            a, b, c, d = f32(taps[lag]), f32(taps[lag + 1]), f32(taps[lag + 2]), f32(taps[lag + 3])
            past = moves[(k * LENGTH + lag) * size :]
            second, third, fourth = past[size:], past[2 * size :], past[3 * size :]
            for i in range(len(flat)):
                flat[i] += a * past[i] + b * second[i] + c * third[i] + d * fourth[i]
        for n in range(PREDICTED):
            room.local[n] = np.sqrt(weights[k, n])
        for term in range(TERMS):
            first, used = _first(term), term >= ORDER - orders[k]
            for n in range(PREDICTED):
                terms[term, n] = used * room.local[n] * room.series[first + u64(n)]
        for n in range(PREDICTED):
            root = terms[ORDER, n]
            for j in range(size):
                filtered[n, j] *= root
        gram, products = np.dot(filtered.T, filtered), np.dot(terms, filtered)
        for i in range(TERMS):
            for j in range(size):
                shared[i, j] = products[i, j] * factor[i, i]
            for before in range(i):
                share = factor[i, before] * factor[i, i]
                for j in range(size):
                    shared[i, j] -= share * shared[before, j]
        absorbed = np.dot(shared.T, shared)
        for i in range(size):
            gram[i, i] *= 1 + 1e-4  # so that rounding in single precision leaves it definite
            for j in range(size):
                out[k, i, j] = scale * (gram[i, j] - absorbed[i, j])


@bare_kernel
def _regress(room: _Room, y: Signal, usable: Signal, order: int, weights: Floats) -> float:
    """Weighted least squares. Gives the count of predictions over the weighted sum of their squared errors."""
    count, factor, taps = f32(0), room.factor, room.taps
    for n in range(LENGTH):
        count += usable[n]
    if not count:
        return 0.0
    level = np.float64(y[ORDER])  # an offset would only spoil the conditioning
    for n in range(LENGTH):
        room.series[n] = y[n] - level
    _gram(room, weights, ORDER - order)
    least = room.local
    for j in range(TERMS):  # so that, unlike LAPACK's, this Cholesky takes a singular matrix, as a pure tone gives
        least[j] = 1e-10 * factor[j, j] + 1e-100
    for j in range(TERMS):
        factor[j, j] = scale = 1 / np.sqrt(max(factor[j, j], 0.0) + least[j])
        for i in range(j + 1, TERMS):
            factor[i, j] = factor[j, i] = factor[i, j] * scale
        for i in range(j + 1, TERMS):
            share = factor[i, j]
            for k in range(u64(j + 1), u64(i + 1)):
                factor[i, k] -= share * factor[j, k]
    taps[-1] = 1.0
    for i in range(TERMS - 2, -1, -1):
        total = 0.0
        for j in range(u64(i + 1), u64(TERMS)):
            total += factor[i, j] * taps[j]
        taps[i] = -total * factor[i, i]
    return float(count * factor[-1, -1] ** 2)


@bare_kernel
def _first(term: int) -> np.uint64:
    """Where a term begins in the series."""
    return u64(LENGTH if term == ORDER else min(term, ORDER))


@bare_kernel
def _gram(room: _Room, weights: Floats, unused: int) -> None:
    """The lower triangle of the terms' Gram matrix, three rows by three at a time, so that a load serves three sums."""
    x, gram = room.series, room.factor
    for i in range(0, TERMS, 3):
        for n in range(PREDICTED):
            for row in range(3):
                room.rows[row, n] = weights[n] * x[_first(i + row) + u64(n)]
        for j in range(0, i + 3, 3):
            a = b = c = d = e = f = g = h = k = 0.0
            one, two, three = _first(j), _first(j + 1), _first(j + 2)
            for n in range(u64(PREDICTED)):
                upper, middle, lower = room.rows[0, n], room.rows[1, n], room.rows[2, n]
                a, b, c = a + upper * x[one + n], b + middle * x[one + n], c + lower * x[one + n]
                d, e, f = d + upper * x[two + n], e + middle * x[two + n], f + lower * x[two + n]
                g, h, k = g + upper * x[three + n], h + middle * x[three + n], k + lower * x[three + n]
            gram[i, j], gram[i + 1, j], gram[i + 2, j] = a, b, c
            gram[i, j + 1], gram[i + 1, j + 1], gram[i + 2, j + 1] = d, e, f
            gram[i, j + 2], gram[i + 1, j + 2], gram[i + 2, j + 2] = g, h, k
    for j in range(unused):
        for i in range(TERMS):
            gram[i, j] = 0


@bare_kernel
def _track(room: _Room, usable: Signal, weights: Floats) -> float:
    """Σ ½ log v. `weights` become twice the derivative of that sum by each r²."""
    padded, shares, local = room.padded, room.shares, room.local
    count = energy = squares = precision = logs = 0.0
    for n in range(PREDICTED):
        padded[ORDER + n] = usable[n]
        count += usable[n]
        squares += usable[n] * room.series[ORDER + n] ** 2
    for n in range(PREDICTED):
        shares[n] = 1 / max(_near(padded, n), 1.0)
    for n in range(PREDICTED):
        padded[ORDER + n] = usable[n] * room.residual[n] ** 2
        energy += padded[ORDER + n]
    floor = (FLOOR * energy + 1e-11 * squares) / count + 1e-30
    overall = energy / count + floor
    for n in range(PREDICTED):
        local[n] = (_near(padded, n) * shares[n] + floor) * (1 / overall) if usable[n] else 1.0
    for n in range(PREDICTED):
        inverse = usable[n] / local[n]
        padded[ORDER + n], precision = inverse * shares[n], precision + inverse
    for n in range(16):  # a logarithm costs as much as all the rest, so products share one
        product = 1.0
        for i in range(0, PREDICTED, 16):
            product *= local[n + i]
        shares[n] = product
    for n in range(16):
        logs += np.log(shares[n])
    least = FLOOR * precision / count + STEADY / (1 - STEADY)
    for n in range(PREDICTED):
        weights[n] = usable[n] * (_near(padded, n) + least) * ((1 - STEADY) / overall)
    return float(0.5 * ((1 - STEADY) * logs + count * np.log(overall)))


@bare_kernel
def _near(padded: Floats, n: int) -> float:
    """The sum within reach of prediction `n`."""
    total = 0.0
    for i in range(ORDER - REACH, ORDER + REACH + 1):
        total += padded[u64(n + i)]
    return total
