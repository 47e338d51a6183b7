"""The last step: the gain falls just in time for a peak that would pass the ceiling, and holds while damage lasts."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.compiled import Record, Records, bare_kernel, inlined
from streambss.settings import Settings
from streambss.stages.base import CHANGE, CHUNK, VALUE

MAX_NOTICE = 256  # frames by which a peak is seen coming
FAR = 0.25  # of the input's swing
MEASURED = 4.0  # input that passes this is no sound with overs, but a measurement, which has no full scale
MENDED = 0.002  # of the ceiling: a sample that was changed by more shows that the damage goes on
NEAR = 1.1  # as does one that would not fit under this much more gain
RETURN_SECONDS = 2.0, 1.0  # the gain holds through the pauses of speech, and then comes back
LIMITING_SECONDS = 0.003, 0.01  # or, to keep the loudness, for little longer than a peak is seen coming
FORGOTTEN = 15  # times the patience, after which new damage is taken as it comes


class Level(Record):
    """One channel's. Partners share a gain, which the first of them keeps, and the very first keeps the ceiling."""

    partners: int  # itself included
    ceiling: float  # 0 follows `peaks`
    boost: float  # the most by which the output may pass `peaks`; 0 for any
    peaks: Annotated[Floats, CHUNK]  # of all the input so far
    rest: float  # the point about which the gain scales
    notice: int  # frames by which a peak is seen coming
    top: float  # the gain while nothing holds it down
    reserve: float  # a gain that leaves the top falls this much further than it must
    heeds: int  # whether the row CHANGE is there
    patience: int  # frames with no damage after which the gain comes back
    rise: int  # and those that it takes
    calm: int  # frames since the last damage
    held: float  # where it came back from, and goes again if the damage does
    gain: float
    lowest: float
    target: float
    ramp: float  # by which the gain moves towards the target in each frame
    wait: int  # frames before it does
    owed: float  # by which it must first fall for a peak that is coming
    haste: float  # and by how much of that in each frame
    line: Annotated[Floats, MAX_NOTICE + CHUNK]  # the delay


@bare_kernel
def hold_under(levels: Sequence[Level], signals: Floats, frames: int) -> None:
    """Scale `signals` in place, `notice` frames late."""
    for first in range(0, len(levels), levels[0].partners):
        leader = levels[first]
        group, start = range(first, first + leader.partners), np.uint64(MAX_NOTICE - leader.notice)
        overs, gain, room = 0, leader.gain, _ceiling(levels[0], 0)
        for channel in group:
            level, x, rest = levels[channel], signals[channel, VALUE], levels[channel].rest
            reach = (room * (1 - 1e-6) - abs(rest)) / gain
            for i in range(frames):
                level.line[MAX_NOTICE + i] = x[i]
                overs += abs(x[i] - rest) > reach
            for i in range(frames):
                x[i] = _scaled(level.line[start + np.uint64(i)], gain, rest)
        steady = gain == leader.target <= leader.held and not (overs or leader.owed or levels[0].boost)
        for i in range(_uneventful(leader, signals[first, CHANGE], frames, room) if steady else 0, frames):
            ceiling = _ceiling(levels[0], i)
            leader.calm += _sounds(levels, first, i)
            for channel in group:
                mended = leader.heeds > 0 and abs(signals[channel, CHANGE, i]) > MENDED * ceiling
                _make_room(
                    leader, gain_for(levels[channel].line[MAX_NOTICE + i], levels[channel].rest, ceiling), mended
                )
            _advance(leader)
            for channel in group:
                y = _scaled(levels[channel].line[start + np.uint64(i)], leader.gain, levels[channel].rest)
                signals[channel, VALUE, i] = min(max(y, -ceiling), ceiling)  # no gain helps where `rest` is beyond
        for channel in group:
            line = levels[channel].line
            for i in range(np.uint64(min(MAX_NOTICE - leader.notice, MAX_NOTICE - 1)), np.uint64(MAX_NOTICE)):
                line[i] = line[i + np.uint64(frames)]


def limiter(channels: int, ceiling: float, rests: Floats, notice: int, rate: float) -> Records:
    """The levels of a limiter on its own."""
    levels = np.zeros(channels, Level.dtype)
    levels["partners"], levels["ceiling"], levels["rest"], levels["notice"] = channels, ceiling, rests, notice
    levels["patience"], levels["rise"] = np.ceil(np.multiply(LIMITING_SECONDS, rate))
    for name in "top", "reserve", "held", "gain", "lowest", "target":
        levels[name] = 1
    return levels


@inlined
def _uneventful(leader: Level, changes: Floats, frames: int, ceiling: float) -> int:
    """How many frames leave a steady gain as it is: all at the top, or else those before the last sign of damage."""
    if leader.gain == leader.top:
        return frames
    last = frames - 1 if leader.heeds and not leader.wait and leader.calm + frames < leader.patience else 0
    while last > 0 and not abs(changes[last]) > MENDED * ceiling:
        last -= 1
    return last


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
def _make_room(leader: Level, most: float, mended: bool) -> None:
    """For a sample that has just entered the line, and fits under a gain of `most`."""
    if mended or most < min(leader.top, NEAR * leader.target):
        leader.calm = 0
    if mended and leader.held < min(most, leader.target):
        most = leader.target = leader.held
    elif most < leader.target:
        most = leader.target = most / leader.reserve
    if most < leader.gain:
        leader.owed = max(leader.owed, leader.gain - most)
        leader.haste = max(leader.haste, leader.owed / max(1, leader.notice))


@inlined
def _advance(leader: Level) -> None:
    if leader.calm == leader.patience and leader.target < leader.top:
        leader.held, leader.wait = leader.target, leader.notice + 1  # what is in the line was judged by the old target
        leader.target, leader.ramp = leader.top, (leader.top - leader.gain) / leader.rise
    if leader.calm == FORGOTTEN * leader.patience:
        leader.held = leader.top
    if leader.owed:
        step = min(leader.haste, leader.owed)
        leader.gain, leader.owed = leader.gain - step, leader.owed - step
        if abs(leader.gain - leader.target) < 1e-12:
            leader.gain, leader.owed = leader.target, 0.0
        leader.haste, leader.wait = leader.haste * (leader.owed > 0), leader.notice + 1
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
    if abs(sample) <= ceiling or abs(rest) >= ceiling:
        return 1.0
    return (math.copysign(ceiling * (1 - 2.0**-23), sample) - rest) / (sample - rest)


def chosen_ceiling(settings: Settings) -> float:
    """0 leaves it to the input. I/Q is a measurement, however small."""
    return settings.ceiling or (math.inf if settings.iq else 0.0)


def ceiling_of(settings: Settings, peak: float) -> float:
    return float(ceiling_for(chosen_ceiling(settings), settings.boost, peak))


def resting_point(rest: float, peak: float, ceiling: float) -> float:
    """The point to scale about, for an input that rests at `rest` and reaches `peak`.

    Moving it moves the whole output, which thumps. So it is 0 unless the offset is a large one, as a sensor's is.
    """
    return rest if FAR * (peak - abs(rest)) < abs(rest) < ceiling * (1 - 1e-6) else 0.0
