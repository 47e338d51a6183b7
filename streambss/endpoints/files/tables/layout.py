"""What the first rows of a table show: where its samples begin, and what each column holds and is called."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, takewhile, zip_longest
from statistics import mode

from streambss.endpoints.base import EndpointError
from streambss.endpoints.files.tables.cells import GROUPED, NO_VALUE, NUMBER, STAMP, VALUE, Numbers
from streambss.endpoints.files.tables.text import COMMENT, HEAD, SPACES, Row, Text
from streambss.errors import SettingError

TYPICAL_ROWS = 1000
HEADER_ROWS = 4
RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
TWO_INTEGERS = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?\s*$")
TORN_NUMBERS = re.compile(r"\d+\s+[-+]?\d+$")


class Layout:
    def __init__(self, text: Text, separator_given: bool) -> None:
        self._text, head = text, list(_head(text))
        valued = [row for row in head if not COMMENT.match(row.text) and any(map(_is_value, row.cells))]
        typical = valued[len(valued) // 2 :][:TYPICAL_ROWS]
        columns = list(zip_longest(*(row.cells for row in typical), fillvalue=""))
        kinds = [_kind(cells) for cells in columns]
        keys = [at for at, kind in enumerate(kinds) if kind in ("number", "stamp")]
        if "number" not in kinds:
            raise EndpointError(f"{text.name} has no column of plain numbers: check its cells, or give --separator")
        self.width = mode(len(row.cells) for row in typical)
        start = next((at for at, row in enumerate(head) if self._begins(row, keys, len(columns))), 0)
        start -= start >= 2 and self._is_spoilt(head[start - 1], head[start - 2], keys)
        self._first_line = head[start].line
        self._headers = self._header(head[:start])
        self.width = max([self.width, *map(len, self._headers)])
        kinds = (kinds + ["empty"] * self.width)[: self.width]
        self.stamps = [at for at, kind in enumerate(kinds) if kind == "stamp"]
        self.texts = [at for at, kind in enumerate(kinds) if kind == "text"]
        self.numeric = [at for at, kind in enumerate(kinds) if kind in ("number", "empty")]
        """The columns that hold numbers, or may yet."""
        self._telling = sorted(self.stamps + self.numeric)
        self.numbers = Numbers(self._decimal_mark([columns[at] for at in keys]))
        self._check_thousands(typical, keys)
        if not separator_given and text.separator == ",":
            self._check_commas(typical)

    def is_sample(self, row: Row) -> bool:
        """Otherwise it is a title, a header, a comment or empty."""
        cells = row.cells
        if row.line < self._first_line:
            return False
        if self._telling[0] == 0 and row.text[0].isdigit():  # the usual case, which needs no pattern
            return True
        if not COMMENT.match(row.text):
            for column in self._telling:
                if column < len(cells) and (VALUE.match(cells[column]) or STAMP.match(cells[column])):
                    return True
            return self.width == 1 and len(cells) == 1 and bool(row.text.strip())  # a gap, as a word or in quotes
        return False

    def labels(self, column: int) -> list[str]:
        return [cells[column].strip() for cells in self._headers if column < len(cells) and cells[column].strip()]

    def title(self, column: int) -> str:
        return " ".join([f"column {column + 1}", *(f"({label})" for label in self.labels(column)[:1])])

    def chosen(self, wanted: str) -> list[int]:
        """The columns that `--columns` names, in its order."""
        terms = [wanted] if self._named(wanted) else [term.strip() for term in wanted.split(",")]
        columns = list(chain.from_iterable(map(self._meant, terms)))
        for column in columns:
            if column not in self.numeric:
                raise SettingError(f"{self.title(column)} of {self._text.name} does not hold numbers")
            if columns.count(column) > 1:
                raise SettingError(f"--columns names {self.title(column)} twice")
        return columns

    def _named(self, name: str) -> list[int]:
        return [column for column in range(self.width) if name in self.labels(column)]

    def _meant(self, term: str) -> Sequence[int]:
        if (ends := RANGE.fullmatch(term)) and 1 <= int(ends[1]) <= int(ends[2] or ends[1]) <= self.width:
            return range(int(ends[1]) - 1, int(ends[2] or ends[1]))
        if named := self._named(term):
            return named
        names = ", ".join(label for column in range(self.width) for label in self.labels(column)[:1])
        raise SettingError(f"{self._text.name} has no column {term!r}, only 1 to {self.width}{names and ': '}{names}")

    def _begins(self, row: Row, keys: list[int], widest: int) -> bool:
        """A title may hold numbers too, but not in the first cell that the samples have them in."""
        cells = row.cells
        filled = [cells[at] for at in keys if at < len(cells) and cells[at].strip()]
        numbered = cells == ["", *map(str, range(len(cells) - 1))]  # the header of columns that have no names
        fits = min(2, self.width) <= len(cells) and (self._text.separator != SPACES or len(cells) <= widest)
        return fits and bool(filled) and _is_value(filled[0]) and not (numbered or COMMENT.match(row.text))

    def _is_spoilt(self, row: Row, above: Row, keys: list[int]) -> bool:
        """Whether it is a first sample with a bad first cell: it has other values, and stands under a header."""
        if any(len(each.cells) < self.width or COMMENT.match(each.text) for each in (row, above)):
            return False
        valued = [any(_is_value(each.cells[at]) for at in keys if at < self.width) for each in (row, above)]
        return valued == [True, False]

    def _header(self, above: list[Row]) -> list[list[str]]:
        """The rows of names and units that stand right over the samples, even as a comment."""
        rows = [row.cells for row in above]
        while rows and not any(map(str.strip, rows[-1])):
            rows.pop()
        block = list(takewhile(lambda cells: any(map(str.strip, cells)), reversed(rows)))[:HEADER_ROWS]
        headers = [[first.lstrip("#%/ "), *rest] for first, *rest in reversed(block)]
        if self._text.separator == SPACES:  # a name with a space in it would shift the others
            return [names for cells in headers if len(names := list(filter(None, cells))) == self.width]
        fitting = takewhile(lambda cells: len(cells) >= max(min(2, self.width), self.width - 1), reversed(headers))
        return list(fitting)[::-1]

    def _decimal_mark(self, columns: list[tuple[str, ...]]) -> str:
        marks = Counter("".join(filter(NUMBER.match, chain(*columns))))
        return "," if (marks[","], self._text.separator == ";") > (marks["."], False) else "."

    def _check_thousands(self, rows: list[Row], columns: list[int]) -> None:
        """Beside 987, the mark in 1,234 is no decimal one."""
        for column in columns:
            cells = {row.cells[column]: row.line for row in rows if column < len(row.cells)}
            marked = [cell for cell in cells if self.numbers.mark in cell]
            if marked and all(map(GROUPED.match, marked)) and any(re.fullmatch(r"-?\d{3}", cell) for cell in cells):
                cause = f"{marked[0]!r} seems to have a thousands separator: save the table without them"
                raise self._text.fault(cells[marked[0]], cause)

    def _check_commas(self, rows: list[Row]) -> None:
        """Decimal commas look like separators if nothing but spaces, or nothing at all, sets the columns apart."""
        if all(any(map(TORN_NUMBERS.match, row.cells)) for row in rows):
            other = "space"
        elif not self._headers and all(TWO_INTEGERS.match(row.text) for row in rows) and not _rising(rows):
            other = "';'"
        else:
            return
        fix = f"give --separator {other} if its commas are decimal, or --separator , if not"
        raise self._text.fault(rows[0].line, f"{rows[0].text.strip()[:60]!r} can be read in two ways: {fix}")


def _head(text: Text) -> Iterator[Row]:
    size = 0
    for row in text.rows():
        yield row
        if (size := size + len(row.text)) > HEAD:
            return


def _is_value(cell: str) -> bool:
    return bool(NUMBER.match(cell) or GROUPED.match(cell) or STAMP.match(cell) or re.match(NO_VALUE, cell))


def _kind(cells: Sequence[str]) -> str:
    filled = [cell for cell in cells if cell.strip() and not re.match(NO_VALUE, cell)]
    if 2 * sum(bool(STAMP.match(cell)) for cell in filled) > len(cells):
        return "stamp"
    numbers = sum(bool(NUMBER.match(cell) or GROUPED.match(cell)) for cell in filled)
    return "empty" if not filled else "number" if 2 * numbers >= len(filled) else "text"


def _rising(rows: list[Row]) -> bool:
    firsts = [float(row.cells[0]) for row in rows]
    return len(rows) > 1 and all(one < other for one, other in pairwise(firsts))
