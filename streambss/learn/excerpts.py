"""The one store of signal to learn from: the sliding window, its running histograms, and sound's best segments."""

from dataclasses import replace

import numpy as np

from streambss.learn.cutter import GOLDEN, Cutter
from streambss.numerics import Floats, Integers
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import bare_kernel
from streambss.numerics.histogram import Histogram
from streambss.numerics.window import Window
from streambss.sources.base import Source
from streambss.stages.chain import Chain
from streambss.stages.equaliser import Equaliser

PART = 0.6  # of the segments kept: in mid-stream, the rest add more to the cost than to the result
SURVEYED = 4096  # frames that stand for all, at most
VARIED = 200  # segments, about 4 s. Until sound has varied for so long, a curve may only simplify its one note
NEW = 0.06  # a segment is wholly unlike the last few if it travels this much more or less than each
# Of a segment's RMS: an oscillator or a bit stream varies less. So may deeply saturated sound, but that does so slowly,
# which still shows in the mean of some segments.
STEADY, SMOOTHED = 0.06, 8
AUDIBLE = 0.04  # of the loud segments' height: one that is lower does not count


class Excerpts:
    """Holds the frames from `since` on.

    Of a white source the newest are as good as any. Of sound it keeps the loudest either way, which are rare and
    alone show the ends of a curve, and a draw from the rest.
    """

    def __init__(self, source: Source, channels: int, since: int, spare: tuple[int, ...] = ()) -> None:
        self._source, self._cutter, self._seen = source, Cutter(source, channels, spare), since
        empty = Window.over(np.empty((channels, 0)))
        self._kept = self._cutter.cut(empty, 0)
        self._notes = np.empty((4, 0))  # of the last segments: where each begins, its height, its travel and its RMS
        self.heard = 0
        """The frames of signal in what was last taken in."""
        self.forget(since, empty)

    def forget(self, onset: int, window: Window) -> None:
        """Drop the frames before `onset`."""
        self.since = self._counted = onset
        self._kept, self._notes = self._kept[self._kept.starts >= onset], self._notes[:, self._notes[0] >= onset]
        self._histograms = [Histogram(self._source.capacity) for _ in window.ring]
        self._survey, self._every = np.empty((len(window.ring), 0)), 1
        self._extremes, self.louder = np.full((2 * len(window.ring), 1), -np.inf), False
        """Whether the sound has gone beyond all of the last batch."""
        if not self._source.white:
            self._add_to_survey(self._cutter.cut(window, onset))

    def expect(self, chain: Chain) -> None:
        """Sound comes from the system that `chain` undoes."""
        if equaliser := chain.find(Equaliser):
            self._cutter.expect(equaliser)

    def take(self, window: Window) -> Batch:
        """Take in what is new, and give a probe of it."""
        source, unseen = self._source, self._seen
        self._seen = window.count - window.count % source.span
        if source.white:  # with a segment to spare at each end, where a filter wraps round
            probe = self.since_frame(window, max(unseen, self._seen - source.first) - 2 * source.span)
            self.heard = max(0, self._seen - unseen) * (len(probe) > 2)
            return probe
        new = self._cutter.cut(window, unseen, new=True)
        self.heard = new.frames
        if len(new):
            self._kept = self._joined(self._kept, new)
            self._add_to_survey(new)
            self.louder |= bool((new.extremes > self._extremes).any())
            self._extremes = np.maximum(self._extremes, new.extremes.max(1, keepdims=True))
            notes = np.array([new.starts, new.extremes.sum(0), *np.zeros((2, len(new)))])
            _add_sizes(np.ascontiguousarray(new.segments), notes[2], notes[3])
            self._notes = np.concatenate([self._notes, notes], 1)[:, -5 * VARIED :]
        return self._best(new, source.first)

    def batch(self, window: Window, final: bool = True) -> Batch:
        """All that a fit may look at. Of sound, a fit that is not the last makes do with the better part."""
        batch, self.louder = self._gathered(window, self.since), False
        if not (self._source.white and len(batch)):
            return batch if final else self._best(batch, int(PART * self._source.capacity))
        for histogram, fresh in zip(self._histograms, batch.segments, strict=True):
            histogram.add(fresh[np.searchsorted(batch.starts, self._counted) :].ravel())
        self._counted = int(batch.starts[-1]) + 1
        return replace(batch, maps=tuple(histogram.gaussianizer() for histogram in self._histograms))

    def since_frame(self, window: Window, first: int) -> Batch:
        """Every segment from `first` on that the window still holds."""
        return self._cutter.cut(window, max(first, self.since))

    def around(self, onset: int, window: Window, count: int) -> tuple[Batch, Batch]:
        """The best `count` segments before `onset`, and of the newest from there on, since an onset may be early."""
        sides = (
            self._kept[self._kept.starts < onset],
            self._gathered(window, max(onset, window.count - 4 * count * self._source.span)),
        )
        return self._best(sides[0], count * self._source.length), self._best(sides[1], count * self._source.length)

    def survey(self, batch: Batch, chain: Chain) -> Batch:
        """A fair sample of the frames, since those kept of a sound are not. An equaliser needs them whole, though."""
        if not (chain.find(Equaliser) or Equaliser()).is_identity:
            return batch
        return batch.latest(SURVEYED // 2) if self._source.white else Batch.of(self._survey, self._survey.shape[1])

    def scarcity(self, since: int = 0, until: float = np.inf) -> float:
        """The factor on a floor while little varied sound has been heard between those frames.

        It is infinite for a wave of constant envelope, of which any shape is as likely as another.
        """
        _, heights, travels, levels = self._notes[:, (since <= self._notes[0]) & (self._notes[0] < until)]
        if not len(heights):
            return VARIED**3
        earlier = np.append(np.zeros(4), travels)
        changes = np.min([np.abs(travels - earlier[lag : lag + len(travels)]) for lag in range(4)], 0)
        audible = heights > AUDIBLE * np.sort(heights)[-1 - len(heights) // 20]  # not the loudest, which may be a bang
        run = int(np.clip(audible.sum() // 4, 1, SMOOTHED))
        envelope = np.convolve(levels[audible], np.ones(run), "valid")
        if envelope.std() < STEADY * (1 + 3 / np.sqrt(audible.sum())) / np.sqrt(run) * envelope.mean():
            return np.inf
        return float(1 + (VARIED / max(1, audible @ np.minimum(1, changes / (NEW * travels)) ** 3)) ** 3)

    def _gathered(self, window: Window, since: int) -> Batch:
        """The best of the segments from `since` on, less any that pass nine in ten of the rest by a whole range."""
        source = self._source
        recent = self.since_frame(
            window, max(since, window.count - source.capacity - source.span) if source.white else since
        )
        older = self._kept[(self._kept.starts >= since) & (self._kept.starts < recent.starts.min(initial=window.count))]
        batch = self._joined(older, recent) if len(older) else self._best(recent, source.capacity)
        if not len(batch):
            return batch
        extremes = batch.extremes.reshape(2, -1, len(batch))
        usual = np.sort(extremes)[..., [-1 - len(batch) // 10]]
        wild = (extremes - usual > usual.sum(0)).any((0, 1))
        return batch[~wild] if wild.any() else batch

    def _add_to_survey(self, new: Batch) -> None:
        frames = new.segments.reshape(len(new.segments), -1)
        self._survey = np.concatenate([self._survey, frames[:, self._every // 2 :: self._every]], 1)
        while self._survey.shape[1] > SURVEYED:
            self._survey, self._every = self._survey[:, ::2], 2 * self._every + 1

    def _best(self, batch: Batch, frames: int) -> Batch:
        if self._source.white or batch.frames <= frames:
            return batch.latest(frames)
        return batch[self._choice(batch.extremes, batch.starts, frames)]

    def _joined(self, older: Batch, newer: Batch) -> Batch:
        """The best of both. They are chosen first, since few of the newer ones stay."""
        extremes, starts = np.concatenate([older.extremes, newer.extremes], 1), np.append(older.starts, newer.starts)
        chosen = self._choice(extremes, starts, self._source.capacity)
        return older[chosen[chosen < len(older)]] + newer[chosen[chosen >= len(older)] - len(older)]

    def _choice(self, extremes: Floats, starts: Integers, frames: int) -> Integers:
        luck = np.sqrt(extremes.sum(0)) * (starts / self._source.span * GOLDEN % 1)
        ranks = np.minimum(len(extremes) * _ranks(extremes).min(0), _ranks(luck))
        return np.sort(ranks.argsort(kind="stable")[: frames // self._source.length])


@bare_kernel
def _add_sizes(segments: Floats, travels: Floats, levels: Floats) -> None:
    """How far each segment travels, and its RMS, summed over the channels."""
    for channel in range(len(segments)):
        for k in range(len(travels)):
            x, travel, total, squares = segments[channel, k], 0.0, 0.0, 0.0
            for i in range(len(x) - 1):
                step = x[i + 1] - x[0]
                travel, total, squares = travel + abs(x[i + 1] - x[i]), total + step, squares + step * step
            travels[k] += travel
            levels[k] += np.sqrt(max(0.0, squares - total * total / len(x)) / len(x))


def _ranks(merits: Floats) -> Integers:
    return np.argsort(-merits, kind="stable").argsort()
