"""Densities and score functions, from samples spread over bins by a quadratic spline (Pham's estimator)."""

import math
from typing import NamedTuple

import numpy as np

from streambss.numerics import Floats, Index, Signal
from streambss.numerics.compiled import bare_kernel, kernel

BINS_PER_WIDTH = 3
_KERNEL = np.exp(-0.5 * np.arange(-10, 11) ** 2 / (BINS_PER_WIDTH**2 - 0.5))  # the spline adds the 0.5
_KERNEL /= _KERNEL.sum()
_MARGIN = len(_KERNEL) // 2 + 2  # bins beyond the samples that the spline and the kernel may touch


class Grid(NamedTuple):
    first: float
    step: float
    size: int

    def place(self, y: Signal) -> tuple[Index, Signal]:
        """The first of each sample's three bins, and its place from 0 to 1 in the middle one."""
        bins, parts = np.empty(len(y), np.uint32), np.empty(len(y), np.float32)
        _place(y, self.first, self.step, self.size, bins, parts)
        return bins, parts


def binned(y: Signal, step: float, margin: int = _MARGIN) -> tuple[Grid, Index, Signal, Floats]:
    """A grid that holds `y`, the samples' places on it, and the share of them in each bin."""
    low, high = float(y.min()), float(y.max())
    grid = Grid(step * (math.floor(low / step) - margin), step, int((high - low) / step) + 2 * margin + 2)
    bins, parts = grid.place(y)
    return grid, bins, parts, _count(bins, parts, grid.size)


