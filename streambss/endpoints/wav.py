"""WAV and RF64 headers.

libsndfile believes a header that is wrong, cannot follow a long stream on a pipe, and drops most metadata.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from streambss.endpoints.base import EndpointError, Metadata, Stream
from streambss.endpoints.pcm import ENCODINGS, Encoding
from streambss.errors import SettingError

Read = Callable[[int], bytes]
"""Gives as many bytes as are asked for, and fewer only at the end."""
Chunk = tuple[bytes, bytes]

PCM, FLOAT, ALAW, ULAW, EXTENSIBLE = 1, 3, 6, 7, 0xFFFE
GUID_TAIL = bytes.fromhex("000000001000800000aa00389b71")
BY_TAG_AND_SIZE = {
    (PCM, 1): "u8",
    (PCM, 2): "s16",
    (PCM, 3): "s24",
    (PCM, 4): "s32",
    (FLOAT, 4): "f32",
    (FLOAT, 8): "f64",
    (ALAW, 1): "alaw",
    (ULAW, 1): "ulaw",
}
UNKNOWN = 0xFFFF_FFFF  # a size that is not known yet, or that stands in the ds64 chunk
PLACEHOLDERS = range(0x7FFF_0000, 0x8000_0001)  # what sox and arecord write instead
MAX_METADATA = 16 << 20
MAX_CHUNKS = 1024
LOOK_AHEAD = 9  # a pad byte and a chunk's header
# Layout, padding, and figures about the old samples: none is true of the output.
STALE = (b"fmt ", b"ds64", b"fact", b"JUNK", b"junk", b"PAD ", b"FLLR", b"PEAK", b"levl", b"MD5 ")
CHUNK_NAME = re.compile(rb"[\w ]{4}")
TRAILERS = (b"LIST", b"id3 ", b"ID3", b"TAG", b"RIFF")  # known to follow samples, whatever the sizes say
INFO = {
    "title": b"INAM",
    "artist": b"IART",
    "album": b"IPRD",
    "date": b"ICRD",
    "genre": b"IGNR",
    "comment": b"ICMT",
    "copyright": b"ICOP",
    "software": b"ISFT",
    "tracknumber": b"ITRK",
}


@dataclass(frozen=True)
class Header:
    rate: int
    channels: int
    frame_size: int
    encoding: Encoding | None
    """`None` if the samples are compressed or big-endian."""
    speakers: int
    chunks: tuple[Chunk, ...]
    start: int
    """Where the samples begin."""
    size: int
    """The bytes of samples that it declares."""
    open_ended: bool
    """`size` looks like a placeholder, from a writer that could not know it."""
    end: int
    """Where it says that the file ends."""
    order: str


def is_wav(lead: bytes) -> bool:
    return lead[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64") and lead[8:12] == b"WAVE"


def read_header(read: Read, name: str) -> Header:
    """Read up to the first sample."""
    lead = read(12)
    if not is_wav(lead):
        raise EndpointError(
            f"{name} is not WAV: for bare samples, give --rate and --format" if lead else f"{name} is empty"
        )
    order = ">" if lead[:4] == b"RIFX" else "<"
    chunks: list[Chunk] = []
    start = len(lead)
    while len(head := read(8)) == 8 and head[:4] != b"data":
        size = struct.unpack(order + "I", head[4:])[0]
        start += 8 + size + size % 2
        if start > MAX_METADATA or len(chunks) == MAX_CHUNKS:
            raise EndpointError(f"{name} is damaged, or has over {MAX_METADATA >> 20} MiB of metadata")
        chunks.append((head[:4], read(size + size % 2)[:size]))
    layout, wide = (dict(chunks).get(key, b"") for key in (b"fmt ", b"ds64"))
    if len(head) < 8 or len(layout) < 16:
        raise EndpointError(f"{name} has a WAV header that is damaged or cut short")
    tag, channels, rate, _, frame_size, _ = struct.unpack_from(order + "HHIIHH", layout)
    if not (channels and rate and frame_size):
        raise EndpointError(f"{name} has a WAV header with no channels, rate or sample size")
    speakers = 0
    if tag == EXTENSIBLE and len(layout) >= 26:
        speakers, tag = struct.unpack_from(order + "IH", layout, 20)
    end, size = struct.unpack(order + "II", lead[4:8] + head[4:])
    known = size != UNKNOWN and size not in PLACEHOLDERS
    if size == UNKNOWN and len(wide) >= 16:
        end, size = struct.unpack_from("<QQ", wide)
        known = 0 < size < 1 << 62
    whole = order == "<" and frame_size % channels == 0
    encoding = ENCODINGS.get(BY_TAG_AND_SIZE.get((tag, frame_size // channels), "")) if whole else None
    kept = tuple(chunk for chunk in chunks if chunk[0] not in STALE)
    return Header(rate, channels, frame_size, encoding, speakers, kept, start + 8, size, not known, end + 8, order)


def trailer_at(header: Header, following: bytes, room: int) -> int | None:
    """Where in `following`, the bytes after the declared samples, metadata begins. `None` if they are more samples.

    A killed recorder leaves samples there. `room` is how many bytes a chunk could take.
    """
    for pad in range(header.size % 2, -1, -1):  # some writers forget the pad byte
        head = following[pad : pad + 8]
        size = int.from_bytes(head[4:], "big" if header.order == ">" else "little")
        if not head or head.startswith(TRAILERS) or (CHUNK_NAME.match(head) and pad + 8 + size <= room):
            return pad
    return None


def read_trailer(read: Read) -> tuple[tuple[Chunk, ...], bool]:
    """The chunks after the samples, and whether that was all that the file holds."""
    data, at = read(MAX_METADATA), 0
    chunks: list[Chunk] = []
    while at + 8 <= len(data) and len(chunks) < MAX_CHUNKS:
        key, size = struct.unpack_from("<4sI", data, at)
        if not CHUNK_NAME.match(key) or key in (b"RIFF", b"data") or at + 8 + size > len(data):
            break
        chunks.append((key, data[at + 8 : at + 8 + size]))
        at += 8 + size + size % 2
    return tuple(chunk for chunk in chunks if chunk[0] not in STALE), not data[at:].strip(b"\0")


def header_for(stream: Stream, encoding: Encoding) -> Callable[[int | None], bytes]:
    """A function from a number of frames, or `None`, to the header. Its length never changes.

    Space is kept for a ds64 chunk, so that a recording turns into RF64 as it passes 4 GiB.
    """
    frame_size, bits, tag = stream.channels * encoding.size, 8 * encoding.size, FLOAT if encoding.is_float else PCM
    rate, speakers = whole_rate(stream), stream.metadata.speakers
    extensible = stream.channels > 2 or speakers
    layout = struct.pack(
        "<HHIIHH",
        EXTENSIBLE if extensible else tag,
        stream.channels,
        rate,
        min(rate * frame_size, UNKNOWN),
        frame_size,
        bits,
    )
    if extensible:
        layout += struct.pack("<HHIH", 22, bits, speakers, tag) + GUID_TAIL
    elif encoding.is_float:
        layout += bytes(2)
    fixed = b"".join(_chunk(*chunk) for chunk in ((b"fmt ", layout), *_chunks(stream.metadata)))

    def header(frames: int | None) -> bytes:
        size = (frames or 0) * frame_size
        fact = _chunk(b"fact", struct.pack("<I", min(frames or 0, UNKNOWN))) if encoding.is_float else b""
        total = 4 + 36 + len(fixed) + len(fact) + 8 + size + size % 2
        kind, spare = b"RIFF", _chunk(b"JUNK", bytes(28))
        if total >= UNKNOWN:
            kind, spare = b"RF64", _chunk(b"ds64", struct.pack("<QQQI", total, size, frames, 0))
        if frames is None or total >= UNKNOWN:
            total = size = UNKNOWN
        return struct.pack("<4sI4s", kind, total, b"WAVE") + spare + fixed + fact + struct.pack("<4sI", b"data", size)

    return header


def dropped(metadata: Metadata) -> list[str]:
    """The names of the metadata that a WAV header does not take."""
    return [*(name for name in metadata.tags if name not in INFO and not metadata.chunks), *metadata.unread]


def whole_rate(stream: Stream) -> int:
    if stream.rate != int(stream.rate):
        raise SettingError(f"a sound file cannot hold a rate of {stream.rate:g} Hz: write .npy or .raw")
    return int(stream.rate)


def _chunks(metadata: Metadata) -> tuple[Chunk, ...]:
    info = [_chunk(INFO[name], text.encode() + b"\0") for name, text in metadata.tags.items() if name in INFO]
    return metadata.chunks or (((b"LIST", b"INFO" + b"".join(info)),) if info else ())


def _chunk(key: bytes, body: bytes) -> bytes:
    return struct.pack("<4sI", key, len(body)) + body + bytes(len(body) % 2)
