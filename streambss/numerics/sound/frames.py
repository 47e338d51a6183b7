"""Short frames cut from the stream, and the choice of those worth keeping."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import kernel

ORDER = 16  # of the autoregression: 12 costs 2 dB, and 24 gains nothing
PREDICTED = 256
LENGTH = ORDER + PREDICTED
SPREAD = 128

# Samples are skipped, with no filter, down to about this rate. The curve still holds exactly, and aliasing fills a
# top band that would otherwise hold only the recorder's noise, which pulls the curve towards the identity.
RATE = 14_000
MAX_STRIDE = 16
MEAN_FRAMES, SUM_FRAMES = 3000, 200  # the memory of the mean, a minute of sound, and of the running sum, 4 s
NEWS, RECALLED = 0.06, 4  # a frame is wholly new if it travels this much more or less than each of so many before
CLICK = 6  # times the height of both its neighbours, at which a frame holds a click: no sound dies away so fast
GOLDEN = (5**0.5 - 1) / 2  # its multiples make a draw that is even, and the same on every run

FRAME = np.dtype(
    [
        ("start", "i8"),
        ("merits", "f8", 3),  # how high it reaches, how low, and its luck in a draw that favours the loud
        ("news", "f8"),  # from 0, in a steady note that only repeats itself, to 1
        ("samples", "f8", LENGTH),
        ("sums", "f8", LENGTH),  # the running sum of the stream, from which AC coupling is undone
        ("mean", "f8"),  # that was taken off before summing
        ("spread", "f8", (2, SPREAD)),  # samples and their sums from all over the stretch that it was cut from
        ("offset", "f8"),  # fitted: what the coupling took away before the sum began
        ("weights", "f8", PREDICTED),  # fitted: the precision of each prediction; all 0 before the first fit
    ]
)
Frames = NDArray[Any]


class Cutter:
    """Cuts a stream into frames that do not overlap."""

    def __init__(self, rate: float) -> None:
        self.stride = min(max(1, round(rate / RATE)), MAX_STRIDE)
        self.span = LENGTH * self.stride
        self.position = 0
        """The first frame of the stream that is not cut yet."""
        self.mean = 0.0
        self._count, self._travels = 0, np.zeros(RECALLED)
        self._totals = np.empty(0)

    def cut(self, stretch: Floats, end: int, most: int) -> Frames:
        """The best `most` frames of `stretch`, which ends at frame `end` of the stream."""
        start = end - len(stretch)
        highs, lows, totals, travels = _survey(stretch, self.span)
        starts = start + self.span * np.arange(len(totals))
        self.position = start + self.span * len(totals)
        luck = (starts / self.span * GOLDEN) % 1
        merits = np.stack([highs, -lows, np.sqrt(highs - lows) * luck], 1)
        heights = highs - lows
        beside = np.maximum(np.append(heights[1:], 0), np.append(0, heights[:-1]))[: len(heights)]
        useful = np.flatnonzero((heights > 0) & ((heights < CLICK * beside) | (len(heights) == 1)))
        chosen = useful[_best(merits[useful], most)]
        frames = np.zeros(len(chosen), FRAME)
        frames["start"], frames["merits"] = starts[chosen], merits[chosen]
        if len(totals):
            known = np.concatenate([self._travels, travels])
            self._travels = known[-RECALLED:]
            changes = np.min([np.abs(travels - known[lag : lag + len(travels)]) for lag in range(RECALLED)], 0)
            frames["news"] = np.minimum(1, changes[chosen] / (NEWS * travels[chosen])) ** 3
            frames["mean"] = self.mean
            _fill(frames, stretch, start, self.stride, self.mean, self._sum_before(totals, heights > 0))
        return frames

    def level(self, frames: Frames) -> None:
        """Take out of the sums of older `frames` the tilt that an earlier, poorer estimate of the mean left."""
        frames["sums"] -= (self.mean - frames["mean"])[:, None] * (self.stride * np.arange(-LENGTH // 2, LENGTH // 2))
        frames["mean"] = self.mean

    def _sum_before(self, totals: Floats, sounding: NDArray[np.bool_]) -> float:
        """The stream's running sum where the new frames begin, about its recent mean."""
        self._count = min(self._count + int(sounding.sum()), max(MEAN_FRAMES, len(totals)))
        self.mean += float(np.sum(totals[sounding] / self.span - self.mean)) / max(1, self._count)
        self._totals = np.concatenate([self._totals[-SUM_FRAMES:], np.where(sounding, totals, self.span * self.mean)])
        excess = self._totals - self.span * self.mean
        sums = np.cumsum(excess) - excess
        return float(sums[-len(totals)] - sums.mean())


def keep(frames: Frames, most: int) -> Frames:
    """The loudest either way, which are rare and alone show the ends of the curve, and a draw from the rest."""
    return frames[_best(frames["merits"], most)]


def _best(merits: Floats, most: int) -> NDArray[np.intp]:
    ranks = np.argsort(np.argsort(-merits, axis=0, kind="stable"), axis=0) * [2, 2, 1]
    return np.sort(np.argsort(ranks.min(1), kind="stable")[:most])


@kernel
def _survey(stretch: Floats, span: int) -> Floats:
    """For each whole span: its highest and lowest sample, their sum, and the distance that the signal travels."""
    survey = np.empty((4, len(stretch) // span))
    for k in range(survey.shape[1]):
        part = stretch[k * span : (k + 1) * span]
        high, low, total, travel = part[0], part[0], part[0], 0.0
        for i in range(span - 1):
            high, low = max(high, part[i + 1]), min(low, part[i + 1])
        for i in range(span - 1):
            total, travel = total + part[i + 1], travel + abs(part[i + 1] - part[i])
        survey[0, k], survey[1, k], survey[2, k], survey[3, k] = high, low, total, travel
    return survey


@kernel
def _fill(frames: Frames, stretch: Floats, start: int, stride: int, mean: float, total: float) -> None:
    span = LENGTH * stride
    running = np.empty(len(stretch) // span * span)
    for i in range(len(running)):
        running[i] = total
        total += stretch[i] - mean
    for k in range(len(frames)):
        frame = frames[k]
        first = peak = frame.start - start
        for i in range(first, first + span):
            if abs(stretch[i] - mean) > abs(stretch[peak] - mean):
                peak = i
        first += peak % stride  # the samples taken include the loudest
        for i in range(LENGTH):
            frame.samples[i], frame.sums[i] = stretch[first + i * stride], running[first + i * stride]
        for i in range(SPREAD):
            at = int((i + (i * i + frame.start) * GOLDEN % 1) / SPREAD * len(running))
            frame.spread[0, i], frame.spread[1, i] = stretch[at], running[at]
