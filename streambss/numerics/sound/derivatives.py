"""The gradient and the Gauss-Newton Hessian of one frame's cost.

They are by the spline's coefficients, then the coupling, then the frame's offset.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import kernel
from streambss.numerics.sound.autoregression import TERMS, cholesky, forward
from streambss.numerics.sound.frames import LENGTH, ORDER, PREDICTED
from streambss.numerics.sound.shape import COEFFICIENTS

COUPLING, OFFSET, PARAMETERS = COEFFICIENTS, COEFFICIENTS + 1, COEFFICIENTS + 2
STIFFNESS = 0.5  # the share of the log-slope term's curvature that tracking the variance does not cancel

Singles = NDArray[np.float32]


@kernel
def movements(u: Floats, sums: Floats, segments: Any, knots: Floats, slopes: Floats, rows: Singles) -> Singles:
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
def differentiate_residual(moves: Singles, terms: Floats, factor: Floats, taps: Floats, result: Any) -> None:
    """The first sum's derivatives, with the frame's filter and scale projected out."""
    filtered, singles = np.zeros((PREDICTED, PARAMETERS), np.float32), np.empty((TERMS, PREDICTED), np.float32)
    flat, step = filtered.reshape(-1), PARAMETERS
    for lag in range(0, ORDER, 4):
        a, b, c, d = (
            np.float32(taps[lag]),
            np.float32(taps[lag + 1]),
            np.float32(taps[lag + 2]),
            np.float32(taps[lag + 3]),
        )
        past = moves[lag:].reshape(-1)
        for i in range(PREDICTED * PARAMETERS):
            flat[i] += a * past[i] + b * past[i + step] + c * past[i + 2 * step] + d * past[i + 3 * step]
    for term in range(TERMS):
        for n in range(PREDICTED):
            singles[term, n] = terms[term, n]
    for n in range(PREDICTED):
        root = singles[ORDER, n]
        for j in range(PARAMETERS):
            filtered[n, j] = root * (filtered[n, j] + moves[ORDER + n, j])
    gram, narrow, shared = np.dot(filtered.T, filtered), np.dot(singles, filtered), np.empty((TERMS, PARAMETERS))
    for term in range(TERMS):
        for j in range(PARAMETERS):
            shared[term, j] = narrow[term, j]
    forward(factor, shared)
    scale = result.count / factor[-1, -1] ** 2
    for i in range(PARAMETERS):
        result.gradient[i] = scale * factor[-1, -1] * shared[-1, i]
        for j in range(i + 1):
            total = gram[i, j] * (1 + 1e-4 * (i == j))  # so that rounding in single precision leaves it definite
            for term in range(TERMS):
                total -= shared[term, i] * shared[term, j]
            result.hessian[i, j] = result.hessian[j, i] = scale * total


@kernel
def differentiate_slope(sums: Floats, segments: Any, usable: Floats, bends: Floats, basis: Floats, result: Any) -> None:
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
def misfit(result: Any) -> float:
    """What one Newton step would gain on this frame alone."""
    factor, gradient = np.empty((COEFFICIENTS, COEFFICIENTS)), np.empty((COEFFICIENTS, 1))
    for i in range(COEFFICIENTS):
        gradient[i, 0] = result.gradient[i]
        for j in range(COEFFICIENTS):
            factor[i, j] = result.hessian[i, j] + (i == j) * 0.1
    cholesky(factor, 0.0)
    forward(factor, gradient)
    total = 0.0
    for i in range(COEFFICIENTS):
        total += 0.5 * gradient[i, 0] ** 2
    return total
