"""A rising curve as a table: what every model learns, and what the signal path looks up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streambss.numerics import Floats, Index
from streambss.numerics.compiled import Record, Records, bare_kernel, inlined

MAX_KNOTS = 257  # 256 cells, so that a byte names one
SLOTS = 4096  # even steps of the input, so many that few hold more than one knot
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

    @cached_property
    def is_identity(self) -> bool:
        return np.array_equal(self.knots, self.values)

    @cached_property
    def slopes(self) -> Floats:
        return (self.values[1:] - self.values[:-1]) / (self.knots[1:] - self.knots[:-1])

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
        (low, high), (bottom, top) = self.knots[[0, -1]].tolist(), self.values[[0, -1]].tolist()
        rise, span, least = RUN_ON * (top - bottom), high - low, RESOLUTION * max(-low, high)

        def run_on(slope: float) -> Floats:
            near = min(max(rise / max(slope, 1e-200), least), span)
            step = min(rise, slope * near)
            return np.array([[near, near + max(near, RUN_ON * span)], [step, 2 * step]])

        points, before, after = np.array([self.knots, self.values]), run_on(self.slopes[0]), run_on(self.slopes[-1])
        return type(self)(*np.hstack([points[:, :1] - before[:, ::-1], points, points[:, -1:] + after]))

    @cached_property
    def table(self) -> Records:
        """An array of one `Table`."""
        return tabulated(self.knots, self.values)


class Table(Record):
    """Straight cells as a kernel looks them up."""

    count: int
    scale: float  # slots for each unit of the input
    guide: Annotated[NDArray[np.uint8], SLOTS]  # the lowest cell that reaches into each slot
    edges: Annotated[Floats, MAX_KNOTS + 1]  # where each cell begins, and then NaN, which no input passes
    intercepts: Annotated[Floats, MAX_KNOTS - 1]
    slopes: Annotated[Floats, MAX_KNOTS - 1]


def tabulated(knots: Floats, values: Floats) -> Records:
    assert len(knots) <= MAX_KNOTS
    tables = np.zeros(1, Table.dtype)
    _tabulate(np.ascontiguousarray(knots, float), np.ascontiguousarray(values, float), tables)  # type: ignore[arg-type]
    return tables


@bare_kernel
def _tabulate(knots: Floats, values: Floats, tables: Sequence[Table]) -> None:
    table, slot = tables[0], 0
    table.count, table.scale = len(knots) - 1, SLOTS / (knots[-1] - knots[0])
    for cell in range(MAX_KNOTS + 1):
        table.edges[cell] = knots[cell] if cell < table.count else np.nan
    for cell in range(table.count):
        table.slopes[cell] = (values[cell + 1] - values[cell]) / (knots[cell + 1] - knots[cell])
        table.intercepts[cell] = values[cell] - table.slopes[cell] * knots[cell]
        end = (knots[cell + 1] - knots[0]) * table.scale + 0.01  # a little far, in case a look-up rounds otherwise
        while slot < SLOTS and slot <= end:
            table.guide[slot], slot = cell, slot + 1


@inlined
def find_slots(table: Table, inputs: Floats, slots: Index) -> None:
    """The first half of a look-up, in a loop of its own so that it vectorises."""
    low, scale = table.edges[0], table.scale
    for i in range(len(inputs)):
        slot = (inputs[i] - low) * scale
        slots[i] = np.int32(min(slot, SLOTS - 1.0) if slot > 0 else 0.0)


@inlined
def cell_of(table: Table, x: float, slot: int) -> np.uint64:
    """The guide's or the next, except where knots crowd, which takes a binary search."""
    edges, at = table.edges, np.uint64(table.guide[slot])
    if x >= edges[at + np.uint64(2)]:
        at = np.uint64(0)
        for k in range(7):
            at += np.uint64(x >= edges[at + np.uint64(128 >> k)]) << np.uint64(7 - k)
    return at + np.uint64(x >= edges[at + np.uint64(1)])
