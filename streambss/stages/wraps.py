"""Overload in an integer format: a sample that passed one end of full scale came back in at the other.

Each sample gets the number of turns that brings it nearest to its prediction, by an adaptive lattice filter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.compiled import Record, Records, bare_kernel
from streambss.stages.base import VALUE, Saved, Stage, numbers, require
from streambss.stages.chain import Chain

TURN = 2.0  # from -1 to 1
ORDER, FORGETTING = 4, 0.99  # more of either unwraps no more
LONGEST = 1200  # frames, 25 ms at 48 kHz: what stays outside for longer has taken a wrong turn
CROSSINGS = 8  # as has what swings about the middle of another turn so often; at 3, a loud guitar is cut short


class Lattice(Record):
    on: int
    outside: int
    turns: float
    last: float
    errors: Annotated[Floats, ORDER]  # of the backward predictions
    products: Annotated[Floats, ORDER]
    powers: Annotated[Floats, ORDER]


@bare_kernel
def unwrap(lattices: Sequence[Lattice], channel: int, x: Floats) -> None:
    state = lattices[channel]
    for i in range(len(x) * state.on):
        predicted = 0.0
        for m in range(ORDER):
            predicted += state.products[m] / (state.powers[m] + 1e-12) * state.errors[m]
        turns = np.rint((predicted - x[i]) / TURN)
        crosses = turns == state.turns and x[i] * state.last < 0
        state.outside = (state.outside + 1 + crosses * LONGEST // CROSSINGS) * (turns != 0)
        if state.outside > LONGEST:
            turns = 0.0
            for m in range(ORDER):
                state.errors[m] = 0
        state.turns, state.last = turns, x[i]
        x[i] = forward = backward = x[i] + TURN * turns
        for m in range(ORDER):
            before, state.errors[m] = state.errors[m], backward
            state.products[m] = FORGETTING * state.products[m] + 2 * forward * before
            state.powers[m] = FORGETTING * state.powers[m] + forward * forward + before * before + 1e-30
            reflection = state.products[m] / (state.powers[m] + 1e-12)
            forward, backward = forward - reflection * before, before - reflection * forward


@bare_kernel
def _play(states: Sequence[Lattice], signals: Floats, frames: int) -> None:
    for channel in range(len(states)):
        unwrap(states, channel, signals[channel, VALUE, :frames])


@dataclass(frozen=True, eq=False)
class Wraps(Stage):
    on: bool = False

    State, play, undoes, for_overload = Lattice, _play, "wrap-around", True

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls()

    @property
    def is_identity(self) -> bool:
        return not self.on

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        states["on"] = self.on
        return 0

    def saved(self, channel: int) -> Saved:
        return {"wrapped": self.on}

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        require((on := float(numbers(channels[0], "wrapped"))) in (0, 1), "wrapped is neither true nor false")
        return cls(bool(on))
