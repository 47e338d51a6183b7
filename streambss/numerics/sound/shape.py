"""The curve being fitted: the logarithm of its slope is a cubic spline, so it rises whatever the coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.curve import Curve

COEFFICIENTS = 16
SEGMENTS = 252  # leaves a table room for a run-on at each end

# Where the knots may gather: cells between these quantiles, half a standard deviation of a Gaussian apart.
_TAIL = np.array([2e-4, 0.0013, 0.006, 0.023, 0.067, 0.16, 0.31])
SHARES = np.r_[_TAIL, 0.5, 1 - _TAIL[::-1]]
CORE = np.linspace(0.2, 0.8, 16)
EVEN_WEIGHT = 5  # of even spacing, against one for each e-fold approach to a gathering point
RUN_ON = 0.1  # of the output's range: how far the last slope goes on past the loudest sample seen
STRAYS = 2  # the outermost samples at each end, which may be clicks and place no knot
_FAN = np.sinh(np.linspace(-20, 20, 241))


def _cubic_basis() -> Floats:
    place = (np.arange(SEGMENTS) + 0.5) / SEGMENTS * (COEFFICIENTS - 3)
    distance = np.abs(place[:, None] - np.arange(-1, COEFFICIENTS - 1))
    return np.asarray((np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6)


BASIS = _cubic_basis()
"""(segments, coefficients). It is the same for any knots, since the spline is even in their index."""
_FROM_LOG_SLOPES = np.linalg.pinv(BASIS)


@dataclass(frozen=True)
class Shape:
    knots: Floats
    coefficients: Floats
    quantum: float
    """The smallest step between two samples."""

    @classmethod
    def over(cls, samples: Floats, like: Self | None) -> Self:
        """The closest to `like`, or else a straight line, on knots that suit `samples`."""
        ordered = np.sort(samples)
        steps = np.diff(ordered)
        quantum = float(steps[steps > 0].min())
        knots = _place_knots(ordered, quantum)
        if like is None:
            return cls(knots, np.zeros(COEFFICIENTS), quantum)
        # A steep end that ran on over new ground would make its frames look like outliers, never to be mended.
        grounds = np.maximum([like.knots[0] - knots[0], knots[-1] - like.knots[-1]], quantum)
        low, high = np.minimum(like.log_slopes[[0, -1]], np.log(RUN_ON * np.ptp(like.curve.values) / grounds))
        places = np.r_[like.knots[0], _middles(like.knots), like.knots[-1]]
        log_slopes = np.interp(_middles(knots), places, np.r_[low, like.log_slopes, high])
        return cls(knots, _FROM_LOG_SLOPES @ log_slopes, quantum)

    @cached_property
    def log_slopes(self) -> Floats:
        return BASIS @ self.coefficients

    @cached_property
    def curve(self) -> Curve:
        return Curve(self.knots, _from_middle(self._rises))

    @property
    def derivatives(self) -> Floats:
        """(knots, coefficients): how the curve's value at each knot moves with each coefficient."""
        return _from_middle(BASIS * self._rises[:, None])

    @property
    def bends(self) -> Floats:
        """The derivative of the log slope in each segment."""
        return np.asarray(np.gradient(self.log_slopes) / np.diff(self.knots))

    @cached_property
    def _rises(self) -> Floats:
        return np.exp(self.log_slopes) * np.diff(self.knots)


def _from_middle(rises: Floats) -> Floats:
    totals = np.zeros((SEGMENTS + 1, *rises.shape[1:]))
    np.cumsum(rises, 0, out=totals[1:])
    return np.asarray(totals - totals[SEGMENTS // 2])


def _middles(knots: Floats) -> Floats:
    return (knots[1:] + knots[:-1]) / 2


def _place_knots(ordered: Floats, quantum: float) -> Floats:
    """Even knots, drawn together geometrically where the samples crowd: at each end, and in the middle.

    A flat part of the system's curve crowds the samples, and there its inverse has nearly a pole.
    """
    low, high = ordered[STRAYS], ordered[-1 - STRAYS]
    if low == high:
        low, high = ordered[0], ordered[-1]
    finest = max(2 * quantum, 2e-7 * (high - low))  # finer knots would only fit the rounding
    edges = ordered[(SHARES * len(ordered)).astype(int)]
    core = ordered[(CORE * len(ordered)).astype(int)]
    cells = [(part, np.diff(part).argmin()) for part in (edges[:6], core, edges[-6:])]
    centres = np.array([part[cell : cell + 2].mean() for part, cell in cells])
    widths = np.array([part[cell + 1] - part[cell] for part, cell in cells]) + finest
    places = np.unique(np.clip(centres[:, None] + widths[:, None] * _FAN, low, high))
    rank = EVEN_WEIGHT * (places - low) / (high - low) + np.arcsinh((places[:, None] - centres) / widths).sum(1)
    return np.asarray(np.interp(np.linspace(rank[0], rank[-1], SEGMENTS + 1), rank, places))
