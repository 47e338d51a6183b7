"""From a fitted curve to one that is safe to play: tame at its ends, symmetric if it may be, in the right units."""

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.sound.shape import RUN_ON, SHARES

WIDENING = 1.6  # how much wider than the last a cell of the restored signal's tail may be; natural sound stays under
EVEN_ERROR = 0.02  # how far the source's own lopsidedness bends the fit, which limits how well a centre is found
ZERO_ODDS = 2  # squared standard errors that another point must gain over zero, where most curves are centred


def tamed(curve: Curve, shares: Floats) -> Curve:
    """`curve`, no steeper in its tails than a natural signal's tails allow. Each segment holds `shares` of the samples.

    Few samples speak for the ends. Too flat an end costs little, and too steep a one ruins the result.
    """
    inner_heights = np.interp(SHARES, np.r_[0, np.cumsum(shares + 1e-12)], curve.values)
    heights = np.r_[curve.values[0], inner_heights, curve.values[-1]]
    rises, runs = np.diff(heights), np.diff(np.interp(heights, curve.values, curve.knots))
    middle = len(rises) // 2
    inner = slice(middle - 2, middle + 2)
    slope, kept = rises[inner].sum() / runs[inner].sum(), rises.copy()
    for side in (slice(middle, None), slice(middle - 1, None, -1)):
        own, least = kept[side], slope * runs[side]
        for cell in range(3, len(own)):
            own[cell] = min(own[cell], max(least[cell], WIDENING * own[:cell].max()))
    return Curve(curve.knots, np.interp(curve.values, heights, np.r_[0, np.cumsum(kept)]))


def symmetric(curve: Curve, samples: Floats, centre: float, doubt: float) -> Curve:
    """`curve` less its even part, about the best point within `doubt` of `centre`.

    Voices and instruments are lopsided themselves, so the even part carries nearly all of the fit's bias.
    """
    knots, values, slopes = curve.knots, curve.values, np.append(curve.slopes, curve.slopes[-1])

    def unevenness(point: float) -> tuple[Floats, Floats]:
        """The even part at each sample in standard errors, and its derivative by `point`."""
        reach = min(point - knots[0], knots[-1] - point)
        places = np.minimum(np.abs(samples - point), reach) * [[1], [-1], [0]] + point
        heights = np.interp(places, knots, values)
        weights = np.array([1, 1, -2]) / max(1e-150, EVEN_ERROR * float(np.linalg.norm(heights[0] - heights[1])))
        return weights @ heights, weights @ np.interp(places, knots, slopes)

    # An offset may have come before the curve or after it, so the point may as well lie at zero.
    point, precision = centre, 1 / (doubt**2 + min(centre**2, np.var(samples) / 100))
    for _ in range(4):
        even, drift = unevenness(point)
        point -= float((even @ drift + precision * (point - centre)) / (drift @ drift + precision))
    if knots[0] < 0 < knots[-1] and precision * centre**2 < 1:
        at_zero, elsewhere = (np.sum(unevenness(place)[0] ** 2) for place in (0, point))
        point = 0 if at_zero < elsewhere + ZERO_ODDS else point
    mirrored = np.clip(2 * point - knots, knots[0], knots[-1])
    even = (np.interp(mirrored, knots, values) + np.interp(2 * point - mirrored, knots, values)) / 2
    return Curve(knots, values - even)


def anchored(curve: Curve, centre: float, reach: float) -> Curve:
    """`curve` scaled and shifted to leave `centre` where it is, with a slope of 1 within `reach` of it."""
    below, at, above = curve(centre + reach * np.array([-1, 0, 1]))
    return Curve(curve.knots, centre + (curve.values - at) * (2 * reach / (above - below)))


def extended(curve: Curve) -> Curve:
    """An anchored `curve`, ready for louder peaks: each end runs on a little, and then no steeper than 1."""
    slopes, height = curve.slopes[[0, -1]], np.ptp(curve.values)
    rises = RUN_ON * height * np.array([1, 2])
    low, high = (np.cumsum(RUN_ON * height / np.array([slope, min(slope, 1)])) for slope in slopes)
    knots = np.r_[curve.knots[0] - low[::-1], curve.knots, curve.knots[-1] + high]
    return Curve(knots, np.r_[curve.values[0] - rises[::-1], curve.values, curve.values[-1] + rises])
