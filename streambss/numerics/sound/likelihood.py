"""How unlikely each frame is under a curve, with the gradient and the Gauss-Newton Hessian of that cost.

In a frame, x = g(u) is autoregressive with its own filter, and the variance of its residual r drifts:

    cost = Σ ½ log v[n] − Σ log g'(u[n]),   v = the local mean of r²,   u = samples + coupling · sums + offset

The derivatives are by the spline's coefficients, then the coupling, then the frame's offset.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import kernel
from streambss.numerics.curve import Curve
from streambss.numerics.sound.frames import LENGTH, ORDER, PREDICTED, Frames
from streambss.numerics.sound.shape import BASIS, COEFFICIENTS, Shape

COUPLING, OFFSET, PARAMETERS = COEFFICIENTS, COEFFICIENTS + 1, COEFFICIENTS + 2
TERMS = ORDER + 2  # of a frame's regression: the past samples, a constant, and the predicted sample

REACH = 5  # samples on each side over which the variance is tracked; a voice's varies within a pitch period
FLOOR = 1e-4  # of the frame's mean variance, so that no lucky run of samples outweighs the rest

STEADY = 0.03  # the share of the cost that takes the variance as constant, which keeps the curve's ends from soaring
MIN_ORDER = 4  # between clipped samples, the order is halved down to this until a third of the frame is usable
MIN_USABLE = 48
STIFFNESS = 0.5  # the share of the log-slope term's curvature that tracking the variance does not cancel

RESULT = np.dtype(
    [
        ("count", "f8"),  # samples predicted; 0 if the frame is of no use
        ("cost", "f8"),
        ("foresight", "f8"),  # the prediction gain, in nats a sample
        ("misfit", "f8"),  # what a curve of the frame's own would gain
        ("gradient", "f8", PARAMETERS),
        ("hessian", "f8", (PARAMETERS, PARAMETERS)),
    ]
)
Results = NDArray[Any]
Singles = NDArray[np.float32]


@dataclass(frozen=True)
class Recorder:
    """What followed the curve."""

    rails: tuple[float, float] = (-np.inf, np.inf)
    coupling: float = 0.0

    def spared(self, frames: Frames) -> NDArray[np.bool_]:
        """Which of the frames' samples were not clipped."""
        return np.asarray((self.rails[0] < frames["samples"]) & (frames["samples"] < self.rails[1]))

    def undone(self, frames: Frames) -> Floats:
        """The frames' samples before the coupling."""
        if not self.coupling:
            return np.ascontiguousarray(frames["samples"])
        return np.asarray(frames["samples"] + self.coupling * frames["sums"] + frames["offset"][:, None])


def costs(frames: Frames, curve: Curve, recorder: Recorder) -> Floats:
    """Each frame's cost a sample. The frames stay as they are."""
    results = _run(frames.copy(), curve, recorder, np.empty((0, COEFFICIENTS)), np.empty(0))
    return np.asarray(results["cost"] / np.maximum(results["count"], 1))


def examine(frames: Frames, shape: Shape, recorder: Recorder) -> Results:
    """All of `RESULT` for each frame. Its weights are refined in place."""
    results = _run(frames, shape.curve, recorder, shape.derivatives, shape.bends)
    results[~(results["misfit"] < 1e6)] = 0  # predictable to the last digit, so its derivatives are rounding
    return results


def _run(frames: Frames, curve: Curve, recorder: Recorder, derivatives: Floats, bends: Floats) -> Results:
    results, slopes = np.zeros(len(frames), RESULT), curve.slopes
    table = np.stack([curve.knots[:-1], curve.values[:-1], slopes, np.log(slopes)])
    per_input = np.diff(derivatives, axis=0) / np.diff(curve.knots)[: len(bends), None]
    rows = np.stack([derivatives[:-1], per_input], 1).astype(np.float32)
    _examine(frames, recorder.undone(frames), *recorder.rails, table, rows, bends, BASIS, results)
    return results


