"""Files made of chunks, one of which holds the samples: WAV, W64, AIFF and CAF.

Its size is often wrong, since a recorder writes it last. libsndfile would believe it, and read short in silence.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from struct import Struct

from streambss.endpoints.base import EndpointError
from streambss.endpoints.files.format import Part
from streambss.endpoints.files.span import ID3V1_BYTES, ID3V1_MARK, LEAD_BYTES, Finder, Signature, Span

Read = Callable[[int], bytes]
"""Gives as many bytes as are asked for, and fewer only at the end."""
Chunk = tuple[bytes, bytes]

MAX_METADATA = 16 << 20
MAX_CHUNKS = 1024
MAX_STRAY = 256  # bytes between the samples and the tags that are no chunk
KEY = re.compile(rb"[\w ()]{4}")
TAGS = (
    Signature(b"LIST", rb"....(?:INFO|adtl)"),
    Signature(b"id3 ", rb"....ID3"),
    Signature(b"ID3 ", rb"....ID3"),
)
TAG_KEYS = tuple(tag.mark for tag in TAGS)
UNREADABLE = "metadata that could not be read"


@dataclass(frozen=True)
class Dialect:
    head: Struct
    """A chunk's key and size."""
    align: int
    counted: int = 0
    """The bytes of its head that a chunk's size includes."""
    samples: bytes = b"data"

    def pack(self, key: bytes, body: bytes) -> bytes:
        return self.head.pack(key, len(body)) + body + bytes(-len(body) % self.align)

    def unpack(self, head: bytes) -> tuple[bytes, int]:
        key, size = self.head.unpack_from(head)
        return key, size - self.counted

    def length(self, size: int) -> int:
        """Of a chunk with a body of `size`."""
        return self.head.size + size + -size % self.align


@dataclass(frozen=True)
class Header:
    """All before the first sample."""

    dialect: Dialect
    name: str
    chunks: tuple[Chunk, ...]
    start: int
    """Where the samples begin."""
    size: int
    """The bytes of samples that it declares."""
    end: int = 0
    """Where it says that the file ends, if it does."""
    open_ended: bool = False
    """`size` looks like a placeholder, from a writer that could not know it."""

    @classmethod
    def read(cls, dialect: Dialect, read: Read, at: int, name: str) -> Header:
        """From the first chunk, which is `at` bytes into the file."""
        chunks: list[Chunk] = []
        while len(head := read(dialect.head.size)) == dialect.head.size:
            key, size = dialect.unpack(head)
            if key == dialect.samples:
                return cls(dialect, name, tuple(chunks), at + len(head), max(0, size))
            at += dialect.length(size)
            if size < 0 or at > MAX_METADATA or len(chunks) == MAX_CHUNKS:
                raise EndpointError(f"{name} is damaged, or has over {MAX_METADATA >> 20} MiB of metadata")
            chunks.append((key, read(dialect.length(size) - len(head))[:size]))
        raise EndpointError(f"{name} has a header that is damaged or cut short")

    def gap(self, peek: Read, finder: Finder) -> int | None:
        """The bytes between the declared samples and what follows them, or `None` if more samples do.

        `peek` gives the bytes after the declared samples, from their first each time.
        """
        dialect, following = self.dialect, peek(LEAD_BYTES)
        room, pad = self.end - self.start - self.size, -self.size % dialect.align
        for gap in (pad, 0, self.size % 2):  # writers disagree about padding
            rest = following[gap:]
            if rest.startswith(ID3V1_MARK) and len(rest) >= ID3V1_BYTES:
                rest = rest[ID3V1_BYTES:]
            if not rest or finder.begins(rest):
                return gap
            if len(rest) >= dialect.head.size and self._is_chunk(gap, room, peek, finder):
                return gap
        if not (self.size and room > 0 and any(following)) or self.open_ended:
            return None
        # The size of the whole says that something follows, and the size of the samples that it is none of them.
        found = finder.find(following[: MAX_STRAY + dialect.head.size + 4])
        if found is None and room > MAX_STRAY:
            raise EndpointError(
                f"{self.name} contradicts itself: {room:,} bytes after its declared samples are no chunk of metadata"
            )
        return min(room, len(following)) if found is None else found

    def _is_chunk(self, at: int, room: int, peek: Read, finder: Finder) -> bool:
        """Samples may look like the head of one, but then they do not also lead to another, or to the end."""
        key, size = self.dialect.unpack(peek(at + self.dialect.head.size)[at:])
        end, length = at + self.dialect.head.size + size, at + self.dialect.length(size)
        if size >= 0 and KEY.match(key) and end <= room:
            return True
        if not 0 <= size <= MAX_METADATA or (end > room and not KEY.match(key)):
            return False
        data = peek(length + LEAD_BYTES)
        after = data[length:]
        return len(data) >= end and (not after or length == room or bool(KEY.match(after)) or finder.begins(after))


