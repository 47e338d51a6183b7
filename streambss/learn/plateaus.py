"""Finding clipping that something has since smeared, from the plateaus that it left.

A signal that comes near a rail stays on it, however wide and ragged the rail has become. A round peak spends 71% of
its time within twice some depth in the upper half of that, and a plateau nearly all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import kernel
from streambss.stages.rails import Rails

WIDTHS = np.geomspace(0.002, 0.3, 14)  # of the signal's height
MOVING = 0.04  # the widest rail that may have a level of its own in each segment; any peak would fit a wider one
SUNK = 0.3  # of the loud tops: the lowest that it may be, since a quiet passage is flat beside a loud one
FLAT = 0.8  # of a visit, the share that makes it a plateau
EXACT = 0.9  # of the samples at a rail: dither never leaves so many on one value
CHANCE = 5  # plateaus that chance makes, and which therefore halve the evidence
MAX_SHARE = 0.75  # a signal that spends more of its time on plateaus is a square wave
OUTER, MARGIN = 0.99, 1.2  # a still rail reaches inwards this many times as far as that quantile of its outer half
WIDEST = 0.24  # of its height: any further in loses more samples that were not clipped than it finds that were
LOWEST = 0.03  # of the plateaus of a moving rail, the share that may lie below its bound
FOLLOWING = 0.92  # of the recent peak: where a moving rail is taken to be
RELEASE = 7.0  # per second: how fast it may sink


class Plateaus(NamedTuple):
    evidence: float
    """The share of the time near the rails that is spent on plateaus, from 0 to 1."""
    mass: float
    """The share of all the time that is."""
    rails: Rails
    """A side that is exact is left open."""

    @property
    def merit(self) -> float:
        """Of two explanations the better has more. The evidence alone would choose a few very flat plateaus."""
        return self.evidence * self.mass


def release(rate: float) -> float:
    """`RELEASE` for each frame, in which a rail can lose no more than all of its height."""
    return min(1.0, RELEASE / rate)


def plateaus(segments: Floats, rest: float, rate: float, narrowest: float) -> Plateaus:
    """The rails that explain the most of `segments`: of some width, and either still or moving.

    A still one is no narrower than that share of its height.
    """
    sides = np.stack([rest - segments, segments - rest])
    tops = sides.max(2)
    third = np.sort(tops)[:, [-min(3, len(segments))]]  # not the highest, which may be a click
    still = [(_usual(tops, third, depth), np.full(tops.shape, depth)) for depth in WIDTHS * third.mean()]
    own = np.maximum(tops, SUNK * np.quantile(tops, 0.9))
    moving = [(own, width * own.mean(0) * np.ones((2, 1))) for width in WIDTHS[WIDTHS < MOVING]]
    tried, on = still + moving, np.empty(sides.shape, bool)
    counts = np.array([_visits(sides, tops, levels, depths, on) for levels, depths in tried])
    evidence, mass = _evidence(counts.sum(1)), counts[..., 0].sum(1) / segments.size
    evidence *= mass < MAX_SHARE
    best = int(np.argmax(evidence * mass))
    levels, depths = tried[best]
    _visits(sides, tops, levels, depths, on)
    bounds, share = [np.inf, np.inf], FOLLOWING
    for side in np.flatnonzero(_evidence(counts[best]) > evidence[best] / 2):
        values = sides[side][on[side]]
        level = np.median(values)
        if np.sum(values == level) > EXACT * np.sum(np.abs(values - level) < WIDTHS[0] * level):
            continue  # nothing has smeared it
        if best >= len(still):
            bounds[side] = np.quantile(values - depths[side].repeat(on[side].sum(1)), LOWEST)
            continue
        outer = sides[side][sides[side] >= level] - level  # the inner half is mixed with signal
        steps = np.diff(np.unique(values))  # rounding may leave no outer half
        margin = MARGIN * max(np.quantile(outer, OUTER), steps.min() if len(steps) else 0)
        bounds[side] = level - min(max(margin, narrowest * third.mean()), WIDEST * third.mean())
        share = min(share, bounds[side] / third[side, 0])
    rails = Rails((float(rest - bounds[0]), float(rest + bounds[1])), 0.0, float(share), release(rate))
    return Plateaus(float(evidence[best]) * (min(bounds) > 0), float(mass[best]), rails)


def _evidence(counts: Floats) -> Floats:
    flat, near, distinct = counts.T
    return np.asarray(flat / (near + 1) * distinct / (distinct + CHANCE))


def _usual(tops: Floats, near: Floats, depth: float) -> Floats:
    """For each side, the median of the `tops` within `depth` of `near`, once for each segment."""
    levels = [np.median(own[np.abs(own - level) <= depth]) for own, level in zip(tops, near, strict=True)]
    return np.repeat(levels, tops.shape[1]).reshape(tops.shape)


@kernel
def _visits(sides: Floats, tops: Floats, levels: Floats, depths: Floats, on: NDArray[np.bool_]) -> Floats:
    """For each side: the frames on plateaus, those of all visits, and how many plateaus had a new length.

    A visit lasts while the signal is within twice the depth of the level, or above. `on` marks the plateaus.
    """
    counts = np.zeros((2, 3))
    on[:] = False
    for side in range(2):
        last = before = 0
        for k in range(sides.shape[1]):
            x, level, depth, flat, near = sides[side, k], levels[side, k], depths[side, k], 0, 0
            for i in range(len(x) + 1 if tops[side, k] > level - 2 * depth else 0):
                if i < len(x) and x[i] > level - 2 * depth:
                    flat, near = flat + (abs(x[i] - level) < depth), near + 1
                elif near:
                    counts[side, 1] += near
                    if flat > FLAT * (near + 1):
                        counts[side, 0] += near
                        on[side, k, i - near : i] = True
                        if near < i < len(x):  # those of a steady wave are all alike, and prove no more than one
                            counts[side, 2] += min(abs(near - last), abs(near - before)) > 1 + near / 16
                            last, before = near, last
                    flat = near = 0
    return counts
