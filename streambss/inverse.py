"""The one thing that passes from the learner to the signal path."""

import math
from dataclasses import dataclass, field

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.curve import Curve


@dataclass(frozen=True, eq=False)
class Inverse:
    """How to undo the distortion of one channel. The defaults change nothing.

    The fields stand in the order in which the signal path applies them.
    """

    coupling: float = 0.0
    """The corner of the AC coupling to undo first, in radians per sample."""
    curve: Curve = field(default_factory=Curve.identity)
    """g, the inverse of the system's curve."""
    rails: tuple[float, float] = (-math.inf, math.inf)
    """Input at or beyond these was clipped."""
    noise: float = 0.0
    """The standard deviation of what was added to the input after the curve, rounding included."""
    taps: Floats | None = None
    """w, the filter after the curve."""
    lead: int = 0
    """The index of the tap at zero delay: those before it look ahead, so it is at most the latency."""
    mix: Floats | None = None
    """This output's row of B: its weight on each channel's curve output."""

    @property
    def is_identity(self) -> bool:
        untouched = self.taps is None and self.mix is None and not self.coupling
        return untouched and self.curve.is_identity and not np.isfinite(self.rails).any()
