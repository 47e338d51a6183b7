"""AC coupling after the curve: it adds back the integral that a first-order high-pass took away.

A bare integral would drift, and a leak would lose the very offset that a lopsided curve makes. But the source had no
offset, so in the signal path the integral is steered by the mean of the curve's output, as by a DC servo. It is also
pushed back whenever it carries the signal past a stop. In a fit, each segment has an offset of its own instead.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np

from streambss.numerics import Floats, Index, Integers, Samples, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import Record, Records, bare_kernel
from streambss.numerics.curve import Table
from streambss.stages.base import VALUE, Saved, Stage, Stiffness, Tangents, Term, interval, numbers, require
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves, bend

HOP = 32  # frames between the servo's decisions
SERVO = 0.04  # its corner, as a share of the coupling's: faster lets the bass move the offset, slower lets errors grow
SMOOTHING, TRIMMING = 30, 0.03  # the corners of its averaging and of its integral term, relative to its own
OFFSET_SPREAD = 0.005  # of the input's range: the prior's standard deviation for a segment's offset


class _State(Record):
    corner: float
    rest: float
    stops: Annotated[Floats, 2]
    table: Table
    offset: float  # what the coupling has taken away
    drift: float  # by which the offset would run away each frame, as the input does not rest quite at `rest`
    error: float  # the curve's output over `rest`, averaged over the last hops
    filled: int
    hop: Annotated[Floats, HOP]
    cells: Annotated[Index, HOP]


@bare_kernel
def _play(states: Sequence[_State], signals: Floats, frames: int) -> None:
    for channel in range(len(states)):
        state, x = states[channel], signals[channel, VALUE]
        pull, low, high = min(SERVO * state.corner, 0.5 / (SMOOTHING * HOP)), state.stops[0], state.stops[1]
        offset, filled, correction = state.offset, state.filled, state.drift + pull * state.error
        for i in range(frames if state.corner else 0):
            undone = x[i] + offset
            # Digital silence has not come through the coupling, so it does not rest where the signal does.
            offset += state.corner * (x[i] - state.rest) * (x[i] != 0) - correction
            if not low <= undone <= high:
                offset -= 0.5 * (undone - min(max(undone, low), high))
            x[i] = state.hop[filled] = undone
            filled += 1
            if filled == HOP:
                bend(state.table, state.hop[:], state.hop[:0], state.cells[:])
                excess = 0.0
                for k in range(HOP):
                    excess += state.hop[k] - state.rest
                state.error += SMOOTHING * pull * (excess - HOP * state.error)
                state.drift += TRIMMING * pull * pull * HOP * state.error
                filled, correction = 0, state.drift + pull * state.error
        state.offset, state.filled = offset, filled


@dataclass(frozen=True, eq=False)
class Coupling(Stage):
    corner: float = 0.0
    """In radians a frame."""
    stops: tuple[float, float] = (-math.inf, math.inf)
    """Where the system's curve is flat, so that the signal cannot have been beyond."""
    starts: Integers = field(default_factory=lambda: np.zeros(1, int))
    offsets: Floats = field(default_factory=lambda: np.zeros(1))
    """Of the segments that it was fitted to, which begin at `starts`."""

    State, play = _State, _play

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls()

    @property
    def is_identity(self) -> bool:
        return not self.corner

    @property
    def is_local(self) -> bool:
        return bool(self.corner)

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        states["corner"], states["rest"], states["stops"] = self.corner, chain.rest, self.stops
        if self.corner:
            states["table"] = chain[Curves].curves[0].table
        else:
            states["offset"] = states["drift"] = states["error"] = 0
        return 0

    def saved(self, channel: int) -> Saved:
        return {"coupling": self.corner, "stops": self.stops}

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        corner = float(numbers(channels[0], "coupling"))
        require(0 <= corner < 1, "the coupling is out of range")
        return cls(corner, interval(channels[0], "stops"))

    def resampled(self, ratio: float) -> Self:
        return replace(self, corner=min(0.5, self.corner * ratio))

    def apply(self, x: Samples, batch: Batch) -> Samples:
        return _Offsets(self, batch).forward(x)[0] if self.corner else x

    def surroundings(self, batch: Batch) -> Floats:
        """(segments, frames): the draw from near each segment, undone with that segment's offset."""
        samples, sums = batch.surroundings.swapaxes(0, 1)
        levels = batch.segments[0, :, 0] + np.interp(batch.starts, self.starts, self.offsets)
        return np.asarray(levels[:, None] + samples + self.corner * sums)

    def term(self, x: Samples, batch: Batch, usable: Signal, stiffness: Stiffness) -> Term | None:
        return _Offsets(self, batch) if self.corner else None


def running_sums(batch: Batch) -> Floats:
    """(segments, frames): the stream's running sum at each of the batch's samples."""
    excess = batch.segments - batch.rest
    return batch.thinned(np.cumsum(excess, 2) - excess + batch.integrals[..., None]).reshape(len(batch), -1)


class _Offsets(Term):
    """Each segment's offset in standard deviations of its prior, and then the log of the corner's ratio."""

    def __init__(self, stage: Coupling, batch: Batch) -> None:
        self._stage, self._starts, self.local = stage, batch.starts, len(batch)
        self._unit, self._sums = OFFSET_SPREAD * np.ptp(batch.samples), running_sums(batch)
        self.point = np.append(np.interp(batch.starts, stage.starts, stage.offsets) / self._unit, 0)
        self.reach = np.append(np.ones(len(batch)), 0.2)

    def forward(self, x: Samples, weights: Signal | None = None) -> tuple[Samples, float]:
        self._integral = self._stage.corner * np.exp(self.point[-1]) * self._sums
        return x + (self._integral + self._unit * self.point[:-1, None]).ravel(), 0.0

    def backward(self, score: Signal, pieces: int, further: bool) -> tuple[Signal, Floats]:
        parts = score.reshape(self._integral.shape)
        own, shared = self._unit * parts.sum(1, float), (parts * self._integral).sum(1)
        return score, np.stack([own, shared], 1) if pieces > 1 else np.append(own, shared.sum())[None]

    def stage(self) -> Coupling:
        corner = float(self._stage.corner * np.exp(self.point[-1]))
        return replace(self._stage, corner=corner, starts=self._starts, offsets=self._unit * self.point[:-1])

    def prior(self) -> Floats:
        return np.diag(np.append(np.ones(self.local), 0))

    def tangents(self, before: Sequence[Tangents], first: int, hessians: Floats) -> Iterable[Tangents]:
        values = np.full((self._integral.size, 2), self._unit, np.float32)
        values[:, 1] = self._integral.ravel()
        yield Tangents(values, first + np.arange(2))
