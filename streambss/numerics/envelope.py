"""A complex gain that depends on the power of each sample: an amplifier's AM/AM and AM/PM, or their inverse."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streambss.numerics import Floats, Numbers


@dataclass(frozen=True, eq=False)
class Envelope:
    """Straight in the power between knots, and constant past the ends."""

    powers: Floats
    """Strictly rising."""
    gains: Numbers
    centre: complex = 0
    """An offset, which is taken away first."""

    @classmethod
    def identity(cls) -> Self:
        return cls(np.array([0.0, 1.0]), np.ones(2, complex))

    @property
    def is_identity(self) -> bool:
        return bool((self.gains == 1).all()) and not self.centre

    def __call__(self, x: ArrayLike) -> Numbers:
        x = np.asarray(x) - self.centre
        return np.asarray(x * np.interp(power(x), self.powers, self.gains))


def power(x: Numbers) -> Floats:
    return np.asarray(np.square(x.real) + np.square(x.imag) if np.iscomplexobj(x) else np.square(x))


def joined(pair: ArrayLike) -> Numbers:
    """Complex numbers, from I and Q along the first axis."""
    real, imaginary = np.asarray(pair)
    return np.asarray(real + 1j * imaginary)


def parted(x: ArrayLike) -> Floats:
    return np.array([np.real(x), np.imag(x)], float)
