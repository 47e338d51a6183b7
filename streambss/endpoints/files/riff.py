"""The headers of WAV, RF64 and BW64, in files and on pipes.

libsndfile cannot follow a long stream on a pipe, does not know BW64, and drops most metadata.
"""

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from struct import Struct

import numpy as np

from streambss.endpoints.base import AMBISONIC, SPEAKERS, EndpointError, Metadata, Stream, chunk_name
from streambss.endpoints.files.chunks import Chunk, Dialect, Header, Read
from streambss.endpoints.files.span import Signature
from streambss.endpoints.pcm import ENCODINGS, Bytes, Encoding
from streambss.numerics import Samples

LITTLE, BIG = Dialect(Struct("<4sI"), 2), Dialect(Struct(">4sI"), 2)
SIGNATURE = Signature(b"WAVE", before=rb"(?:RIF[FX]|RF64|BW64)....")
PCM, FLOAT, ALAW, ULAW, EXTENSIBLE = 1, 3, 6, 7, 0xFFFE
PLAIN_GUID = bytes.fromhex("000000001000800000aa00389b71")  # each after the two bytes of a tag
AMBISONIC_GUID = bytes.fromhex("00002107d3118644c8c1ca000000")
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
# Layout, padding, and figures about the old samples: none is true of the output.
STALE = (b"fmt ", b"ds64", b"fact", b"JUNK", b"junk", b"PAD ", b"FLLR", b"PEAK", b"levl", b"MD5 ")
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


class LowAligned(Encoding):
    """24 bits in the low bytes of four, as `arecord -f S24_LE` writes them."""

    def decode(self, data: Bytes, channels: int) -> Samples:
        codes = np.frombuffer(data, "<i4")
        if not np.isin(codes >> 24, (0, -1)).all():
            raise OSError("its header says 24 bits in 4 bytes, which its samples contradict")
        samples: Samples = np.multiply(codes << 8, 2.0**-31, dtype=np.float32)
        return samples.reshape(-1, channels)


