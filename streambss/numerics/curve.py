"""A rising curve as a table: what every model learns, and what the signal path looks up."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streambss.numerics import Floats

MAX_KNOTS = 257  # 256 segments: eight halvings find a sample's segment


@dataclass(frozen=True, eq=False)
class Curve:
    """Straight segments between points. The first and the last segment run on past the ends."""

    knots: Floats
    """Strictly rising inputs."""
    values: Floats
    """The output at each knot, never falling."""

    @classmethod
    def identity(cls) -> Self:
        return cls(np.array([-1.0, 1.0]), np.array([-1.0, 1.0]))

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.knots, self.values)

    @property
    def slopes(self) -> Floats:
        return np.diff(self.values) / np.diff(self.knots)

    @property
    def inverse(self) -> Self:
        """The curve that undoes this one."""
        values, first = np.unique(self.values, return_index=True)
        return type(self)(values, self.knots[first])

    def __call__(self, x: ArrayLike) -> Floats:
        x = np.asarray(x, float)
        below, above = np.minimum(x - self.knots[0], 0), np.maximum(x - self.knots[-1], 0)
        first, last = self.slopes[[0, -1]]
        return np.asarray(np.interp(x, self.knots, self.values) + first * below + last * above)
