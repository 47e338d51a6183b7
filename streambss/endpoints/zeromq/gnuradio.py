"""The header that GNU Radio's ZeroMQ blocks put before the samples when `pass_tags` is on."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from streambss.endpoints.base import Tag

HEADER = struct.Struct("<3sQQ")  # the mark, the offset of the first item, the number of tags
MARK = b"\xf0\x5f\x01"  # 0x5FF0, version 1
OFFSET = struct.Struct("<Q")
SMALLEST_TAG = OFFSET.size + 3

# The types of a serialised PMT, which is big-endian.
SYMBOL, UNIFORM_VECTOR = 0x02, 0x0A
PAIRS, SEQUENCES = (0x07, 0x09), (0x08, 0x0C)  # pair and dict; vector and tuple
FIXED_SIZES = {0x00: 0, 0x01: 0, 0x03: 4, 0x04: 8, 0x05: 16, 0x06: 0, 0x0B: 8, 0x0D: 8}
ELEMENT_SIZES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)


class Tagged(NamedTuple):
    offset: int
    """The sender's count of the first frame."""
    tags: list[Tag]
    """Counted from that frame."""
    start: int
    """Where the samples begin."""


def read_message(parts: Sequence[bytes], frame_size: int) -> tuple[Tagged | None, bytes]:
    """The header, if there is one, and the samples. Raises `ValueError` if the message is torn.

    After a header, every part is samples, as GNU Radio reads it. Without one, several parts might as well be
    a channel each, or a description and then the samples.
    """
    if len(parts) > 1:
        parts = [part for part in parts if part] or [b""]
    if header := read_header(samples := parts[0], frame_size):
        samples = b"".join([samples[header.start :], *parts[1:]])
    elif len(parts) > 1:
        raise ValueError("several parts, and no header")
    if len(samples) % frame_size:
        raise ValueError("a part of a frame")
    return header, samples


def read_header(message: bytes, frame_size: int) -> Tagged | None:
    """The header of `message`, or `None` if it holds bare samples. Raises `ValueError` if the header is damaged.

    Samples may begin with the mark by chance, but then the count of tags is absurd or no whole frames follow.
    """
    if not message.startswith(MARK) or len(message) < HEADER.size:
        return None
    _, offset, count = HEADER.unpack_from(message)
    at, tags = HEADER.size, []
    if count > len(message) // SMALLEST_TAG or (not count and (len(message) - at) % frame_size):
        return None
    try:
        for _ in range(count):
            end = _skip(message, at + OFFSET.size, 3)
            tags.append(Tag(OFFSET.unpack_from(message, at)[0] - offset, message[at + OFFSET.size : end]))
            at = end
    except LookupError, struct.error:
        raise ValueError("a damaged tag") from None
    if at > len(message):
        raise ValueError("a tag that is cut short")
    return Tagged(offset, tags, at)


def header(offset: int, tags: Sequence[Tag]) -> bytes:
    return HEADER.pack(MARK, offset, len(tags)) + b"".join(OFFSET.pack(tag.frame) + tag.body for tag in tags)


def _skip(data: bytes, at: int, values: int) -> int:
    """Where `values` PMTs that begin at `at` end. Nothing gives their length, so each must be walked."""
    while values:
        kind, at, values = data[at], at + 1, values - 1
        if kind in PAIRS:
            values += 2
        elif kind in SEQUENCES:
            values, at = values + struct.unpack_from(">I", data, at)[0], at + 4
        elif kind == SYMBOL:
            at += 2 + struct.unpack_from(">H", data, at)[0]
        elif kind == UNIFORM_VECTOR:
            element, length, padding = struct.unpack_from(">BIB", data, at)
            at += 6 + padding + length * ELEMENT_SIZES[element]
        else:
            at += FIXED_SIZES[kind]
    return at
