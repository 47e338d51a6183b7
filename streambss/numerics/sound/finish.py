"""From a fitted curve to one that is safe to play: tame at its ends, symmetric if it may be, and in the input's units."""

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.sound.shape import SHARES

WIDENING = 2.2  # how much wider than the last a cell of the restored signal's tail may be; natural sound stays under
RUN_ON = 0.1  # of the output's range: how far the last slope goes on past the loudest sample seen
EVEN_ERROR = 0.02  # how far the source's own lopsidedness bends the fit, which limits how well a centre is found
ZERO_ODDS = 2  # squared standard errors that another point must gain over zero, where most curves are centred


def tamed(curve: Curve, ordered: Floats) -> Curve:
    """`curve`, no steeper in the tails of the `ordered` samples than a natural signal's tails allow.

    Few samples speak for the ends. Too flat an end costs little, and too steep a one ruins the result.
    """
    edges = np.r_[curve.knots[0], ordered[(SHARES * len(ordered)).astype(int)], curve.knots[-1]]
    edges = np.clip(edges, edges[0], edges[-1])
    runs, rises = np.diff(edges), np.diff(np.interp(edges, curve.knots, curve.values))
    shrink, middle = np.ones(len(runs)), len(runs) // 2
    for cells in (range(middle + 1, len(runs)), range(middle - 2, -1, -1)):
        widest, slope = 0.0, 0.0
        for order, cell in enumerate(cells):
            if runs[cell] > 0:
                if order >= 2 and widest:
                    shrink[cell] = min(1, max(WIDENING * widest, slope * runs[cell]) / rises[cell])
                widest, slope = max(widest, shrink[cell] * rises[cell]), shrink[cell] * rises[cell] / runs[cell]
    lost = np.r_[0, np.cumsum((1 - shrink) * rises)]
    return Curve(
        curve.knots, curve.values - np.interp(curve.values, np.r_[0, np.cumsum(rises)] + curve.values[0], lost)
    )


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
        point -= (even @ drift + precision * (point - centre)) / (drift @ drift + precision)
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
