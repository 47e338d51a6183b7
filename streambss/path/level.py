"""The last stage: the gain falls just in time for a peak that would pass the ceiling, and then holds."""

import math

import numpy as np

from streambss.numerics import Samples
from streambss.numerics.compiled import bare_kernel, inlined
from streambss.path.lanes import MAX_NOTICE, Lane, Lanes

FAR = 0.25  # of the input's swing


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
    overs, gain, target = 0, leader.gain, leader.target
    for channel in group:
        lane, ceiling, rest = lanes[channel], _ceiling(lanes[channel], 0), lanes[channel].rest
        room = ceiling * (1 - 2.0**-22) if target < 1 else ceiling  # just short of what `gain_for` allows
        for i in range(frames):
            overs += abs(_scaled(lane.signal[MAX_NOTICE + i], target, rest)) > room
            lane.part[i] = _scaled(lane.signal[start + np.uint64(i)], gain, rest)
    if overs or gain != target:
        for i in range(frames):
            for channel in group:
                lane = lanes[channel]
                _make_room(leader, gain_for(lane.signal[MAX_NOTICE + i], lane.rest, _ceiling(lane, i)))
            _advance(leader)
            for channel in group:
                lane = lanes[channel]
                lane.part[i] = _scaled(lane.signal[start + np.uint64(i)], leader.gain, lane.rest)
    for channel in group:
        signal = lanes[channel].signal
        for i in range(start, np.uint64(MAX_NOTICE)):
            signal[i] = signal[i + np.uint64(frames)]


@inlined
def _scaled(sample: float, gain: float, rest: float) -> float:
    return sample if gain == 1 else rest + gain * (sample - rest)


@inlined
def _ceiling(lane: Lane, i: int) -> float:
    return float(lane.ceiling if lane.ceiling else max(1.0, lane.peaks[i]))


@inlined
def _make_room(leader: Lane, most: float) -> None:
    if most < leader.target:
        leader.target = most
        if leader.gain > most:
            leader.wait = 0
            leader.ramp = max(leader.ramp, (leader.gain - most) / max(1, leader.notice))


@inlined
def _advance(leader: Lane) -> None:
    if leader.wait:
        leader.wait -= 1
    elif abs(leader.target - leader.gain) <= leader.ramp:
        leader.gain, leader.ramp = leader.target, 0.0
    else:
        leader.gain += leader.ramp if leader.target > leader.gain else -leader.ramp


@bare_kernel
def gain_for(sample: float, rest: float, ceiling: float) -> float:
    """The largest gain about `rest`, up to 1, that keeps `sample` under `ceiling` after rounding to float32."""
    if abs(sample) <= ceiling:
        return 1.0
    return (math.copysign(ceiling * (1 - 2.0**-23), sample) - rest) / (sample - rest)


def resting_point(rest: float, peak: float, ceiling: float) -> float:
    """The point to scale about, for an input that rests at `rest` and reaches `peak`.

    Moving it moves the whole output, which thumps. So it is 0 unless the offset is a large one, as a sensor's is.
    """
    return rest if FAR * (peak - abs(rest)) < abs(rest) < ceiling * (1 - 1e-6) else 0.0
