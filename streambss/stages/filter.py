"""w: a filter of finite length on one channel, or a complex one on I and Q."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from streambss.numerics import Floats, Integers, Numbers, Samples, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import Record, Records, bare_kernel, inlined, ordered_kernel
from streambss.numerics.envelope import joined, parted
from streambss.settings import MAX_TAPS
from streambss.stages.base import CHUNK, VALUE, Saved, Stage, numbers, require
from streambss.stages.chain import Chain
from streambss.stages.linear import Linear

_PAST = 2 * MAX_TAPS + 8  # a filter, and the delay that pads its lead to the latency


class _State(Record):
    delay: int
    length: int
    taps: Annotated[Floats, MAX_TAPS + 4]
    line: Annotated[Floats, _PAST + CHUNK]


@bare_kernel
def _play(states: Sequence[_State], signals: Floats, frames: int) -> None:
    for channel in range(len(states)):
        state, x = states[channel], signals[channel, VALUE]
        _take(state, x, frames)
        _add(state, state, 1.0, x, frames)
        _shift(state, frames)


@ordered_kernel(fuses=True)
def _play_pairs(states: Sequence[_State], signals: Floats, frames: int) -> None:
    """Each channel of a pair keeps its own part of the taps, and its own past."""
    for first in range(0, len(states), 2):
        real, imaginary, x, y = states[first], states[first + 1], signals[first, VALUE], signals[first + 1, VALUE]
        _take(real, x, frames)
        _take(imaginary, y, frames)
        _add(real, real, 1.0, x, frames)
        _add(imaginary, imaginary, -1.0, x, frames)
        _add(real, imaginary, 1.0, y, frames)
        _add(imaginary, real, 1.0, y, frames)
        _shift(real, frames)
        _shift(imaginary, frames)


@inlined
def _take(state: _State, x: Floats, frames: int) -> None:
    line = state.line[_PAST:]
    for i in range(frames):
        line[i], x[i] = x[i], 0.0


@inlined
def _add(weights: _State, signal: _State, sign: float, out: Floats, frames: int) -> None:
    first, due = sign * weights.taps[0], signal.line[_PAST - signal.delay :]
    for i in range(frames):
        out[i] += first * due[i]
    for k in range(1, signal.length, 4):  # four taps a pass quarter the stores; the taps are padded with zeros
        a, b, c, d = (
            sign * weights.taps[k],
            sign * weights.taps[k + 1],
            sign * weights.taps[k + 2],
            sign * weights.taps[k + 3],
        )
        past = signal.line[_PAST - signal.delay - k - 3 :]
        for i in range(frames):
            out[i] = out[i] + a * past[i + 3] + b * past[i + 2] + c * past[i + 1] + d * past[i]


@inlined
def _shift(state: _State, frames: int) -> None:
    reach = state.delay + state.length - 1
    kept, newest = state.line[_PAST - reach :], state.line[_PAST - reach + frames :]
    for i in range(reach):
        kept[i] = newest[i]


@dataclass(frozen=True, eq=False)
class Filter(Linear):
    """In a fit it wraps round the ends of the signal, so that every sample counts once and all lengths compare."""

    lead: int = 0
    """The index of the tap at zero delay: those before it look ahead."""

    State, play, looks_ahead, undoes = _State, _play, True, "filter"

    @classmethod
    def identity(cls, channels: int = 1) -> Self:
        return cls(np.ones((1, 1)))

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.weights, [[1]])

    @property
    def taps(self) -> Floats:
        return np.asarray(self.weights[0])

    @property
    def behind(self) -> int:
        return len(self.taps) - 1 - self.lead

    def spanning(self, ahead: int, behind: int) -> Self:
        """Cut or padded to that many taps on each side of zero delay."""
        taps = np.concatenate([np.zeros(ahead), self.taps, np.zeros(behind)])
        return type(self)(taps[None, self.lead : self.lead + ahead + 1 + behind], ahead)

    def towards(self, other: Self, share: float) -> Self:
        return Linear.towards(self.spanning(other.lead, other.behind), other, share)

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        delay, length = latency - self.lead, 1 + 4 * math.ceil((len(self.taps) - 1) / 4)
        states["delay"], states["length"], states["taps"] = delay, length, 0
        states["taps"][:, : len(self.taps)] = self.taps
        return delay + length - 1

    def saved(self, channel: int) -> Saved:
        return {"lead": self.lead} | ({} if self.is_identity else {"taps": self.taps})

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        (saved,) = channels
        lead = saved["lead"]
        require(isinstance(lead, int) and 0 <= lead <= MAX_TAPS, "a filter's lead is out of range")
        return cls(numbers(saved, "taps", 1, MAX_TAPS)[None], lead) if "taps" in saved else cls.identity()

    def log_gain(self) -> tuple[float, Floats]:
        size = 16 << len(self.taps).bit_length()  # long enough for the inverse to die away
        spectrum = np.fft.rfft(self.taps, size) + 1e-30
        logs = np.log(np.abs(spectrum))
        gradient = np.fft.irfft(1 / spectrum.conj())[None, : len(self.taps)]
        return float(2 * logs.sum() - logs[0] - logs[-1]) / size, gradient

    def covariance(self, x: Signal) -> Floats:
        lags = np.arange(len(self.taps))
        return np.asarray(Filter(self.weights).correlate(x, x)[0, np.abs(lags[:, None] - lags)])

    def transposed(self) -> Filter:
        return Filter(self.weights[:, ::-1].copy(), self.behind)

    def aligned(self, y: Signal, reference: Signal, ahead: int) -> Self:
        shifts = self.correlate(y, reference)[0]
        lead = int(np.abs(shifts[: ahead + 1]).argmax())
        return type(self)(np.copysign(1, shifts[lead]) * self.weights, lead)

    def _rows(self, x: Signal) -> tuple[Signal, Integers]:
        if len(self.taps) > x.shape[1]:
            flat = np.pad(x[0], (self.behind, self.lead), "wrap")
        else:  # the same, in a tenth of the time
            flat = np.concatenate([x[0, x.shape[1] - self.behind :], x[0], x[0, : self.lead]])
        return flat, np.arange(len(self.taps) - 1, -1, -1)


@dataclass(frozen=True, eq=False)
class ComplexFilter(Stage):
    taps: Numbers
    lead: int = 0

    State, play, looks_ahead, undoes = _State, _play_pairs, True, "filter"

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls(np.ones(1, complex))

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.taps, [1])

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        return max(self._part(channel).load(states[channel : channel + 1], chain, latency) for channel in (0, 1))

    def saved(self, channel: int) -> Saved:
        return {"lead": self.lead} | ({} if self.is_identity else {"taps": self._part(channel).taps})

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        parts = [Filter.restored([saved]) for saved in channels]
        return cls(joined([part.taps for part in parts]), parts[0].lead) if "taps" in channels[0] else cls.identity(2)

    def apply(self, x: Samples, batch: Batch) -> Samples:
        return parted(np.convolve(joined(x), self.taps)[self.lead :][: x.shape[1]])

    def _part(self, channel: int) -> Filter:
        return Filter(parted(self.taps)[channel, None], self.lead)
