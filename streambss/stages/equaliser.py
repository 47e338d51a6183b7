"""v: it undoes a filter that followed the curve or the rails, so that the stages after it see what those left.

    v(s) = 1 + first / (s + until) + second / (s + until)²,   s by the bilinear transform

So it undoes a slope that begins at `corner` and lasts `until` another frequency: downwards a Butterworth
high-pass, upwards a bass shelf or a treble roll-off. The filter is put back at the end of the signal path.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from streambss.numerics import Floats, Samples
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import Record, Records, bare_kernel, inlined
from streambss.stages.base import HEARD, UNDONE, VALUE, Saved, Stage, interval, numbers, require
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves

LEAK = 0.8e-4  # over the stride, about 0.4 Hz: where undoing a high-pass ends. Lower drifts, higher tilts the bass
LOWEST = 1e-12
HIGHEST = 20  # where undoing a roll-off ends, which bounds the gain at half the rate
# What the integrators of a high-pass should hold at the start is unknown, and would throw them far off for seconds.
# So they leak fast at first, and then remember for a share of their age.
FIRST_LEAK, MEMORY = 0.005, 0.33
SETTLING = 8  # two of them are of no use until they leak about this many times below the corner


class Section(Record):
    """Two leaky integrators in a row, whose outputs are added to the input."""

    until: float
    first: float
    second: float
    gain: float
    blocks: int  # whether an offset is kept from the integrators, which would magnify it
    offset: float
    inner: float
    outer: float
    leak: float  # it falls to `until`


@inlined
def _step(v: Section, x: float, offset: float, inner: float, outer: float, leak: float) -> tuple[float, ...]:
    """The output of a section like `v` that holds these, and what it holds then."""
    moving, share = x - offset, 1 / (1 + leak)
    once = share * (moving + inner)
    twice = share * (once + outer)
    u, slower = v.gain * (x + v.first * once + v.second * twice), max(v.until, leak * (1 - 2 * MEMORY * leak))
    return u, offset + 2 * v.blocks * leak * moving, 2 * once - inner, 2 * twice - outer, min(leak, slower)


@inlined
def undone(v: Section, x: float) -> float:
    u, v.offset, v.inner, v.outer, leak = _step(v, x, v.offset, v.inner, v.outer, v.leak)
    if v.leak > v.until:  # a branch, so that the next sample need not wait for it
        v.leak = leak
    return u


@inlined
def redone(v: Section, u: float) -> float:
    """The input for which `undone` gives `u`."""
    share = 1 / (1 + v.leak)
    weight = share * (v.first + share * v.second)
    x = (u / v.gain - weight * v.inner - share * v.second * v.outer) / (1 + weight)
    undone(v, x)
    return x


@inlined
def _within(v: Section, x: float, low: float, high: float) -> tuple[float, float]:
    """The output, and how far it can be trusted yet. If it has passed the stops, the integrators start again."""
    u, trust = undone(v, x), 1.0
    if v.leak > v.until and v.second > 0:
        trust = max(0.0, 1 - (SETTLING * (v.leak - v.until) / v.first) ** 3)
    if trust > 0.5 and not low <= u <= high:
        v.inner, v.outer, v.leak = 0.0, 0.0, FIRST_LEAK
    return u, trust


class _State(Record):
    section: Section
    stops: Annotated[Floats, 2]
    curved: int


@bare_kernel
def _play(states: Sequence[_State], signals: Floats, frames: int) -> None:
    for channel in range(len(states)):
        v, low, high = states[channel].section, states[channel].stops[0], states[channel].stops[1]
        x, heard, u = signals[channel, VALUE], signals[channel, HEARD], signals[channel, UNDONE]
        for i in range(frames):
            heard[i] = u[i] = x[i]
        for i in range(frames if v.first else 0):
            u[i], trust = _within(v, x[i], low, high)
            if trust < 1 and states[channel].curved:  # a curve would magnify the error, but hardly bends a low signal
                u[i] = v.offset + trust * (u[i] - v.offset)
            x[i] = u[i]


@dataclass(frozen=True, eq=False)
class Equaliser(Stage):
    """Frequencies are given as tan(π f / rate)."""

    order: int = 0
    corner: float = 1.0
    until: float = 1.0
    stops: tuple[float, float] = (-math.inf, math.inf)
    """Where its output cannot be. There, a splice has upset the integrators of a high-pass, so they start again."""

    State, play, for_overload = _State, _play, True

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls()

    @property
    def is_identity(self) -> bool:
        return not self.order

    @property
    def is_high_pass(self) -> bool:
        return self.until < self.corner

    def describe(self, rate: float) -> str:
        """The filter that it undoes."""
        corner, until = (f"{float(f'{math.atan(w) * rate / math.pi:.3g}'):g} Hz" for w in (self.corner, self.until))
        if self.is_high_pass:
            return f"a {('first', 'second')[self.order - 1]}-order high-pass at {corner}"
        return f"a roll-off from {corner}" if self.until > HIGHEST / 4 else f"a shelf from {corner} to {until}"

    def response(self, frequencies: Floats) -> Floats:
        """The gain of the filter that it undoes, at frequencies in cycles a frame."""
        s, n = np.tan(np.pi * frequencies), self.order
        return np.asarray(
            np.hypot(s, self.until) ** n / np.hypot(s**n, self.corner**n) / max(1, self.until / self.corner)
        )

    def fill(self, sections: Records) -> None:
        """Set the coefficients. What the integrators hold stays if they integrate as before."""
        high_pass, until = self.is_high_pass, self.until
        if not self.order or high_pass != sections["blocks"].any():
            sections["offset"], sections["inner"], sections["outer"], sections["leak"] = 0, 0, 0, FIRST_LEAK
        if not high_pass:
            sections["leak"] = until
        weights = (0, 0), (self.corner - until, 0), (2**0.5 * self.corner, self.corner**2)
        sections["first"], sections["second"] = weights[self.order]
        sections["until"], sections["gain"], sections["blocks"] = until, max(1, until / self.corner), high_pass

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        self.fill(states["section"])
        states["stops"], states["curved"] = self.stops, not chain[Curves].is_identity
        return 0

    def saved(self, channel: int) -> Saved:
        return {"equaliser": (self.order, self.corner, self.until), "equaliser_stops": self.stops}

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        order, corner, until = map(float, numbers(channels[0], "equaliser", 3, 3))
        require(
            (order in (0, 1) or (order == 2 and until <= corner))
            and min(corner, until) >= LOWEST
            and max(corner, until) <= HIGHEST,
            "no such equaliser",
        )
        return cls(int(order), corner, until, interval(channels[0], "equaliser_stops"))

    def resampled(self, ratio: float) -> Self:
        if not self.order:
            return self
        corner, until = (
            each if each == HIGHEST else min(max(math.tan(min(ratio * math.atan(each), 1.57)), LOWEST), HIGHEST)
            for each in (self.corner, self.until)
        )
        return replace(self, corner=corner, until=until)

    def segments(self, batch: Batch) -> Floats:
        """(segments, frames): what it makes of those of `batch`, at the full rate."""
        return np.ascontiguousarray(self.columns(batch).T if self.order else batch.segments[0])

    def columns(self, batch: Batch) -> Floats:
        """The same, transposed: side by side, since each recursion waits on itself."""
        x, held = np.ascontiguousarray(batch.segments[0].T), batch.memories.T.copy()
        self.fill(section := np.zeros(1, Section.dtype))
        if not self.is_high_pass:  # it soon forgets, so each segment may start as if its first sample had lasted
            held[0], held[1], held[2], held[3] = 0, x[0] / self.until, 0, self.until
        _each(section, x, held[0], held[1], held[2], held[3], out := np.empty_like(x))  # type: ignore[arg-type]
        return out

    def apply(self, x: Samples, batch: Batch) -> Samples:
        return batch.thinned(self.segments(batch)[None]) if self.order else x


@bare_kernel
def _each(
    sections: Sequence[Section], x: Floats, offset: Floats, inner: Floats, outer: Floats, leak: Floats, out: Floats
) -> None:
    for i in range(len(x)):
        for k in range(len(leak)):
            out[i, k], offset[k], inner[k], outer[k], leak[k] = _step(
                sections[0], x[i, k], offset[k], inner[k], outer[k], leak[k]
            )


@bare_kernel
def fill_memories(sections: Sequence[Section], segments: Floats, low: float, high: float, held: Floats) -> None:
    """Fill `held`, (segments, 4), with what one section with those stops holds before each of a run of `segments`."""
    v = sections[0]
    for k in range(len(segments)):
        held[k, 0], held[k, 1], held[k, 2], held[k, 3] = v.offset, v.inner, v.outer, v.leak
        for i in range(segments.shape[1]):
            _within(v, segments[k, i], low, high)
