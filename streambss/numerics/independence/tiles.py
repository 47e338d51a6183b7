"""Separates sounds, as Gaussian sources whose power varies over time and frequency.

A tile is a few neighbouring frequencies of one short segment. The likelihood is highest for the matrix that makes
the covariances of all tiles most nearly diagonal at once.
"""

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.independence import Signal
from streambss.numerics.independence.stages import Matrix

_BAND = 4  # frequencies in a tile
_STEPS = 30
_TOLERANCE = 1e-4
_LEAK, _FLOOR = 1e-3, 1e-4  # of a tile's own power over all outputs, and of the mean tile's


def spectra(segments: Floats) -> Signal:
    """From (channels, segments, frames) to real coefficients, (channels, segments × tiles × 2 _BAND)."""
    length = segments.shape[2]
    taper = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2 / np.sqrt(3 * length / 16)
    centred = segments - segments.mean(2, keepdims=True)
    coefficients = np.fft.rfft((centred * taper).astype(np.float32))[:, :, 1:]
    return np.ascontiguousarray(coefficients).view(np.float32).reshape(len(segments), -1)


def separate(x: Signal, start: Matrix) -> Matrix:
    """The matrix, from `start`, whose outputs are uncorrelated in every tile of the spectra `x`."""
    stage = start
    for _ in range(_STEPS):
        stage = Matrix(stage.weights / (stage.apply(x).std(1, keepdims=True) + 1e-30))
        y = stage.apply(x)
        powers = _powers(y)
        weights = 1 / _floored(powers)
        gradient = stage.correlate((y.reshape(*powers.shape, -1) * weights[:, :, None]).reshape(y.shape), y)
        hessian = stage.correlate(weights, powers)
        # Newton's step falls apart into one 2 × 2 system for each pair of outputs.
        own = np.diag(hessian)[:, None].copy()
        gradient, hessian = gradient / own, hessian / own + 0.01
        step = (hessian.T * gradient - gradient.T) / np.maximum(hessian * hessian.T - 1, 0.02)
        np.fill_diagonal(step, 0)
        size = np.abs(step).sum(1).max()
        stage = Matrix(stage.weights - step @ stage.weights / max(1, 2 * size))
        if size < _TOLERANCE:
            break
    return stage


def misfit(x: Signal, stage: Matrix) -> float:
    """The negative log-likelihood of the spectra `x` under `stage`, in nats a frame."""
    stage = Matrix(stage.weights / (stage.apply(x).std(1, keepdims=True) + 1e-30))
    return float(np.log(_floored(_powers(stage.apply(x)))).mean(1).sum() / 2 - stage.log_gain()[0])


def _powers(y: Signal) -> Signal:
    tiles = y.reshape(len(y), -1, 2 * _BAND)
    return np.asarray(np.einsum("ctf,ctf->ct", tiles, tiles) / (2 * _BAND))


def _floored(powers: Signal) -> Signal:
    """What lies far below the loud tiles is mostly noise and leftover distortion, and must not be trusted."""
    return np.asarray(powers + _LEAK * powers.mean(0) + _FLOOR)
