"""Sounds, as Gaussian sources whose power varies over time and frequency.

A tile is a few neighbouring frequencies of one short segment. Input is (channels, segments, frames). The likelihood
is highest for the curves and the matrix that leave each output's quiet tiles quietest.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.independence import Signal, newton
from streambss.numerics.independence.fit import Batch, Fit
from streambss.numerics.independence.scores import discount_scale
from streambss.numerics.independence.stages import Matrix

_BAND = 8  # real coefficients in a tile
_STEPS = 30
_TOLERANCE = 1e-4
_LEAK, _FLOOR = 1e-3, 1e-4  # of a tile's power in all outputs, and of the mean tile's: what fixed curves leave
_FINE_FLOOR = 1e-6  # with free curves only the recorder's noise is left
_ROUNDS = 2
_KNOTS = 251


def spectra(curves: tuple[Curve, ...], segments: Floats) -> Signal:
    """The segments through the curves, as real Fourier coefficients: (channels, coefficients)."""
    bent = np.array([curve(channel) for curve, channel in zip(curves, segments, strict=True)])
    return _transform((bent - bent.mean(2, keepdims=True)).astype(np.float32)).reshape(len(segments), -1)


def separate(x: Signal, stage: Matrix) -> Matrix:
    """The matrix, from `stage`, whose outputs are uncorrelated in every tile of the spectra `x` (Pham's method)."""
    for _ in range(_STEPS):
        stage = Matrix(stage.weights / (stage.apply(x).std(1, keepdims=True) + 1e-30))
        y = stage.apply(x)
        powers = _powers(y)
        weights = 1 / (powers + _LEAK * powers.mean(0) + _FLOOR)
        gradient, hessian = stage.correlate(y * weights.repeat(_BAND, axis=1), y), stage.correlate(weights, powers)
        # Newton's step falls apart into one 2 × 2 system for each pair of outputs.
        own = np.diag(hessian)[:, None] + 1e-30
        gradient, hessian = gradient / own, hessian / own + 0.01
        step = (hessian.T * gradient - gradient.T) / np.maximum(hessian * hessian.T - 1, 0.02)
        np.fill_diagonal(step, 0)
        size = np.abs(step).sum(1).max()
        stage = Matrix(stage.weights - step @ stage.weights / max(1, 2 * size))
        if size < _TOLERANCE:
            break
    return stage


def cost(fit: Fit[Matrix], segments: Floats) -> float:
    """The negative log-likelihood, in nats a frame."""
    y = fit.stage.apply(spectra(fit.curves, segments))
    total = np.log(_powers(y) + _FINE_FLOOR * y.var(1, keepdims=True) + 1e-35).mean(1).sum() / 2
    for curve, channel in zip(fit.curves, segments, strict=True):
        cells = np.searchsorted(curve.knots[1:-1], channel[:, ::4])
        total -= np.log(np.maximum(curve.slopes, 1e-3 * curve.slopes.mean()))[cells].mean()
    return float(total - fit.stage.log_gain()[0])


def polish(fit: Fit[Matrix], segments: Floats) -> Fit[Matrix]:
    """Curves and matrix refined together. A tile in which one source is silent shows every curve very exactly."""
    samples = segments.reshape(len(segments), -1)
    polished = fit
    for _ in range(_ROUNDS):
        batch = Batch(samples, tuple(map(_resampled, polished.curves, samples)))
        polished = newton.refine(batch, polished.normalised(batch), entropy=partial(entropy, segments.shape[2]))
    return replace(polished, curves=tuple(map(_continued, polished.curves, fit.curves)))


def entropy(length: int, y: Signal, width: float, score: Signal) -> float:
    """What `scores.entropy` is to independent samples, for a sound in segments of `length`. It has no kernel."""
    mean, deviation = float(y.mean()), float(y.std()) + 1e-30
    segments = y.reshape(-1, length)
    coefficients = _transform((segments - segments.mean(1, keepdims=True)) / deviation)
    powers = _powers(coefficients) + _FINE_FLOOR
    weighted = np.zeros((len(segments), length // 2 + 1), np.complex64)
    weighted[:, 1:] = (coefficients / powers.repeat(_BAND, axis=1)).view(np.complex64)
    weighted[:, -1] *= 2  # the inverse transform counts every other frequency twice
    back = np.fft.irfft(weighted) * _taper(length) * (length / 2 / deviation)
    score[:] = (back - back.mean(1, keepdims=True)).ravel()
    discount_scale(score, y, mean, deviation, 1.0)
    return float(np.log(powers).mean(dtype=float) / 2 + np.log(deviation))


def _taper(length: int) -> Signal:
    """A Hann window, scaled so that the coefficients have the signal's power."""
    return np.array(np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2 / np.sqrt(3 * length / 16), np.float32)


def _transform(segments: Signal) -> Signal:
    return np.ascontiguousarray(np.fft.rfft(segments * _taper(segments.shape[-1]))[..., 1:]).view(np.float32)


def _powers(y: Signal) -> Signal:
    tiles = y.reshape(len(y), -1, _BAND)
    return np.asarray(np.einsum("ctf,ctf->ct", tiles, tiles) / _BAND)


def _resampled(curve: Curve, samples: Floats) -> Curve:
    """`curve` over the range of `samples`, on knots spread evenly along it. Quantiles would miss a sound's peaks."""
    low, high = samples.min(), samples.max()
    points = np.union1d([low, high], np.clip(curve.knots, low, high))
    values = curve(points)
    along = 2 * (values - values[0]) / np.ptp(values) + (points - low) / (high - low)
    knots = np.unique(np.interp(np.linspace(0, along[-1], _KNOTS), along, points))
    return Curve(knots, curve(knots))


def _continued(inner: Curve, outer: Curve) -> Curve:
    """`inner`, and past its ends a few points of `outer`, brought to the same scale."""
    ends = inner.knots[[0, -1]]
    scale = np.ptp(inner.values) / np.ptp(outer(ends))
    below, above = outer.knots[outer.knots < ends[0]], outer.knots[outer.knots > ends[1]]
    below, above = (
        side[np.unique(np.linspace(0, len(side) - 1, min(3, len(side))).astype(int))] for side in (below, above)
    )
    offsets = inner.values[[0, -1]] - scale * outer(ends)
    values = [scale * outer(below) + offsets[0], inner.values, scale * outer(above) + offsets[1]]
    return Curve(np.concatenate([below, inner.knots, above]), np.concatenate(values))
