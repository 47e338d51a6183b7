"""Entropy and score functions, from samples spread over bins by a quadratic spline (Pham's estimator)."""

import math

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import kernel
from streambss.numerics.independence import Signal

Bins = NDArray[np.uint32]

_BINS_PER_WIDTH = 3
_SMOOTHING = np.exp(-0.5 * np.arange(-10, 11) ** 2 / (_BINS_PER_WIDTH**2 - 0.5))  # the spline adds the 0.5
_SMOOTHING /= _SMOOTHING.sum()
_REACH = 8  # standard deviations that the grid of a pair spans each way, which bounds its size
_MARGIN = 2  # bins beyond the samples that the spline may touch


def entropy(y: Signal, width: float, score: Signal) -> float:
    """The entropy of `y` under a Gaussian kernel of `width` standard deviations.

    `score` receives the estimate's exact derivative in each sample, times their number: ψ(y) = −p'(y) / p(y).
    """
    mean, deviation = _moments(y)
    if not math.isfinite(deviation):  # a step too far, which the descent takes back
        score[:] = 0
        return math.inf
    step = deviation * width / _BINS_PER_WIDTH
    bins, parts, shares = _spread(y, mean, step)
    smooth = _smooth(shares)
    surprise = -np.log(smooth)
    _differentiate(surprise - _smooth(shares / smooth), bins, parts, step, score)
    discount_scale(score, y, mean, deviation, 1.0)
    return float(shares @ surprise) + math.log(step)


def density(y: Signal, width: float) -> tuple[float, float, Floats]:
    """The first point and the step of a grid, and on it the density of `y`, which has unit variance."""
    step = width / _BINS_PER_WIDTH
    bins, parts, shares = _spread(y, 0.0, step)
    return float(y[0] - step * (0.5 + bins[0] + parts[0])), step, _smooth(shares) / step


def score_difference(first: Signal, second: Signal, width: float) -> Signal:
    """The SFD of a pair of unit-variance signals: their marginal scores less their joint score, (2, frames).

    It is the exact gradient of their mutual information, as estimated on a grid with bins of `width`.
    """
    first, second = first.clip(-_REACH, _REACH), second.clip(-_REACH, _REACH)
    (rows, row_parts, height), (columns, column_parts, breadth) = (_spread(y, 0.0, width) for y in (first, second))
    joint = np.zeros((len(height), len(breadth)))
    _spread_pairs(rows, row_parts, columns, column_parts, joint)
    with np.errstate(divide="ignore", invalid="ignore"):
        information = np.where(joint > 0, np.log(joint / np.outer(height, breadth)), 0)
    difference = np.empty((2, len(first)), np.float32)
    _differentiate_pairs(information, rows, row_parts, columns, column_parts, difference)
    for score, y in zip(difference, (first, second), strict=True):
        score /= width
        discount_scale(score, y, *_moments(y), 0.0)
    return difference


@kernel
def _moments(y: Signal) -> tuple[float, float]:
    """The mean and the standard deviation, which is no less than float32 can resolve."""
    total = squares = 0.0
    for n in range(len(y)):
        total += y[n]
        squares += np.float64(y[n]) * y[n]
    mean, power = total / len(y), squares / len(y)
    return mean, np.sqrt(max(power - mean * mean, 1e-10 * power, 1e-30))


def _spread(y: Signal, centre: float, step: float) -> tuple[Bins, Signal, Floats]:
    """The first of each sample's three bins, its place from 0 to 1 in the middle one, and the share in each bin."""
    below = int((centre - float(y.min())) / step) + _MARGIN
    size = below + int((float(y.max()) - centre) / step) + 2 * _MARGIN
    bins, parts = np.empty(len(y), np.uint32), np.empty(len(y), np.float32)
    return bins, parts, _count(y, 1 / step, below - centre / step, size, bins, parts)


@kernel
def _spline(part: float) -> tuple[float, float, float]:
    return 0.5 * (1 - part) ** 2, 0.5 + part * (1 - part), 0.5 * part**2


@kernel
def _count(y: Signal, scale: float, shift: float, size: int, bins: Bins, parts: Signal) -> Floats:
    for n in range(len(y)):
        place = y[n] * scale + shift
        place = place if 0 <= place < size else 0.0  # no rounding and no NaN may reach outside the bins
        bins[n] = np.int32(place)
        parts[n] = place - np.int32(place)
    counts = np.zeros(size + 2)
    for n in range(len(y)):
        low, middle, high = _spline(parts[n])
        counts[bins[n]] += low
        counts[bins[n] + np.uint32(1)] += middle
        counts[bins[n] + np.uint32(2)] += high
    for j in range(len(counts)):
        counts[j] /= len(y)
    return counts


def _smooth(shares: Floats) -> Floats:
    return np.convolve(shares, _SMOOTHING)[len(_SMOOTHING) // 2 :][: len(shares)] + 1e-30


@kernel
def _differentiate(potential: Floats, bins: Bins, parts: Signal, step: float, score: Signal) -> None:
    slope, bend = np.empty(len(potential), np.float32), np.empty(len(potential), np.float32)
    for j in range(len(potential) - 2):
        slope[j] = (potential[j + 1] - potential[j]) / step
        bend[j] = (potential[j + 2] - potential[j + 1]) / step - slope[j]
    for n in range(len(score)):
        score[n] = slope[bins[n]] + parts[n] * bend[bins[n]]


@kernel
def discount_scale(score: Signal, y: Signal, mean: float, deviation: float, wanted: float) -> None:
    """Make E[score] = 0 and E[score × y] = `wanted`, as they are when the bins follow the mean and scale of `y`."""
    offset = moment = 0.0
    for n in range(len(y)):
        offset += score[n]
        moment += score[n] * (y[n] - mean)
    offset, excess = offset / len(y), (moment / len(y) - wanted) / deviation**2
    for n in range(len(y)):
        score[n] -= offset + excess * (y[n] - mean)


@kernel
def _spread_pairs(rows: Bins, row_parts: Signal, columns: Bins, column_parts: Signal, joint: Floats) -> None:
    share = 1 / len(rows)
    for n in range(len(rows)):
        down, across = _spline(row_parts[n]), _spline(column_parts[n])
        for i in range(3):
            for j in range(3):
                joint[rows[n] + i, columns[n] + j] += share * down[i] * across[j]


@kernel
def _differentiate_pairs(
    potential: Floats, rows: Bins, row_parts: Signal, columns: Bins, column_parts: Signal, out: Signal
) -> None:
    for n in range(len(rows)):
        a, b = np.float64(row_parts[n]), np.float64(column_parts[n])
        down, down_slope = _spline(row_parts[n]), (a - 1, 1 - 2 * a, a)
        across, across_slope = _spline(column_parts[n]), (b - 1, 1 - 2 * b, b)
        first = second = 0.0
        for i in range(3):
            for j in range(3):
                first += potential[rows[n] + i, columns[n] + j] * down_slope[i] * across[j]
                second += potential[rows[n] + i, columns[n] + j] * down[i] * across_slope[j]
        out[0, n], out[1, n] = first, second
