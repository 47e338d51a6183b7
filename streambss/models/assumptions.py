"""Tests that say whether there is anything to learn, and whether it has been learned."""

import numpy as np

from streambss.numerics import Floats, Samples, Signal
from streambss.numerics.cells import Cells
from streambss.numerics.curve import Curve
from streambss.numerics.density import negentropy
from streambss.stages.filter import Filter
from streambss.stages.matrix import Matrix

_DEGREES = 4  # polynomials of a sample's rank: enough to show a wrong phase, which leaves the correlations at zero
_CHANCE = 60  # χ² with 16 degrees of freedom passes this once in two million
_CHANCE_ALONE = 30  # and one of its terms passes this once in a million
_DITHER = 0.2  # ranks would magnify what is left of the filter around each level of a discrete source
_SEED = 0x5EED_D17E  # not one that a simulated source is likely to share
_SINGULAR = 1e-4  # the least eigenvalue of a correlation matrix: a source 40 dB down is not there
_COPIED = 1e-6  # and this leaves room for no more than rounding
LEAST_NEGENTROPY = 0.008  # a tenth of the Laplace density's; the residual of steady music has this much
_CHANCE_NATS = 32  # of negentropy, which a free curve finds in a Gaussian
_CHANCE_BEAT, _FAINT_BEAT = 5.5, 0.08  # standard errors, and the correlation that the echo of a filter may leave
_LAGS = 32
_BLOCK = 128  # frames over which loudness is judged


def dependence(y: Signal) -> float:
    """The squared correlations between functions of two samples, beyond chance, for the pair that has the most.

    The pairs are channels if there are several, and otherwise lags. Independent samples give 0.
    """
    dither = np.random.default_rng(_SEED).random(y.shape, np.float32) * _DITHER
    features = [_features(row) for row in y + dither * y.std(1, float, keepdims=True).astype(np.float32)]
    if len(y) == 1:
        lags = Filter(np.zeros((1, min(_LAGS, y.shape[1] // 4) + 1)))
        squares = np.concatenate([lags.correlate(features[0], row[None]) for row in features[0]]).T[1:] ** 2
    else:
        grid = Matrix.covariance(np.concatenate(features)).reshape(len(y), _DEGREES, len(y), _DEGREES)
        first, second = np.triu_indices(len(y), 1)
        squares = grid[first, :, second].reshape(len(first), -1) ** 2
    return float(max(0, squares.sum(1).max() - _CHANCE / y.shape[1], squares.max() - _CHANCE_ALONE / y.shape[1]))


def is_singular(x: Samples, floor: float = _SINGULAR) -> bool:
    """Whether a channel of `x` is constant, or a mixture of the others to within `floor` of its power."""
    covariance = np.cov(x)
    deviations = np.sqrt(np.diag(covariance)) + 1e-30
    return bool(np.linalg.eigvalsh(covariance / np.outer(deviations, deviations))[0] < floor)


def redundant(x: Floats) -> tuple[int, ...]:
    """The channels that are constant, or a linear mixture of the others that come before them."""
    kept: list[int] = []
    for channel in range(len(x)):
        if np.ptp(x[channel]) and not (kept and is_singular(x[[*kept, channel]], _COPIED)):
            kept.append(channel)
    return tuple(channel for channel in range(len(x)) if channel not in kept)


def looks_gaussian(y: Signal, fitted: float = 0.0) -> bool:
    """Whether the two most Gaussian channels, or the only one, are so to within chance.

    One Gaussian source among others can be told from them, but one alone shows no phase, and two no rotation.
    The fit had `fitted` weights for each frame.
    """
    least = sorted(map(negentropy, y))[:2]
    return bool(sum(least) / len(least) < _CHANCE_NATS / y.shape[1] + max(2 * fitted, LEAST_NEGENTROPY))


def loudness_moves(y: Signal) -> bool:
    """Whether one white channel is louder in some blocks than in others, as sounds are, well beyond chance."""
    blocks = np.abs(y[: len(y) // _BLOCK * _BLOCK]).reshape(-1, _BLOCK)
    return len(blocks) > 1 and bool(_BLOCK * blocks.mean(1).var() > (2 + 8 / np.sqrt(len(blocks))) * blocks.var())


def beats(y: Signal) -> bool:
    """Whether the size of one white channel repeats itself after a long lag, as a heartbeat's does."""
    sizes = np.abs(y - y.mean())
    correlations = np.fft.irfft(np.abs(np.fft.rfft(sizes - sizes.mean(), 2 * len(y))) ** 2)
    far = correlations[2 * _LAGS : len(y) // 2].max(initial=0)
    return bool(far > max(_CHANCE_BEAT / np.sqrt(len(y)), _FAINT_BEAT) * correlations[0])


def _features(row: Signal) -> Signal:
    """Orthonormal polynomials of the samples' ranks."""
    ranks = np.linspace(0, len(row) - 1, 33).astype(int)
    powers = np.empty((_DEGREES, len(row)), np.float32)
    Cells(row, Curve(np.sort(row)[ranks] + 1e-9 * ranks, ranks)).look_up(2 * ranks / len(row) - 1, powers[0])
    for degree in range(1, _DEGREES):
        powers[degree] = powers[degree - 1] * powers[0]
    powers -= powers.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(Matrix.covariance(powers))
    return Matrix(np.ascontiguousarray((axes / np.sqrt(np.maximum(variances, 1e-5))).T)).apply(powers)
