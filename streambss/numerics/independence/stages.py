"""The linear stage after the curves: a filter on one channel, or a matrix across several.

Either one makes each output a weighted sum of rows. The rows of a matrix are the channels and those of a filter
are delays of its one channel, so both are slices of one flat array and the same three loops serve them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import kernel
from streambss.numerics.independence import Signal

Offsets = NDArray[np.int64]
_BLOCK = 2048  # frames that stay in the first-level cache, and whose float32 sum loses nothing that matters


@dataclass(frozen=True, eq=False)
class Stage(ABC):
    weights: Floats
    """(outputs, rows)"""

    @property
    def inner(self) -> slice:
        """The frames of an output that do not wrap round the ends of the input."""
        return slice(None)

    def weighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights.reshape(self.weights.shape))

    def towards(self, other: Self, share: float) -> Self:
        return self.weighted((1 - share) * self.weights + share * other.weights)

    def apply(self, x: Signal) -> Signal:
        y = np.zeros(x.shape, np.float32)
        _combine(np.ascontiguousarray(self.weights), *self._rows(x), y)
        return y

    def correlate(self, signal: Signal, x: Signal) -> Floats:
        """The mean product of each channel of `signal` with each row of `x`: a gradient in the weights."""
        return _correlate(np.ascontiguousarray(signal), *self._rows(x))

    def apply_transposed(self, signal: Signal) -> Signal:
        return self._transposed().apply(signal)

    @abstractmethod
    def log_gain(self) -> tuple[float, Floats]:
        """The log of the factor by which the stage stretches the volume of a frame, and its gradient."""

    @abstractmethod
    def covariance(self, x: Signal) -> Floats:
        """Of the rows of `x`, which has no mean."""

    @abstractmethod
    def _rows(self, x: Signal) -> tuple[Signal, Offsets]:
        """A flat array, and where each row begins in it."""

    @abstractmethod
    def _transposed(self) -> "Stage": ...


@dataclass(frozen=True, eq=False)
class Matrix(Stage):
    def log_gain(self) -> tuple[float, Floats]:
        return float(np.linalg.slogdet(self.weights)[1]), np.linalg.inv(self.weights).T.astype(float)

    @staticmethod
    def covariance(x: Signal) -> Floats:
        return Matrix(np.eye(len(x))).correlate(x, x)

    def _rows(self, x: Signal) -> tuple[Signal, Offsets]:
        return x.ravel(), x.shape[1] * np.arange(len(x))

    def _transposed(self) -> "Matrix":
        return Matrix(self.weights.T.copy())


@dataclass(frozen=True, eq=False)
class Filter(Stage):
    """It wraps round the ends of the signal, so that every sample counts once and long and short filters compare."""

    lead: int = 0
    """The index of the tap at zero delay."""

    @property
    def taps(self) -> Floats:
        return np.asarray(self.weights[0])

    @property
    def behind(self) -> int:
        return len(self.taps) - 1 - self.lead

    @property
    def inner(self) -> slice:
        return slice(self.behind, -self.lead or None)

    def towards(self, other: "Filter", share: float) -> "Filter":
        span = max(self.lead, other.lead), max(self.behind, other.behind)
        return Stage.towards(self.spanning(*span), other.spanning(*span), share)

    def spanning(self, ahead: int, behind: int) -> "Filter":
        """Cut or padded to that many taps on each side of zero delay."""
        taps = np.concatenate([np.zeros(ahead), self.taps, np.zeros(behind)])
        return Filter(taps[None, self.lead : self.lead + ahead + 1 + behind], ahead)

    def log_gain(self) -> tuple[float, Floats]:
        size = 16 << len(self.taps).bit_length()  # long enough for the inverse to die away
        spectrum = np.fft.rfft(self.taps, size)
        logs = np.log(np.abs(spectrum))
        gradient = np.fft.irfft(1 / spectrum.conj())[None, : len(self.taps)]
        return float(2 * logs.sum() - logs[0] - logs[-1]) / size, gradient

    def covariance(self, x: Signal) -> Floats:
        lags = np.arange(len(self.taps))
        return np.asarray(Filter(self.weights).correlate(x, x)[0, np.abs(lags[:, None] - lags)])

    def _rows(self, x: Signal) -> tuple[Signal, Offsets]:
        flat = np.concatenate([x[0, x.shape[1] - self.behind :], x[0], x[0, : self.lead]])
        return flat, np.arange(len(self.taps) - 1, -1, -1)

    def _transposed(self) -> "Filter":
        return Filter(self.weights[:, ::-1].copy(), self.behind)


@kernel
def _combine(weights: Floats, flat: Signal, offsets: Offsets, out: Signal) -> None:
    for start in range(0, out.shape[1], _BLOCK):
        for i in range(len(out)):
            block = out[i, start : start + _BLOCK]
            for k in range(len(offsets)):
                weight, row = np.float32(weights[i, k]), flat[offsets[k] + start :]
                for n in range(len(block)):
                    block[n] += weight * row[n]


@kernel
def _correlate(signal: Signal, flat: Signal, offsets: Offsets) -> Floats:
    sums = np.zeros((len(signal), len(offsets)))
    for start in range(0, signal.shape[1], _BLOCK):
        for i in range(len(signal)):
            block = signal[i, start : start + _BLOCK]
            for k in range(len(offsets)):
                total, row = np.float32(0), flat[offsets[k] + start :]
                for n in range(len(block)):
                    total += block[n] * row[n]
                sums[i, k] += total / signal.shape[1]
    return sums
