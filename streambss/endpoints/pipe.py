"""Standard input and output, and named pipes: WAV, or bare samples if a format is given."""

import errno
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, Queue, SimpleQueue
from typing import BinaryIO, Literal

from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained, frames_of, write_all
from streambss.endpoints.base import (
    PATIENCE,
    POLL_SECONDS,
    EndpointError,
    Sink,
    Source,
    Stream,
    bare_encoding,
    bare_stream,
    file_encoding,
    in_thread,
)
from streambss.endpoints.files import loudness, riff
from streambss.endpoints.piped_wav import PipedWav
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError
from streambss.numerics import Samples

WINDOWS = sys.platform == "win32"
READ_BYTES = 1 << 18
QUEUED_READS = 2


class PipeIn(Source):
    """Gives whatever has arrived, without waiting for a block to fill."""

    def __init__(self, address: Address, setup: Setup) -> None:
        super().__init__(address)
        self.name = "standard input" if address.target == "-" else self.name
        bare = bare_stream(self.name, setup) if setup.format and setup.rate else None  # a format alone is the output's
        with explained(f"read {self.name}"):
            self._file = open_pipe(address, "rb", self.name)
            if bare:
                self.stream, self._pieces = bare, self._bare_pieces()
            else:
                wav = PipedWav(self._receive, self)
                self.stream, self._pieces = wav.stream, wav.pieces()

    def blocks(self) -> Iterator[Samples]:
        with explained(f"read {self.name}"):
            yield from frames_of(self._arrivals(), self.stream, self.losses)

    def _arrivals(self) -> Iterator[bytes]:
        """A thread does the reading, since no portable call waits on a pipe with a timeout."""
        queue: Queue[bytes | Exception | None] = Queue(QUEUED_READS)

        def read() -> None:
            try:
                with self._file:
                    for piece in self._pieces:
                        queue.put(piece)
                        if self.stopping.is_set():
                            break
                queue.put(None)
            except Exception as error:  # raised below, in the thread that waits
                queue.put(error)

        in_thread(read, "pipe")
        while not (self.stopping.is_set() and queue.empty()):
            with suppress(Empty):
                piece = queue.get(timeout=POLL_SECONDS)
                if isinstance(piece, Exception):
                    raise piece
                if piece is None:
                    return
                yield piece

    def _receive(self) -> bytes:
        return self._file.read(READ_BYTES)

    def _bare_pieces(self) -> Iterator[bytes]:
        if riff.is_wav(piece := self._receive()):
            raise OSError("it carries WAV, not bare samples: leave out --rate")
        yield piece
        yield from iter(self._receive, b"")


class PipeOut(Sink):
    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        super().__init__(address)
        self.name = "standard output" if address.target == "-" else self.name
        if setup.format or stream.encoding.iq:
            self.encoding, self._header = bare_encoding(setup, stream), b""
            self.notes += stream.metadata.dropped()
        else:
            self.encoding, metadata = file_encoding(setup, stream), loudness.blanked(stream.metadata)
            self._header = riff.header_for(replace(stream, metadata=metadata), self.encoding)(None)
            self.notes += riff.dropped(metadata)
        with explained(f"write {self.name}"):
            self._file = open_pipe(address, "wb", self.name)
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()  # one at a time
        self._results: SimpleQueue[OSError | None] = SimpleQueue()
        self._under_way: int | None = None  # its frames
        self._patience = PATIENCE

    def start(self) -> None:
        """A thread does the writing, so that a stop is heard even while the reader takes nothing."""
        in_thread(self._serve, "pipe writer")
        self._send(self._header, 0)

    def write(self, block: Samples) -> None:
        self._send(self.encoding.encode(block), len(block))

    def finish(self) -> None:
        self._wait()

    def close(self) -> None:
        self._requests.put(None)

    def _send(self, data: bytes, frames: int) -> None:
        if self._wait():
            self._requests.put(data)
            self._under_way = frames
        else:
            self.losses.dropped_frames += frames

    def _wait(self) -> bool:
        """For the write that is under way. False if it was given up."""
        while self._under_way is not None and self._patience:
            with suppress(Empty), explained(f"write {self.name}"):
                self._patience -= self.stopping.is_set()
                error = self._results.get(timeout=POLL_SECONDS)
                if _is_closed(error) and self.stopping.is_set():
                    self._patience = 0  # the same Ctrl-C has ended the reader
                    break
                self._under_way, self._patience = None, PATIENCE
                if _is_closed(error):
                    raise EndpointError(f"the program that reads {self.name} has closed it")
                if error:
                    raise error
        self.losses.dropped_frames += self._under_way or 0
        self._under_way = None
        return self._patience > 0

    def _serve(self) -> None:
        with self._file:
            for data in iter(self._requests.get, None):
                try:
                    write_all(self._file, data)
                    self._results.put(None)
                except OSError as error:
                    self._results.put(error)


def _is_closed(error: OSError | None) -> bool:
    """Windows reports a pipe that has lost its reader as EINVAL."""
    return isinstance(error, BrokenPipeError) or (WINDOWS and error is not None and error.errno == errno.EINVAL)


def open_pipe(address: Address, mode: Literal["rb", "wb"], name: str) -> BinaryIO:
    if address.target == "-":
        standard = sys.stdin if mode == "rb" else sys.stdout
        if standard is None:
            raise EndpointError(f"{name} is closed")
        file = open(standard.fileno(), mode, buffering=0, closefd=False)  # noqa: SIM115
    else:
        file = Path(address.target).open(mode, buffering=0)  # noqa: SIM115
    if file.isatty():
        file.close()
        raise SettingError(f"{name} is a terminal: connect a pipe or a file to it")
    return file
