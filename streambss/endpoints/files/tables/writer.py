"""Tables as outputs: the input's own with its signals replaced, or else a new one."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from itertools import takewhile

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
        data = self._encoder.encode("".join(lines))
        with explained(f"write {self.name}"):
            write_all(self._file, data)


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
        self._table, self._rows = table, table.text.rows()
        self._separator, self._mark = table.text.separator, table.layout.numbers.mark
        if address.suffix == ".tsv":
            self._separator = "\t"
        elif address.suffix == ".csv" and self._separator.isspace() and table.text.suffix != ".csv":
            self._separator = "," if self._mark == "." else ";"

    def write(self, block: Samples) -> None:
        present = self._table.has_rows(self._frames, len(block))
        before, after = self._table.signal(self._frames, len(block))[present], block[present]
        changed = (after != before) & np.isfinite(before)
        changes: dict[int, dict[int, str]] = {}
        rows, channels = (each.tolist() for each in changed.nonzero())
        for row, channel, value in zip(rows, channels, after[changed].tolist(), strict=True):
            changes.setdefault(row, {})[self._table.signals[channel]] = repr(value).replace(".", self._mark)
        self._put(self._lines(len(after), changes))
        self._frames += len(block)

    def finish(self) -> None:
        """What follows the last sample that was written, up to any that was not."""
        with explained(f"read {self._table.text.name}"):
            for row in takewhile(lambda row: not self._table.layout.is_sample(row), self._rows):
                self._put([self._text(row, None)])
        super().finish()

    def _lines(self, frames: int, changes: dict[int, dict[int, str]]) -> Iterator[str]:
        frame, is_sample = 0, self._table.layout.is_sample
        with explained(f"read {self._table.text.name}"):
            while frame < frames and (row := next(self._rows, None)):
                sample = is_sample(row)
                yield self._text(row, changes.get(frame) if sample else None)
                frame += sample
        if frame < frames:
            raise EndpointError(f"{self._table.text.name} has lost rows since it was read")

    def _text(self, row: Row, changes: dict[int, str] | None) -> str:
        if self._separator == self._table.text.separator or COMMENT.match(row.text):
            return row.edited(changes, self._separator) if changes else row.text
        cells, text = list(row.cells), io.StringIO()
        for column, cell in (changes or {}).items():
            cells[column] = cell
        csv.writer(text, delimiter=self._separator).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + row.text[len(row.text.rstrip("\r\n")) :]
