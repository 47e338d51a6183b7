"""The source model of one frame: an autoregression whose residual has a drifting variance."""

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.compiled import bare_kernel, kernel
from streambss.numerics.sound.frames import LENGTH, ORDER, PREDICTED

TERMS = ORDER + 2  # of a frame's regression: the past samples, a constant, and the predicted sample
REACH = 5  # samples on each side over which the variance is tracked; a voice's varies within a pitch period
FLOOR = 1e-4  # of the frame's mean variance, so that no lucky run of samples outweighs the rest
STEADY = 0.03  # the share of the cost that takes the variance as constant, which keeps the curve's ends from soaring
MIN_ORDER = 4  # between clipped samples, the order is halved down to this until a third of the frame is usable


@bare_kernel
def mark_usable(samples: Floats, low: float, high: float, usable: Floats) -> tuple[int, float]:
    """Mark the predictions that involve no clipped sample and no silence. Gives the order and their count."""
    order = ORDER
    while True:
        count, run = 0.0, 0
        for i in range(LENGTH):
            still = i >= 2 and samples[i] == samples[i - 1] and samples[i] == samples[i - 2]
            run = run + 1 if low < samples[i] < high and not still else 0
            if i >= ORDER:
                usable[i - ORDER] = run > order
                count += run > order
        if 3 * count >= PREDICTED or order <= MIN_ORDER:
            return order, count
        order //= 2


@bare_kernel
def regress(
    x: Floats, weights: Floats, order: int, terms: Floats, factor: Floats, taps: Floats, residual: Floats
) -> None:
    """Weighted least squares: `taps` turn the terms into the residual, and `factor` is their Gram matrix's Cholesky."""
    root = terms[ORDER]
    for n in range(PREDICTED):
        root[n] = np.sqrt(weights[n])
    for lag in range(ORDER + 1):
        row, past = terms[lag + (lag == ORDER)], x[lag:]
        used = 1.0 if lag >= ORDER - order else 0.0
        for n in range(PREDICTED):
            row[n] = used * root[n] * past[n]
    _gram(terms, factor)
    cholesky(factor, 1e-10)
    taps[-1] = 1.0
    for i in range(TERMS - 2, -1, -1):
        total = 0.0
        for j in range(i + 1, TERMS):
            total += factor[j, i] * taps[j]
        taps[i] = -total / factor[i, i]
    for n in range(PREDICTED):
        total = x[ORDER + n] + taps[ORDER]
        for lag in range(ORDER):
            total += taps[lag] * x[n + lag]
        residual[n] = total


@bare_kernel
def _gram(terms: Floats, gram: Floats) -> None:
    """The lower triangle of `terms @ terms.T`, three rows by two at a time, so that each load serves several sums."""
    for i in range(0, TERMS, 3):
        for j in range(0, i + 3, 2):
            a = b = c = d = e = f = 0.0
            for n in range(PREDICTED):
                left, right = terms[j, n], terms[j + 1, n]
                a, b, c = a + terms[i, n] * left, b + terms[i + 1, n] * left, c + terms[i + 2, n] * left
                d, e, f = d + terms[i, n] * right, e + terms[i + 1, n] * right, f + terms[i + 2, n] * right
            gram[i, j], gram[i + 1, j], gram[i + 2, j] = a, b, c
            gram[i, j + 1], gram[i + 1, j + 1], gram[i + 2, j + 1] = d, e, f


@kernel
def track(residual: Floats, usable: Floats, x: Floats, weights: Floats) -> tuple[float, float]:
    """Σ ½ log v, and the variance of `x`. `weights` become twice the derivative of that sum by each r²."""
    padded, near, local = np.zeros(PREDICTED + 2 * REACH), np.empty(PREDICTED), np.empty(PREDICTED)
    inner, count, energy, total, squares = padded[REACH:], 0.0, 0.0, 0.0, 0.0
    for n in range(PREDICTED):
        inner[n] = usable[n]
        count += usable[n]
        total += usable[n] * x[ORDER + n]
        squares += usable[n] * x[ORDER + n] ** 2
    variance = squares / count - (total / count) ** 2
    _sum_near(padded, near)
    for n in range(PREDICTED):
        inner[n] = usable[n] * residual[n] ** 2
        energy += inner[n]
    _sum_near(padded, local)
    floor, cost, precision = FLOOR * energy / count + 1e-11 * variance + 1e-200, 0.0, 0.0
    overall = energy / count + floor
    for n in range(PREDICTED):
        local[n] = local[n] / max(near[n], 1.0) + floor
        inner[n] = usable[n] / (local[n] * max(near[n], 1.0))
        precision += usable[n] / local[n]
    for n in range(PREDICTED):
        cost += 0.5 * (1 - STEADY) * usable[n] * np.log(local[n])
    _sum_near(padded, weights)
    for n in range(PREDICTED):
        weights[n] = usable[n] * ((1 - STEADY) * (weights[n] + FLOOR * precision / count) + STEADY / overall)
    return cost + 0.5 * STEADY * count * np.log(overall), variance


@bare_kernel
def _sum_near(padded: Floats, sums: Floats) -> None:
    for n in range(PREDICTED):
        total = 0.0
        for i in range(2 * REACH + 1):
            total += padded[n + i]
        sums[n] = total


@bare_kernel
def cholesky(matrix: Floats, ridge: float) -> None:
    """In place, in the lower triangle. Unlike LAPACK's, it takes a singular matrix, as a pure tone gives."""
    for i in range(len(matrix)):
        least = ridge * matrix[i, i] + 1e-200
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = total / matrix[j, j] if j < i else np.sqrt(max(total, 0.0) + least)


@bare_kernel
def forward(factor: Floats, columns: Floats) -> None:
    """Solve `factor @ x = columns` in place."""
    for i in range(len(factor)):
        for k in range(i):
            for j in range(columns.shape[1]):
                columns[i, j] -= factor[i, k] * columns[k, j]
        for j in range(columns.shape[1]):
            columns[i, j] /= factor[i, i]
