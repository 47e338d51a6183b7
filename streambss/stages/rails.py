"""The converter: it says of each sample how far the truth may lie from it, for the rebuilder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import Record, Records, bare_kernel
from streambss.stages.base import SPREAD, VALUE, Saved, Stage, interval, numbers, require
from streambss.stages.chain import Chain

NO_RAILS = (-math.inf, math.inf)
ON = 1e-6  # of a rail: a sample this little beyond it has only been rounded
FULL_SCALE = 1 - 2.0**-15  # 16-bit samples stop here


class _State(Record):
    bounds: Annotated[Floats, 2]
    noise: float
    given: int
    share: float
    decay: float
    rest: float
    peaks: Annotated[Floats, 2]


@bare_kernel
def _play(states: Sequence[_State], signals: Floats, frames: int) -> None:
    for channel in range(len(states)):
        state, x, spread = states[channel], signals[channel, VALUE], signals[channel, SPREAD]
        low, high, noise, share, rest = state.bounds[0], state.bounds[1], state.noise, state.share, state.rest
        if state.given:
            for i in range(frames):
                spread[i] = -np.inf if x[i] <= low else np.inf if x[i] >= high else 0.0
                x[i] = min(max(x[i], low), high)
            continue
        if not share:
            lowest, highest = low - max(6 * noise, ON * abs(low)), high + max(6 * noise, ON * abs(high))
            for i in range(frames):  # what lies beyond a rail has not come through it
                spread[i] = -np.inf if lowest <= x[i] <= low else np.inf if high <= x[i] <= highest else noise
            continue
        below, above = state.peaks[0], state.peaks[1]
        for i in range(frames):
            below = max(share * (rest - x[i]), state.decay * below, rest - low)
            above = max(share * (x[i] - rest), state.decay * above, high - rest)
            spread[i] = -np.inf if x[i] <= rest - below else np.inf if x[i] >= rest + above else noise
            x[i] = min(max(x[i], rest - below), rest + above)
        state.peaks[0], state.peaks[1] = below, above


@dataclass(frozen=True, eq=False)
class Rails(Stage):
    bounds: tuple[float, float] = NO_RAILS
    """Input on these was clipped, and if they are smeared, also beyond them."""
    noise: float = 0.0
    """The standard deviation of what was added to the input after the curve, rounding included."""
    share: float = 0.0
    """A smeared rail moves out to this share of the recent peak, and all that is known is that the truth lay beyond."""
    release: float = 0.0
    """The share of its height by which it sinks back in each frame."""
    given: bool = False
    """The user has set them. Input on or beyond them is rebuilt, and no other."""

    State, play, undoes, for_overload = _State, _play, "clipping", True

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls()

    @classmethod
    def at(cls, low: float, high: float) -> Self:
        """Given ones. They take in a sample that would lie on them but for its format."""
        high = FULL_SCALE if high == 1 and low < FULL_SCALE else high
        inner = max(low, float(np.float32(low))), min(high, float(np.float32(high)))
        return cls(inner if inner[0] < inner[1] else (float(low), float(high)), given=True)

    @property
    def is_identity(self) -> bool:
        return self.bounds == NO_RAILS

    def describe(self) -> str:
        levels = " and ".join(f"{rail:.3g}" for rail in self.bounds if math.isfinite(rail))
        return f"smeared clipping beyond {levels}" if self.share else f"clipping at {levels}"

    def spared(self, samples: Floats) -> NDArray[np.bool_]:
        """The frames that were not clipped."""
        return np.asarray(((self.bounds[0] < samples) & (samples < self.bounds[1])).all(0))

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        states["bounds"], states["noise"], states["given"] = self.bounds, self.noise, self.given
        states["share"], states["decay"], states["rest"], states["peaks"] = self.share, 1 - self.release, chain.rest, 0
        return 0

    def resampled(self, ratio: float) -> Self:
        return replace(self, release=min(1.0, self.release * ratio))

    def saved(self, channel: int) -> Saved:
        given = {"rails_given": True} if self.given else {}
        return {"rails": self.bounds, "noise": self.noise, "share": self.share, "release": self.release, **given}

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        noise, share, release = (float(numbers(channels[0], name)) for name in ("noise", "share", "release"))
        require(0 <= share <= 1 and 0 <= release <= 1, "the rails move in no possible way")
        require(noise >= 0, "the noise is negative")
        require((given := channels[0].get("rails_given", False)) in (0, 1), "rails_given is neither true nor false")
        return cls(interval(channels[0], "rails"), noise, share, release, bool(given))
