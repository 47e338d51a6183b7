"""Finding the levels at which a signal was clipped, when nothing has touched it since.

Clipping piles samples up on one extreme value and leaves those just inside it as thinly visited as before. Nothing
else does: the pile at the peak of a tone thins out gradually, and the levels of a periodic or a digital signal are
each about as full as the next.
"""

import math

import numpy as np

from streambss.learn.plateaus import MAX_SHARE
from streambss.numerics import Floats, Integers
from streambss.stages.rails import Rails

DEPTH = 0.25  # of the signal's range: how far in from its extreme the samples are looked at
ROUNDING = 2e-12  # of the range: values this close are one
FINEST = 1e-6  # and the next is taken as no closer than this, or a signal that only settles would make a pile
REACH = 3.6  # a pile is compared with the band that reaches this many times as far in as the next value
CONTRAST, EXCESS = 3, 8  # it must hold this many times more, and so many on top, since small counts are mostly chance
AMPLE_CONTRAST, AMPLE = 1.5, 40  # or else these, as where rounding has flattened a soft curve
MIN_VISITS = 3  # or two that are ample: one flat peak is no rail, nor are peaks that never last two samples
SYMMETRY = 1e-4  # a converter's two rails differ by one step
SLACK = 0.01  # of the range: a rail that moves further belongs to another system
MEMORY_SECONDS, MEMORY_SAMPLES = 10, 10_000  # the longer of the two: how long evidence is kept
KEPT = 8192  # the most samples kept as evidence
PATIENCE = 3  # memories for which a rail stands untouched


class RailFinder:
    """The rails of one channel. Each side is found, followed and dropped on its own. Given ones stay."""

    def __init__(self, rate: float, start: Rails) -> None:
        memory = max(MEMORY_SECONDS * rate, MEMORY_SAMPLES)
        self._sides = _Side(memory, -start.bounds[0]), _Side(memory, start.bounds[1])
        self.rails = start

    def listen(self, samples: Floats, keep: bool) -> bool:
        """Take in the newest frames. Gives whether a rail has moved or gone.

        With `keep`, a rail that is merely untouched stays.
        """
        if self.rails.given or not len(samples) or not (span := float(np.ptp(samples))):
            return False
        (lower, upper), signals = self._sides, (-samples, samples)
        moved = [side.update(x, span, keep) for side, x in zip(self._sides, signals, strict=True)]
        lower.mirror(upper.level, signals[0])
        upper.mirror(lower.level, signals[1])
        if self.rails.bounds != (-lower.level, upper.level):
            self.rails = Rails((-lower.level, upper.level))
        return any(moved)


class _Side:
    """The upper rail of a signal."""

    def __init__(self, memory: float, level: float) -> None:
        self.memory, self.level = memory, level
        self.count = self.touched = 0
        self.values, self.times = np.empty(0), np.empty(0, int)  # the highest of the recent samples

    def update(self, samples: Floats, span: float, keep: bool) -> bool:
        """Gives whether a rail has moved or gone."""
        start, self.count, top, old = self.count, self.count + len(samples), float(samples.max()), self.level
        if top >= old:
            self.touched = self.count
            over = samples[samples >= old] - old
            ragged = np.sum((over > ROUNDING * span) & (over <= SLACK * span)) >= MIN_VISITS
            if not ragged and CONTRAST * np.sum(over > SLACK * span) <= max(EXCESS, len(over)):
                return False  # no more than a click has passed it
        if top >= old or (self.count - self.touched > PATIENCE * self.memory and not keep):
            self.level = math.inf
        high = np.flatnonzero(samples > top - DEPTH * span)[-KEPT:]
        values, times = samples[high], start + high
        if (level := _pile(values, times, span)) < math.inf or (
            level := self._remember(values, times, span)
        ) < math.inf:
            self.level, self.touched = level, self.count
            self.values, self.times = values[:0], times[:0]
        return old < math.inf and abs(self.level - old) > SLACK * span

    def mirror(self, other: float, samples: Floats) -> None:
        """Most rails come in pairs, so two samples that stop at the other side's height are evidence enough."""
        if self.level == math.inf and other < math.inf:
            top = float(samples.max())
            if math.isclose(top, other, rel_tol=SYMMETRY) and np.count_nonzero(samples == top) > 1:
                self.level, self.touched = top, self.count

    def _remember(self, values: Floats, times: Integers, span: float) -> float:
        """Add to the evidence of earlier stretches, and look there: light clipping shows in no single one."""
        recent = np.searchsorted(self.times, self.count - self.memory)
        self.values, self.times = self.values[recent:], self.times[recent:]
        highest = self.values.max(initial=(top := values.max()))
        if top < highest - SLACK * span:
            return math.inf
        values, times = np.concatenate([self.values, values]), np.concatenate([self.times, times])
        high = np.flatnonzero(values > highest - DEPTH * span)[-KEPT:]
        self.values, self.times = values[high], times[high]
        return _pile(self.values, self.times, span)


def _pile(values: Floats, times: Integers, span: float) -> float:
    """The top of `values` if only clipping explains how many lie there, or else infinity."""
    depths = values.max() - values
    on = depths <= ROUNDING * span
    if (count := int(np.count_nonzero(on))) < EXCESS:
        return math.inf
    reach = REACH * max(depths[~on].min(initial=math.inf), FINEST * span)  # this steps over empty levels
    inside, stays = np.sum(depths <= reach) - count, int(np.sum(np.diff(times[on]) == 1))
    stands = reach <= DEPTH * span and count >= min(CONTRAST * inside + EXCESS, AMPLE_CONTRAST * inside + AMPLE)
    visited = min(stays, count - stays + (count >= AMPLE)) >= MIN_VISITS and count <= MAX_SHARE * np.ptp(times[on])
    return float(np.median(values[on])) if stands and visited else math.inf
