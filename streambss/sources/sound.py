"""Sound: in each segment an autoregression of its own, whose residual r has a drifting variance.

cost = Σ ½ log v[n],   v = the local mean of r²
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats, Integers, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import bare_kernel, kernel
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

f32 = np.float32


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
        self._weights = np.tile(self._marks[:, ORDER:].astype(float), (len(batch.samples), 1, 1))

    def adapt(self, y: Signal, visible: float, before: Likelihood | None) -> bool:
        if before is not self:
            self(y)
        return True

    def __call__(self, y: Signal) -> tuple[Floats, Signal]:
        self._y = y = y.reshape(len(y), -1, LENGTH)
        costs, score = np.zeros(len(self._marks)), np.zeros_like(y)
        for channel in range(len(y)):
            _examine(y[channel], self._marks, self._orders, self._weights[channel], costs, score[channel])
        self._costs = costs
        return costs, score.reshape(len(y), -1)

    def prediction_gain(self) -> float:
        """Of the last output, in nats a sample."""
        counts = self._marks.sum(1)
        return float((counts @ np.log(self._y.var(2, float) + 1e-300).sum(0) / 2 - self._costs.sum()) / counts.sum())

    def curvature(self, channel: int, tangents: Signal) -> Floats:
        return _curvature(self._y[channel], self._marks, self._orders, self._weights[channel], tangents)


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


@kernel
def _examine(y: Signal, usable: Signal, orders: Integers, weights: Floats, costs: Floats, score: Signal) -> None:
    terms, factor, taps = np.empty((TERMS, PREDICTED)), np.empty((TERMS, TERMS)), np.empty(TERMS)
    residual = np.empty(PREDICTED)
    for k in range(len(y)):
        count = _regress(y[k], usable[k], orders[k], weights[k], terms, factor, taps)
        if not count:
            continue
        for n in range(PREDICTED):
            residual[n] = taps[ORDER] + y[k, ORDER + n] - y[k, ORDER]
        for lag in range(ORDER):
            for n in range(PREDICTED):
                residual[n] += taps[lag] * (np.float64(y[k, lag + n]) - y[k, ORDER])
        scale = count / factor[-1, -1] ** 2
        pull = terms[0]
        for n in range(PREDICTED):
            pull[n] = scale * weights[k, n] * residual[n]
        total = terms[1:3].reshape(-1)
        for i in range(LENGTH):
            total[i] = 0
        for lag in range(ORDER + 1):
            tap, row = taps[lag + (lag == ORDER)], total[lag:]
            for n in range(PREDICTED):
                row[n] += tap * pull[n]
        for i in range(LENGTH):
            score[k, i] = total[i]
        costs[k] += _track(residual, usable[k, ORDER:], y[k, ORDER:], weights[k])


@kernel
def _curvature(y: Signal, usable: Signal, orders: Integers, weights: Floats, tangents: Signal) -> Floats:
    """The Gram matrix of the filtered and weighted tangents, less all that the segment's own filter could absorb."""
    size = tangents.shape[1]
    terms, factor, taps = np.empty((TERMS, PREDICTED)), np.empty((TERMS, TERMS)), np.empty(TERMS)
    hessians, shared = np.zeros((len(y), size, size)), np.empty((TERMS, size))
    filtered, singles = np.empty((PREDICTED, size), np.float32), np.empty((TERMS, PREDICTED), np.float32)
    flat, moves = filtered.reshape(-1), tangents.reshape(-1)
    for k in range(len(y)):
        count = _regress(y[k], usable[k], orders[k], weights[k], terms, factor, taps)
        if not count:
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
        for term in range(TERMS):
            for n in range(PREDICTED):
                singles[term, n] = terms[term, n]
        for n in range(PREDICTED):
            for j in range(size):
                filtered[n, j] *= singles[ORDER, n]
        gram, products = np.dot(filtered.T, filtered), np.dot(singles, filtered)
        for i in range(TERMS):
            for j in range(size):
                shared[i, j] = products[i, j]
            for before in range(i):
                for j in range(size):
                    shared[i, j] -= factor[i, before] * shared[before, j]
            for j in range(size):
                shared[i, j] /= factor[i, i]
        absorbed, scale = np.dot(shared.T, shared), count / factor[-1, -1] ** 2
        for i in range(size):
            gram[i, i] *= 1 + 1e-4  # so that rounding in single precision leaves it definite
            for j in range(size):
                hessians[k, i, j] = scale * (gram[i, j] - absorbed[i, j])
    return hessians


