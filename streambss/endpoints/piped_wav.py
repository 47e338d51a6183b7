"""WAV on a pipe: one file or several, whose sizes may be wrong, and in which nobody can seek."""

import re
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator

from streambss.endpoints.base import Endpoint, EndpointError, Stream
from streambss.endpoints.files import registry, riff
from streambss.endpoints.files.chunks import Header
from streambss.endpoints.files.span import LEAD_BYTES

# The end of a read that may be the beginning of a WAV header or a list of tags. Only that waits for the next read.
UNDECIDED = re.compile(rb"(?:[RBL]|(?:RI|RF|BW|LI).{0,9})\Z", re.DOTALL)
UNDECIDED_BYTES = 11


class PipedWav:
    """`receive` gives whatever has arrived. What is lost or left out is recorded in `end`."""

    def __init__(self, receive: Callable[[], bytes], end: Endpoint) -> None:
        self._receive, self._end = receive, end
        self._unread = b""  # taken from the pipe, and put back
        self._first, self.stream = self._read_header()

    def pieces(self) -> Iterator[bytes]:
        """The bytes of the samples, with an empty piece after each file."""
        header = self._first
        while True:
            yield from self._samples(header)
            yield b""
            if not self._reach_next_file():
                return
            header, stream = self._read_header()
            self.stream.check_joins(stream, self._end.name)
            if stream.encoding != self.stream.encoding:
                raise OSError(f"it changes from {self.stream.encoding.name} to {stream.encoding.name} samples")

    def _read_header(self) -> tuple[Header, Stream]:
        header = riff.read_header(self._read, self._end.name)
        layout = riff.Layout.of(header)
        if layout.encoding is None:
            raise EndpointError(f"{self._end.name} carries compressed or big-endian WAV: send PCM, or name a file")
        return header, Stream(layout.rate, layout.channels, layout.encoding, metadata=layout.metadata(header.chunks))

    def _samples(self, header: Header) -> Iterator[bytes]:
        """They end at the size in the header only if something else is seen to follow there."""
        if header.size and not header.open_ended:
            left = yield from self._until_signature(header.size)
            self._end.losses.missing_frames += -(-left // self.stream.frame_size)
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
                elif more := self._receive():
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
            if (note := f"what follows the samples on {self._end.name} was not carried over") not in self._end.notes:
                self._end.notes.append(note)
            self._read(1)
            deque(self._until_signature(), 0)
        return False

    def _take(self) -> bytes:
        piece, self._unread = self._unread or self._receive(), b""
        return piece

    def _peek(self, size: int) -> bytes:
        pieces, held = [self._unread], len(self._unread)
        while held < size and (piece := self._receive()):
            pieces.append(piece)
            held += len(piece)
        self._unread = b"".join(pieces)
        return self._unread[:size]

    def _read(self, size: int) -> bytes:
        data = self._peek(size)
        self._unread = self._unread[size:]
        return data
