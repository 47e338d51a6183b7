"""G: a complex gain by each sample's power, on a pair of channels that are I and Q."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from streambss.numerics import Floats, Index, Samples
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import Record, Records, ordered_kernel
from streambss.numerics.curve import MAX_KNOTS, Table, cell_of, find_slots, tabulated
from streambss.numerics.envelope import Envelope, joined, parted
from streambss.stages.base import CHUNK, VALUE, Saved, Stage, numbers, require
from streambss.stages.chain import Chain


class _State(Record):
    """Each channel of the pair keeps its own part of the complex numbers."""

    bends: int
    centre: float
    table: Table
    powers: Annotated[Floats, CHUNK]
    cells: Annotated[Index, CHUNK]


@ordered_kernel(fuses=False)
def _play(states: Sequence[_State], signals: Floats, frames: int) -> None:
    for first in range(0, len(states), 2):
        state, x, y = states[first], signals[first, VALUE], signals[first + 1, VALUE]
        if not state.bends:
            continue
        real, imaginary, left, down = state.table, states[first + 1].table, state.centre, states[first + 1].centre
        powers, cells = state.powers[:frames], state.cells[:]
        for i in range(frames):
            x[i], y[i] = x[i] - left, y[i] - down
            powers[i] = x[i] * x[i] + y[i] * y[i]
        find_slots(real, powers, cells)
        for i in range(frames):
            cell = cell_of(real, powers[i], cells[i])
            a = real.intercepts[cell] + real.slopes[cell] * powers[i]
            b = imaginary.intercepts[cell] + imaginary.slopes[cell] * powers[i]
            x[i], y[i] = a * x[i] - b * y[i], a * y[i] + b * x[i]


@dataclass(frozen=True, eq=False)
class EnvelopeGain(Stage):
    envelope: Envelope

    State, play, undoes = _State, _play, "curve"

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls(Envelope.identity())

    @property
    def is_identity(self) -> bool:
        return self.envelope.is_identity

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        powers, gains = self.envelope.powers, self.envelope.gains
        beyond = powers[-1] / 8  # a flat cell at each end
        powers, gains = np.r_[-beyond, powers, powers[-1] + beyond], np.r_[gains[0], gains, gains[-1]]
        states["bends"], states["centre"] = not self.is_identity, parted(self.envelope.centre)
        states["table"] = np.concatenate([tabulated(powers, part) for part in parted(gains)])
        return 0

    def saved(self, channel: int) -> Saved:
        envelope = self.envelope
        return {
            "powers": envelope.powers,
            "gains": parted(envelope.gains)[channel],
            "centre": parted(envelope.centre)[channel],
        }

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        powers = numbers(channels[0], "powers", 2, MAX_KNOTS - 2)
        require(powers[0] >= 0 and (np.diff(powers) > 1e-100).all(), "the powers of an envelope do not rise")
        gains = joined([numbers(each, "gains", len(powers), len(powers)) for each in channels])
        return cls(Envelope(powers, gains, complex(joined([numbers(each, "centre") for each in channels]))))

    def apply(self, x: Samples, batch: Batch) -> Samples:
        return parted(self.envelope(joined(x)))
