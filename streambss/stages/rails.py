"""The converter: it says of each sample how far the truth may lie from it, for the rebuilder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import Record, Records, bare_kernel
from streambss.stages.base import SPREAD, VALUE, Saved, Stage, interval, numbers, require
from streambss.stages.chain import Chain

NO_RAILS = (-math.inf, math.inf)


class _State(Record):
    bounds: Annotated[Floats, 2]
    noise: float


@bare_kernel
def _play(states: Sequence[_State], signals: Floats, frames: int) -> None:
    for channel in range(len(states)):
        low, high, noise = states[channel].bounds[0], states[channel].bounds[1], states[channel].noise
        x, spread = signals[channel, VALUE], signals[channel, SPREAD]
        for i in range(frames):
            spread[i] = -np.inf if x[i] <= low else np.inf if x[i] >= high else noise


@dataclass(frozen=True, eq=False)
class Rails(Stage):
    bounds: tuple[float, float] = NO_RAILS
    """Input at or beyond these was clipped."""
    noise: float = 0.0
    """The standard deviation of what was added to the input after the curve, rounding included."""

    State, play = _State, _play

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls()

    @property
    def is_identity(self) -> bool:
        return self.bounds == NO_RAILS

    def spared(self, samples: Floats) -> NDArray[np.bool_]:
        """The frames that were not clipped."""
        return np.asarray(((self.bounds[0] < samples) & (samples < self.bounds[1])).all(0))

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        states["bounds"], states["noise"] = self.bounds, self.noise
        return 0

    def saved(self, channel: int) -> Saved:
        return {"rails": self.bounds, "noise": self.noise}

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        noise = float(numbers(channels[0], "noise"))
        require(noise >= 0, "the noise is negative")
        return cls(interval(channels[0], "rails"), noise)
