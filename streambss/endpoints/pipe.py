"""Standard input and output, and named pipes: WAV, or bare samples if a format is given."""

import errno
import re
import sys
from collections import deque
from collections.abc import Generator, Iterator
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
from streambss.endpoints.files import loudness, registry, riff
from streambss.endpoints.files.chunks import Header
from streambss.endpoints.files.span import LEAD_BYTES
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError
from streambss.numerics import Samples

WINDOWS = sys.platform == "win32"
READ_BYTES = 1 << 18
QUEUED_READS = 2
# The end of a read that may be the beginning of a WAV header or a list of tags. Only that waits for the next read.
UNDECIDED = re.compile(rb"(?:[RBL]|(?:RI|RF|BW|LI).{0,9})\Z", re.DOTALL)
UNDECIDED_BYTES = 11


class PipeIn(Source):
    """Gives whatever has arrived, without waiting for a block to fill."""

    def __init__(self, address: Address, setup: Setup) -> None:
        super().__init__(address)
        self.name = "standard input" if address.target == "-" else self.name
        self._header: Header | None = None
        self._unread = b""  # taken from the pipe, and put back
        bare = setup.format and setup.rate  # a format alone may be meant for the output
        if bare:
            self.stream = bare_stream(self.name, setup)
        with explained(f"read {self.name}"):
            self._file = _open(address, "rb", self.name)
            if not bare:
                self._header, self.stream = self._read_header()

    def blocks(self) -> Iterator[Samples]:
        with explained(f"read {self.name}"):
            yield from frames_of(self._arrivals(), self.stream, self.losses)

    def _arrivals(self) -> Iterator[bytes]:
        """A thread does the reading, since no portable call waits on a pipe with a timeout."""
        queue: Queue[bytes | Exception | None] = Queue(QUEUED_READS)

        def read() -> None:
            try:
                with self._file:
                    for piece in self._pieces():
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

    def _pieces(self) -> Iterator[bytes]:
        """The bytes of the samples, of as many WAV files as follow one another."""
        header = self._header
        if header is None:
            if riff.is_wav(piece := self._take()):
                raise OSError("it carries WAV, not bare samples: leave out --rate")
            yield piece
            yield from iter(self._take, b"")
            return
        while True:
            yield from self._samples(header)
            yield b""
            if not self._reach_next_file():
                return
            header, stream = self._read_header()
            self.stream.check_joins(stream, self.name)
            if stream.encoding != self.stream.encoding:
                raise OSError(f"it changes from {self.stream.encoding.name} to {stream.encoding.name} samples")

    def _read_header(self) -> tuple[Header, Stream]:
        header = riff.read_header(self._read, self.name)
        layout = riff.Layout.of(header)
        if layout.encoding is None:
            raise EndpointError(f"{self.name} carries compressed or big-endian WAV: send PCM, or name a file")
        return header, Stream(layout.rate, layout.channels, layout.encoding, metadata=layout.metadata(header.chunks))

    def _samples(self, header: Header) -> Iterator[bytes]:
        """They end at the size in the header only if something else is seen to follow there."""
        if header.size and not header.open_ended:
            left = yield from self._until_signature(header.size)
            self.losses.missing_frames += -(-left // self.stream.frame_size)
            if (gap := 0 if left else header.gap(self._peek, registry.FINDER)) is not None:
                self._read(gap)
                return
        yield from self._until_signature()

    def _until_signature(self, left: int = sys.maxsize) -> Generator[bytes, None, int]:
        """At most `left` bytes, up to where a file or a tag begins. Returns how many it was short."""
        while left and (piece := self._take()):
            found = registry.FINDER.find(piece)
            if found is None and (tail := UNDECIDED.search(piece, max(0, len(piece) - UNDECIDED_BYTES))):
                if tail.start():
                    found = tail.start()
                elif more := self._file.read(READ_BYTES):
                    self._unread = piece + more
                    continue
            size = min(left, len(piece) if found is None else found)
            self._unread, left = piece[size:], left - size
            if not size:
                break
            yield piece[:size]
        return left

    def _reach_next_file(self) -> bool:
        """Pass over metadata. False at the end of the pipe."""
        while lead := self._peek(len(b"RIFF....WAVE")):
            if riff.is_wav(lead):
                return True
            if lead.startswith(b"data"):
                raise OSError("it contradicts itself: it has a second chunk of samples")
            if other := registry.by_content(self._peek(LEAD_BYTES)):
                raise OSError(f"it goes on as {other.name}, and a pipe carries only WAV")
            if (note := f"what follows the samples on {self.name} was not carried over") not in self.notes:
                self.notes.append(note)
            self._read(1)
            deque(self._until_signature(), 0)
        return False

    def _take(self) -> bytes:
        """Whatever has arrived."""
        piece, self._unread = self._unread or self._file.read(READ_BYTES), b""
        return piece

    def _peek(self, size: int) -> bytes:
        pieces, held = [self._unread], len(self._unread)
        while held < size and (piece := self._file.read(READ_BYTES)):
            pieces.append(piece)
            held += len(piece)
        self._unread = b"".join(pieces)
        return self._unread[:size]

    def _read(self, size: int) -> bytes:
        data = self._peek(size)
        self._unread = self._unread[size:]
        return data


class PipeOut(Sink):
    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        super().__init__(address)
        self.name = "standard output" if address.target == "-" else self.name
        if setup.format:
            self.encoding, self._header = bare_encoding(setup, stream), b""
            self.notes += stream.metadata.dropped()
        else:
            self.encoding, metadata = file_encoding(setup, stream), loudness.blanked(stream.metadata)
            self._header = riff.header_for(replace(stream, metadata=metadata), self.encoding)(None)
            self.notes += riff.dropped(metadata)
        with explained(f"write {self.name}"):
            self._file = _open(address, "wb", self.name)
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


def _open(address: Address, mode: Literal["rb", "wb"], name: str) -> BinaryIO:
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
