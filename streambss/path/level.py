"""The last step: the gain falls just in time for a peak that would pass the ceiling, and holds while damage lasts."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.compiled import Record, bare_kernel, inlined
from streambss.stages.base import CHUNK, SPREAD, VALUE

MAX_NOTICE = 256  # frames by which a peak is seen coming
FAR = 0.25  # of the input's swing
MEASURED = 4.0  # input that passes this is no sound with overs, but a measurement, which has no full scale
MENDED = 0.002  # of the ceiling: a sample that was changed by more shows that the damage goes on
FORGOTTEN = 15  # times the patience, after which new damage is taken as it comes
NEAR = 1.1  # as does one that would not fit under this much more gain


class Level(Record):
    partners: int  # channels that share this one's gain, itself included. The first of them keeps it
    ceiling: float  # 0 follows `peaks`
    boost: float  # the most by which the output may pass `peaks`; 0 for any
    peaks: Annotated[Floats, CHUNK]  # of the input so far
    rest: float  # the point about which the gain scales
    notice: int
    top: float  # the gain while nothing holds it down
    reserve: float  # a gain that leaves the top falls this much further than it must
    heeds: int  # whether the row of spreads now says how far each sample was changed
    patience: int  # frames with no damage after which the gain comes back; 0 for never
    rise: int  # and those that it takes
    calm: int
    held: float  # where it came back from, and goes again if the damage does
    gain: float
    lowest: float
    target: float
    ramp: float  # by which the gain moves towards that in each frame
    wait: int
    owed: float  # by which it must first fall for a peak that is coming
    haste: float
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
        if overs or leader.owed or gain != target or (leader.patience and min(target, leader.held) < leader.top):
            for i in range(frames):
                leader.calm += _sounds(levels, first, i)
                for channel in group:
                    level, ceiling = levels[channel], _ceiling(levels[channel], i)
                    most = gain_for(level.line[MAX_NOTICE + i], level.rest, ceiling)
                    mended = leader.heeds and abs(signals[channel, SPREAD, i]) > MENDED * ceiling
                    if mended or most < min(leader.top, NEAR * leader.target):
                        leader.calm = 0
                    _make_room(leader, min(most, leader.held) if mended else most, most)
                _advance(leader)
                for channel in group:
                    level = levels[channel]
                    signals[channel, VALUE, i] = _scaled(level.line[start + np.uint64(i)], leader.gain, level.rest)
        for channel in group:
            line = levels[channel].line
            for i in range(np.uint64(min(MAX_NOTICE - leader.notice, MAX_NOTICE - 1)), np.uint64(MAX_NOTICE)):
                line[i] = line[i + np.uint64(frames)]


@inlined
def _scaled(sample: float, gain: float, rest: float) -> float:
    return sample if gain == 1 else rest + gain * (sample - rest)


@inlined
def _sounds(levels: Sequence[Level], first: int, i: int) -> bool:
    """Digital silence does not show that the damage is over."""
    moves = False
    for channel in range(first, first + levels[first].partners):
        moves |= levels[channel].line[MAX_NOTICE + i] != levels[channel].line[MAX_NOTICE + i - 1]
    return moves


@inlined
def _ceiling(level: Level, i: int) -> float:
    return ceiling_for(level.ceiling, level.boost, level.peaks[i])


@inlined
def _make_room(leader: Level, wanted: float, most: float) -> None:
    if wanted < leader.target:
        wanted = leader.target = most / leader.reserve if wanted == most and leader.target == leader.top else wanted
    if wanted < leader.gain:
        leader.owed = max(leader.owed, leader.gain - wanted)
        leader.haste = max(leader.haste, leader.owed / max(1, leader.notice))


@inlined
def _advance(leader: Level) -> None:
    if leader.calm == leader.patience > 0 and leader.target < leader.top:
        leader.held, leader.wait = leader.target, leader.notice  # what is already in the line was judged by the old
        leader.target, leader.ramp = leader.top, (leader.top - leader.gain) / leader.rise
    if leader.calm == FORGOTTEN * leader.patience:
        leader.held = leader.top
    if leader.owed:
        step = min(leader.haste, leader.owed)
        leader.gain, leader.owed = leader.gain - step, leader.owed - step
        if abs(leader.gain - leader.target) < 1e-12:
            leader.gain, leader.owed = leader.target, 0.0
        leader.haste, leader.wait = leader.haste * (leader.owed > 0), leader.notice
    elif leader.wait:
        leader.wait -= 1
    elif abs(leader.target - leader.gain) <= leader.ramp:
        leader.gain = leader.target
    else:
        leader.gain += leader.ramp if leader.target > leader.gain else -leader.ramp
    leader.lowest = min(leader.lowest, leader.gain)


@bare_kernel
def ceiling_for(chosen: float, boost: float, peak: float) -> float:
    """For input that has reached `peak`. A ceiling or a boost that was not chosen is 0."""
    ceiling = chosen if chosen else max(1.0, peak) if peak <= MEASURED else np.inf
    return min(ceiling, boost * peak) if boost else ceiling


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
