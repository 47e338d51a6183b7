"""Which frames are fit to learn from. Each test gives an index, which is a plain slice when all are."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.curve import Curve

Index = NDArray[np.bool_] | slice

_STILL = 32  # repeats of one frame that are silence or a fault, and no signal
_PLAUSIBLE = 0.5  # the share of its range by which a curve's output may pass all that it has given so far
_TAIL = 2.3  # standard deviations, beyond which 1% of the samples lie
_LEAP, _BEFORE_LEAP = 30, 8  # a cell this many times as wide as any of that many before it
_FALLOUT = 16  # frames on each side of a click that go with it


def moving(samples: Floats) -> Index:
    """The frames that are not part of a long run of one value."""
    repeats = (samples[:, 1:] == samples[:, :-1]).all(0)
    if np.count_nonzero(repeats) < _STILL:
        return slice(None)
    runs = np.concatenate([[0], np.cumsum(~repeats)])
    return np.asarray(np.bincount(runs)[runs] <= _STILL)


def plausible(samples: Floats, curves: tuple[Curve, ...]) -> Index:
    """The frames away from any click or burst, as told by samples far beyond the ends of `curves`."""
    wild = np.zeros(samples.shape[1], bool)
    for channel, curve in zip(samples, curves, strict=True):
        low, high = margins(curve, _PLAUSIBLE)
        wild |= (channel < curve.knots[0] - low) | (channel > curve.knots[-1] + high)
    if not wild.any():
        return slice(None)
    return np.asarray(np.convolve(wild, np.ones(2 * _FALLOUT + 1))[_FALLOUT:-_FALLOUT] == 0)


def without_clicks(gaussianizer: Curve) -> Curve:
    """`gaussianizer`, ended where a tail leaps further than any smooth curve would take it."""
    knots, values = gaussianizer.knots, gaussianizer.values
    runs = np.diff(knots)
    if len(runs) <= 2 * _BEFORE_LEAP:
        return gaussianizer
    usual = _LEAP * sliding_window_view(runs, _BEFORE_LEAP).max(1)
    down = np.flatnonzero((runs[:-_BEFORE_LEAP] > usual[1:]) & (values[1:-_BEFORE_LEAP] < -_TAIL))
    up = np.flatnonzero((runs[_BEFORE_LEAP:] > usual[:-1]) & (values[_BEFORE_LEAP:-1] > _TAIL))
    kept = slice(down.max(initial=-1) + 1, up.min(initial=len(knots)) + _BEFORE_LEAP + 1)
    return Curve(knots[kept], values[kept])


def margins(curve: Curve, share: float) -> Floats:
    """How far the input may go below and above the knots before the output gains `share` of its range."""
    reach = share * np.ptp(curve.values) / np.maximum(curve.slopes[[0, -1]], 1e-300)
    return np.asarray(np.clip(reach, 1e-11 * np.abs(curve.knots).max(), np.ptp(curve.knots)))
