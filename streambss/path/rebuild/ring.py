"""One channel's delay line, from which a stretch is taken for repair and to which it returns.

The signal is taken in strides. When one is complete, the stride that lies a margin back is repaired, together with
some past and with the margin. That repair has until the next stride has arrived, when it is due at the output:

    ... past ... | repaired | margin | arriving |          look-ahead = stride + margin + stride
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from streambss.numerics import Floats, Mapper
from streambss.numerics.compiled import Record, bare_kernel, inlined
from streambss.path.rebuild.fourier import Singles
from streambss.path.rebuild.shrinkage import UNKNOWN, Stretch

SLOWEST_PACE, FASTEST_PACE = 4_000, 192_000  # Hz: outside these, lengths in seconds are those of the nearest
FADE = 0.002  # seconds from one repair to the next
NEGLIGIBLE = 0.003  # of the signal's range: a sample with a smaller standard deviation is left alone
AMPLIFIED = 2  # as is one that is not this many times as uncertain as the best: this stage is no noise reducer
MEMORY = 10  # seconds over which that range and that best are forgotten

ESTIMATE, ANCHOR, SPREAD = range(3)  # the rows of the ring


class Clock(Record):
    stride: int
    margin: int
    fade: int
    count: int
    doubted: int  # the end of the last stride in which any sample had a spread
    rebuilt: int
    stored: int  # how far the last repair reached
    decay: float
    range: float
    best: float
    # Of the repair under way:
    first: int
    end: int  # the count when it began
    swept: int
    centre: float
    scale: float  # 0 if there is none


type Clocks = Any
"""An array of one `Clock`. Python sees its fields as columns, and a kernel as attributes."""


def paced(rate: float) -> float:
    return min(max(rate, SLOWEST_PACE), FASTEST_PACE)


class Rebuilder(ABC):
    """Repairs one channel. The output depends neither on how the input is cut into blocks, nor on any threads."""

    def __init__(self, pace: float, stride: int, margin: int, past: int) -> None:
        self.lookahead = 2 * stride + margin
        self._ring = np.zeros((3, 1 << (past + self.lookahead).bit_length()))
        self._clock = clock = np.zeros(1, Clock.dtype)
        clock["stride"], clock["margin"], clock["fade"] = stride, margin, min(stride, FADE * pace)
        clock["decay"], clock["best"] = math.exp(-stride / (MEMORY * pace)), math.inf

    @property
    def rebuilt(self) -> int:
        """How many clipped samples have been rebuilt."""
        return int(self._clock["rebuilt"][0])

    @abstractmethod
    def process(self, x: Floats, spread: Floats, mapper: Mapper = map) -> None:
        """Repair `x` in place, `lookahead` frames late. `spread` is as the stages hand it on."""


@bare_kernel
def exchange(clocks: Clocks, ring: Floats, x: Floats, spread: Floats) -> int:
    """Swap the start of `x` for what is due at the output, up to the end of a stride at most. Gives how much."""
    clock, mask = clocks[0], ring.shape[1] - 1
    filled = clock.count % clock.stride
    at, due = clock.count & mask, (clock.count - 2 * clock.stride - clock.margin) & mask
    size = min(len(x), clock.stride - filled, mask + 1 - max(at, due))  # with no wrap inside, the loops vectorise
    estimates, anchors, kept, late = ring[ESTIMATE, at:], ring[ANCHOR, at:], ring[SPREAD, at:], ring[ESTIMATE, due:]
    doubts = 0
    for n in range(size):
        anchors[n] = x[n]
    for n in range(size):
        kept[n], doubts = spread[n], doubts + (spread[n] != 0)
    for n in range(size):
        x[n] = late[n]
    for n in range(size):  # only now, since the ring may be hardly longer than the delay
        estimates[n] = anchors[n]
    if doubts:
        clock.doubted = clock.count - filled + clock.stride
    clock.count += size
    if clock.doubted == clock.count:
        _screen(clock, ring)
    return size


@inlined
def _screen(clock: Clock, ring: Floats) -> None:
    """Clear the spread of the newest stride's samples where it is too small to matter."""
    mask = ring.shape[1] - 1
    top, bottom, best = -np.inf, np.inf, clock.best / clock.decay
    for n in range(clock.count - clock.stride, clock.count):
        x, spread = ring[ANCHOR, np.uint64(n & mask)], ring[SPREAD, np.uint64(n & mask)]
        if not np.isnan(spread):
            top, bottom, best = max(top, x), min(bottom, x), min(best, spread if spread > 0 else np.inf)
    clock.range, clock.best = max(clock.range * clock.decay, top - bottom), best
    least = max(NEGLIGIBLE * clock.range, AMPLIFIED * best)
    for n in range(clock.count - clock.stride, clock.count):
        if abs(ring[SPREAD, np.uint64(n & mask)]) < least:
            ring[SPREAD, np.uint64(n & mask)] = 0.0