@bare_kernel
def _regress(
    y: Signal, usable: Signal, order: int, weights: Floats, terms: Floats, factor: Floats, taps: Floats
) -> float:
    """Weighted least squares: `taps` turn the terms into the residual, and `factor` is their Gram matrix's Cholesky.

    Gives the count of predictions.
    """
    count = 0.0
    for n in range(PREDICTED):
        count += usable[ORDER + n]
    if not count:
        return 0.0
    root, level = terms[ORDER], np.float64(y[ORDER])  # an offset would only spoil the conditioning
    for n in range(PREDICTED):
        root[n] = np.sqrt(weights[n])
    for lag in range(ORDER + 1):
        row, past, used = terms[lag + (lag == ORDER)], y[lag:], 1.0 if lag >= ORDER - order else 0.0
        for n in range(PREDICTED):
            row[n] = used * root[n] * (past[n] - level)
    _gram(terms, factor)
    for i in range(TERMS):  # unlike LAPACK's, this Cholesky takes a singular matrix, as a pure tone gives
        least = 1e-10 * factor[i, i] + 1e-100
        for j in range(i + 1):
            total = factor[i, j]
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            factor[i, j] = total / factor[j, j] if j < i else np.sqrt(max(total, 0.0) + least)
    taps[-1] = 1.0
    for i in range(TERMS - 2, -1, -1):
        total = 0.0
        for j in range(i + 1, TERMS):
            total += factor[j, i] * taps[j]
        taps[i] = -total / factor[i, i]
    return count


@bare_kernel
def _gram(terms: Floats, gram: Floats) -> None:
    """The lower triangle of `terms @ terms.T`, three rows by three at a time, so that each load serves three sums."""
    for i in range(0, TERMS, 3):
        for j in range(0, i + 3, 3):
            a = b = c = d = e = f = g = h = k = 0.0
            for n in range(PREDICTED):
                upper, middle, lower = terms[i, n], terms[i + 1, n], terms[i + 2, n]
                a, b, c = a + upper * terms[j, n], b + middle * terms[j, n], c + lower * terms[j, n]
                d, e, f = d + upper * terms[j + 1, n], e + middle * terms[j + 1, n], f + lower * terms[j + 1, n]
                g, h, k = g + upper * terms[j + 2, n], h + middle * terms[j + 2, n], k + lower * terms[j + 2, n]
            gram[i, j], gram[i + 1, j], gram[i + 2, j] = a, b, c
            gram[i, j + 1], gram[i + 1, j + 1], gram[i + 2, j + 1] = d, e, f
            gram[i, j + 2], gram[i + 1, j + 2], gram[i + 2, j + 2] = g, h, k


@kernel
def _track(residual: Floats, usable: Signal, y: Signal, weights: Floats) -> float:
    """Σ ½ log v. `weights` become twice the derivative of that sum by each r²."""
    padded, near, local = np.zeros(PREDICTED + 2 * REACH), np.empty(PREDICTED), np.empty(PREDICTED)
    inner, count, energy, squares = padded[REACH:], 0.0, 0.0, 0.0
    for n in range(PREDICTED):
        inner[n] = usable[n]
        count += usable[n]
        squares += usable[n] * (np.float64(y[n]) - y[0]) ** 2
    _sum_near(padded, near)
    for n in range(PREDICTED):
        inner[n] = usable[n] * residual[n] ** 2
        energy += inner[n]
    _sum_near(padded, local)
    floor, precision = (FLOOR * energy + 1e-11 * squares) / count + 1e-30, 0.0
    overall = energy / count + floor
    for n in range(PREDICTED):
        local[n] = local[n] / max(near[n], 1.0) + floor
        inner[n] = usable[n] / (local[n] * max(near[n], 1.0))
        precision += usable[n] / local[n]
        local[n] = local[n] / overall if usable[n] else 1.0
    logs = 0.0
    for n in range(0, PREDICTED, 16):  # a logarithm costs as much as all the rest, so products share one
        product = 1.0
        for i in range(16):
            product *= local[n + i]
        logs += np.log(product)
    _sum_near(padded, weights)
    for n in range(PREDICTED):
        weights[n] = usable[n] * ((1 - STEADY) * (weights[n] + FLOOR * precision / count) + STEADY / overall)
    return float(0.5 * ((1 - STEADY) * logs + count * np.log(overall)))


@bare_kernel
def _sum_near(padded: Floats, sums: Floats) -> None:
    for n in range(PREDICTED):
        total = 0.0
        for i in range(2 * REACH + 1):
            total += padded[n + i]
        sums[n] = total
