"""The first stage: only sane samples reach the inverse and the learner."""

import numpy as np

from streambss.numerics import Floats, Samples
from streambss.numerics.compiled import inlined
from streambss.path.lanes import Lane

SMALLEST = float(np.finfo(np.float32).tiny)
LARGEST = 1e30  # leaves room to square and sum
SPIKE = 1e4  # times max(1, the peak so far): no real onset is 80 dB over full scale
LONGEST_SPIKE = 4  # frames; what lasts longer is the signal's new scale


@inlined
def admit(lane: Lane, samples: Samples, first: int, stride: int, frames: int) -> None:
    """Copy one channel of interleaved `samples` to `lane.input`, mending and counting faults."""
    last, peak, spikes, repeats, silent = lane.last, lane.peak, lane.spikes, lane.repeats, 0
    for i in range(frames):
        x: float = np.float64(samples[np.uint64(first + i * stride)])
        size = abs(x)
        if size <= peak:
            spikes = 0
        elif not np.isfinite(x):
            lane.non_finite += 1
            x = last
        elif size > LARGEST or (peak > 0 and size > SPIKE * max(1.0, peak) and spikes < LONGEST_SPIKE):
            lane.huge += 1
            spikes += 1
            x = last
        else:
            peak, spikes = size, 0
        if size < SMALLEST and size > 0:
            lane.denormal += 1
            x = 0.0
        repeats = (repeats + 1) * (x == last)
        if repeats >= lane.silence:
            silent += 1 if repeats > lane.silence else repeats
        lane.input[i] = last = x
        lane.peaks[i] = peak
    lane.last, lane.peak, lane.spikes, lane.repeats = last, peak, spikes, repeats
    lane.silent += silent


@inlined
def remember(lane: Lane, ring: Floats, channel: int, frames: int) -> None:
    """Append `lane.input` to the learner's window, whose capacity is a power of two."""
    at = lane.count & (ring.shape[1] - 1)
    head = min(frames, ring.shape[1] - at)
    for i in range(head):
        ring[channel, np.uint64(at + i)] = lane.input[i]
    for i in range(frames - head):
        ring[channel, i] = lane.input[np.uint64(head + i)]
    lane.count += frames
