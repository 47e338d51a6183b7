"""Files as outputs. Each grows as `take.partial.wav`, and takes its name when it is complete."""

import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained, write_all
from streambss.endpoints.base import EndpointError, Sink, Stream, file_encoding
from streambss.endpoints.pcm import ENCODINGS, Encoding
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError
from streambss.numerics import Samples

MAX_NAME_BYTES = 255


def partial_of(path: Path) -> Path:
    return _beside(path, f".partial{path.suffix}")


def _beside(path: Path, ending: str) -> Path:
    """`path` with `ending` for its suffix. A stem that leaves no room is shortened, and a checksum tells it apart."""
    stem, check = path.stem, ""
    while stem and len(os.fsencode(stem + check + ending)) > MAX_NAME_BYTES:
        stem, check = stem[:-1], check or f"~{zlib.crc32(os.fsencode(path.name)):08x}"
    return path.with_name(stem + check + ending)


def check_free(path: Path, force: bool) -> None:
    """Refuse a path that cannot be written, or that would replace a file without `force`."""
    with explained(f"write {path}"):
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()  # the tests below would hide a name that is too long, or a folder that is closed
        if path.is_dir():
            raise EndpointError(f"{path} is a folder: name a file in it")
        if not path.parent.is_dir():
            raise EndpointError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(path.parent, os.W_OK):
            raise EndpointError(f"cannot write {path}: its folder is read-only")
        if path.exists() and not force:
            raise EndpointError(f"{path} exists: add --force to replace it")


def write_whole(path: Path, text: str) -> None:
    """Replace `path` in one step, so that a reader never sees half of it."""
    draft = _beside(path.with_name(f".{path.name}.draft"), f".{os.getpid()}")
    with explained(f"write {path}"):
        try:
            draft.write_text(text, encoding="utf-8", errors="replace")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def chosen(offered: Sequence[str], kind: str, setup: Setup, stream: Stream) -> Encoding:
    """The encoding for a format that has only those `offered`. Depth is never lost unasked."""
    wanted = file_encoding(setup, stream).name
    if wanted not in offered and stream.encoding.bits <= 16 and not setup.out_format:
        wanted = "s16"
    if wanted not in offered:
        accept = f", or accept less depth with --out-format {offered[-1]}" if offered else ""
        raise SettingError(f"{kind} cannot hold {wanted} samples: write .wav{accept}")
    return ENCODINGS[wanted]


class PartialFile(Sink):
    may_be_empty = True
    """Other programs open a file of its format that has no frames."""

    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        super().__init__(address)
        self._stream, self._frames = stream, 0
        self._check_length(stream.frames)
        self.path, self._force = Path(address.target), setup.force
        check_free(self.path, setup.force)
        self.partial = partial_of(self.path)
        with explained(f"write {self.name}"):
            if self.partial.exists() and not setup.force:
                raise EndpointError(
                    f"{self.partial} is left from an unfinished run: move it, or add --force to replace it"
                )
            self.partial.unlink(missing_ok=True)
            self._file = self.partial.open("x+b", buffering=0)
        self._taken_over = False

    def finish(self) -> None:
        self._check_length(self._frames)
        with explained(f"write {self.name}"):
            PartialFile.close(self)
            if self._taken_over:
                raise EndpointError(f"cannot write {self.name}: {self.partial} was removed, or taken by another run")
            if self.path.exists() and not self._force:
                raise EndpointError(f"{self.path} has appeared meanwhile, and was not replaced")
            self.partial.replace(self.path)

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                self._taken_over = True
                with suppress(FileNotFoundError):
                    self._taken_over = not os.path.samestat(os.fstat(self._file.fileno()), self.partial.stat())

    def discard(self) -> None:
        self.close()
        if not self._taken_over:
            self.partial.unlink(missing_ok=True)

    def _check_length(self, frames: int | None) -> None:
        if frames == 0 and not self.may_be_empty:
            raise EndpointError(f"{self.name} cannot be empty, and the input is: write .wav")


class BareFile(PartialFile):
    """A header, then samples. Nothing is buffered and the header is kept true, so the file opens at any moment."""

    align = 1

    def __init__(
        self, address: Address, setup: Setup, stream: Stream, encoding: Encoding, header: Callable[[int], bytes]
    ) -> None:
        super().__init__(address, setup, stream)
        self.encoding, self._header, self._end = encoding, header, len(header(0))

    def start(self) -> None:
        self.write(np.empty(0))

    def write(self, block: Samples) -> None:
        data = self.encoding.encode(block)
        end = self._end + len(data)
        with explained(f"write {self.name}"):
            try:
                self._file.seek(self._end)
                write_all(self._file, data)
                write_all(self._file, bytes(-end % self.align))  # the next block overwrites it
            except OSError:
                self._file.truncate(self._end)  # or the file would hold more than its header says
                raise
            self._end, self._frames = end, self._frames + len(block)
            self._file.seek(0)
            write_all(self._file, self._header(self._frames))
