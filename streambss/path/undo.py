"""The stages that undo the system: the curve, then the filter or the matrix, faded between two inverses.

Offsets are cast to unsigned, which spares numba its test for negative indices and lets the loops vectorise.
"""

from typing import cast

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.compiled import bare_kernel
from streambss.numerics.curve import locate
from streambss.path.lanes import MAX_NOTICE, MAX_REACH, Bank, Lane, Lanes

START = cast(int, np.int64(0))  # no literal, for which numba would compile a callee once more

HOP = 32  # frames between the servo's decisions
SERVO = 0.04  # its corner, as a share of the coupling's: faster lets the bass move the offset, slower lets errors grow
SMOOTHING, TRIMMING = 30, 0.03  # the corners of its averaging and of its integral term, relative to its own


@bare_kernel
def undo(lanes: Lanes, frames: int, padding: bool) -> None:
    """Turn each lane's `input` into its `signal`. With `padding`, silence follows the curve instead."""
    for age in range(2):  # the active bank, then the one that fades out
        for lane in lanes:
            if age == 0 or lane.fade_left > 0:
                bank = lane.banks[lane.active ^ age]
                if padding:
                    for i in range(frames):
                        bank.bent[MAX_REACH + i] = lane.low[i] = lane.high[i] = 0.0
                else:
                    if bank.coupling:
                        _uncouple_and_bend(lane, bank, frames)
                    else:
                        _bend(lane, bank, lane.input, START, frames)
                    if age == 0 and lane.bounded:
                        _bound(lane, bank, frames)
        for lane in lanes:
            if age == 0 or lane.fade_left > 0:
                bank = lane.banks[lane.active ^ age]
                if bank.mixes:
                    _mix(lanes, lane, age, frames)
                else:
                    _filter(lane, bank, frames)
                _blend(lane, bank.gain, bank.lift, age, frames)
    for lane in lanes:
        lane.fade_left = max(0, lane.fade_left - frames)


@bare_kernel
def _uncouple_and_bend(lane: Lane, bank: Bank, frames: int) -> None:
    """Add back the integral that a first-order high-pass took away.

    A bare integral would drift, and a leak would lose the very offset that a lopsided curve makes. But the source
    had no offset, so the integral is steered by the mean of the curve's output, as by a DC servo. It is also
    pushed back whenever it carries the signal past a stop.
    """
    pull, start = min(SERVO * bank.coupling, 0.5 / (SMOOTHING * HOP)), START
    while start < frames:
        phase = (lane.count - frames + start) % HOP
        stop = min(frames, start + HOP - phase)
        offset, correction = bank.offset, bank.drift + pull * bank.error
        for i in range(start, stop):
            lane.undone[i] = undone = lane.input[i] + offset
            # Digital silence has not come through the coupling, so it does not rest where the signal does.
            offset += bank.coupling * (lane.input[i] - bank.rest) * (lane.input[i] != 0) - correction
            if not bank.stops[0] <= undone <= bank.stops[1]:
                offset -= 0.5 * (undone - min(max(undone, bank.stops[0]), bank.stops[1]))
        _bend(lane, bank, lane.undone, start, stop)
        bank.offset = offset
        for i in range(start, stop):
            bank.excess += bank.bent[MAX_REACH + i] - bank.rest
        if phase + stop - start == HOP:
            bank.error += SMOOTHING * pull * (bank.excess - HOP * bank.error)
            bank.drift += TRIMMING * pull * pull * HOP * bank.error
            bank.excess = 0.0
        start = stop


@bare_kernel
def _bend(lane: Lane, bank: Bank, inputs: Floats, start: int, stop: int) -> None:
    first, last = np.uint64(start), np.uint64(stop)
    if bank.straight:
        for i in range(first, last):
            lane.segments[i] = 0
    else:
        locate(inputs[start:stop], bank.edges[:], lane.segments[start:stop])
    for i in range(first, last):
        at = lane.segments[i]
        bank.bent[np.uint64(MAX_REACH) + i] = bank.intercepts[at] + bank.slopes[at] * inputs[i]


@bare_kernel
def _bound(lane: Lane, bank: Bank, frames: int) -> None:
    """How far below and above the curve's output the truth may lie: the steeper the curve, the further."""
    for i in range(frames):
        doubt = bank.gain * bank.margin * bank.slopes[lane.segments[i]]
        lane.low[i] = np.inf if lane.input[i] <= bank.rails[0] else doubt
        lane.high[i] = np.inf if lane.input[i] >= bank.rails[1] else doubt


@bare_kernel
def _filter(lane: Lane, bank: Bank, frames: int) -> None:
    first, newest = bank.taps[0], bank.bent[MAX_REACH - bank.delay :]
    for i in range(frames):
        lane.part[i] = first * newest[i]
    for k in range(1, bank.length, 4):  # four taps a pass quarter the stores; the taps are padded with zeros
        a, b, c, d = bank.taps[k], bank.taps[k + 1], bank.taps[k + 2], bank.taps[k + 3]
        past = bank.bent[MAX_REACH - bank.delay - k - 3 :]
        for i in range(frames):
            lane.part[i] += a * past[i + 3] + b * past[i + 2] + c * past[i + 1] + d * past[i]
    reach = bank.delay + bank.length - 1
    kept, newest = bank.bent[MAX_REACH - reach :], bank.bent[MAX_REACH - reach + frames :]
    for i in range(reach):
        kept[i] = newest[i]


@bare_kernel
def _mix(lanes: Lanes, lane: Lane, age: int, frames: int) -> None:
    for i in range(frames):
        lane.part[i] = 0.0
    for channel in range(len(lanes)):
        weight = lane.banks[lane.active ^ age].mix[channel]
        bent = lanes[channel].banks[lane.active ^ age].bent
        for i in range(frames):
            lane.part[i] += weight * bent[MAX_REACH + i]


@bare_kernel
def _blend(lane: Lane, gain: float, lift: float, age: int, frames: int) -> None:
    if age == 0:
        for i in range(frames):
            lane.signal[MAX_NOTICE + i] = gain * lane.part[i] + lift
        return
    for i in range(min(frames, lane.fade_left)):
        old = min(1.0, (lane.fade_left - i) / lane.fade)  # 1 until the new filter has a full past
        lane.signal[MAX_NOTICE + i] = old * (gain * lane.part[i] + lift) + (1 - old) * lane.signal[MAX_NOTICE + i]