@kernel
def smoothed(shares: Floats) -> Floats:
    """By the Gaussian kernel. The bins within its reach of each end must be empty."""
    density = np.empty(len(shares))
    for j in range(len(shares)):
        density[j] = 1e-30
    for k in range(len(_KERNEL)):
        part, weight = density[k:], _KERNEL[k]
        for j in range(len(shares) - len(_KERNEL) + 1):
            part[j] += weight * shares[j + len(_KERNEL) // 2]
    return density


def entropy(y: Signal, width: float, score: Signal) -> float:
    """The entropy of `y` under a Gaussian kernel of `width` standard deviations.

    `score` receives the estimate's exact derivative in each sample, times their number: ψ(y) = −p'(y) / p(y).
    """
    mean, deviation = moments(y)
    if not math.isfinite(deviation):  # a step too far, which the solver takes back
        score[:] = 0
        return math.inf
    grid, bins, parts, shares = binned(y, deviation * width / BINS_PER_WIDTH)
    density = smoothed(shares)
    surprise = -np.log(density)
    _differentiate(surprise - smoothed(shares / density), bins, parts, grid.step, score)
    _discount_scale(score, y, mean, deviation, 1.0)
    return float(shares @ surprise) + math.log(grid.step)


def negentropy(y: Signal) -> float:
    """How far `y` is from Gaussian, in nats."""
    return math.log(math.sqrt(2 * math.pi * math.e) * moments(y)[1]) - entropy(y, 0.3, np.empty_like(y))


def score_difference(first: Signal, second: Signal, width: float) -> Signal:
    """The SFD of a pair of unit-variance signals: their marginal scores less their joint score, (2, frames).

    It is the exact gradient of their mutual information, as estimated on a grid with bins of `width`.
    """
    first, second = first.clip(-8, 8), second.clip(-8, 8)  # which bounds the grid
    (_, rows, row_parts, height), (_, columns, column_parts, breadth) = (binned(y, width, 1) for y in (first, second))
    joint = np.zeros((len(height), len(breadth)))
    _count_pairs(rows, row_parts, columns, column_parts, joint)
    information = np.log((joint + 1e-300) / (np.outer(height, breadth) + 1e-300)) * (joint > 0)
    difference = np.empty((2, len(first)), np.float32)
    _differentiate_pairs(information / width, rows, row_parts, columns, column_parts, difference)
    for score, y in zip(difference, (first, second), strict=True):
        _discount_scale(score, y, *moments(y), 0.0)
    return difference


@bare_kernel
def moments(y: Signal) -> tuple[float, float]:
    """The mean and the standard deviation, which is no less than float32 can resolve."""
    total = squares = 0.0
    for n in range(len(y)):
        total += y[n]
        squares += np.float64(y[n]) * y[n]
    mean, power = total / len(y), squares / len(y)
    return mean, np.sqrt(max(power - mean * mean, 1e-10 * power, 1e-30))


@bare_kernel
def quadratic(part: float) -> tuple[float, float, float]:
    """The heights of the three B-splines that reach a place, which lies that `part` of the way through its bin."""
    return 0.5 * (1 - part) ** 2, 0.5 + part * (1 - part), 0.5 * part**2


@bare_kernel
def _place(y: Signal, first: float, step: float, size: int, bins: Index, parts: Signal) -> None:
    for n in range(len(y)):
        place = (y[n] - first) * (1 / step)
        place = place if (place >= 0) & (place < size - 2) else 0.0  # no stray sample or NaN may leave the bins
        bins[n] = np.int32(place)
        parts[n] = place - np.int32(place)


@kernel
def _count(bins: Index, parts: Signal, size: int) -> Floats:
    counts = np.zeros(size)
    for n in range(len(bins)):
        low, middle, high = quadratic(parts[n])
        counts[bins[n]] += low
        counts[bins[n] + np.uint32(1)] += middle
        counts[bins[n] + np.uint32(2)] += high
    for j in range(size):
        counts[j] /= len(bins)
    return counts


@kernel
def interpolate(potential: Floats, bins: Index, parts: Signal, step: float, sums: Floats, score: Signal) -> None:
    """Add `potential` at the samples of each of so many equal pieces to `sums`, and write its slope to `score`."""
    _differentiate(potential, bins, parts, step, score)
    length = len(score) // len(sums)
    for piece in range(len(sums)):
        for n in range(piece * length, (piece + 1) * length):
            low, middle, high = quadratic(parts[n])
            sums[piece] += low * potential[bins[n]] + middle * potential[bins[n] + 1] + high * potential[bins[n] + 2]


@kernel
def _differentiate(potential: Floats, bins: Index, parts: Signal, step: float, score: Signal) -> None:
    """The slope of `potential` at each sample."""
    slope, bend = np.empty(len(potential), np.float32), np.empty(len(potential), np.float32)
    for j in range(len(potential) - 2):
        slope[j] = (potential[j + 1] - potential[j]) / step
        bend[j] = (potential[j + 2] - potential[j + 1]) / step - slope[j]
    for n in range(len(score)):
        score[n] = slope[bins[n]] + parts[n] * bend[bins[n]]


@bare_kernel
def _discount_scale(score: Signal, y: Signal, mean: float, deviation: float, wanted: float) -> None:
    """Make E[score] = 0 and E[score × y] = `wanted`, as they are when the bins follow the mean and scale of `y`."""
    offset = moment = 0.0
    for n in range(len(y)):
        offset += score[n]
        moment += score[n] * (y[n] - mean)
    offset, excess = offset / len(y), (moment / len(y) - wanted) / deviation**2
    for n in range(len(y)):
        score[n] -= offset + excess * (y[n] - mean)


@bare_kernel
def _count_pairs(rows: Index, row_parts: Signal, columns: Index, column_parts: Signal, joint: Floats) -> None:
    share = 1 / len(rows)
    for n in range(len(rows)):
        down, across = quadratic(row_parts[n]), quadratic(column_parts[n])
        for i in range(3):
            for j in range(3):
                joint[rows[n] + i, columns[n] + j] += share * down[i] * across[j]


@bare_kernel
def _differentiate_pairs(
    potential: Floats, rows: Index, row_parts: Signal, columns: Index, column_parts: Signal, out: Signal
) -> None:
    for n in range(len(rows)):
        a, b = np.float64(row_parts[n]), np.float64(column_parts[n])
        down, down_slope = quadratic(row_parts[n]), (a - 1, 1 - 2 * a, a)
        across, across_slope = quadratic(column_parts[n]), (b - 1, 1 - 2 * b, b)
        first = second = 0.0
        for i in range(3):
            for j in range(3):
                first += potential[rows[n] + i, columns[n] + j] * down_slope[i] * across[j]
                second += potential[rows[n] + i, columns[n] + j] * down[i] * across_slope[j]
        out[0, n], out[1, n] = first, second
