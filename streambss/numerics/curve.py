"""A rising curve as a table: what every model learns, and what the signal path looks up."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import bare_kernel

MAX_KNOTS = 257  # 256 cells, which `locate` searches in two steps of 16
RUN_ON = 0.1  # of the output's range: how far the last slope goes on past the loudest sample seen
RESOLUTION = 1e-11  # knots closer than this share of their size are a tie: float64 cannot carry the slope between


@dataclass(frozen=True, eq=False)
class Curve:
    """Straight cells between knots. The first and the last cell run on past the ends."""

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

    def extended(self) -> Self:
        """Ready for input beyond the knots. Each end runs on a little, and then is no steeper than the whole.

        Past deep saturation the end slopes are huge, and one stray sample would pull the output's gain down.
        """
        if len(self.knots) == 2:
            return self
        rise, ends = RUN_ON * np.ptp(self.values), self.slopes[[0, -1]]
        least = RESOLUTION * np.abs(self.knots).max()
        near = np.clip(rise / np.maximum(ends, 1e-200), least, np.ptp(self.knots))
        runs = np.array([near, near + np.maximum(near, RUN_ON * np.ptp(self.knots))])
        rises = np.minimum(rise, ends * near) * [[1], [2]]
        knots = np.concatenate([self.knots[0] - runs[::-1, 0], self.knots, self.knots[-1] + runs[:, 1]])
        return type(self)(
            knots, np.concatenate([self.values[0] - rises[::-1, 0], self.values, self.values[-1] + rises[:, 1]])
        )

    @cached_property
    def edges(self) -> Floats:
        """Where each cell begins, padded for `locate`."""
        return np.concatenate([self.knots[:-1], np.full(MAX_KNOTS - len(self.knots), np.inf)])


@bare_kernel
def locate(inputs: Floats, edges: Floats, cells: NDArray[np.uint32]) -> None:
    """The cell of each input, among `MAX_KNOTS - 1` rising edges padded with infinity.

    There is no branch to mispredict: every 16th edge is compared in vector registers, then four halvings follow.
    """
    if edges[16] == np.inf:  # so few are all compared
        for i in range(len(inputs)):
            passed = 0
            for k in range(1, 16):
                passed += inputs[i] >= edges[k]
            cells[i] = passed
        return
    for i in range(len(inputs)):
        passed = 0
        for k in range(16, MAX_KNOTS - 1, 16):
            passed += inputs[i] >= edges[k]
        cells[i] = 16 * passed
    for i in range(len(inputs)):
        at = np.uint64(cells[i])
        for k in range(4):
            at += np.uint64(inputs[i] >= edges[at + np.uint64(8 >> k)]) << np.uint64(3 - k)
        cells[i] = at
