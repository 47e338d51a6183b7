"""Tables as outputs: the input's own with its signals replaced, or else a new one."""

import codecs
import csv
import io
import sys
from collections.abc import Iterable, Iterator
from itertools import batched, islice

import numpy as np

from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained, write_all
from streambss.endpoints.base import TABLE, EndpointError, Sink, Stream
from streambss.endpoints.files.sink import PartialFile
from streambss.endpoints.files.tables.table import Table
from streambss.endpoints.files.tables.text import COMMENT, LOSSLESS, Row
from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError
from streambss.numerics import Samples

BATCH_LINES = 1024


def create(address: Address, setup: Setup, stream: Stream) -> Sink:
    if setup.out_format:
        raise SettingError(f"--out-format does not apply to {address.name}, which is text")
    table = stream.metadata.table
    return Edited(address, setup, stream, table) if table else Fresh(address, setup, stream)


class TextFile(PartialFile):
    def __init__(self, address: Address, setup: Setup, stream: Stream, charset: str) -> None:
        super().__init__(address, setup, stream)
        self.encoding = ENCODINGS[f"f{8 * stream.encoding.floats.itemsize}"]
        self.notes += stream.metadata.dropped([TABLE])
        self._encoder = codecs.getincrementalencoder(charset)(LOSSLESS)

    def _put(self, lines: Iterable[str]) -> None:
        for batch in batched(lines, BATCH_LINES, strict=False):
            with explained(f"write {self.name}"):
                write_all(self._file, self._encoder.encode("".join(batch)))


class Fresh(TextFile):
    """A column of times, and one for each channel."""

    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        super().__init__(address, setup, stream, "utf-8")
        self._separator = "," if address.suffix == ".csv" else "\t"

    def start(self) -> None:
        self._put([self._separator.join(["time_s", *(f"channel_{n + 1}" for n in range(self._stream.channels))]), "\n"])

    def write(self, block: Samples) -> None:
        times = np.arange(self._frames, self._frames + len(block)) / self._stream.rate
        columns = [values.astype(str).tolist() for values in (times, *block.astype(self.encoding.floats).T)]
        self._put(self._separator.join(cells) + "\n" for cells in zip(*columns, strict=True))
        self._frames += len(block)


class Edited(TextFile):
    """Only the cells whose value has changed are written anew."""

    def __init__(self, address: Address, setup: Setup, stream: Stream, table: Table) -> None:
        super().__init__(address, setup, stream, table.text.encoding)
        self._table, self._lines, self._line = table, table.text.lines(), 1
        self._rows = table.text.rows(self._lines)
        self._separator, self._mark = table.text.separator, table.layout.numbers.mark
        if address.suffix == ".tsv":
            self._separator = "\t"
        elif address.suffix == ".csv" and self._separator.isspace() and table.text.suffix != ".csv":
            self._separator = "," if self._mark == "." else ";"

    def write(self, block: Samples) -> None:
        table = self._table
        before, lines = table.signal(self._frames, len(block)), table.lines(self._frames, len(block))
        changed = (block != before) & np.isfinite(before)
        changes: dict[int, dict[int, str]] = {}
        frames, channels = (each.tolist() for each in changed.nonzero())
        for frame, channel, value in zip(frames, channels, block[changed].tolist(), strict=True):
            changes.setdefault(lines[frame], {})[table.signals[channel]] = repr(value).replace(".", self._mark)
        self._frames += len(block)
        self._put(self._edited(changes))
        self._put(self._copied(next(iter(table.lines(self._frames, 1)), sys.maxsize)))

    def finish(self) -> None:
        text = self._table.text
        with explained(f"read {text.name}"):
            growth = text.path.stat().st_size - text.size
        if growth < 0:
            raise EndpointError(f"{text.name} has lost rows since it was read")
        self.notes += [f"{text.name} grew meanwhile: its new rows were not restored"] * (growth > 0)
        super().finish()

    def _edited(self, changes: dict[int, dict[int, str]]) -> Iterator[str]:
        for line, cells in changes.items():
            if self._line < line:
                yield from self._copied(line)
            for row in islice(self._rows, 1):
                yield self._text(row, cells)
                self._line += row.height

    def _copied(self, end: int) -> Iterator[str]:
        """The lines before `end`. They are parsed only if their separator is to change."""
        if self._separator == self._table.text.separator:
            count, self._line = end - self._line, end
            yield from islice(self._lines, count)
        while self._line < end and (row := next(self._rows, None)):
            yield self._text(row, None)
            self._line += row.height

    def _text(self, row: Row, changes: dict[int, str] | None) -> str:
        if self._separator == self._table.text.separator or COMMENT.match(row.text):
            return row.edited(changes, self._separator) if changes else row.text
        cells, text = list(row.cells), io.StringIO()
        for column, cell in (changes or {}).items():
            cells[column] = cell
        csv.writer(text, delimiter=self._separator).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + row.text[len(row.text.rstrip("\r\n")) :]
