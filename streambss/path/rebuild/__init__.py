"""The stage that rebuilds clipped samples, and those that a flat part of the curve has left in doubt.

The stream is taken in strides. When one is complete, the stride that lies a margin back is repaired, together with
some past and with the margin. The sweeps of that repair are spread over the arrival of the next stride, after which
it is due at the output:

    ... past ... | repaired | margin | arriving |          look-ahead = stride + margin + stride

So files and live streams differ only in the lengths, and the work per sample is even and has a fixed cap.
"""

import math
from collections.abc import Sequence

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.compiled import Record, bare_kernel, inlined
from streambss.path.rebuild.shrinkage import UNKNOWN, Stretch, start, stretch, sweep

RATES = 4_000, 192_000  # outside these, lengths in seconds are those of the nearest
LOOKAHEAD = 0.004, 2.064  # seconds: the least that is of use, and what leaves little time spent on context
FRAME = 0.032, 0.07  # seconds: the longer suits speech and music alike, the shorter a short look-ahead
MARGIN = 0.064  # seconds: more gains nothing
PAST, FUTURE = 1.5, 0.3  # frames. The future is unknown, but without room for it the newest samples would be tapered
SWEEPS = (0.009, 0.07), (30, 64)  # by look-ahead: short strides overlap, and start from each other's result
FADE = 0.002  # seconds from one repair to the next
NEGLIGIBLE = 0.003  # of the signal's range: a sample with a smaller standard deviation is left alone
AMPLIFIED = 2  # as is one that is not this many times as uncertain as the best: this stage is no noise reducer
MEMORY = 10  # seconds over which that range and that best are forgotten

ESTIMATE, ANCHOR, SPREAD = range(3)  # the rows of the ring


class Clock(Record):
    stride: int
    margin: int
    future: int
    fade: int
    sweeps: int
    count: int
    doubted: int  # the end of the last stride in which any sample had a spread
    swept: int
    rebuilt: int
    repairing: int
    follows: int  # whether the stride before was repaired too
    decay: float
    range: float
    best: float
    centre: float
    scale: float


def lookahead(rate: float, allowed: int | None) -> int:
    """The frames of latency to spend of those `allowed`; `None` allows all that help. 0 means too few."""
    least, most = (round(seconds * _pace(rate)) for seconds in LOOKAHEAD)
    if allowed is None:
        return most
    return min(allowed, most) if allowed >= least else 0


def _pace(rate: float) -> float:
    return min(max(rate, RATES[0]), RATES[1])