@kernel
def _examine(
    frames: Frames,
    inputs: Floats,
    low: float,
    high: float,
    table: Floats,
    rows: Singles,
    bends: Floats,
    basis: Floats,
    results: Results,
) -> None:
    knots, values, slopes, log_slopes = table[0], table[1], table[2], table[3]
    segments, x = np.empty(LENGTH, np.uint64), np.empty(LENGTH)
    usable, residual = np.empty(PREDICTED), np.empty(PREDICTED)
    terms, factor, taps = np.empty((TERMS, PREDICTED)), np.empty((TERMS, TERMS)), np.empty(TERMS)
    for k in range(len(frames)):
        frame, result, u = frames[k], results[k], inputs[k]
        order, count = _usable(frame.samples, low, high, usable)
        if count < MIN_USABLE:
            continue
        for i in range(LENGTH):
            at = 0
            for halving in range(7, -1, -1):
                further = min(at + (1 << halving), len(knots) - 1)
                at = further if u[i] >= knots[further] else at
            segments[i], x[i] = at, values[at] + slopes[at] * (u[i] - knots[at])
        level = x[ORDER]  # an offset would only spoil the conditioning
        for i in range(LENGTH):
            x[i] -= level
        weights, unweighted = frame.weights, frame.weights.sum() == 0
        for n in range(PREDICTED):
            weights[n] = usable[n] * (1.0 if unweighted else weights[n])
        for _ in range(2 if unweighted else 1):
            _regress(x, weights, order, terms, factor, taps, residual)
            result.cost, variance = _track(residual, usable, x, weights)
        result.foresight = 0.5 * np.log(variance) - result.cost / count
        result.count = count
        for n in range(PREDICTED):
            result.cost -= usable[n] * log_slopes[segments[ORDER + n]]
        if len(bends):
            _regress(x, weights, order, terms, factor, taps, residual)
            moves = _moves(u, frame.sums, segments, knots, slopes, rows)
            _differentiate_residual(moves, weights, terms, factor, taps, result)
            _differentiate_slope(frame.sums, segments, usable, bends, basis, result)
            result.misfit = _misfit(result)


@kernel
def _usable(samples: Floats, low: float, high: float, usable: Floats) -> tuple[int, float]:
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


