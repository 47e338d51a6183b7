"""A file's repairs: passage by passage and side by side, each through the window in which it is sparsest."""

import math
from collections.abc import Iterable
from typing import Self

import numpy as np

from streambss.numerics import Floats, Mapper
from streambss.numerics.compiled import Records, bare_kernel
from streambss.path.rebuild import schedule
from streambss.path.rebuild.fourier import Singles, Transform, analyse
from streambss.path.rebuild.partners import consult
from streambss.path.rebuild.ring import ANCHOR, ESTIMATE, SPREAD, Rebuilder, doubts, exchange, load, paced, store
from streambss.path.rebuild.shrinkage import start, stretch, sweep, windowed
from streambss.stages.base import CHUNK

PASSAGE, SHORTEST_PASSAGE = 2.25, 0.42  # seconds: long beside its context. Each halving costs about 0.1 dB
ROOM = 1 << 20  # frames in the rings of all channels, which is 50 MB with the path's own
ROOM_RATE = 48_000  # Hz: a faster signal gets a multiple of it
FRAMES = 0.03, 0.4  # seconds: the powers of two between these are tried. Speech wants the short, held notes the long
LEAST_FRAMES = 256, 4096  # those two in samples, at least: a slow sensor's pulse is rebuilt from those around it
CONTEXT = 0.6  # frames on each side of the doubtful samples: more gains nothing
WORK = 5.8e6  # samples swept for each second: with learning, about a tenth of real time. Held notes would like more
SWEEPS = 64, 192  # the least and the most
REACH = 3  # channels on each side that are consulted: recorders put safety tracks beside their stereo pairs

Repair = tuple[Records, Singles]


def lookahead(rate: float, channels: int) -> int:
    stride, margin = _lengths(paced(rate), channels)
    return 2 * stride + margin


def _lengths(pace: float, channels: int) -> tuple[int, int]:
    """A passage and its margin. With many channels, passages are as long as fits their share of the room."""
    margin = round(CONTEXT * max(FRAMES[1] * pace, LEAST_FRAMES[1]))
    ring = 1 << int(math.log2(ROOM * math.ceil(pace / ROOM_RATE) / channels))
    fitting = (ring - CHUNK - 1) // 2 - margin
    return int(np.clip(fitting, round(SHORTEST_PASSAGE * pace), round(PASSAGE * pace))), margin


class FileRebuilder(Rebuilder):
    def __init__(self, rate: float, channels: int) -> None:
        self._pace = pace = paced(rate)
        self._stride, self._margin = _lengths(pace, channels)
        super().__init__(pace, self._stride, self._margin, self._margin + CHUNK)
        shortest, longest = np.log2(np.multiply(FRAMES, pace).clip(LEAST_FRAMES))
        self._frames = [1 << bits for bits in range(math.ceil(shortest), math.floor(longest) + 1)]
        self._sweeps = int(np.clip(WORK / pace, *SWEEPS))
        self._pending: Iterable[Repair | None] = ()
        self._partners: list[Floats] = []

    @classmethod
    def partnered(cls, rate: float, channels: int) -> list[Self]:
        group = [cls(rate, channels) for _ in range(channels)]
        for at, each in enumerate(group):
            each._partners = [other._ring for other in group[max(0, at - REACH) : at + REACH + 1] if other is not each]
        return group

    def process(self, x: Floats, spread: Floats, mapper: Mapper = map) -> None:
        """A pool's `mapper` begins each passage at once, and so works on it beside the one that is due."""
        done = 0
        while done < len(x):
            done += exchange(self._clock, self._ring, x[done:], spread[done:])
            if self._clock["count"][0] % self._stride == 0:
                due, self._pending = self._pending, mapper(self._repair, [self._clock.copy()])
                for repair, result in filter(None, due):
                    store(self._clock, repair, self._ring, result)
                    if self._partners:
                        self._consult(int(repair["end"][0]) - self._margin)

    def _consult(self, stop: int) -> None:
        passage = np.arange(max(0, stop - self._stride), stop) % self._ring.shape[1]
        own = self._ring.take(passage, 1)
        for partner in self._partners:
            consult(own, partner.take(passage, 1))
        self._ring[ESTIMATE, passage] = own[ESTIMATE]

    def _repair(self, clock: Records) -> Repair | None:
        first, stop = doubts(clock, self._ring)
        if first == stop:
            return None
        frame = self._sparsest(first, stop, int(clock["count"][0]))
        context = round(CONTEXT * frame)
        s = stretch(self._pace, frame, stop - first + 2 * context, schedule.AFRESH, self._sweeps)
        load(clock, self._ring, s, first - context, ANCHOR)
        if not clock["scale"][0]:
            return None
        start(s)
        for index in range(self._sweeps):
            sweep(s, index)
        return clock, s.result[: s.length].copy()

    def _sparsest(self, first: int, stop: int, count: int) -> int:
        longest = self._frames[-1]
        around = np.arange(max(0, first - longest // 2), min(count, stop + longest // 2))
        x, spread = self._ring[ANCHOR].take(around, mode="wrap"), self._ring[SPREAD].take(around, mode="wrap")
        x = x[~np.isnan(spread)]
        x = np.pad((x - x.mean()) / (np.ptp(x) or 1), longest).astype(np.float32)
        return min(self._frames, key=lambda frame: _magnitude(windowed(frame), x))


@bare_kernel
def _magnitude(transform: Transform, x: Singles) -> float:
    """The sum over all bins of half-overlapping frames. Every window keeps the energy, so the least is the sparsest."""
    re, im, total = transform.work[0, 0], transform.work[0, 1], 0.0
    for at in range(0, len(x) - 2 * len(re) + 1, len(re)):
        analyse(transform, x[at:])
        for k in range(len(re)):
            total += np.sqrt(re[k] * re[k] + im[k] * im[k])
    return total
