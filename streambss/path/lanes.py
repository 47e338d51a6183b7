"""All that the compiled stages keep, as one record a channel.

One array of records costs a call a tenth of what as many separate arrays would, which decides the speed in
small blocks. It also pickles as it is.
"""

from typing import Any

import numpy as np

from streambss.numerics.curve import MAX_KNOTS
from streambss.settings import MAX_MIXED_CHANNELS, MAX_TAPS

CHUNK = 2048  # frames that pass the stages together: many for few calls, few for the cache
SEGMENTS = MAX_KNOTS - 1
MAX_REACH = 2 * MAX_TAPS + 8  # a filter, and the delay that pads its lead to the latency
MAX_NOTICE = 256  # frames by which the level sees a peak coming

# numba's records have fields as attributes, which no static type describes.
Lanes = Any
Lane = Any
Bank = Any

# One inverse, ready to run. A lane has two, so that one fades into the other.
BANK = np.dtype(
    [
        ("gain", "f8"),
        ("lift", "f8"),  # puts back the share of `rest` that the gain takes
        ("coupling", "f8"),
        ("rest", "f8"),
        ("stops", "f8", 2),
        ("offset", "f8"),  # what the AC coupling has taken away
        ("drift", "f8"),  # by which the offset would run away each frame, as the input does not rest quite at `rest`
        ("excess", "f8"),  # the curve's output over `rest`, summed in this hop
        ("error", "f8"),  # the same, averaged over the last hops
        ("straight", "i8"),
        ("edges", "f8", SEGMENTS),  # where each segment of the curve begins
        ("intercepts", "f8", SEGMENTS),
        ("slopes", "f8", SEGMENTS),
        ("rails", "f8", 2),
        ("margin", "f8"),  # how far the input may lie from what left the system's curve
        ("delay", "i8"),
        ("length", "i8"),
        ("taps", "f8", MAX_TAPS + 4),
        ("mixes", "i8"),
        ("mix", "f8", MAX_MIXED_CHANNELS),
        ("bent", "f8", MAX_REACH + CHUNK),  # the curve's output, after the past that the filter needs
    ],
    align=True,
)

LANE = np.dtype(
    [
        # guard
        ("count", "i8"),
        ("last", "f8"),
        ("peak", "f8"),
        ("spikes", "i8"),
        ("repeats", "i8"),
        ("silence", "i8"),  # the repeats that make a silence
        ("non_finite", "i8"),
        ("huge", "i8"),
        ("denormal", "i8"),
        ("silent", "i8"),
        ("input", "f8", CHUNK),
        ("peaks", "f8", CHUNK),
        # inverse
        ("banks", BANK, 2),
        ("active", "i8"),
        ("fade", "i8"),
        ("fade_left", "i8"),
        ("bounded", "i8"),  # whether `low` and `high` are wanted
        ("undone", "f8", CHUNK),  # the input before the coupling
        ("segments", "u4", CHUNK),
        ("part", "f8", CHUNK),
        ("low", "f8", CHUNK),
        ("high", "f8", CHUNK),
        # level
        ("partners", "i8"),  # lanes that share this one's gain, itself included
        ("ceiling", "f8"),  # 0 follows the input's peak
        ("rest", "f8"),  # the point about which the gain scales
        ("notice", "i8"),
        ("gain", "f8"),
        ("target", "f8"),
        ("ramp", "f8"),
        ("wait", "i8"),
        ("signal", "f8", MAX_NOTICE + CHUNK),
    ],
    align=True,
)
