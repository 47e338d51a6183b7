"""B: each output is a weighted sum of the channels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from streambss.numerics import Floats, Integers, Samples, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import Record, Records, bare_kernel
from streambss.settings import MAX_MIXED_CHANNELS
from streambss.stages.base import CHUNK, VALUE, Saved, Stiffness, Tangents, Term, numbers
from streambss.stages.chain import Chain
from streambss.stages.linear import Linear, Weights


class _State(Record):
    row: Annotated[Floats, MAX_MIXED_CHANNELS]
    input: Annotated[Floats, CHUNK]


@bare_kernel
def _play(states: Sequence[_State], signals: Floats, frames: int) -> None:
    for channel in range(len(states)):
        x, kept = signals[channel, VALUE], states[channel].input
        for i in range(frames):
            kept[i], x[i] = x[i], 0.0
    for channel in range(len(states)):
        y = signals[channel, VALUE]
        for other in range(len(states)):
            weight, kept = states[channel].row[other], states[other].input
            for i in range(frames):
                y[i] += weight * kept[i]


@dataclass(frozen=True, eq=False)
class Matrix(Linear):
    State, play, undoes = _State, _play, "mixture"

    @classmethod
    def identity(cls, channels: int) -> Self:
        return cls(np.eye(channels))

    @classmethod
    def whitening(cls, x: Signal) -> Self:
        """The one that decorrelates `x` and changes it least."""
        variances, axes = np.linalg.eigh(cls.covariance(x))
        return cls(axes / np.sqrt(np.maximum(variances, 1e-5 * variances[-1] + 1e-20)) @ axes.T)

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.weights, np.eye(len(self.weights)))

    def load(self, states: Records, chain: Chain, latency: int) -> int:
        states["row"][:, : len(self.weights)] = self.weights
        return 0

    def saved(self, channel: int) -> Saved:
        return {} if self.is_identity else {"mix": self.weights[channel]}

    @classmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        if not any("mix" in saved for saved in channels):
            return cls.identity(len(channels))
        return cls(np.array([numbers(saved, "mix", len(channels), len(channels)) for saved in channels]))

    def term(self, x: Samples, batch: Batch, usable: Signal, stiffness: Stiffness) -> Term:
        return _Rows(self, x)

    def log_gain(self) -> tuple[float, Floats]:
        return float(np.linalg.slogdet(self.weights)[1]), np.linalg.inv(self.weights).T.astype(float)

    @staticmethod
    def covariance(x: Signal) -> Floats:
        return Matrix(np.eye(len(x))).correlate(x, x)

    def transposed(self) -> Matrix:
        return Matrix(self.weights.T.copy())

    def aligned(self, y: Signal, reference: Signal, ahead: int) -> Self:
        correlations = self.correlate(reference, y) / (np.outer(reference.std(1, float), y.std(1, float)) + 1e-300)
        free, weights = np.abs(correlations), np.empty_like(self.weights)
        for _ in y:
            place, row = np.unravel_index(free.argmax(), free.shape)
            weights[place] = np.copysign(1, correlations[place, row]) * self.weights[row]
            free[place] = free[:, row] = -1
        return type(self)(weights)

    def _rows(self, x: Signal) -> tuple[Signal, Integers]:
        return x.ravel(), x.shape[1] * np.arange(len(x))


class _Rows(Weights):
    def tangents(self, before: Sequence[Tangents], first: int, hessians: Floats) -> Iterable[Tangents]:
        channels = np.arange(len(before))
        for output, row in enumerate(self._stage.weights.astype(np.float32)):
            values = [weight * earlier.values for weight, earlier in zip(row, before, strict=True)]
            columns = [*(earlier.columns for earlier in before), first + output * len(row) + channels]
            yield Tangents(np.concatenate([*values, self._x.T], 1), np.concatenate(columns))
