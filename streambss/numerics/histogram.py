"""The running distribution of a signal, and the curve that makes it Gaussian."""

from statistics import NormalDist

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.curve import RESOLUTION, Curve

_NORMAL = NormalDist()
_EDGES = 251  # with room for two more knots at each end, a curve on them fits the signal path
_REACH = 4.4  # standard deviations: one sample in 100,000 lies further out
_SPREAD = 2.0  # edges at the quantiles of a Gaussian this much wider leave the least error between them

_OUTERMOST = _NORMAL.cdf(-_REACH / _SPREAD)
_LEVELS = _SPREAD * np.array([_NORMAL.inv_cdf(p) for p in np.linspace(_OUTERMOST, 1 - _OUTERMOST, _EDGES)])
_SHARES = np.array([_NORMAL.cdf(level) for level in _LEVELS])  # of the samples, below each edge


class Histogram:
    """Bins that each hold a fixed share of the samples, and edges that move with the data.

    Edges are quantiles, so scale and offset do not matter, and they crowd where a saturated signal does. A value
    that many samples share holds several edges. A sample's weight falls by e for every `memory` that follow it.
    """

    masses = np.gradient(_SHARES) / np.gradient(_SHARES).sum()
    """The share of the samples that each edge stands for."""

    def __init__(self, memory: float) -> None:
        self.memory = memory
        self.weight = 0.0
        self.edges = np.zeros(_EDGES)

    def add(self, samples: Floats) -> None:
        """Take in finite samples."""
        count = len(samples)
        if not count:
            return
        ordered = np.sort(samples)
        rank = np.clip(_SHARES * count - 0.5, 0, count - 1)
        low = ordered[rank.astype(int)]
        fresh = low + rank % 1 * (ordered[np.ceil(rank).astype(int)] - low)
        kept = self.weight * np.exp(-count / self.memory)
        self.weight = kept + count
        self.edges = _blend(self.edges, fresh, count / self.weight) if kept else fresh

    def gaussianizer(self) -> Curve:
        """Φ⁻¹ ∘ F. A tied value goes to the mean of the Gaussian over its ranks; a constant signal goes to 0."""
        distinct = np.concatenate([[True], np.diff(self.edges) > RESOLUTION * np.abs(self.edges[1:])])
        knots, tie = self.edges[distinct], np.cumsum(distinct) - 1
        if len(knots) == 1:
            return Curve(Curve.identity().knots, np.zeros(2))
        return Curve(knots, np.bincount(tie, self.masses * _LEVELS) / np.bincount(tie, self.masses))


def gaussianizer(samples: Floats) -> Curve:
    """The Gaussianizing map of `samples` alone."""
    histogram = Histogram(np.inf)
    histogram.add(samples)
    return histogram.gaussianizer()


def _blend(old: Floats, new: Floats, share: float) -> Floats:
    """The edges of a mixture of two distributions. A tie is a jump in the CDF, so both of its sides are kept."""
    points = np.union1d(old, new)
    cdf = (1 - share) * _cdf(old, points) + share * _cdf(new, points)
    return np.asarray(np.interp(_SHARES, cdf.T.ravel(), np.repeat(points, 2)))


def _cdf(edges: Floats, points: Floats) -> Floats:
    """The share of the samples below each point, and the share up to and including it."""
    below = np.interp(-points, -edges[::-1], _SHARES[::-1], left=1, right=0)
    through = np.interp(points, edges, _SHARES, left=0, right=1)
    return np.array([np.where(points > edges[0], below, 0), np.where(points < edges[-1], through, 1)])
