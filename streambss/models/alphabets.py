"""The alphabets that symbols are drawn from, and the test that a signal has one."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from streambss.numerics import Floats, Numbers
from streambss.numerics.envelope import parted, power

JUDGED = 2048  # symbols
FINEST = 1e-4  # of their power: the least noise that single precision tells apart
NEIGHBOURS = 16
SKEWED = 1.0  # of the outer clusters: noise has no skew
MISFIT = 0.6  # of that evidence. Links leave under 0.45, and saturated signals with no alphabet over 0.75
CHANCE = 0.7  # over the root of the symbols: what the best of many fits gains on a density that has no clusters
EVIDENCE = 0.03  # nats a symbol, by which an alphabet must beat any density that has no clusters


@dataclass(frozen=True, eq=False)
class Alphabet:
    name: str
    points: Numbers
    """With a mean power of 1."""
    order: int
    """Of its rotational symmetry."""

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
        y, dimensions = y[-JUDGED:] / np.sqrt(power(y).mean()), 1 + (y.dtype.kind == "c")
        noise, least = max(power(y - self.decided(y)).mean(), FINEST), np.inf
        parts = power(y)[:, None], self._products(y), power(self.points)
        powers, products, own = (part.astype(np.float32) for part in parts)
        for variance in np.unique(np.minimum(noise * 2.0 ** np.arange(0, 4), 0.9)).tolist():
            squares = powers - 2 * math.sqrt(1 - variance) * products + (1 - variance) * own
            densities = np.exp(-dimensions / 2 / variance * squares).mean(1) / variance ** (dimensions / 2)
            least = min(least, -np.mean(np.log(densities + 1e-4)))
        return float(least)

    def is_in(self, y: Numbers) -> bool:
        """Whether it explains `y` better than a density with no clusters does, and leaves little unexplained.

        Saturation piles any signal up at its ends, which is like an alphabet in the first, but not in the second.
        """
        cost = self.cost(y)
        evidence = smooth_cost(y) - cost
        if evidence < EVIDENCE + CHANCE / math.sqrt(min(len(y), JUDGED)):
            return False
        return cost - _least_cost(y) < MISFIT * evidence and not self._trails_inwards(y)

    def _trails_inwards(self, y: Numbers) -> bool:
        """As the deepest piles do, which hold so nearly all of a signal that the rest hardly counts."""
        symbols = self.decided(y)
        outer = power(symbols) >= 0.99 * power(symbols).max()
        outwards = (y[outer] * symbols[outer].conj()).real
        return bool(np.mean((outwards - outwards.mean()) ** 3) < -SKEWED * outwards.var() ** 1.5)


REAL = [Alphabet.grid(f"{levels}-PAM", levels, False) for levels in (2, 4, 8)]
COMPLEX = [
    Alphabet.ring("BPSK", 2),
    Alphabet.grid("QPSK", 2, True),
    Alphabet.ring("8-PSK", 8),
    *(Alphabet.grid(f"{levels**2}-QAM", levels, True) for levels in (4, 8)),
]


def smooth_cost(y: Numbers) -> float:
    """That of a Gaussian, or of an even spread over a line, a square or a ring."""
    y, iq = y[-JUDGED:] / np.sqrt(power(y).mean()), y.dtype.kind == "c"
    dense = [Alphabet.grid("", 12, True), Alphabet.ring("", 64)] if iq else [Alphabet.grid("", 24, False)]
    return float(min((1 + iq) / 2, *(each.cost(y) for each in dense)))


def _least_cost(y: Numbers) -> float:
    """That under its own density: the entropy by Kozachenko and Leonenko, from the distance to near neighbours."""
    y, iq = y[-JUDGED:] / np.sqrt(power(y).mean()), np.iscomplexobj(y)
    points = parted(y).T
    reach = KDTree(points).query(points, [NEIGHBOURS + 1])[0]
    volumes = len(y) / (NEIGHBOURS - 0.5) * (reach**2 if iq else reach * math.sqrt(2 / math.pi))
    return float(np.log(volumes + FINEST ** ((1 + iq) / 2)).mean())


def likeliest(y: Numbers) -> tuple[Alphabet, complex]:
    """The alphabet that suits `y` best, and the rotation under which it does."""
    best = min(COMPLEX if y.dtype.kind == "c" else REAL, key=lambda each: each.cost(each.turn(y) * y))
    return best, best.turn(y)
