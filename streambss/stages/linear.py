"""What a filter on one channel and a matrix across several have in common.

Either one makes each output a weighted sum of rows. The rows of a matrix are the channels and those of a filter
are delays of its one channel, so both are slices of one flat array and the same loops serve them.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streambss.numerics import Floats, Integers, Samples, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import bare_kernel, inlined
from streambss.stages.base import Stage, Stiffness, Term

BLOCK = 2048  # frames that stay in the first-level cache, and whose float32 sum loses nothing that matters


@dataclass(frozen=True, eq=False)
class Linear(Stage):
    weights: Floats
    """(outputs, rows)"""

    def weighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights.reshape(self.weights.shape))

    def towards(self, other: Self, share: float) -> Self:
        return self.weighted((1 - share) * self.weights + share * other.weights)

    def apply(self, x: Samples, batch: Batch | None = None) -> Signal:
        y = np.zeros(x.shape, np.float32)
        _combine(np.ascontiguousarray(self.weights), *self._rows(x), y)
        return y

    def correlate(self, signal: Signal, x: Signal) -> Floats:
        """The mean product of each channel of `signal` with each row of `x`: a gradient in the weights."""
        return np.asarray(self.products(signal, x, 1)[0] / x.shape[1])

    def products(self, signal: Signal, x: Signal, pieces: int) -> Floats:
        """Their sums over each of so many equal pieces: (pieces, channels, rows)."""
        flat, offsets = self._rows(x)
        sums = np.zeros((pieces, len(signal), len(offsets)))
        _correlate(np.ascontiguousarray(signal), flat, offsets, sums)
        return sums

    def log_jacobian(self, x: Samples) -> float:
        return self.log_gain()[0]

    def visible(self, x: Signal) -> Floats:
        """For each channel of `x`, the share of an error in it that would show as dependence among the outputs.

        It is small when the stage does little, since the outputs' densities then absorb the error.
        """
        covariance = self.covariance(x)
        shared = self.weights @ covariance
        explained = shared**2 / np.outer((shared * self.weights).sum(1), np.diag(covariance))
        return np.asarray(np.minimum(1, 2 * (1 - explained.max(0).reshape(len(x), -1).max(1)) + 0.02))

    def term(self, x: Samples, batch: Batch, usable: Signal, stiffness: Stiffness) -> Term:
        return Weights(self, x)

    @abstractmethod
    def log_gain(self) -> tuple[float, Floats]:
        """The log of the factor by which the stage stretches the volume of a frame, and its gradient."""

    @abstractmethod
    def covariance(self, x: Signal) -> Floats:
        """Of the rows of `x`, which has no mean."""

    @abstractmethod
    def transposed(self) -> Linear: ...

    @abstractmethod
    def aligned(self, y: Signal, reference: Signal, ahead: int) -> Self:
        """With the sign, and the delay or order, that make its output `y` most like `reference`.

        It then looks no more than `ahead`.
        """

    @abstractmethod
    def _rows(self, x: Signal) -> tuple[Signal, Integers]:
        """A flat array, and where each row begins in it."""


class Weights(Term):
    """They start where each output has unit variance."""

    def __init__(self, stage: Linear, x: Signal) -> None:
        self._stage, self._covariance = stage, stage.covariance(x)
        self._covariance += 1e-6 * np.diag(np.diag(self._covariance))
        powers = np.sum(stage.weights @ self._covariance * stage.weights, axis=1, keepdims=True)
        self.move((stage.weights / np.sqrt(powers)).ravel())

    def move(self, point: Floats) -> None:
        self.point, self._stage = point, self._stage.weighted(point)
        self._log_gain, self._gain_gradient = self._stage.log_gain()

    def forward(self, x: Signal, weights: Signal) -> tuple[Signal, float]:
        self._x, self._weights, self._frames = x, weights, float(weights.sum())
        return self._stage.apply(x), self._frames * self._log_gain

    def backward(self, score: Signal, pieces: int, further: bool) -> tuple[Signal, Floats]:
        counts = self._frames if pieces == 1 else self._weights.reshape(pieces, 1, 1, -1).sum(3)
        gradient = self._stage.products(score, self._x, pieces) - counts * self._gain_gradient
        return self._stage.transposed().apply(score) if further else score, gradient.reshape(pieces, -1)

    def stage(self) -> Linear:
        return self._stage

    def preconditioner(self, information: Floats, visible: Floats) -> tuple[Floats, Floats]:
        steps = np.linalg.inv(self._covariance) / (self._frames * (information[:, None, None] + 0.5))
        return steps, (information @ self._stage.weights**2).reshape(len(information), -1).sum(1)


@bare_kernel
def _combine(weights: Floats, flat: Signal, offsets: Integers, out: Signal) -> None:
    for start in range(0, out.shape[1], BLOCK):
        for i in range(len(out)):
            block, rows = out[i, start : start + BLOCK], flat[start:]
            for k in range(0, len(offsets), 4):  # four rows a pass quarter the stores
                (a, one), (b, two) = _weighted(weights[i], offsets, k), _weighted(weights[i], offsets, k + 1)
                (c, three), (d, four) = _weighted(weights[i], offsets, k + 2), _weighted(weights[i], offsets, k + 3)
                for n in range(np.uint64(len(block))):
                    block[n] += a * rows[one + n] + b * rows[two + n] + c * rows[three + n] + d * rows[four + n]


@inlined
def _weighted(weights: Floats, offsets: Integers, k: int) -> tuple[np.float32, np.uint64]:
    """A row's weight and offset. One past the last has no weight."""
    return np.float32(weights[k] if k < len(offsets) else 0), _offset(offsets, k)


@bare_kernel
def _correlate(signal: Signal, flat: Signal, offsets: Integers, sums: Floats) -> None:
    length = signal.shape[1] // len(sums)
    for piece in range(len(sums)):
        for start in range(piece * length, (piece + 1) * length, BLOCK):
            for i in range(len(signal)):
                block = signal[i, start : min(start + BLOCK, (piece + 1) * length)]
                rows, totals = flat[start:], sums[piece, i]
                for k in range(0, len(offsets), 4):  # four rows a pass share their loads
                    one, two = _offset(offsets, k), _offset(offsets, k + 1)
                    three, four = _offset(offsets, k + 2), _offset(offsets, k + 3)
                    a = b = c = d = np.float32(0)
                    for n in range(np.uint64(len(block))):
                        a, b = a + block[n] * rows[one + n], b + block[n] * rows[two + n]
                        c, d = c + block[n] * rows[three + n], d + block[n] * rows[four + n]
                    for j, total in enumerate((a, b, c, d)):
                        if k + j < len(offsets):
                            totals[k + j] += total


@inlined
def _offset(offsets: Integers, k: int) -> np.uint64:
    return np.uint64(offsets[min(k, len(offsets) - 1)])