class Rebuilder:
    """Repairs one channel. The output does not depend on how the input is cut into blocks."""

    def __init__(self, rate: float, lookahead: int) -> None:
        """`lookahead` is what the function of that name gave, and not 0."""
        self.rate, self.lookahead, pace = rate, lookahead, _pace(rate)
        stride = max(lookahead // 4, (lookahead - round(MARGIN * pace)) // 2)
        margin = lookahead - 2 * stride
        frame = min(max(2 * lookahead, FRAME[0] * pace), FRAME[1] * pace)
        future = round(FUTURE * frame)
        self._stretch = stretch(pace, frame, round(PAST * frame) + stride + margin + future)
        self._ring = np.zeros((3, 1 << (self._stretch.length + stride).bit_length()))
        self._clock = clock = np.zeros(1, Clock.dtype)
        clock["stride"], clock["margin"], clock["future"] = stride, margin, future
        clock["fade"], clock["sweeps"] = min(stride, FADE * pace), np.interp(lookahead / pace, *SWEEPS)
        clock["decay"], clock["best"] = math.exp(-stride / (MEMORY * pace)), math.inf

    @property
    def rebuilt(self) -> int:
        """How many clipped samples have been rebuilt."""
        return int(self._clock["rebuilt"][0])

    @property
    def repairing(self) -> bool:
        return bool(self._clock["repairing"][0])

    def process(self, x: Floats, spread: Floats) -> None:
        """Repair `x` in place, `lookahead` frames late. `spread` is as the stages hand it on."""
        _run(self._clock, self._ring, self._stretch, x, spread)  # type: ignore[arg-type]


@bare_kernel
def _run(clocks: Sequence[Clock], ring: Floats, s: Stretch, x: Floats, spread: Floats) -> None:
    clock, mask = clocks[0], ring.shape[1] - 1
    delay, done = 2 * clock.stride + clock.margin, 0
    while done < len(x):
        filled = clock.count % clock.stride
        stop = min(len(x), done + clock.stride - filled)
        at, due = clock.count & mask, (clock.count - delay) & mask
        stop = min(stop, done + mask + 1 - max(at, due))  # with no wrap inside, the loops vectorise
        samples, spreads, doubts = x[done:stop], spread[done:stop], 0
        estimates, anchors, kept, late = ring[ESTIMATE, at:], ring[ANCHOR, at:], ring[SPREAD, at:], ring[ESTIMATE, due:]
        for n in range(len(samples)):
            anchors[n] = samples[n]
        for n in range(len(samples)):
            kept[n], doubts = spreads[n], doubts + (spreads[n] != 0)
        for n in range(len(samples)):
            samples[n] = late[n]
        for n in range(len(samples)):  # only now, since the ring may be hardly longer than the delay
            estimates[n] = anchors[n]
        clock.count, filled, done = clock.count + len(samples), filled + len(samples), stop
        if doubts:
            clock.doubted = clock.count - filled + clock.stride
        while clock.repairing and clock.swept * clock.stride < filled * clock.sweeps:
            sweep(s, clock.swept, clock.sweeps)
            clock.swept += 1
        if filled == clock.stride:
            if clock.repairing:
                _store(clock, ring, s)
            if clock.doubted == clock.count:
                _screen(clock, ring)
            clock.follows, clock.swept = clock.repairing, 0
            clock.repairing = clock.doubted > clock.count - clock.margin - clock.stride and _load(clock, ring, s)


@inlined
def _screen(clock: Clock, ring: Floats) -> None:
    """Clear the spread of the newest stride's samples where it is too small to matter."""
    mask = ring.shape[1] - 1
    top, bottom, best = -np.inf, np.inf, clock.best / clock.decay
    for n in range(clock.count - clock.stride, clock.count):
        x, spread = ring[ESTIMATE, n & mask], ring[SPREAD, n & mask]
        if not np.isnan(spread):
            top, bottom, best = max(top, x), min(bottom, x), min(best, spread if spread > 0 else np.inf)
    clock.range, clock.best = max(clock.range * clock.decay, top - bottom), best
    least = max(NEGLIGIBLE * clock.range, AMPLIFIED * best)
    for n in range(clock.count - clock.stride, clock.count):
        if abs(ring[SPREAD, n & mask]) < least:
            ring[SPREAD, n & mask] = 0.0


@inlined
def _load(clock: Clock, ring: Floats, s: Stretch) -> bool:
    """Begin the repair of the stride that lies a margin back, if it needs one."""
    mask, length = ring.shape[1] - 1, s.hop * len(s.doubtful)
    needed = False
    for n in range(clock.count - clock.margin - clock.stride, clock.count - clock.margin):
        needed |= abs(ring[SPREAD, n & mask]) > 0
    if not needed:
        return False
    first = clock.count + clock.future - length
    _measure(clock, ring, max(0, first))
    if not 0 < clock.scale < np.inf:
        return False
    unit = 1 / clock.scale
    for k in range(length):
        at = (first + k) & mask
        spread = ring[SPREAD, at]
        if 0 <= first + k < clock.count and not np.isnan(spread):
            clipped = abs(spread) == np.inf
            s.value[k] = unit * (ring[ESTIMATE, at] - clock.centre)
            s.anchor[k] = unit * (ring[ANCHOR, at] - clock.centre)
            s.side[k], s.variance[k] = (np.sign(spread), 0.0) if clipped else (0.0, min((unit * spread) ** 2, UNKNOWN))
        else:
            s.value[k] = s.anchor[k] = s.side[k] = 0
            s.variance[k] = UNKNOWN
    start(s)
    return True


@inlined
def _measure(clock: Clock, ring: Floats, first: int) -> None:
    """Find the signal's centre, and the size of its doubtful samples: for a clipped signal, the height of the rails."""
    mask, total, known = ring.shape[1] - 1, 0.0, 0
    for n in range(first, clock.count):
        if not np.isnan(ring[SPREAD, n & mask]):
            total, known = total + ring[ANCHOR, n & mask], known + 1
    clock.centre = total / known
    everything, doubtful, count = 0.0, 0.0, 0
    for n in range(first, clock.count):
        if not np.isnan(ring[SPREAD, n & mask]):
            square, counts = (ring[ANCHOR, n & mask] - clock.centre) ** 2, ring[SPREAD, n & mask] != 0
            everything, doubtful, count = everything + square, doubtful + counts * square, count + counts
    clock.scale = np.sqrt(max(doubtful / count, everything / known))


@inlined
def _store(clock: Clock, ring: Floats, s: Stretch) -> None:
    """Take over a finished repair: for the output, and around that as the start of the next."""
    mask, end = ring.shape[1] - 1, clock.count - clock.stride
    first, due = end + clock.future - s.hop * len(s.doubtful), end - clock.margin - clock.stride
    for n in range(max(0, first), end):
        at = n & mask
        if abs(ring[SPREAD, at]) > 0:
            share = (n - due + 1) / (clock.fade + 1) if clock.follows and due <= n < due + clock.fade else 1.0
            ring[ESTIMATE, at] += share * (clock.centre + clock.scale * s.result[n - first] - ring[ESTIMATE, at])
            clock.rebuilt += due <= n < due + clock.stride and abs(ring[SPREAD, at]) == np.inf
