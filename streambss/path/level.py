"""The last stage: the gain falls just in time for a peak that would pass the ceiling, and then holds."""

import numpy as np

from streambss.numerics import Samples
from streambss.numerics.compiled import bare_kernel, inlined
from streambss.path.lanes import MAX_NOTICE, Lane, Lanes


@bare_kernel
def level(lanes: Lanes, frames: int) -> None:
    """Turn each lane's `signal` into its `part`, `notice` frames later."""
    for first in range(0, len(lanes), lanes[0].partners):
        _hold_under(lanes, first, frames)


@inlined
def emit(lane: Lane, out: Samples, first: int, stride: int, frames: int) -> None:
    for i in range(frames):
        out[np.uint64(first + i * stride)] = lane.part[i]


@inlined
def _hold_under(lanes: Lanes, first: int, frames: int) -> None:
    leader = lanes[first]  # keeps the gain for its partners
    group, start = range(first, first + leader.partners), np.uint64(MAX_NOTICE - leader.notice)
    overs = 0
    for channel in group:
        lane, ceiling = lanes[channel], _ceiling(lanes[channel], 0)
        for i in range(frames):
            overs += abs(lane.signal[MAX_NOTICE + i]) * leader.target > ceiling
            lane.part[i] = lane.signal[start + np.uint64(i)] * leader.gain
    if overs or leader.gain != leader.target:
        for i in range(frames):
            for channel in group:
                _make_room(leader, abs(lanes[channel].signal[MAX_NOTICE + i]), _ceiling(lanes[channel], i))
            _advance(leader)
            for channel in group:
                lanes[channel].part[i] = lanes[channel].signal[start + np.uint64(i)] * leader.gain
    for channel in group:
        signal = lanes[channel].signal
        for i in range(start, np.uint64(MAX_NOTICE)):
            signal[i] = signal[i + np.uint64(frames)]


@inlined
def _ceiling(lane: Lane, i: int) -> float:
    return float(lane.ceiling if lane.ceiling else max(1.0, lane.peaks[i]))


@inlined
def _make_room(leader: Lane, size: float, ceiling: float) -> None:
    if size * leader.target > ceiling:
        leader.target = gain_for(size, ceiling)
        if leader.gain > leader.target:
            leader.wait = 0
            leader.ramp = max(leader.ramp, (leader.gain - leader.target) / max(1, leader.notice))


@inlined
def _advance(leader: Lane) -> None:
    if leader.wait:
        leader.wait -= 1
    elif abs(leader.target - leader.gain) <= leader.ramp:
        leader.gain, leader.ramp = leader.target, 0.0
    else:
        leader.gain += leader.ramp if leader.target > leader.gain else -leader.ramp


@bare_kernel
def gain_for(peak: float, ceiling: float) -> float:
    """The largest gain, up to 1, that keeps `peak` under `ceiling` after rounding to float32."""
    return 1.0 if peak <= ceiling else ceiling / peak * (1 - 2.0**-23)
