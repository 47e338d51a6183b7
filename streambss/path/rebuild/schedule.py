"""What each sweep does. `benchmarks/schedule.py` finds the figures, on speech and music clipped to 3 to 20 dB.

Each is a row of knots, evenly spaced from the first sweep to the last. The floor and the push are products of powers
of what a frame shows, so that the signal sets them. All is in units of the doubtful samples' own size.
"""

import math
from typing import NamedTuple

import numpy as np

from streambss.numerics.compiled import Record, Records

Knots = tuple[float, ...]

USUAL_RATE, USUAL_FRAME = 44_100, 0.1  # Hz and seconds, at which the logs hold as they stand


class Schedule(NamedTuple):
    log_floor: Knots
    """The power that the error still has in a bin. Weaker bins are taken out."""
    floor_by_share: Knots
    """The exponent of the share of a frame's samples that are clipped,"""
    floor_by_power: Knots
    """of the frame's power,"""
    floor_by_width: Knots
    """of the bandwidth that stood above the floor in the frame's last sweep,"""
    floor_by_frame: Knots
    """and of its duration."""
    tilt: Knots
    """How far the floor leans to low frequencies, as the error does: from 0, white, to 1."""
    log_push: Knots
    """The weight of the barrier that lifts a clipped sample off its rail: the truth lies beyond it, not on it."""
    push_by_rest: Knots
    """The exponent of the share of a frame's samples that are not clipped,"""
    push_by_power: Knots
    """of the frame's power,"""
    push_by_width: Knots
    """of that bandwidth, since a few partials leave little in doubt,"""
    push_by_frame: Knots
    """and of its duration."""
    step: Knots
    momentum: Knots
    log_memory: Knots
    """The share of the sweeps over which the result is averaged: no one floor suits all sounds."""


AFRESH = Schedule(
    log_floor=(0.47, -1.92, -4.54, -7.97, -11.89),
    floor_by_share=(0.44, 0.76),
    floor_by_power=(0.16, 0.85),
    floor_by_width=(-0.23, -0.32),
    floor_by_frame=(-0.05, 0.7),
    tilt=(0.48, -0.14),
    log_push=(-6.39, -8.58, -10.82, -12.51, -15.27),
    push_by_rest=(-2.02, -2.12),
    push_by_power=(0.2, 0.83, 1.64),
    push_by_width=(0.77, 0.15, -0.61),
    push_by_frame=(-0.19, 0.19),
    step=(1.37, 1.63, 2.25),
    momentum=(0.887, 0.878, 0.887, 0.887, 0.961),
    log_memory=(-3.32,),
)
"""For a file's passage, which starts from its clipped samples."""

ONWARD = Schedule(
    log_floor=(0.85, -1.21, -3.0, -5.18, -9.07),
    floor_by_share=(0.46, 0.94),
    floor_by_power=(0.1, 1.06),
    floor_by_width=(-0.2, 0.2),
    floor_by_frame=(-0.05, 0.48),
    tilt=(0.0,),
    log_push=(-3.77, -5.77, -8.03, -9.49, -12.29),
    push_by_rest=(-0.8, -1.0),
    push_by_power=(0.18, 0.8, 1.54),
    push_by_width=(0.8, 0.37, -0.59),
    push_by_frame=(0.0, -0.1),
    step=(0.77, 1.43, 2.03),
    momentum=(0.814, 0.823, 0.899),
    log_memory=(-3.21,),
)
"""For a stream's stride, which starts from the repair of the one before and ends on samples yet to come."""


class Sweep(Record):
    log_floor: float
    floor_by_share: float
    floor_by_power: float
    floor_by_width: float
    tilt: float
    log_push: float
    push_by_rest: float
    push_by_power: float
    push_by_width: float
    step: float
    momentum: float
    weight: float  # in the result


def sweeps(schedule: Schedule, count: int, rate: float, frame: int) -> Records:
    """`count` of `Sweep`, for frames of that many samples."""
    progress = np.linspace(0, 1, count)
    at = {name: np.interp(progress, np.linspace(0, 1, len(row)), row) for name, row in schedule._asdict().items()}
    density, duration = math.log(rate / USUAL_RATE), math.log(frame / rate / USUAL_FRAME)
    at["log_floor"] += density + at["floor_by_frame"] * duration
    at["log_push"] += at["push_by_width"] * density + at["push_by_frame"] * duration
    at["weight"] = -np.expm1(-np.exp(-at["log_memory"]) / count)
    at["tilt"] = at["tilt"].clip(0, 1)  # beyond, the floor would be negative somewhere
    table = np.zeros(count, Sweep.dtype)
    for name in Sweep.__annotations__:
        table[name] = at[name]
    return table