@bare_kernel
def doubts(clocks: Clocks, ring: Floats) -> tuple[int, int]:
    """The span of the doubtful samples in the stride that lies a margin back. It is empty if there are none."""
    clock, mask = clocks[0], ring.shape[1] - 1
    stop = clock.count - clock.margin
    first = stop - clock.stride if clock.doubted > stop - clock.stride else stop
    while first < stop and not abs(ring[SPREAD, first & mask]) > 0:
        first += 1
    while first < stop and not abs(ring[SPREAD, (stop - 1) & mask]) > 0:
        stop -= 1
    return first, stop


@bare_kernel
def load(clocks: Clocks, ring: Floats, s: Stretch, first: int, row: int) -> None:
    """Begin a repair: fill `s` from sample `first` on, with the estimates in `row`."""
    clock, mask, length = clocks[0], ring.shape[1] - 1, s.hop * len(s.doubtful)
    clock.first, clock.end, clock.swept = first, clock.count, 0
    _measure(clock, ring, max(0, first), min(first + length, clock.count))
    unit = 1 / clock.scale
    for k in range(length if clock.scale else 0):
        at = (first + k) & mask
        spread = ring[SPREAD, at]
        if 0 <= first + k < clock.count and not np.isnan(spread):
            clipped = abs(spread) == np.inf
            s.value[k] = unit * (ring[row, at] - clock.centre)
            s.anchor[k] = unit * (ring[ANCHOR, at] - clock.centre)
            s.side[k], s.variance[k] = (np.sign(spread), 0.0) if clipped else (0.0, min((unit * spread) ** 2, UNKNOWN))
        else:
            s.value[k] = s.anchor[k] = s.side[k] = 0
            s.variance[k] = UNKNOWN


@inlined
def _measure(clock: Clock, ring: Floats, first: int, stop: int) -> None:
    """Find the signal's centre, and the size of its doubtful samples: for a clipped signal, the height of the rails."""
    mask, total, known = ring.shape[1] - 1, 0.0, 0
    for n in range(first, stop):
        if not np.isnan(ring[SPREAD, n & mask]):
            total, known = total + ring[ANCHOR, n & mask], known + 1
    clock.centre = total / known
    everything, doubtful, count = 0.0, 0.0, 0
    for n in range(first, stop):
        if not np.isnan(ring[SPREAD, n & mask]):
            square, counts = (ring[ANCHOR, n & mask] - clock.centre) ** 2, ring[SPREAD, n & mask] != 0
            everything, doubtful, count = everything + square, doubtful + counts * square, count + counts
    scale = np.sqrt(max(doubtful / count, everything / known))
    clock.scale = scale if scale < np.inf else 0.0


@bare_kernel
def store(clocks: Clocks, repairs: Clocks, ring: Floats, result: Singles) -> None:
    """Take over a finished repair: for the output, and around that as the start of the next."""
    clock, repair, mask = clocks[0], repairs[0], ring.shape[1] - 1
    due, stop = repair.end - clock.margin - clock.stride, min(repair.end, repair.first + len(result))
    for n in range(max(0, repair.first), stop):
        at = n & mask
        if abs(ring[SPREAD, at]) > 0:
            share = (n - due + 1) / (clock.fade + 1) if due <= n < min(due + clock.fade, clock.stored) else 1.0
            rebuilt = repair.centre + repair.scale * result[n - repair.first]
            ring[ESTIMATE, at] += share * (rebuilt - ring[ESTIMATE, at])
            clock.rebuilt += due <= n < due + clock.stride and abs(ring[SPREAD, at]) == np.inf
    clock.stored = stop
