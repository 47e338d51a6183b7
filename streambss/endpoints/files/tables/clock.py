"""The rate that a column of times gives."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from streambss.endpoints.files.tables.cells import DAY, HOUR
from streambss.numerics import Floats

MAX_STRAY = 0.25  # of a step. One missing row puts a time twice as far from its place
UNITS = {
    r"s|secs?|seconds?|sekunden": 1.0,
    r"ms|msecs?|millis(econds?)?": 1e-3,
    r"[uµμ]s|usecs?|micros(econds?)?": 1e-6,
    r"ns|nanos(econds?)?": 1e-9,
    r"min|minutes?": 60.0,
    r"h|hours?": HOUR,
    r"d|days?": DAY,
}
UNIX_TIMES = 1e9, 4e9  # from 2001 to 2096
SPREADSHEET_DATES = 36_526, 73_051  # from 2000 to 2100


def unit_of(labels: Iterable[str], first: float) -> float | None:
    """In seconds, as the header states it, or as the size of a Unix time or of a spreadsheet's date shows it."""
    words = [word.lower() for label in labels for word in re.findall(r"[A-Z]?[a-zµμ]+|[A-Z]+", label)]
    stated = (unit for word in reversed(words) for names, unit in UNITS.items() if re.fullmatch(names, word))
    shown = (unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if UNIX_TIMES[0] < first * unit < UNIX_TIMES[1])
    dated = SPREADSHEET_DATES[0] < first < SPREADSHEET_DATES[1] and not {"date", "datum"}.isdisjoint(words)
    return next(stated, None) or next(shown, DAY if dated else None)


def lacking_rows(times: Iterable[Floats], step: float) -> int | None:
    """How many multiples of `step` the times pass over. None if they do not keep to those."""
    first, last, rows = None, -1.0, 0
    for block in times:
        first = block[0] if first is None else first
        places = np.rint(exact := (block - first) / step)
        if not (np.all(abs(exact - places) < MAX_STRAY) and np.all(np.diff(places, prepend=last) > 0)):
            return None
        last, rows = places[-1], rows + len(block)
    return int(last) + 1 - rows


@dataclass(frozen=True)
class Clock:
    """Times, against the even steps that lead from the first to the last."""

    step: float
    stray: float
    """The furthest that a time is from its place."""
    oddest: tuple[int, float]
    """The row that follows the step least like the others, and that step."""
    rows: int

    @classmethod
    def of(cls, times: Callable[[int, int], Floats], rows: int, block: int) -> Clock:
        """`times` gives a count of them, from a row on."""
        first = times(0, 1)[0]
        step, stray, oddest = float(times(rows - 1, 1)[0] - first) / (rows - 1), 0.0, (-1.0, 0, 0.0)
        for at in range(0, rows - 1, block):
            elapsed = times(at, block + 1) - first
            stray = max(stray, float(abs(elapsed - step * np.arange(at, at + len(elapsed))).max()))
            steps = np.diff(elapsed)
            odd = int(abs(steps - step).argmax())
            oddest = max(oddest, (abs(steps[odd] - step), at + odd + 1, steps[odd]))
        return cls(step, stray, oddest[1:], rows)

    @property
    def is_even(self) -> bool:
        return self.stray < MAX_STRAY * self.step

    @property
    def doubt(self) -> float:
        """By what share the step may be wrong, since the first and the last time stray as the others do."""
        return 2 * self.stray / (self.step * (self.rows - 1)) + 1e-9

    def rate(self, unit: float) -> float:
        """The roundest that the times allow, so that 44,100 Hz is not taken for 44,100.003."""
        exact = 1 / (self.step * unit)
        roundings = (float(f"{exact:.{digits}g}") for digits in range(1, 18))
        return next(rate for rate in roundings if math.isclose(rate, exact, rel_tol=self.doubt))
