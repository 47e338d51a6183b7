"""The first step: only sane samples reach the chain and the learner."""

import numpy as np

from streambss.numerics import Floats, Samples
from streambss.numerics.compiled import Record, inlined
from streambss.stages.base import LARGEST

SMALLEST = float(np.finfo(np.float32).tiny)
SPIKE = 1e4  # times max(1, the peak so far): no real onset is 80 dB over full scale
LONGEST_SPIKE = 4  # frames; what lasts longer is the signal's new scale


class Guard(Record):
    count: int
    last: float
    peak: float
    spikes: int
    repeats: int
    silence: int  # the repeats that make a silence
    non_finite: int
    huge: int
    denormal: int
    silent: int


@inlined
def admit(guard: Guard, samples: Samples, first: int, stride: int, out: Floats, peaks: Floats) -> None:
    """Fill `out` with one channel of interleaved `samples`, mending and counting faults.

    `peaks` are raised to its peak so far, at each frame.
    """
    last, peak, spikes, repeats, silent = guard.last, guard.peak, guard.spikes, guard.repeats, 0
    unusual = equal = 0
    shared = np.float64(first % stride > 0)  # with earlier channels. As a factor, since a branch would not vectorise
    for i in range(len(out) * (stride == 2)):  # only a stride that the compiler knows is vectorised
        out[i] = samples[np.uint64(first + 2 * i)]
    for i in range(len(out) * (stride != 2)):
        out[i] = samples[np.uint64(first + i * stride)]
    for i in range(len(out)):
        peaks[i] = max(peak, shared * peaks[i])
    for i in range(len(out)):
        unusual += (not abs(out[i]) <= peak) | ((abs(out[i]) < SMALLEST) & (out[i] != 0))
    for i in range(len(out) - 1):
        equal += out[i] == out[i + 1]
    # Most chunks hold no fault, which these vector loops show. Then only the run at the end needs counting.
    start = 0
    if not unusual and repeats + equal + 1 < guard.silence and equal + 2 < len(out):
        start, repeats, spikes = len(out) - equal - 2, 0, 0
        last = out[start - 1]
    for i in range(start, len(out)):
        x: float = out[i]
        size = abs(x)
        if size <= peak:
            spikes = 0
        elif not np.isfinite(x):
            guard.non_finite += 1
            x = last
        elif size > LARGEST or (peak > 0 and size > SPIKE * max(1.0, peak) and spikes < LONGEST_SPIKE):
            guard.huge += 1
            spikes += 1
            x = last
        else:
            peak, spikes = size, 0
        if size < SMALLEST and size > 0:
            guard.denormal += 1
            x = 0.0
        repeats = (repeats + 1) * (x == last)
        if repeats >= guard.silence:
            silent += 1 if repeats > guard.silence else repeats
        out[i] = last = x
        peaks[i] = max(peak, peaks[i])
    guard.last, guard.peak, guard.spikes, guard.repeats = last, peak, spikes, repeats
    guard.silent += silent


@inlined
def remember(guard: Guard, x: Floats, ring: Floats) -> None:
    """Append `x` to one channel of the learner's window, whose capacity is a power of two."""
    at = guard.count & (len(ring) - 1)
    head = min(len(x), len(ring) - at)
    for i in range(head):
        ring[np.uint64(at + i)] = x[i]
    for i in range(len(x) - head):
        ring[i] = x[np.uint64(head + i)]
    guard.count += len(x)