@dataclass(frozen=True)
class Layout:
    """The fmt chunk."""

    tag: int
    rate: int
    channels: int
    encoding: Encoding | None
    """`None` if the samples are compressed or big-endian."""
    speakers: int
    ambisonic: bool

    @classmethod
    def of(cls, header: Header) -> Layout:
        body, order, name = dict(header.chunks).get(b"fmt ", b""), header.dialect.head.format[0], header.name
        if len(body) < 16:
            raise EndpointError(f"{name} has a header that is damaged or cut short")
        tag, channels, rate, byte_rate, frame_size, bits = struct.unpack_from(order + "HHIIHH", body)
        if not (channels and rate):
            raise EndpointError(f"{name} has a header with no channels or no rate")
        speakers, guid = 0, PLAIN_GUID
        if tag == EXTENSIBLE and len(body) >= 26:
            (speakers, tag), guid = struct.unpack_from(order + "IH", body, 20), body[26:40]
        encoding: Encoding | None = None
        if tag in (PCM, FLOAT, ALAW, ULAW):
            size = -(-bits // 8)
            if (tag, bits, frame_size) == (PCM, 24, 4 * channels):
                encoding = LowAligned("s24", "PCM_24", 4, 24)
            elif frame_size == channels * size or byte_rate == rate * channels * size:  # two of the three agree
                encoding = ENCODINGS.get(BY_TAG_AND_SIZE.get((tag, size), ""))
            else:
                raise EndpointError(
                    f"{name} contradicts itself: {channels} channel(s) of {bits} bits"
                    f" do not fit a block alignment of {frame_size} bytes"
                )
        return cls(tag, rate, channels, encoding if order == "<" else None, speakers, guid == AMBISONIC_GUID)

    def metadata(self, chunks: Sequence[Chunk], dialect: Dialect = LITTLE) -> Metadata:
        """Only chunks of WAV's own dialect can be carried over."""
        kept = tuple(chunk for chunk in chunks if chunk[0] not in STALE)
        lists = [body for key, body in kept if key == b"LIST" and body.startswith(b"INFO")]
        tags = {name: text for body in lists for name, text in _tags(body, dialect).items()}
        metadata = Metadata(tags, kept, self.speakers, self.ambisonic)
        if dialect is LITTLE:
            return metadata
        return replace(metadata, chunks=()).lacking(*(chunk_name(key) for key, body in kept if body not in lists))


def is_wav(lead: bytes) -> bool:
    return re.match(SIGNATURE.pattern, lead, re.DOTALL) is not None


def read_header(read: Read, name: str) -> Header:
    """Read up to the first sample."""
    lead = read(12)
    if not is_wav(lead):
        raise EndpointError(
            f"{name} is not WAV: for bare samples, give --rate and --format" if lead else f"{name} is empty"
        )
    dialect = BIG if lead.startswith(b"RIFX") else LITTLE
    header = Header.read(dialect, read, len(lead), name)
    end, size, wide = dialect.unpack(lead)[1], header.size, dict(header.chunks).get(b"ds64", b"")
    known = [number != UNKNOWN and number not in PLACEHOLDERS for number in (end, size)]
    if size == UNKNOWN and len(wide) >= 16:
        end, size = struct.unpack_from("<QQ", wide)
        known = [0 < number < 1 << 62 for number in (end, size)]
    return replace(header, size=size, end=end + 8 if known[0] else 0, open_ended=not known[1])


def header_for(stream: Stream, encoding: Encoding, wide: bytes | None = None) -> Callable[[int | None], bytes]:
    """A function from a number of frames, or `None`, to the header. Its length never changes.

    Space is kept for a ds64 chunk, so that a recording turns into RF64 as it passes 4 GiB. With `wide` it is
    RF64 or BW64 from the start.
    """
    frame_size, bits, tag = stream.channels * encoding.size, 8 * encoding.size, FLOAT if encoding.is_float else PCM
    rate, metadata = stream.whole_rate, stream.metadata
    extensible = stream.channels > 2 or metadata.speakers or metadata.ambisonic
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
        layout += struct.pack("<HHIH", 22, bits, metadata.speakers, tag)
        layout += AMBISONIC_GUID if metadata.ambisonic else PLAIN_GUID
    elif encoding.is_float:
        layout += bytes(2)
    fixed = b"".join(LITTLE.pack(*chunk) for chunk in ((b"fmt ", layout), *_chunks(metadata)))

    def header(frames: int | None) -> bytes:
        size = (frames or 0) * frame_size
        fact = LITTLE.pack(b"fact", struct.pack("<I", min(frames or 0, UNKNOWN))) if encoding.is_float else b""
        total = 4 + 36 + len(fixed) + len(fact) + 8 + size + size % 2
        kind, spare = b"RIFF", LITTLE.pack(b"JUNK", bytes(28))
        if wide or total >= UNKNOWN:
            kind, spare = wide or b"RF64", LITTLE.pack(b"ds64", struct.pack("<QQQI", total, size, frames, 0))
        if frames is None or kind != b"RIFF":
            total = size = UNKNOWN
        return struct.pack("<4sI4s", kind, total, b"WAVE") + spare + fixed + fact + struct.pack("<4sI", b"data", size)

    return header


def dropped(metadata: Metadata) -> list[str]:
    """The note on the metadata that a WAV header does not take."""
    return metadata.dropped([*INFO, *(chunk_name(key) for key, _ in metadata.chunks), SPEAKERS, AMBISONIC])


def _tags(info: bytes, dialect: Dialect) -> dict[str, str]:
    texts, at = {}, 4
    while at + dialect.head.size <= len(info):
        key, size = dialect.unpack(info[at : at + dialect.head.size])
        body = at + dialect.head.size
        texts[key] = info[body : body + size].partition(b"\0")[0].decode(errors="replace")
        at += dialect.length(max(0, size))
    return {name: texts[key] for name, key in INFO.items() if texts.get(key)}


def _chunks(metadata: Metadata) -> tuple[Chunk, ...]:
    texts = {INFO[name]: text.encode() for name, text in metadata.tags.items() if name in INFO}
    info = b"".join(LITTLE.pack(key, text + b"\0") for key, text in texts.items())
    return metadata.chunks or (((b"LIST", b"INFO" + info),) if info else ())
