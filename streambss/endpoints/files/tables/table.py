"""A table's numbers. They are read once, and wait in a temporary file, since text is slow to read again."""

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest

import numpy as np

from streambss.columns import Trends
from streambss.endpoints.bare import explained
from streambss.endpoints.base import BLOCK_SAMPLES
from streambss.endpoints.files.tables.cells import NUMBER, Stamps
from streambss.endpoints.files.tables.layout import Layout
from streambss.endpoints.files.tables.text import SPACES, Row, Text
from streambss.numerics import Floats

BATCH_CELLS = 1 << 11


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
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (an output reads it after the input has closed)
        weakref.finalize(self, self._spool.close)
        samples = self.samples()
        while rows := list(islice(samples, max(1, BATCH_CELLS // layout.width))):
            values = self._parsed(rows)
            with explained(f"write a temporary file in {tempfile.gettempdir()}"):
                self._spool.write(values.tobytes())
            self.frames += len(rows)
        for at in range(0, self.frames, self.block):
            self.trends.add(self.values(at, self.block))

    def samples(self) -> Iterator[Row]:
        return filter(self.layout.is_sample, self.text.rows())

    def values(self, first: int, count: int) -> Floats:
        """Of every column, with NaN for gaps and text."""
        width = self.layout.width
        self._spool.seek(8 * width * first)
        return np.frombuffer(self._spool.read(8 * width * count)).reshape(-1, width)

    def signal(self, first: int, count: int) -> Floats:
        return self.values(first, count).take(self.signals, axis=1)

    def line_of(self, frame: int) -> int:
        return next(islice(self.samples(), frame, None)).line

    def _parsed(self, rows: list[Row]) -> Floats:
        width = self.layout.width
        values = np.full((len(rows), width), np.nan)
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

    def _numbers(self, texts: Sequence[str], column: int, rows: list[Row]) -> list[float]:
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
