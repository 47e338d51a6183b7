"""Which numeric columns of a table are signals, and which only tell when a row was taken."""

import re
from collections.abc import Sequence

import numpy as np

from streambss.numerics import Floats

# A capital T alone is a temperature.
TIME_NAME = re.compile(r"\W*(t|(?i:time|timestamp|elapsed|seconds|millis|micros|zeit|tiempo|tijd))(?![a-z\d])")
FEWEST_RISES = 8  # a signal may well make fewer in a row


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