@dataclass(frozen=True)
class Contents:
    """A header, checked against its file."""

    header: Header
    size: int
    """The bytes of samples that there are."""
    chunks: tuple[Chunk, ...]
    """From before and after them."""
    end: int
    unread: tuple[str, ...]

    @classmethod
    def of(cls, span: Span, header: Header) -> Contents:
        start, size, gap = header.start, header.size, None
        if start + size <= span.size:
            believed = header if header.end <= span.size else replace(header, end=0)
            gap = believed.gap(lambda count: span.read(start + size, count), span.finder)
        if gap is None:
            size, gap = max(0, span.end(start) - start), 0
        trailer, end = _trailer(span, header.dialect, min(start + size + gap, span.size))
        chunks = [chunk for chunk in (*header.chunks, *trailer) if KEY.match(chunk[0])]
        whole = len(chunks) == len(header.chunks) + len(trailer) and gap <= max(1, header.dialect.align - 1)
        return cls(header, size, tuple(chunks), end, () if whole else (UNREADABLE,))

    def mended(self, span: Span, field: Struct, at: int | None = None) -> Span:
        """The file as a library may see it: with the true size in the `field` that is `at` or ends the header."""
        header = self.header
        if self.size == header.size:
            return span.cut(0, self.end)
        if (size := self.size + header.dialect.counted) >> 8 * field.size:
            raise EndpointError(f"{span.name} holds more samples than its header can count")
        patch = header.start - field.size if at is None else at, field.pack(size)
        return replace(span.cut(0, self.end), patch=patch)

    def noted(self, part: Part, frame_size: int = 0) -> Part:
        """`part`, with what was wrong with the header."""
        declared, found = self.header.size, self.size
        if declared != found and not self.header.open_ended:
            fault = "was cut short" if declared > found else "was not closed by its recorder"
            unit, step = ("frames", frame_size) if frame_size else ("bytes of samples", 1)
            declared, found = declared // step, found // step
            part.faults.append(f"{fault}: its header declares {declared:,} {unit}, and all {found:,} were read")
            part.losses.missing_frames = max(0, declared - found) if frame_size else 0
        return part


def _trailer(span: Span, dialect: Dialect, at: int) -> tuple[list[Chunk], int]:
    """The chunks from `at` on, and where they end. One that is too large to keep has lost its key."""
    chunks: list[Chunk] = []
    limit = at + MAX_METADATA
    while len(chunks) < MAX_CHUNKS and len(head := span.read(at, LEAD_BYTES)) >= dialect.head.size:
        key, size = dialect.unpack(head)
        body = at + dialect.head.size
        if not any(head[: dialect.head.size]) or not 0 <= size <= span.size - body:
            break
        if key not in TAG_KEYS and span.finder.begins(head):
            break
        if key == dialect.samples and size:
            raise EndpointError(f"{span.name} contradicts itself: it has a second chunk of samples")
        chunks.append((key, span.read(body, size)) if body + size <= limit else (b"", b""))
        at = min(at + dialect.length(size), span.size)
        if size % dialect.align and span.finder.begins(span.read(body + size, LEAD_BYTES)):  # its padding is missing
            at = body + size
    return chunks, at
