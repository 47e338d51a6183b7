"""A rising curve as a table: what every model learns, and what the signal path looks up."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import bare_kernel

MAX_KNOTS = 257  # 256 segments, which the signal path searches in two steps of 16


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

    @cached_property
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


@bare_kernel
def locate(inputs: Floats, edges: Floats, segments: NDArray[np.uint32]) -> None:
    """The segment of each input, among `MAX_KNOTS - 1` rising edges padded with infinity.

    There is no branch to mispredict: every 16th edge is compared in vector registers, then four halvings follow.
    """
    for i in range(len(inputs)):
        passed = 0
        for k in range(16, MAX_KNOTS - 1, 16):
            passed += inputs[i] >= edges[k]
        segments[i] = 16 * passed
    for i in range(len(inputs)):
        at = np.uint64(segments[i])
        for k in range(4):
            at += np.uint64(inputs[i] >= edges[at + np.uint64(8 >> k)]) << np.uint64(3 - k)
        segments[i] = at
