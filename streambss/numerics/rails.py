"""Finding the levels at which a signal was clipped, from the signal alone.

Clipping piles samples up at one extreme and leaves the values just inside it as thinly visited as before. Nothing
else does: the pile at the peak of a tone thins out gradually, and the levels of a periodic or a digital signal are
each about as full as the next.
"""

import math
from dataclasses import dataclass

import numpy as np

from streambss.numerics import Floats

DEPTH = 0.25  # of the signal's range: how far in from its extreme the samples are looked at
WIDTHS = np.r_[1e-12, np.geomspace(1e-6, 0.03, 31)]  # of the range: exact rails, then ever noisier ones
REACH = 3.6  # a pile is compared with the band that reaches this many times as far in
CONTRAST = 3  # it must hold this many times more; the peak of a sine holds about as much
EXACT_CONTRAST = 1.5  # enough for an ample pile of one value, as where rounding has flattened a soft curve
EXCESS, AMPLE = 8, 40  # samples on top of that, since small counts are mostly chance
MIN_VISITS = 3  # one flat peak is no rail, nor are peaks that never last two samples
MAX_SHARE = 0.75  # a level held for more of the time is where the signal rests
SYMMETRY = 1e-4  # a converter's two rails differ by one step
NOISE_MARGIN = 3  # standard deviations of a noisy rail that count as on it
MEMORY_SECONDS, MEMORY_SAMPLES = 10, 10_000  # the longer of the two: how long evidence is kept
KEPT = 8192  # the most samples kept as evidence
PATIENCE = 3  # memories for which a rail stands untouched


class Rails:
    """The rails of one channel. Each side is found, followed and dropped on its own."""

    def __init__(self, rate: float) -> None:
        memory = max(MEMORY_SECONDS * rate, MEMORY_SAMPLES)
        self._lower, self._upper = _Side(memory), _Side(memory)

    def update(self, samples: Floats) -> None:
        """Take in the next stretch of the signal."""
        if len(samples):
            low, high = float(samples.min()), float(samples.max())
            self._lower.update(-samples, -low, high - low)
            self._upper.update(samples, high, high - low)
            self._lower.mirror(self._upper.rail, samples, low, -1)
            self._upper.mirror(self._lower.rail, samples, high, 1)

    @property
    def bounds(self) -> tuple[float, float]:
        """Samples at or beyond these were clipped. They are infinite where there is no rail."""
        return -self._lower.rail.bound, self._upper.rail.bound

    @property
    def noise(self) -> float:
        """The standard deviation of the samples on the rails."""
        return max(self._lower.rail.noise, self._upper.rail.noise)


@dataclass(frozen=True)
class _Rail:
    level: float = math.inf
    noise: float = 0.0

    @property
    def bound(self) -> float:
        return self.level - NOISE_MARGIN * self.noise

    @property
    def limit(self) -> float:
        """Noise takes no sample past this."""
        return self.level + 2 * NOISE_MARGIN * self.noise


class _Side:
    """The upper rail of a signal."""

    def __init__(self, memory: float) -> None:
        self.memory, self.rail = memory, _Rail()
        self.count = self.touched = 0
        self.values, self.times = np.empty(0), np.empty(0, int)  # the highest of the recent samples

    def update(self, samples: Floats, top: float, span: float) -> None:
        start, self.count = self.count, self.count + len(samples)
        if top > self.rail.limit:
            beyond = np.count_nonzero(samples > self.rail.limit)
            if CONTRAST * beyond > max(EXCESS, int(np.sum(samples >= self.rail.bound))):  # more than a click
                self.rail = _Rail()
        if top >= self.rail.bound:
            self.touched = self.count
            return
        if self.count - self.touched > PATIENCE * self.memory:
            self.rail = _Rail()
        high = np.flatnonzero(samples > top - DEPTH * span)[-KEPT:]
        values, times = samples[high], start + high
        if rail := _pile(values, times, span) or self._remember(values, times, top, span):
            self.rail, self.touched = rail, self.count
            self.values, self.times = values[:0], times[:0]

    def mirror(self, other: _Rail, samples: Floats, extreme: float, sign: int) -> None:
        """Most rails come in pairs, so two samples that stop at the other side's height are evidence enough."""
        top = sign * extreme
        matches = self.rail == _Rail() and not other.noise and math.isclose(top, other.level, rel_tol=SYMMETRY)
        if matches and np.count_nonzero(samples == extreme) > 1:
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
