"""Cuts the sliding window into segments on a fixed grid, and leaves out those that hold no signal."""

import numpy as np

from streambss.numerics import Floats, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import bare_kernel
from streambss.numerics.curve import RESOLUTION
from streambss.numerics.window import Window
from streambss.sources.base import Source
from streambss.stages.equaliser import LEAK, Equaliser, Section, fill_memories

CLICK = 0.25  # of a segment's squared second differences: a sample of sound that holds more is a click
SUMMED = 400  # segments, about 8 s, about whose mean the running sum is taken
SURROUNDINGS = 512  # frames drawn for each segment
GOLDEN = (5**0.5 - 1) / 2  # its multiples make a draw that is even, and the same on every run


class Cutter:
    """For sound it also keeps the stream's running sums, from which a high-pass is undone."""

    def __init__(self, source: Source, channels: int, spare: tuple[int, ...] = ()) -> None:
        self._source, self._means = source, np.empty((channels, 0))  # of the last segments; NaN where silent
        self._rest, self._sounding, self._spare = 0.0, 0, list(spare)
        self._section, self._memories = np.zeros(1, Section.dtype), np.empty((0, 4))
        self.expect(Equaliser())

    def expect(self, equaliser: Equaliser) -> None:
        """Once a high-pass is known, its stops show when a splice has upset the sums."""
        self._high_pass = equaliser if equaliser.is_high_pass else Equaliser(2, until=LEAK / self._source.stride)
        self._high_pass.fill(self._section)

    def cut(self, window: Window, first: int, new: bool = False) -> Batch:
        """The whole segments from `first` on that `window` holds. Each must be cut once as `new`, in its turn."""
        source, span = self._source, self._source.span
        end = window.count - window.count % span
        count = max(0, end - max(first, window.count - window.held)) // span
        segments = window.until(end).latest(count * span).reshape(len(window.ring), count, span)
        _survey(segments, figures := np.empty((3, *segments.shape[:2])))
        moving, means, sharpest = figures
        sounding, integrals = moving.any(0), np.zeros(segments.shape[:2])
        if self._spare:
            segments = segments.copy()
            for k in range(count):  # the same noise whenever that segment is cut
                noise = np.random.default_rng(end // span - count + k).uniform(-1, 1, (len(self._spare), span))
                segments[self._spare, k] = noise
        surroundings = np.empty((0 if source.white else SURROUNDINGS, 2, count), np.float32)
        held = np.zeros((count, 4))
        if not source.white and count:
            if new:
                self._sounding = min(self._sounding + int(sounding.sum()), 8 * SUMMED)
                self._rest += float(np.sum(means[0, sounding] - self._rest)) / max(1, self._sounding)
                self._means = np.concatenate([self._means, np.where(sounding, means, np.nan)], 1)[:, -SUMMED:]
                fill_memories(self._section, segments[0], *self._high_pass.stops, latest := np.empty((count, 4)))  # type: ignore[arg-type]
                self._memories = np.concatenate([self._memories[-SUMMED:], latest])
            excess, known = span * np.nan_to_num(self._means - self._rest), min(count, self._means.shape[1])
            sums = np.cumsum(excess, 1) - excess
            integrals[:, count - known :] = (sums - sums.mean(1, keepdims=True))[:, sums.shape[1] - known :]
            held[count - known :] = self._memories[len(self._memories) - known :]
            _draw(segments[0], integrals[0], self._rest, np.empty(segments[0].shape), surroundings)
            sounding &= (sharpest < CLICK).all(0)
        starts = end - span * np.arange(count, 0, -1)
        batch = Batch(segments, starts, integrals, surroundings.T, held, source.stride, self._rest)
        return batch if sounding.all() else batch[sounding]


@bare_kernel
def _survey(segments: Floats, figures: Floats) -> None:
    """For each channel and segment: whether both halves move, the mean, and the largest share of the bends' power."""
    half = segments.shape[2] // 2
    for channel in range(segments.shape[0]):
        for k in range(segments.shape[1]):
            x, early, late, total, sharpest, bends = segments[channel, k], False, False, 0.0, 0, 1e-300
            later, least = x[half:], 10 * RESOLUTION * abs(x[0])
            for i in range(half):
                early, late = early | (abs(x[i] - x[0]) > least), late | (abs(later[i] - x[half]) > least)
                total += x[i] + later[i]
            for i in range(len(x) - 2):
                bend = (x[i + 2] - 2 * x[i + 1] + x[i]) ** 2
                # Positive floats are ordered as their bits are, and a maximum of integers vectorises.
                sharpest, bends = max(sharpest, int(np.float64(bend).view(np.int64))), bends + bend
            figures[0, channel, k], figures[1, channel, k] = early and late, total / len(x)
            figures[2, channel, k] = np.int64(sharpest).view(np.float64) / bends


@bare_kernel
def _draw(segments: Floats, integrals: Floats, rest: float, sums: Floats, draws: Signal) -> None:
    """For each segment, frames from all over `segments`, and the running sum at them. `sums` is room to work in."""
    for k in range(len(segments)):
        total = integrals[k]
        for i in range(segments.shape[1]):
            sums[k, i], total = total, total + (segments[k, i] - rest)
    x, running, step = segments.flat, sums.flat, segments.size / len(draws)
    for i in range(len(draws)):  # outermost, so that the draws of one turn lie together in the cache
        for k in range(len(segments)):
            turns = (i * i + k) * GOLDEN
            at = np.uint64(int((i + (turns - np.floor(turns))) * step))
            draws[i, 0, k], draws[i, 1, k] = x[at] - segments[k, 0], running[at]