@kernel
def _regress(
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
    np.dot(terms, terms.T, factor)
    _cholesky(factor, 1e-10)
    taps[-1] = 1.0
    for i in range(TERMS - 2, -1, -1):
        total = 0.0
        for j in range(i + 1, TERMS):
            total += factor[j, i] * taps[j]
        taps[i] = -total / factor[i, i]
    for n in range(PREDICTED):
        residual[n] = x[ORDER + n] + taps[ORDER]
    for lag in range(ORDER):
        tap, past = taps[lag], x[lag:]
        for n in range(PREDICTED):
            residual[n] += tap * past[n]


@kernel
def _track(residual: Floats, usable: Floats, x: Floats, weights: Floats) -> tuple[float, float]:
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


@kernel
def _sum_near(padded: Floats, sums: Floats) -> None:
    for n in range(PREDICTED):
        total = 0.0
        for i in range(2 * REACH + 1):
            total += padded[n + i]
        sums[n] = total


@kernel
def _moves(u: Floats, sums: Floats, segments: Any, knots: Floats, slopes: Floats, rows: Singles) -> Singles:
    """The derivative of each x by each parameter. Single precision is enough here, and twice as fast."""
    moves = np.empty((LENGTH, PARAMETERS), np.float32)
    for i in range(LENGTH):
        at = segments[i]
        into = np.float32(u[i] - knots[at])
        for j in range(COEFFICIENTS):
            moves[i, j] = rows[at, 0, j] + into * rows[at, 1, j]
        moves[i, COUPLING], moves[i, OFFSET] = slopes[at] * sums[i], slopes[at]
    return moves


@kernel
def _differentiate_residual(
    moves: Singles, weights: Floats, terms: Floats, factor: Floats, taps: Floats, result: Any
) -> None:
    """The first sum's derivatives, with the frame's filter and scale projected out."""
    filtered, singles = moves[ORDER:].copy(), terms.astype(np.float32)
    flat = filtered.reshape(-1)
    for lag in range(0, ORDER, 2):
        first, second = np.float32(taps[lag]), np.float32(taps[lag + 1])
        past = moves[lag:].reshape(-1)
        for i in range(PREDICTED * PARAMETERS):
            flat[i] += first * past[i] + second * past[i + PARAMETERS]
    for n in range(PREDICTED):
        for j in range(PARAMETERS):
            filtered[n, j] *= singles[ORDER, n]
    gram, shared = np.dot(filtered.T, filtered), np.dot(singles, filtered).astype(np.float64)
    _forward(factor, shared)
    scale = result.count / factor[-1, -1] ** 2
    for i in range(PARAMETERS):
        result.gradient[i] = scale * factor[-1, -1] * shared[-1, i]
        for j in range(PARAMETERS):
            result.hessian[i, j] = scale * gram[i, j]
        result.hessian[i, i] *= 1 + 1e-4  # so that rounding in single precision cannot make it indefinite
        for term in range(TERMS):
            for j in range(PARAMETERS):
                result.hessian[i, j] -= scale * shared[term, i] * shared[term, j]


@kernel
def _differentiate_slope(
    sums: Floats, segments: Any, usable: Floats, bends: Floats, basis: Floats, result: Any
) -> None:
    """The second sum's derivatives. Its curvature is taken as that of Σ ½ (change of log slope)², less its mean."""
    totals, by_coupling, by_offset = np.zeros(PARAMETERS), np.zeros(PARAMETERS), np.zeros(PARAMETERS)
    for n in range(PREDICTED):
        at = segments[ORDER + n]
        shift = usable[n] * bends[at]
        tilt = shift * sums[ORDER + n]
        for j in range(COEFFICIENTS):
            totals[j] += usable[n] * basis[at, j]
            by_coupling[j] += tilt * basis[at, j]
            by_offset[j] += shift * basis[at, j]
        for j, move in ((COUPLING, tilt), (OFFSET, shift)):
            totals[j] += move
            by_coupling[j] += tilt * move
            by_offset[j] += shift * move
    for i in range(PARAMETERS):
        result.gradient[i] -= totals[i]
        for j in range(PARAMETERS):
            low, high = min(i, j), max(i, j)
            spline = totals[i] * (i == j)  # lumped on the diagonal
            product = by_offset[low] if high == OFFSET else by_coupling[low] if high == COUPLING else spline
            result.hessian[i, j] += STIFFNESS * (product - totals[i] * totals[j] / result.count)


@kernel
def _misfit(result: Any) -> float:
    factor, gradient = np.empty((COEFFICIENTS, COEFFICIENTS)), np.empty((COEFFICIENTS, 1))
    for i in range(COEFFICIENTS):
        gradient[i, 0] = result.gradient[i]
        for j in range(COEFFICIENTS):
            factor[i, j] = result.hessian[i, j] + (i == j) * 0.1
    _cholesky(factor, 0.0)
    _forward(factor, gradient)
    total = 0.0
    for i in range(COEFFICIENTS):
        total += 0.5 * gradient[i, 0] ** 2
    return total


@kernel
def _cholesky(matrix: Floats, ridge: float) -> None:
    """In place, in the lower triangle. Unlike LAPACK's, it takes a singular matrix, as a pure tone gives."""
    for i in range(len(matrix)):
        least = ridge * matrix[i, i] + 1e-200
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = total / matrix[j, j] if j < i else np.sqrt(max(total, 0.0) + least)


@kernel
def _forward(factor: Floats, columns: Floats) -> None:
    """Solve `factor @ x = columns` in place."""
    for i in range(len(factor)):
        for k in range(i):
            for j in range(columns.shape[1]):
                columns[i, j] -= factor[i, k] * columns[k, j]
        for j in range(columns.shape[1]):
            columns[i, j] /= factor[i, i]
