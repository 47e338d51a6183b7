"""Finding the levels at which a signal was clipped, from the signal alone.

Clipping piles samples up at one extreme and leaves the values just inside it as thinly visited as before. Nothing
else does: the pile at the peak of a tone thins out gradually, and the levels of a periodic or a digital signal are
each about as full as the next.
"""

import math
from dataclasses import dataclass

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.window import Window
from streambss.stages.rails import Rails

DEPTH = 0.25  # of the signal's range: how far in from its extreme the samples are looked at
WIDTHS = np.r_[1e-12, np.geomspace(1e-6, 0.03, 31)]  # of the range: exact rails, then ever noisier ones
REACH = 3.6  # a pile is compared with the band that reaches this many times as far in
CONTRAST = 3  # it must hold this many times more; the peak of a sine holds about as much
EXACT_CONTRAST = 1.5  # enough for an ample pile of one value, as where rounding has flattened a soft curve
EXCESS, AMPLE = 8, 40  # samples on top of that, since small counts are mostly chance
MIN_VISITS = 3  # one flat peak is no rail, nor are peaks that never last two samples
MAX_SHARE = 0.75  # a level held for more of the time is where the signal rests
SYMMETRY = 1e-4  # a converter's two rails differ by one step
SLACK = 0.01  # of the range: a rail that moves further belongs to another system
NOISE_MARGIN = 3  # standard deviations of a noisy rail that count as on it
MEMORY_SECONDS, MEMORY_SAMPLES = 10, 10_000  # the longer of the two: how long evidence is kept
KEPT = 8192  # the most samples kept as evidence
PATIENCE = 3  # memories for which a rail stands untouched


class RailFinder:
    """The rails of one channel. Each side is found, followed and dropped on its own."""

    def __init__(self, rate: float, start: Rails) -> None:
        memory, margin = max(MEMORY_SECONDS * rate, MEMORY_SAMPLES), NOISE_MARGIN * start.noise
        self._sides = [
            _Side(memory, _Rail(bound + margin, start.noise)) for bound in (-start.bounds[0], start.bounds[1])
        ]
        self.rails, self._seen = start, 0

    def listen(self, window: Window, keep: bool) -> int | None:
        """Take in the newest frames. If a rail has moved or gone, gives the first of them.

        With `keep`, a rail that is merely untouched stays.
        """
        samples, self._seen = window.latest(window.count - self._seen)[0], window.count
        if not len(samples) or not (span := float(np.ptp(samples))):
            return None
        (lower, upper), signals = self._sides, (-samples, samples)
        before = lower.rail, upper.rail
        moved = [side.update(x, span, keep) for side, x in zip(self._sides, signals, strict=True)]
        lower.mirror(upper.rail, signals[0])
        upper.mirror(lower.rail, signals[1])
        if before != (lower.rail, upper.rail):
            noise = max((side.rail.noise for side in self._sides if side.rail.level < math.inf), default=0.0)
            self.rails = Rails((-lower.rail.bound, upper.rail.bound), noise)
        return window.count - len(samples) if any(moved) else None


@dataclass(frozen=True)
class _Rail:
    level: float = math.inf
    noise: float = 0.0

    @property
    def bound(self) -> float:
        return self.level - NOISE_MARGIN * self.noise


class _Side:
    """The upper rail of a signal."""

    def __init__(self, memory: float, rail: _Rail) -> None:
        self.memory, self.rail = memory, rail
        self.count = self.touched = 0
        self.values, self.times = np.empty(0), np.empty(0, int)  # the highest of the recent samples

    def update(self, samples: Floats, span: float, keep: bool) -> bool:
        """Gives whether a rail has moved or gone."""
        start, self.count, top, old = self.count, self.count + len(samples), float(samples.max()), self.rail
        slack = SLACK * span + 2 * NOISE_MARGIN * old.noise
        if top >= old.bound:
            self.touched = self.count
            if CONTRAST * np.sum(samples > old.level + slack) <= max(EXCESS, int(np.sum(samples >= old.bound))):
                return False  # no more than a click has passed it
        if top >= old.bound or (self.count - self.touched > PATIENCE * self.memory and not keep):
            self.rail = _Rail()
        high = np.flatnonzero(samples > top - DEPTH * span)[-KEPT:]
        values, times = samples[high], start + high
        if rail := _pile(values, times, span) or self._remember(values, times, top, span):
            self.rail, self.touched = rail, self.count
            self.values, self.times = values[:0], times[:0]
        return old.level < math.inf and abs(self.rail.level - old.level) > slack

    def mirror(self, other: _Rail, samples: Floats) -> None:
        """Most rails come in pairs, so two samples that stop at the other side's height are evidence enough."""
        if self.rail.level == math.inf and other.level < math.inf and not other.noise:
            top = float(samples.max())
            if math.isclose(top, other.level, rel_tol=SYMMETRY) and np.count_nonzero(samples == top) > 1:
                self.rail, self.touched = _Rail(top), self.count

    def _remember(self, values: Floats, times: np.ndarray, top: float, span: float) -> _Rail | None:
        """Add to the evidence of earlier stretches, and look there: light clipping shows in no single one."""
        recent = np.searchsorted(self.times, self.count - self.memory)
        self.values, self.times = self.values[recent:], self.times[recent:]
        highest = self.values.max(initial=top)
        if top < highest - WIDTHS[-1] * span:
            return None
        values, times = np.concatenate([self.values, values]), np.concatenate([self.times, times])
        high = np.flatnonzero(values > highest - DEPTH * span)[-KEPT:]
        self.values, self.times = values[high], times[high]
        return _pile(self.values, self.times, span)


def _pile(values: Floats, times: np.ndarray, span: float) -> _Rail | None:
    """The narrowest pile at the top of `values` that only clipping explains."""
    if len(values) <= EXCESS:
        return None
    top = values.max()
    depths = np.sort(top - values)
    counts = depths.searchsorted(WIDTHS * span, "right")
    edges = depths[np.minimum(counts, len(depths) - 1)]  # the first sample outside: this steps over empty levels
    inside = depths.searchsorted(REACH * edges, "right") - counts
    stands = counts >= CONTRAST * inside + AMPLE
    stands[0] = counts[0] >= min(CONTRAST * inside[0] + EXCESS, EXACT_CONTRAST * inside[0] + AMPLE)
    if not stands.any():
        return None
    width = 2 * max(depths[counts[stands.argmax()] - 1], WIDTHS[0] * span)  # with the stragglers of the noise
    count, clear = depths.searchsorted([width, 1.25 * width], "right")
    reach = REACH * depths[clear] if clear < len(depths) else math.inf
    contrast = EXACT_CONTRAST if stands[0] else CONTRAST
    if reach > DEPTH * span or count < contrast * (depths.searchsorted(reach, "right") - count):
        return None
    on = top - values <= width
    values, times = values[on], times[on]
    stays = np.diff(times) == 1
    if min(stays.sum(), count - stays.sum()) < MIN_VISITS or count > MAX_SHARE * (times[-1] - times[0]):
        return None
    level = float(np.median(values))
    noise = float(np.sqrt(np.mean((values[values >= level] - level) ** 2)))  # the inner half is mixed with signal
    # Noise is new in every sample and falls on both sides. A pile that is smooth in time, or that trails off
    # inwards, is a soft curve, whose values still tell something.
    steps = np.diff(values) * stays
    rough = np.abs(steps[stays]).mean() >= 0.75 * noise and np.sign(steps[1:] * steps[:-1]).sum() <= 0
    even = level - np.quantile(values, 0.2) <= 2.5 * noise
    return _Rail(level, noise) if rough and even else None
