"""Blocks against the clock: cutting, pacing, and timing the inverter on each."""

import math
from collections.abc import Iterable, Iterator
from threading import Event
from time import perf_counter

from streambss.inverter import Inverter
from streambss.numerics import Samples

MAX_CATCH_UP_SECONDS = 0.1  # a replay that was held up longer goes on from there, with no burst
HURRIED_SECONDS = 0.25  # how far ahead of the clock a stream must be before it waits for the learner
MAX_LEAD_SECONDS = 0.5
LEAD_DECAY = 1.25  # so that a burst is forgotten once the stream is back to real time


def first(frames: int, blocks: Iterable[Samples]) -> Iterator[Samples]:
    for block in blocks:
        yield block[:frames]
        frames -= len(block)
        if frames <= 0:
            return


def cut(blocks: Iterable[Samples], frames: int) -> Iterator[Samples]:
    """Blocks of at most `frames`. Nothing is held back to fill one."""
    return (block[at : at + frames] for block in blocks for at in range(0, len(block), frames))


def paced(blocks: Iterable[Samples], rate: float, stopping: Event) -> Iterator[Samples]:
    """Each block at the time of its first frame."""
    due = -math.inf
    for block in blocks:
        now = perf_counter()
        due = now if now - due > MAX_CATCH_UP_SECONDS else due
        stopping.wait(due - now)
        yield block
        due += len(block) / rate


class Stopwatch:
    """Runs the inverter on a block, and keeps what that took.

    With `may_wait`, it lets a background learner hold back a stream that comes faster than real time.
    Otherwise such a stream would be over before anything was learned.
    """

    def __init__(self, inverter: Inverter, may_wait: bool) -> None:
        self.busy = self.slowest = 0.0
        self._inverter, self._may_wait, self._rate = inverter, may_wait, inverter.settings.rate
        self._lead = self._last = 0.0

    def process(self, block: Samples) -> Samples:
        began = perf_counter()
        if self._may_wait:
            lead = self._lead - LEAD_DECAY * (began - self._last)
            lead = 0.0 if lead < 0 else MAX_LEAD_SECONDS if lead > MAX_LEAD_SECONDS else lead
            self._lead, self._last = lead + len(block) / self._rate, began
            self._inverter.patient = self._lead > HURRIED_SECONDS
        out = self._inverter.process(block)
        took = perf_counter() - began
        self.busy += took
        if took > self.slowest:
            self.slowest = took
        return out
