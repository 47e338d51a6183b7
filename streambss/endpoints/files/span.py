"""Stretches of a file, and where in one the next of several joined files begins."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

LEAD_BYTES = 1 << 14  # enough to tell any format
BEFORE_MARK, AFTER_MARK = 40, 136  # how far a signature may reach
SEARCH_BYTES = 1 << 18
ID3V1_MARK, ID3V1_BYTES = b"TAG", 128


class Signature(NamedTuple):
    """How a file begins, in so many bits that samples do not match it by chance."""

    mark: bytes
    """Three fixed bytes or more. Around them are regular expressions."""
    after: bytes = b""
    before: bytes = b""

    @property
    def pattern(self) -> bytes:
        return self.before + re.escape(self.mark) + self.after


class Finder:
    def __init__(self, signatures: Sequence[Signature], leads: Sequence[bytes] = ()) -> None:
        patterns = [signature.pattern for signature in signatures]
        self._signatures = re.compile(b"|".join(patterns), re.DOTALL)
        self._leads = [re.compile(lead, re.DOTALL) for lead in leads]
        self._marks = np.array([int.from_bytes(signature.mark[:3], "little") for signature in signatures])
        self._pairs = np.zeros(1 << 16, bool)
        self._pairs[self._marks & 0xFFFF] = self._pairs[self._marks >> 8] = True

    def begins(self, data: bytes) -> bool:
        """Whether a file or a tag begins with `data`."""
        return any(pattern.match(data) for pattern in (self._signatures, *self._leads))

    def find(self, data: bytes) -> int | None:
        """The first signature. The pattern alone takes 6 ns a byte, so it is tried only where a mark begins.

        Wherever that is, two of its first three bytes form an aligned word.
        """
        words = np.frombuffer(data, "<u2", len(data) // 2)
        hits = self._pairs.take(words).nonzero()[0]
        before, word, after = (words.take(hits + step, mode="clip").astype(int) for step in (-1, 0, 1))
        triples = np.array([word << 8 | before >> 8, word | (after & 0xFF) << 16])
        near: list[int] = (2 * hits[(triples[..., None] == self._marks).any((0, 2))]).tolist()
        for at in near:
            if found := self._signatures.search(data, max(0, at - BEFORE_MARK), at + AFTER_MARK):
                return found.start()
        return None


@dataclass(frozen=True)
class Span:
    """`size` bytes of a file. Offsets count from its `start`."""

    path: Path
    name: str
    finder: Finder
    start: int
    size: int
    tag_bytes: int = 0
    """Of the ID3 tag that ends where it starts."""
    patch: tuple[int, bytes] = (0, b"")
    """An offset, and what is read there in place of what the file holds."""

    def open(self) -> Window:
        return Window(self)

    def read(self, at: int, size: int) -> bytes:
        with self.open() as file:
            file.seek(at)
            return file.read(size)

    def cut(self, start: int, stop: int | None = None) -> Span:
        stop = self.size if stop is None else min(stop, self.size)
        return replace(self, start=self.start + start, size=max(0, stop - start), tag_bytes=0)

    def end(self, body: int, stated: int | None = None) -> int:
        """Where the file that begins here ends: as it has `stated`, unless another begins between `body` and there.

        Before `body` lie its headers, which may well quote a signature.
        """
        stop = self.size if stated is None else min(stated, self.size)
        if stop == stated and (stop == self.size or self.finder.begins(self.read(stop, LEAD_BYTES))):
            return stop
        for at in range(body, stop, SEARCH_BYTES):
            found = self.finder.find(self.read(at, SEARCH_BYTES + BEFORE_MARK + AFTER_MARK))
            if found is not None:
                tag = at + found - ID3V1_BYTES  # it has too weak a signature to be found alone
                return min(tag if tag >= body and self.read(tag, 3) == ID3V1_MARK else at + found, stop)
        return stop


class Window(io.RawIOBase):
    """A span as a file of its own. It has no name, so a library that reads it can learn nothing from one."""

    def __init__(self, span: Span) -> None:
        self._span, self._at = span, 0
        self._file = span.path.open("rb", buffering=0)

    def readinto(self, buffer: WriteableBuffer) -> int:
        span, first, view = self._span, self._at, memoryview(buffer)
        if first >= span.size:
            return 0
        self._file.seek(span.start + first)
        self._at += self._file.readinto(view[: span.size - first])
        at, patch = span.patch
        if (low := max(at, first)) < (high := min(at + len(patch), self._at)):
            view[low - first : high - first] = patch[low - at : high - at]
        return self._at - first

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, (0, self._at, self._span.size)[whence] + offset)
        return self._at

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        if hasattr(self, "_file"):  # a file that failed to open is closed too
            self._file.close()
        super().close()
