"""The alphabets that symbols are drawn from, and the test that a signal has one."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.numerics import Floats, Numbers
from streambss.numerics.envelope import parted, power

JUDGED = 2048  # symbols
FINEST = 1e-4  # of their power: the least noise that single precision tells apart
EVIDENCE = 0.03  # nats a symbol, by which an alphabet must beat any density that has no clusters


@dataclass(frozen=True, eq=False)
class Alphabet:
    name: str
    points: Numbers
    """With a mean power of 1."""
    order: int
    """Of its rotational symmetry."""

    @classmethod
    def unknown(cls) -> Self:
        return cls("", np.zeros(1), 1)

    @classmethod
    def grid(cls, name: str, levels: int, iq: bool) -> Self:
        axis = np.linspace(-1, 1, levels)
        points = (axis[:, None] + 1j * axis).ravel() if iq else axis
        return cls(name, points / points.std(), 4 if iq else 2)

    @classmethod
    def ring(cls, name: str, count: int) -> Self:
        return cls(name, np.exp(2j * np.pi * np.arange(count) / count), count)

    @property
    def symmetries(self) -> Numbers:
        return np.exp(2j * np.pi * np.arange(self.order) / self.order) if self.order > 2 else np.array([1, -1])

    def decided(self, y: Numbers) -> Numbers:
        nearness = self._products(y / np.sqrt(power(y).mean())) - power(self.points) / 2
        return np.asarray(self.points[nearness.argmax(1)])

    def _products(self, y: Numbers) -> Floats:
        """The real part of each sample's product with each point."""
        return parted(y).T @ parted(self.points)

    def evm(self, y: Numbers, upright: bool = False) -> float:
        """The RMS of the error over that of the symbols, at the best gain. If `upright`, that may not turn them."""
        symbols = self.decided(y)
        gain = np.vdot(symbols, y) / np.vdot(symbols, symbols)
        return float(np.linalg.norm(y / (abs(gain) if upright else gain) - symbols) / np.linalg.norm(symbols))

    def turn(self, y: Numbers) -> complex:
        """The rotation that sets `y` upright, from the power of it that the symbols do not move."""
        if y.dtype.kind != "c":
            return 1
        return complex(np.exp(1j * np.angle(np.mean(self.points**self.order) / np.mean(y**self.order)) / self.order))

    def cost(self, y: Numbers) -> float:
        """In nats a symbol, under the Gaussian noise that suits `y` best."""
        y, dimensions = y[-JUDGED:] / np.sqrt(np.mean(np.abs(y) ** 2)), 1 + (y.dtype.kind == "c")
        noise, least = max(np.mean(np.abs(y - self.decided(y)) ** 2), FINEST), np.inf
        parts = power(y)[:, None], self._products(y), power(self.points)
        powers, products, own = (part.astype(np.float32) for part in parts)
        for variance in np.unique(np.minimum(noise * 2.0 ** np.arange(0, 4), 0.9)).tolist():
            squares = powers - 2 * math.sqrt(1 - variance) * products + (1 - variance) * own
            densities = np.exp(-dimensions / 2 / variance * squares).mean(1) / variance ** (dimensions / 2)
            least = min(least, -np.mean(np.log(densities + 1e-4)))
        return float(least)

    def is_in(self, y: Numbers) -> bool:
        return self.cost(y) < smooth_cost(y) - EVIDENCE


REAL = [Alphabet.grid(f"{levels}-PAM", levels, False) for levels in (2, 4, 8)]
COMPLEX = [
    Alphabet.ring("BPSK", 2),
    Alphabet.grid("QPSK", 2, True),
    Alphabet.ring("8-PSK", 8),
    *(Alphabet.grid(f"{levels**2}-QAM", levels, True) for levels in (4, 8)),
]


def smooth_cost(y: Numbers) -> float:
    """That of a Gaussian, or of an even spread over a line, a square or a ring."""
    y, iq = y[-JUDGED:] / np.sqrt(np.mean(np.abs(y) ** 2)), y.dtype.kind == "c"
    dense = [Alphabet.grid("", 12, True), Alphabet.ring("", 64)] if iq else [Alphabet.grid("", 24, False)]
    return float(min((1 + iq) / 2, *(each.cost(y) for each in dense)))


def likeliest(y: Numbers) -> tuple[Alphabet, complex]:
    """The alphabet that suits `y` best, and the rotation under which it does."""
    best = min(COMPLEX if y.dtype.kind == "c" else REAL, key=lambda each: each.cost(each.turn(y) * y))
    return best, best.turn(y)
