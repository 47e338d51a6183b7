"""A text file as rows of cells. Each row keeps its text, so that it can be written as it came."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

lazy import chardet

from streambss.endpoints.bare import explained
from streambss.endpoints.base import EndpointError

HEAD = 1 << 18  # the bytes or characters from which a file's form is told
MAX_LINE = 1 << 16
SNIFFED_LINES = 200
ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"
LOSSLESS = "surrogateescape"  # bytes of any other code page come out as they went in
SEPARATORS = "\t;|,"  # the comma last, since it may be a decimal mark
SPACES = " "
COMMENT = re.compile(r"\s*(#(?!N/A|NV|[A-Z/0]+[!?])|%|//)")  # a spreadsheet's error values are cells
CONTROL = re.compile(r"[\0-\x08\x0e-\x19\x1b-\x1f]")


@dataclass(slots=True)
class Row:
    line: int
    height: int
    """In lines: a cell in quotes may hold several."""
    text: str
    cells: list[str]

    def edited(self, changes: Mapping[int, str], separator: str) -> str:
        """Its text with some cells replaced, and every quote, space and line end left where it is."""
        text, quoted, pieces, at, kept = self.text, '"' in self.text, list[str](), 0, 0
        for column, cell in enumerate(self.cells[: max(changes) + 1]):
            if (new := changes.get(column)) is None:
                for part in "".join(cell.split()) if quoted else (cell,):  # quotes may lie within a cell's text
                    at = text.index(part, at) + len(part)
            else:
                start = text.index(old := cell.strip(), at)
                bare = separator in new and not text[:start].rstrip().endswith('"')
                pieces += text[kept:start], f'"{new}"' if bare else new
                at = kept = start + len(old)
        return "".join(pieces) + text[kept:]


class Text:
    def __init__(self, path: Path, name: str, separator: str | None = None) -> None:
        self.name, self.path, self._separator = name, path, separator
        self.suffix, self.size = path.suffix.lower(), path.stat().st_size
        with path.open("rb") as file:
            head = file.read(HEAD)
        self.encoding = chardet.detect(head, include_encodings=ENCODINGS)["encoding"] or "ascii"
        self._head = head.decode(self.encoding, "replace")

    @property
    def is_text(self) -> bool:
        return not CONTROL.search(self._head) and bool(re.search(r"[\r\n].", self._head.strip()))

    @cached_property
    def separator(self) -> str:
        """The later lines tell, since titles and headers do not keep to it."""
        if self._separator:
            return self._separator
        lines = [line for line in self._head.splitlines() if re.search(r"\d", line) and not COMMENT.match(line)]
        sniffer = csv.Sniffer()
        sniffer.preferred = list(SEPARATORS)
        try:
            return sniffer.sniff("\n".join(lines[len(lines) // 2 :][:SNIFFED_LINES]), SEPARATORS).delimiter
        except csv.Error:  # there is none: one column, or columns set apart by spaces
            return SPACES

    def lines(self) -> Iterator[str]:
        """With their ends. One that is too long comes in pieces, which `rows` refuses."""
        with (
            explained(f"read {self.name}"),
            self.path.open(encoding=self.encoding, errors=LOSSLESS, newline="") as file,
        ):
            try:
                yield from iter(partial(file.readline, MAX_LINE + 1), "")
            except UnicodeError:
                raise EndpointError(f"{self.name} is damaged: not all of it is {self.encoding} text") from None

    def rows(self, lines: Iterator[str] | None = None) -> Iterator[Row]:
        """Of `lines` it takes no more than each row needs, so a caller may take some in between."""
        line, taken, spaced = 1, list[str](), self.separator == SPACES
        reader = partial(csv.reader, delimiter=self.separator, skipinitialspace=True)

        def noted() -> Iterator[str]:
            for text in lines or self.lines():
                if len(text) > MAX_LINE:
                    raise self.fault(line, f"it has over {MAX_LINE:,} characters: a table has one row for each time")
                taken.append(text)
                yield text.expandtabs().strip() if spaced else text

        try:
            for cells in reader(noted()):
                if (height := len(taken)) > 1:  # a stray quote must not swallow rows
                    next(reader(taken, strict=True))
                yield Row(line, height, "".join(taken), cells)
                line += height
                taken.clear()
        except csv.Error as error:
            raise self.fault(line, f"a quote is not closed where its cell ends ({error})") from None

    def fault(self, line: int, cause: str) -> EndpointError:
        return EndpointError(f"{self.name}, line {line:,}: {cause}")
