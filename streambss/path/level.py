"""The last step: the gain falls just in time for a peak that would pass the ceiling, and then holds."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.compiled import Record, bare_kernel, inlined
from streambss.stages.base import CHUNK, VALUE

MAX_NOTICE = 256  # frames by which a peak is seen coming
FAR = 0.25  # of the input's swing


class Level(Record):
    partners: int  # channels that share this one's gain, itself included. The first of them keeps it
    ceiling: float  # 0 follows `peaks`
    peaks: Annotated[Floats, CHUNK]  # of the input so far
    rest: float  # the point about which the gain scales
    notice: int
    gain: float
    target: float
    ramp: float
    wait: int
    line: Annotated[Floats, MAX_NOTICE + CHUNK]


@bare_kernel
def hold_under(levels: Sequence[Level], signals: Floats, frames: int) -> None:
    """Scale `signals` in place, `notice` frames late."""
    for first in range(0, len(levels), levels[0].partners):
        leader = levels[first]
        group, start = range(first, first + leader.partners), np.uint64(MAX_NOTICE - leader.notice)
        overs, gain, target = 0, leader.gain, leader.target
        for channel in group:
            level, x, rest = levels[channel], signals[channel, VALUE], levels[channel].rest
            room = _ceiling(level, 0) * (1 - 2.0**-22 if target < 1 else 1)  # just short of what `gain_for` allows
            for i in range(frames):
                level.line[MAX_NOTICE + i] = x[i]
                overs += abs(_scaled(x[i], target, rest)) > room
            for i in range(frames):
                x[i] = _scaled(level.line[start + np.uint64(i)], gain, rest)
        if overs or gain != target:
            for i in range(frames):
                for channel in group:
                    level = levels[channel]
                    _make_room(leader, gain_for(level.line[MAX_NOTICE + i], level.rest, _ceiling(level, i)))
                _advance(leader)
                for channel in group:
                    level = levels[channel]
                    signals[channel, VALUE, i] = _scaled(level.line[start + np.uint64(i)], leader.gain, level.rest)
        for channel in group:
            line = levels[channel].line
            for i in range(start, np.uint64(MAX_NOTICE)):
                line[i] = line[i + np.uint64(frames)]


@inlined
def _scaled(sample: float, gain: float, rest: float) -> float:
    return sample if gain == 1 else rest + gain * (sample - rest)


@inlined
def _ceiling(level: Level, i: int) -> float:
    return float(level.ceiling if level.ceiling else max(1.0, level.peaks[i]))


@inlined
def _make_room(leader: Level, most: float) -> None:
    if most < leader.target:
        leader.target = most
        if leader.gain > most:
            leader.wait = 0
            leader.ramp = max(leader.ramp, (leader.gain - most) / max(1, leader.notice))


@inlined
def _advance(leader: Level) -> None:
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
