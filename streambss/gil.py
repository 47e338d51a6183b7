"""Keeping a thread out of the way of an audio callback, which needs the GIL at once.

Python's switch interval does not see to that. A thread that waits for the GIL asks for it only after a whole interval
with no release. NumPy and the kernels release it all the time, and take it back before that thread has woken.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter, sleep

SLICE_SECONDS = 0.0003  # of work between two pauses
PAUSE_SECONDS = 0.00002  # and the system's timer slack: long enough for a thread to wake
LONGEST_PAUSE_SECONDS = 0.001  # so that a signal that never rests cannot starve this thread


@contextmanager
def giving_way(under_way: Callable[[], bool] = bool) -> Iterator[None]:
    """This thread pauses at the first call or return after each slice, and while a block is `under_way`."""
    until, before = 0.0, sys.getprofile()

    def pause(*_: object) -> None:
        nonlocal until
        if (now := perf_counter()) > until:
            sleep(PAUSE_SECONDS)
            while under_way() and perf_counter() < now + LONGEST_PAUSE_SECONDS:
                sleep(PAUSE_SECONDS)
            until = perf_counter() + SLICE_SECONDS

    sys.setprofile(pause)
    try:
        yield
    finally:
        sys.setprofile(before)
