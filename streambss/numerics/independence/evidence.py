"""Tests that say whether there is anything to learn, and whether it has been learned."""

import numpy as np

from streambss.numerics.curve import Curve
from streambss.numerics.independence import Signal
from streambss.numerics.independence.cells import through
from streambss.numerics.independence.scores import entropy
from streambss.numerics.independence.stages import Filter, Matrix

_DEGREES = 4  # polynomials of a sample's rank: enough to show a wrong phase, which leaves the correlations at zero
_CHANCE = 60  # χ² with 16 degrees of freedom passes this once in two million
_LAGS = 32
_BLOCK = 128  # frames over which loudness is judged


def dependence(y: Signal) -> float:
    """The squared correlations between functions of two samples, beyond chance, for the pair that has the most.

    The pairs are channels if there are several, and otherwise lags. Independent samples give 0.
    """
    features = [_features(row) for row in y]
    if len(y) == 1:
        lags = Filter(np.zeros((1, min(_LAGS, y.shape[1] // 4) + 1)))
        strengths = sum(np.square(lags.correlate(features[0], row[None])).sum(0) for row in features[0])
        strongest = np.max(np.asarray(strengths)[1:])
    else:
        stacked = np.concatenate(features)
        squares = np.square(Matrix.covariance(stacked)).reshape(len(y), _DEGREES, len(y), _DEGREES)
        strongest = np.triu(squares.sum((1, 3)), 1).max()
    return max(0.0, float(strongest) - _CHANCE / y.shape[1])


def looks_gaussian(y: Signal) -> bool:
    """Whether one channel's negentropy is within chance, or too small to learn from."""
    negentropy = 0.5 * np.log(2 * np.pi * np.e * (y.var() + 1e-30)) - entropy(y, 0.3, np.empty_like(y))
    return bool(negentropy < 15 / len(y) + 0.001)


def loudness_moves(y: Signal) -> bool:
    """Whether one white channel is louder in some blocks than in others, as sounds are, well beyond chance."""
    blocks = np.abs(y[: len(y) // _BLOCK * _BLOCK]).reshape(-1, _BLOCK)
    return len(blocks) > 1 and bool(_BLOCK * blocks.mean(1).var() > (2 + 8 / np.sqrt(len(blocks))) * blocks.var())


def _features(row: Signal) -> Signal:
    """Orthonormal polynomials of the samples' ranks. Ties leave fewer of them, and zeros for the rest."""
    quantiles = np.sort(row)[np.linspace(0, len(row) - 1, 65).astype(int)].astype(float)
    knots, first, ties = np.unique(quantiles, return_index=True, return_counts=True)
    if len(knots) == 1:
        return np.zeros((_DEGREES, len(row)), np.float32)
    powers = np.empty((_DEGREES, len(row)), np.float32)
    powers[0] = through(Curve(knots, (first + (ties - 1) / 2) / 32 - 1), row.astype(float))
    for degree in range(1, _DEGREES):
        powers[degree] = powers[degree - 1] * powers[0]
    powers -= powers.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(Matrix.covariance(powers))
    return Matrix(np.ascontiguousarray((axes / np.sqrt(np.maximum(variances, 1e-5))).T)).apply(powers)
