"""What a cell says: a number, a time, or that there is no value."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*$")
GROUPED = re.compile(r"\s*[-+−]?[1-9]\d{0,2}(?P<groups>([.,' \xa0\u202f’]\d{3})+)([.,]\d+)?\s*$")  # noqa: RUF001
NO_VALUE = r"\s*(?i:[-+]?(nan|inf|infinity)|#?n/?a|null|none|#nv|#[a-z/0]+[!?])\s*$"
VALUE = re.compile(rf"\s*[-+−]?[.,]?\d|{NO_VALUE}")
"""How a number, a time or a stated gap begins."""
STAMP = re.compile(
    r"\s*(?:[\w./, -]*\d[ T_,-]+)?(?P<fields>\d+(?::\d\d){1,2})(?P<fraction>[.,]\d+)?"
    r"\s*(?P<half>[AP]M)?\s*(?:[A-Z]{1,4}|[-+]\d\d:?\d\d)?\s*$",
    re.IGNORECASE,
)
HOUR, DAY = 3600, 86_400


class Numbers:
    """Numbers that are written with one decimal mark."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self._spelling = str.maketrans({",": "?", ".": "?", "−": "-"} | {mark: "."})

    def read(self, cell: str) -> float:
        """A cell without digits is a gap. One that has some, and is no number, raises ValueError."""
        if cell.startswith("#") or not any(map(str.isdigit, cell)):
            return math.nan
        return float(cell.translate(self._spelling))

    def read_all(self, cells: Sequence[str]) -> list[float]:
        """The same for a column that holds only numbers, several times as fast."""
        spelt = cells if self.mark == "." else "\0".join(cells).translate(self._spelling).split("\0")
        return list(map(float, spelt))


class Stamps:
    """One column's dates and times, in order, as seconds.

    Of a date that is not ISO 8601 only the time of day is read, so it never matters which number is the month.
    """

    def __init__(self) -> None:
        self._last = self._midnight = 0.0

    def read(self, cell: str) -> float:
        if cell[4:5] == "-":
            with suppress(ValueError):
                moment = datetime.fromisoformat(cell.strip())
                return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        if not (stamp := STAMP.match(cell)):
            return math.nan
        fields = [int(field) for field in stamp["fields"].split(":")]
        hours, minutes, seconds = fields if len(fields) == 3 else [0, *fields] if stamp["fraction"] else [*fields, 0]
        if stamp["half"]:
            hours = hours % 12 + 12 * (stamp["half"].upper() == "PM")
        of_day = HOUR * hours + 60 * minutes + seconds + float((stamp["fraction"] or "0").replace(",", "."))
        self._midnight += DAY * (of_day < self._last - DAY / 2)
        self._last = of_day
        return self._midnight + of_day
