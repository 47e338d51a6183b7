"""From a curve fitted to sound to one that is safe to play: tame at its ends, symmetric if it may be, and in units."""

from statistics import NormalDist

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.curve import Curve

WIDENING = 1.6  # how much wider than the last a cell of the restored signal's tail may be; natural sound stays under
EVEN_ERROR = 0.02  # how far the source's own lopsidedness bends the fit, which limits how well a centre is found
ZERO_ODDS = 2  # squared standard errors that another point must gain over zero, where most curves are centred
STEEP = 9  # times its slope at rest: a curve that stays flatter is mild, and noise does it no harm
# With no noise, fewer of the loud samples than the second lie where a curve has that share of its steepest slope.
LEVELLED, DROWNED = 0.85, 0.005
_QUANTILES = np.array([NormalDist().cdf(z / 2) for z in range(-7, 8)])  # the edges of those cells


def tamed(curve: Curve, ordered: Floats, widening: float = WIDENING) -> Curve:
    """`curve`, no steeper in its tails than a natural signal's tails allow. `ordered` are its samples, sorted.

    Few samples speak for the ends. Too flat an end costs little, and too steep a one ruins the result.
    """
    edges = np.r_[curve.knots[0], ordered[(_QUANTILES * len(ordered)).astype(int)], curve.knots[-1]]
    heights: Floats = np.asarray(np.interp(edges, curve.knots, curve.values))
    rises, runs, middle = np.diff(heights), np.diff(edges), len(edges) // 2
    slope = rises[middle - 2 : middle + 2].sum() / (runs[middle - 2 : middle + 2].sum() + 1e-300)
    for side in (slice(middle, None), slice(middle - 1, None, -1)):
        own, least = rises[side], slope * runs[side]
        for cell in range(3, len(own)):
            own[cell] = min(own[cell], max(least[cell], widening * own[:cell].max()))
    tame = np.r_[0, np.cumsum(rises)]
    return Curve(curve.knots, np.interp(curve.values, heights, tame + heights[middle] - tame[middle]))


def capped(curve: Curve, ordered: Floats, steepest: float) -> Curve:
    """`curve`, nowhere more than `steepest` times as steep as it is for the middle quarter of its samples."""
    middle = ordered[[3 * len(ordered) // 8, 5 * len(ordered) // 8]]
    most = steepest * np.ptp(curve(middle)) / (np.ptp(middle) + 1e-300) * np.diff(curve.knots)
    return Curve(curve.knots, np.append(0, np.minimum(np.diff(curve.values), most).cumsum()))


def resting_point(curve: Curve, segments: Floats, sure: Floats | float) -> tuple[float, float]:
    """The input at which the source is at rest, and its standard error. Quiet segments show it best.

    Each counts as far as it is `sure`.
    """
    restored = np.interp(segments, curve.knots, curve.values)
    means, weights = restored.mean(1), sure / (restored.var(1) + 1e-6 * restored.var() + 1e-200)
    mean = weights @ means / weights.sum()
    error = np.linalg.norm(weights * (means - mean)) / weights.sum()
    centre, beside = np.interp([mean, mean + error], curve.values, curve.knots)
    return float(centre), max(float(beside - centre), 1e-9 * np.ptp(curve.knots))


def symmetric(curve: Curve, samples: Floats, centre: float, doubt: float) -> Curve:
    """`curve` less its even part, about the best point within `doubt` of `centre`.

    Voices and instruments are lopsided themselves, so the even part carries nearly all of the fit's bias.
    """
    knots, values, slopes = curve.knots, curve.values, np.append(curve.slopes, curve.slopes[-1])

    # An offset may have come before the curve or after it, so the point may as well lie at zero, which stays put.
    points = np.array([centre, (knots[0] + knots[-1]) / 2, 0.0 if knots[0] < 0 < knots[-1] else centre])
    precision = 1 / (doubt**2 + min(centre**2, np.var(samples) / 100))
    for moving in ([1, 1, 0], [1, 1, 0], [1, 1, 0], [0, 0, 0]):
        reach = np.minimum(points - knots[0], knots[-1] - points)[:, None]
        places = np.minimum(np.abs(samples - points[:, None]), reach) * [[[1]], [[-1]], [[0]]] + points[:, None]
        heights, tilts = np.interp(places, knots, values), np.interp(places, knots, slopes)
        errors = EVEN_ERROR * np.linalg.norm(heights[0] - heights[1], axis=1, keepdims=True) + 1e-150
        even, drift = ((each[0] + each[1] - 2 * each[2]) / errors for each in (heights, tilts))
        points -= (
            moving * (np.vecdot(even, drift) + precision * (points - centre)) / (np.vecdot(drift, drift) + precision)
        )
    point = points[np.argmin(np.vecdot(even, even) + precision * (points - centre) ** 2 - [0, 0, ZERO_ODDS])]
    mirrored = np.clip(2 * point - knots, knots[0], knots[-1])
    even = (np.interp(mirrored, knots, values) + np.interp(2 * point - mirrored, knots, values)) / 2
    return Curve(knots, np.maximum.accumulate(values - even))


def anchored(curve: Curve, samples: Floats, centre: float) -> Curve:
    """`curve` scaled and shifted to leave `centre` where it is, with a slope of 1 for the nearest samples."""
    reach = max(np.sort(np.abs(samples - centre))[len(samples) // 10], 1e-4 * np.ptp(curve.knots))
    below, at, above = curve(centre + reach * np.array([-1, 0, 1]))
    return Curve(curve.knots, centre + (curve.values - at) * (2 * reach / (above - below + 1e-200)))


def drowned(curve: Curve, samples: Floats, rest: float) -> tuple[float, float]:
    """The levels beyond which noise has drowned what a saturating system left of the signal, or else infinities.

    The inverse of such a system grows ever steeper. Where a fit stops doing so, the samples hold little but noise.
    """
    middles, bounds = (curve.knots[1:] + curve.knots[:-1]) / 2, []
    for side in -1, 1:
        outwards = np.flatnonzero(side * (middles - rest) > 0)[::side]
        levels, slopes = middles[outwards], curve.slopes[outwards]
        steepest = slopes.max(initial=0)
        steep = len(slopes) and steepest > STEEP * slopes[0]
        lasting = steep and np.mean(side * (samples - levels[np.argmax(slopes > LEVELLED * steepest)]) > 0) > DROWNED
        bounds.append(float(levels[np.argmax(slopes > steepest / 3)]) if lasting else side * np.inf)
    return bounds[0], bounds[1]
