"""A table's numbers. They are read once, and wait in a temporary file, since text is slow to read again."""

import re
import tempfile
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, islice, takewhile, zip_longest

import numpy as np

from streambss.columns import Strays, Trends, without
from streambss.endpoints.bare import explained
from streambss.endpoints.base import BLOCK_SAMPLES
from streambss.endpoints.files.tables.cells import NUMBER, Stamps
from streambss.endpoints.files.tables.layout import Layout
from streambss.endpoints.files.tables.text import SPACES, Row, Text
from streambss.numerics import Floats

BATCH_CELLS = 1 << 11
SUMMARY = re.compile(
    r"\W*(grand )?(totals?|sum(me|a)?|gesamt|totaal|mean|average|avg|mittelwert|median|min(imum)?|max(imum)?"
    r"|count|std|st(d|d |d\. |andard )?dev(iation)?)\W*",
    re.IGNORECASE,
)
MOST_SUMMARIES = 12  # rows


class Table:
    def __init__(self, text: Text, layout: Layout) -> None:
        self.text, self.layout, self.frames = text, layout, 0
        self.block = max(1, BLOCK_SAMPLES // layout.width)
        self.trends = Trends(layout.width)
        self.unreadable: dict[int, Row] = {}
        """For each column, the first row where it has digits that form no number."""
        self.signals: list[int] = []
        """The columns that are restored, in the order of the channels."""
        self._stamps = {column: Stamps() for column in layout.stamps}
        self._stride = layout.width + 1  # the last is the row's line
        self.summaries: list[Row] = []
        """The closing rows that are no samples."""
        samples = self._before_summaries(filter(layout.is_sample, text.rows()))
        self._store(map(self._parsed, batched(samples, max(1, BATCH_CELLS // layout.width), strict=False)))
        strays = Strays(layout.width)
        for block in self.blocks():
            strays.add(block[:, :-1])
        self.strays = strays.found()
        """For each column, the values that are taken as gaps."""
        for block in self.blocks():
            self.trends.add(without(self.strays, block[:, :-1]))

    def values(self, first: int, count: int) -> Floats:
        """Of every column, with NaN for gaps and text."""
        self._spool.seek(8 * self._stride * first)
        return np.frombuffer(self._spool.read(8 * self._stride * count)).reshape(-1, self._stride)

    def blocks(self) -> Iterator[Floats]:
        return (self.values(at, self.block) for at in range(0, self.frames, self.block))

    def cells(self, first: int, count: int) -> Floats:
        """Of the columns that are restored."""
        return self.values(first, count).take(self.signals, axis=1)

    def signal(self, first: int, count: int) -> Floats:
        """The same, with gaps for strays."""
        return without([self.strays[column] for column in self.signals], self.cells(first, count))

    def lines(self, first: int, count: int) -> list[int]:
        """Where these frames stand in the text. One that has no row goes by the next that has."""
        lines: list[int] = self.values(first, count)[:, -1].astype(int).tolist()
        return lines

    def spread(self, times: int, step: float) -> None:
        """Put each row at the multiple of `step` that the column of `times` gives, with gaps for rows that lack."""
        self._store(self._spaced(times, step))

    def _before_summaries(self, rows: Iterator[Row]) -> Iterator[Row]:
        """A word that an earlier of the last rows has too is only a label of the samples."""
        last = deque(islice(rows, MOST_SUMMARIES + 1))
        for row in rows:
            yield last.popleft()
            last.append(row)
        closing = list(takewhile(_is_summary, reversed(last)))
        if len(closing) == sum(map(_is_summary, last)) < len(last):
            self.summaries = closing[::-1]
        yield from islice(last, len(last) - len(self.summaries))

    def _spaced(self, times: int, step: float) -> Iterator[Floats]:
        first, last = self.values(0, 1)[0, times], -1
        for block in self.blocks():
            places = np.rint((block[:, times] - first) / step).astype(int)
            lacking, last = np.diff(places, prepend=last) - 1, places[-1]
            starts = np.union1d([0], lacking.nonzero()[0])
            for count, run in zip(lacking[starts], np.split(block, starts[1:]), strict=True):
                gap = np.append(np.full(self.layout.width, np.nan), run[0, -1])
                yield from (np.tile(gap, (min(left, self.block), 1)) for left in range(count, 0, -self.block))
                yield run

    def _store(self, blocks: Iterable[Floats]) -> None:
        spool, frames = tempfile.TemporaryFile(), 0  # noqa: SIM115 (an output reads it after the input has closed)
        weakref.finalize(self, spool.close)
        for block in blocks:
            with explained(f"write a temporary file in {tempfile.gettempdir()}"):
                spool.write(block.tobytes())
            frames += len(block)
        self._spool, self.frames = spool, frames

    def _parsed(self, rows: Sequence[Row]) -> Floats:
        width = self.layout.width
        values = np.full((len(rows), self._stride), np.nan)
        values[:, -1] = [row.line for row in rows]
        cells = [row.cells for row in rows]
        if set(map(len, cells)) != {width}:
            for row in rows:
                self._check_width(row)
        for column, texts in enumerate(islice(zip_longest(*cells, fillvalue=""), width)):
            if column in self._stamps:
                values[:, column] = list(map(self._stamps[column].read, texts))
            elif column in self.layout.numeric and any(texts):
                values[:, column] = self._numbers(texts, column, rows)
        return values

    def _numbers(self, texts: Sequence[str], column: int, rows: Sequence[Row]) -> list[float]:
        with suppress(ValueError):
            return self.layout.numbers.read_all(texts)
        values = [np.nan] * len(texts)
        for at, text in enumerate(texts):
            try:
                values[at] = self.layout.numbers.read(text)
            except ValueError:
                self.unreadable.setdefault(column, rows[at])
        return values

    def _check_width(self, row: Row) -> None:
        """Refuse a row whose numbers may stand in the wrong columns. A last line that was cut short has gaps."""
        width, cells = self.layout.width, row.cells
        extra = len(cells) > width and NUMBER.match(cells[width])
        lacking = self.text.separator == SPACES and len(cells) <= self.layout.numeric[-1] and row.text[-1] in "\r\n"
        if extra or lacking:
            raise self.text.fault(row.line, f"it has {len(cells)} cell(s), and the other rows have {width}")


def _is_summary(row: Row) -> bool:
    return any(map(SUMMARY.fullmatch, row.cells))
