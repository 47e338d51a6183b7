"""Standard input and output, and named pipes: WAV, or bare samples if a format is given."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue, SimpleQueue
from typing import BinaryIO, Literal

from streambss.endpoints import wav
from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained, frames_of, write_all
from streambss.endpoints.base import (
    PATIENCE,
    POLL_SECONDS,
    EndpointError,
    Metadata,
    Sink,
    Source,
    Stream,
    bare_encoding,
    bare_stream,
    in_thread,
)
from streambss.endpoints.file_out import dropped_note, wav_encoding
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError
from streambss.numerics import Samples

READ_BYTES = 1 << 18
QUEUED_READS = 2


class PipeIn(Source):
    """Gives whatever has arrived, without waiting for a block to fill."""

    def __init__(self, address: Address, setup: Setup) -> None:
        super().__init__(address)
        self.name = "standard input" if address.target == "-" else self.name
        self._header: wav.Header | None = None
        bare = setup.format and setup.rate  # a format alone may be meant for the output
        if bare:
            self.stream = bare_stream(self.name, setup)
        with explained(f"read {self.name}"):
            self._file = _open(address, "rb", self.name)
            if not bare:
                self._header = header = wav.read_header(self._read, self.name)
                if header.encoding is None:
                    raise EndpointError(f"{self.name} carries compressed or big-endian WAV: send PCM, or name a file")
                metadata = Metadata(chunks=header.chunks, speakers=header.speakers)
                self.stream = Stream(header.rate, header.channels, header.encoding, metadata=metadata)

    def blocks(self) -> Iterator[Samples]:
        return frames_of(self._arrivals(), self.stream, self.losses)

    def _arrivals(self) -> Iterator[bytes]:
        """A thread does the reading, since no portable call waits on a pipe with a timeout."""
        queue: Queue[bytes | OSError | None] = Queue(QUEUED_READS)

        def read() -> None:
            try:
                with self._file:
                    for piece in self._pieces():
                        queue.put(piece)
                        if self.stopping.is_set():
                            break
                queue.put(None)
            except OSError as error:
                queue.put(error)

        in_thread(read, "pipe")
        while not (self.stopping.is_set() and queue.empty()):
            with suppress(Empty), explained(f"read {self.name}"):
                piece = queue.get(timeout=POLL_SECONDS)
                if isinstance(piece, OSError):
                    raise piece
                if piece is None:
                    return
                yield piece

    def _pieces(self) -> Iterator[bytes]:
        """The bytes of the samples. They end at the size in the header only if metadata follows there."""
        header = self._header
        if header is None:
            if wav.is_wav(piece := self._file.read(READ_BYTES)):
                raise OSError("it carries WAV, not bare samples: leave out --rate")
            yield piece
        elif not header.open_ended:
            left = header.size
            while left and (piece := self._file.read(min(left, READ_BYTES))):
                left -= len(piece)
                yield piece
            self.losses.missing_frames = -(-left // header.frame_size)
            following = self._read(wav.LOOK_AHEAD)
            if wav.trailer_at(header, following, header.end - header.start - header.size) is not None:
                if sum(map(len, iter(lambda: self._file.read(READ_BYTES), b""))):
                    self.notes.append(f"what follows the samples on {self.name} was not carried over")
                return
            yield following
        yield from iter(lambda: self._file.read(READ_BYTES), b"")

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size and (piece := self._file.read(size - len(data))):
            data += piece
        return bytes(data)


class PipeOut(Sink):
    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        super().__init__(address)
        self.name = "standard output" if address.target == "-" else self.name
        if setup.format:
            self.encoding, self._header = bare_encoding(setup, stream), b""
        else:
            self.encoding = wav_encoding(setup, stream)
            self._header = wav.header_for(stream, self.encoding)(None)
        self.notes += dropped_note(stream.metadata.names() if setup.format else wav.dropped(stream.metadata))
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
                if isinstance(error, BrokenPipeError) and self.stopping.is_set():
                    self._patience = 0  # the same Ctrl-C has ended the reader
                    break
                self._under_way, self._patience = None, PATIENCE
                if isinstance(error, BrokenPipeError):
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
