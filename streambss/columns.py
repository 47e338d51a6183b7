"""Which numeric columns of a table are signals, and which only tell when a row was taken; and which values are."""

import re
from collections.abc import Sequence

import numpy as np

from streambss.numerics import Floats

# A capital T alone is a temperature.
TIME_NAME = re.compile(r"\W*(t|(?i:time|timestamp|elapsed|seconds|millis|micros|zeit|tiempo|tijd))(?![a-z\d])")
FEWEST_RISES = 8  # a signal may well make fewer in a row
# A value that stands so far from all the others, in units of their range, is no reading of the same signal.
APART, CODE_APART = 2.0, 0.05
CODE = re.compile(r"-?9{3,}(\.9+|\.25)?")  # what loggers write for a missing value
OVERFLOW = 1e30  # and instruments, from here on, for one out of range
MOST_STRAYS = 4  # distinct values, on each side


def names_time(label: str) -> bool:
    return bool(TIME_NAME.match(label))


class Trends:
    """How each column moves, gathered block by block."""

    def __init__(self, columns: int) -> None:
        self.numbers, self._rises, self._falls, self._ones = np.zeros((4, columns), int)
        self._last: Floats = np.full((1, columns), np.nan)

    def add(self, block: Floats) -> None:
        block = np.where(np.isfinite(block), block, np.nan)
        steps, self._last = np.diff(block, axis=0, prepend=self._last), block[-1:]
        self.numbers += np.isfinite(block).sum(0)
        self._rises += (steps > 0).sum(0)
        self._falls += (steps < 0).sum(0)
        self._ones += (steps == 1).sum(0)

    def rises(self, column: int) -> bool:
        """Whether it rises on most rows and falls on none, as times, counters and totals do."""
        return bool(not self._falls[column] and self._rises[column] >= max(FEWEST_RISES, self.numbers[column] / 2))

    def counts(self, column: int) -> bool:
        """Whether it rises in ones, and so only numbers the rows."""
        return bool(self._ones[column] == self._rises[column])

    def signals(self, columns: Sequence[int]) -> list[int]:
        """Those that do not merely rise, or else the last."""
        return [column for column in columns if not self.rises(column)] or list(columns[-1:])


class Strays:
    """Finds sentinels such as -99999, and any other value that stands alone, from each column's extremes."""

    def __init__(self, columns: int) -> None:
        self._extremes: list[Floats] = [np.empty(0)] * columns

    def add(self, block: Floats) -> None:
        for column, values in enumerate(block.T):
            distinct = np.union1d(self._extremes[column], values[np.isfinite(values)])
            self._extremes[column] = np.delete(distinct, slice(2 * MOST_STRAYS, -2 * MOST_STRAYS))

    def found(self) -> list[list[float]]:
        """Those of each column."""
        return [_strays(values.tolist()) for values in self._extremes]


def without(strays: Sequence[Sequence[float]], block: Floats) -> Floats:
    """A copy of `block` with a gap for each of its columns' `strays`."""
    block = block.copy()
    for column, values in enumerate(strays):
        for value in values:
            block[block[:, column] == value, column] = np.nan
    return block


def _strays(values: list[float]) -> list[float]:
    """What is left when the range of the inner `values` has taken in all that are near it."""
    codes = [value for value in values if CODE.fullmatch(f"{value:.10g}") or abs(value) >= OVERFLOW]
    few = len(values) < 4 * MOST_STRAYS  # as of a switch, whose states are all far apart
    inner = [value for value in values if value not in codes] if few else values[MOST_STRAYS:-MOST_STRAYS]
    if not inner:
        return []
    low, high = inner[0], inner[-1]
    while True:
        reach = {value: (CODE_APART if value in codes else APART) * (high - low) for value in values}
        near = [value for value in values if low - reach[value] <= value <= high + reach[value]]
        if (low, high) == (near[0], near[-1]):
            return [value for value in values if value not in near]
        low, high = near[0], near[-1]
