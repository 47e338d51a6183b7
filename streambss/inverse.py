"""What was learned, as users read it: one channel's part of a chain."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from streambss.numerics import Floats, Numbers
from streambss.numerics.curve import Curve
from streambss.numerics.envelope import Envelope
from streambss.settings import MAX_TAPS
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.envelope import EnvelopeGain
from streambss.stages.filter import ComplexFilter
from streambss.stages.rails import Rails


@dataclass(frozen=True, eq=False)
class Inverse:
    """How to undo the distortion of one channel. The defaults change nothing."""

    coupling: float = 0.0
    """The corner of the AC coupling to undo first, in radians per sample."""
    rest: float = 0.0
    """The level at which the input rests, and the curve's output too."""
    stops: tuple[float, float] = (-math.inf, math.inf)
    """With a coupling: where the system's curve is flat, so that the signal cannot have been beyond."""
    curve: Curve = field(default_factory=Curve.identity)
    """g, the inverse of the system's curve."""
    rails: tuple[float, float] = (-math.inf, math.inf)
    """Input on these was clipped, and if they are smeared, also beyond them."""
    noise: float = 0.0
    """The standard deviation of what was added to the input after the curve, rounding included."""
    taps: Numbers | None = None
    """w, the filter after the curve."""
    lead: int = 0
    """The index of the tap at zero delay: those before it look ahead, so it is at most the latency."""
    mix: Floats | None = None
    """This output's row of B: its weight on each channel's curve output."""
    peak: float = 0.0
    """The largest swing of the output about `rest` to expect, for which the level makes room at once."""
    share: float = 0.0
    """If the rails are smeared: they move out to this share of the recent peak."""
    release: float = 0.0
    """The share of their height by which they sink back in each sample."""
    equaliser: tuple[int, float, float] = (0, 1.0, 1.0)
    """The filter that followed the damage: its order, where its slope begins and where it ends, as tan(π f / rate)."""
    equaliser_stops: tuple[float, float] = (-math.inf, math.inf)
    """With an equaliser: where its output cannot have been."""
    wrapped: bool = False
    """Whether overload wrapped round at full scale, as in an integer format."""
    envelope: Envelope | None = None
    """For I/Q, in place of `curve`: the complex gain by each sample's power. `taps` are then complex too."""
    samples_per_symbol: int = 0
    """If the output is symbols. One is at every frame that this divides."""
    rails_given: bool = False
    """Whether the user set `rails`, so that input beyond them is rebuilt too."""

    @classmethod
    def of(cls, chain: Chain) -> tuple[Self, ...]:
        """One for each channel that `chain` serves. I and Q are one."""
        if gain := chain.find(EnvelopeGain):
            stage, rails = chain.find(ComplexFilter) or ComplexFilter.identity(2), chain.find(Rails) or Rails()
            taps, spacing = None if stage.is_identity else stage.taps, chain.spacing
            link = cls(envelope=gain.envelope, taps=taps, lead=stage.lead, samples_per_symbol=spacing)
            return (replace(link, rails=rails.bounds, rails_given=rails.given),)
        parts = [dict(chain.saved(channel)) for channel in range(len(chain[Curves].curves))]
        return tuple(cls(curve=Curve(each.pop("knots"), each.pop("values")), **each) for each in parts)

    @property
    def response(self) -> Numbers | None:
        """The filter's impulse response on a fixed axis: `2 * MAX_TAPS` long, with zero delay in the middle."""
        if self.taps is None:
            return None
        response = np.zeros(2 * MAX_TAPS, self.taps.dtype)
        response[MAX_TAPS - self.lead :][: len(self.taps)] = self.taps
        return response

    @property
    def system(self) -> Numbers | None:
        """h, the filter that `taps` undo, on the axis of `response`."""
        if self.response is None:
            return None
        system = np.fft.ifft(1 / np.fft.fft(self.response))
        return system if self.envelope else system.real

    @property
    def is_identity(self) -> bool:
        untouched = (
            self.taps is None and self.mix is None and not self.coupling and not (self.equaliser[0] or self.wrapped)
        )
        straight = self.curve.is_identity and (not self.envelope or self.envelope.is_identity)
        return untouched and straight and not np.isfinite(self.rails).any()
