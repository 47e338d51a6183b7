"""A stream's repairs: the sweeps are spread over the arriving samples, so the work is even and has a fixed cap."""

import numpy as np

from streambss.numerics import Floats, Mapper
from streambss.numerics.compiled import bare_kernel
from streambss.path.rebuild import schedule
from streambss.path.rebuild.ring import ESTIMATE, Clocks, Rebuilder, doubts, exchange, load, paced, store
from streambss.path.rebuild.shrinkage import Stretch, start, stretch, sweep

LOOKAHEAD = 0.004, 2.064  # seconds: the least that is of use, and what leaves little time spent on context
FRAME = 0.032, 0.07  # seconds: the longer suits speech and music alike, the shorter a short look-ahead
MARGIN = 0.064  # seconds: more gains nothing
PAST, FUTURE = 1.5, 0.3  # frames. The future is unknown, but without room for it the newest samples would be tapered
SWEEPS = (0.009, 0.07), (30, 64)  # by look-ahead: short strides overlap, and start from each other's result


class StreamRebuilder(Rebuilder):
    def __init__(self, rate: float, lookahead: int) -> None:
        pace = paced(rate)
        stride = max(lookahead // 4, (lookahead - round(MARGIN * pace)) // 2)
        margin, count = lookahead - 2 * stride, int(np.interp(lookahead / pace, *SWEEPS))
        frame = min(max(2 * lookahead, FRAME[0] * pace), FRAME[1] * pace)
        future = round(FUTURE * frame)
        self._stretch = stretch(pace, frame, round(PAST * frame) + stride + margin + future, schedule.ONWARD, count)
        self._reach = self._stretch.length - future
        super().__init__(pace, stride, margin, self._reach - stride - margin)

    def process(self, x: Floats, spread: Floats, mapper: Mapper = map) -> None:
        done, due = _pass(self._clock, self._ring, x, spread, 0)
        if due:  # so a signal that is never in doubt neither compiles the repairs nor pays for handing over their room
            _repair(self._clock, self._ring, self._stretch, self._reach, x, spread, done)


@bare_kernel
def _pass(clocks: Clocks, ring: Floats, x: Floats, spread: Floats, done: int) -> tuple[int, bool]:
    """Delay `x` from `done` on, until work on a repair is due. Gives how far it came, and whether any is."""
    clock, due = clocks[0], False
    while done < len(x) and not due:
        done += exchange(clocks, ring, x[done:], spread[done:])
        first, stop = doubts(clocks, ring) if clock.count % clock.stride == 0 else (0, 0)
        due = clock.scale > 0 or first < stop
    return done, due


@bare_kernel
def _repair(clocks: Clocks, ring: Floats, s: Stretch, reach: int, x: Floats, spread: Floats, done: int) -> None:
    clock, due = clocks[0], True
    while due:
        while clock.scale and clock.swept * clock.stride < (clock.count - clock.end) * len(s.sweeps):
            sweep(s, clock.swept)
            clock.swept += 1
        if clock.count % clock.stride == 0:
            if clock.scale:
                store(clocks, clocks, ring, s.result[: s.hop * len(s.doubtful)])
            first, stop = doubts(clocks, ring)
            clock.scale = 0
            if first < stop:
                load(clocks, ring, s, clock.count - reach, ESTIMATE)
            if clock.scale:
                start(s)
        done, due = _pass(clocks, ring, x, spread, done)
