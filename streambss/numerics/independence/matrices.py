"""Where the separating matrix starts, and which output is which."""

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.independence import Signal
from streambss.numerics.independence.stages import Matrix

_SINGULAR = 1e-4  # the least eigenvalue of the correlation matrix: a source 40 dB down is not there


def whitener(x: Signal) -> Matrix:
    """The matrix that decorrelates `x` and changes it least."""
    variances, axes = np.linalg.eigh(Matrix.covariance(x))
    return Matrix(axes / np.sqrt(np.maximum(variances, _SINGULAR)) @ axes.T)


def rotations(channels: int, count: int) -> list[Floats]:
    """Seeded orthogonal matrices."""
    return list(np.linalg.qr(np.random.default_rng(channels).standard_normal((count, channels, channels)))[0])


def is_singular(x: Signal, floor: float = _SINGULAR) -> bool:
    """Whether a channel of `x` is constant, or a mixture of the others to within `floor` of its power."""
    covariance = Matrix.covariance(x - x.mean(1, keepdims=True))
    deviations = np.sqrt(np.diag(covariance)) + 1e-30
    return bool(np.linalg.eigvalsh(covariance / np.outer(deviations, deviations))[0] < floor)


def loses_a_source(x: Signal) -> bool:
    """Whether any quarter of `x` is singular. A few frames from before a pause would hide it in the whole."""
    return any(map(is_singular, np.array_split(x, 4, axis=1)))


def matched(stage: Matrix, y: Signal, reference: Signal) -> Matrix:
    """`stage` with its rows ordered and signed so that each channel of its output `y` is like that of `reference`."""
    y, reference = (z - z.mean(1, keepdims=True) for z in (y, reference))
    likeness = stage.correlate(reference, y) / (np.outer(reference.std(1), y.std(1)) + 1e-30)
    free, weights = np.abs(likeness), np.empty_like(stage.weights)
    for _ in y:
        place, row = np.unravel_index(free.argmax(), free.shape)
        weights[place] = np.copysign(1, likeness[place, row]) * stage.weights[row]
        free[place] = free[:, row] = -1
    return Matrix(weights)
