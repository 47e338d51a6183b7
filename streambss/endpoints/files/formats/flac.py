"""FLAC, through PyAV, which also reads its tags, cover art, cue sheet and channel mask.

Two things are done here, since PyAV 19 was tried and does neither: it says nothing of application blocks, and its
muxer renames COMMENT to DESCRIPTION, which libsndfile does not read. So the few bytes of the header are our own.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace

lazy import av
lazy from av import AudioFrame

from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained, write_all
from streambss.endpoints.base import PLAIN_SPEAKERS, SPEAKERS, Stream
from streambss.endpoints.files import libav
from streambss.endpoints.files.chunks import MAX_CHUNKS
from streambss.endpoints.files.format import Format
from streambss.endpoints.files.sink import PartialFile, chosen
from streambss.endpoints.files.span import ID3V1_BYTES, Signature, Span
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError
from streambss.numerics import Samples

# RFC 9639.
STREAMINFO, APPLICATION, COMMENTS, LAST = 0, 2, 4, 0x80
STREAMINFO_AT, LARGEST_FRAME = 8, slice(15, 18)
LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0(side)", "5.1(side)", "6.1", "7.1")
MAX_RATE = (1 << 20) - 1
MAX_BLOCK_BYTES = (1 << 24) - 1
KEY = re.compile(r"[ -<>-}]+")


class Reader(libav.Reader):
    def __init__(self, span: Span, setup: Setup) -> None:
        kinds, body = [STREAMINFO], 4
        while not kinds[-1] & LAST and len(kinds) < MAX_CHUNKS and len(head := span.read(body, 4)) == 4:
            kinds.append(head[0])
            body += 4 + int.from_bytes(head[1:], "big")
        end = span.end(body)
        super().__init__(span.cut(0, end), end, "flac", slack=0)
        self._options = {"err_detect": "crccheck+explode"}  # or a damaged frame is played as noise
        self._largest = int.from_bytes(span.read(0, LARGEST_FRAME.stop)[LARGEST_FRAME], "big")
        if {APPLICATION, APPLICATION | LAST}.intersection(kinds):
            self.stream = replace(self.stream, metadata=self.stream.metadata.lacking("application data"))

    def blocks(self) -> Iterator[Samples]:
        yield from super().blocks()
        if self._largest and self._last_packet and self.size - self._last_packet > self._largest + ID3V1_BYTES:
            self.faults.append("goes on after its last frame in no known format, which was not read")


class Writer(PartialFile):
    may_be_empty = False  # a length of 0 means that it is unknown

    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        self.encoding, rate = chosen(("s16", "s24"), "FLAC", setup, stream), stream.whole_rate
        if stream.channels > len(LAYOUTS) or rate > MAX_RATE:
            raise SettingError(f"FLAC cannot hold {stream.channels} channels at {rate} Hz: write .wav")
        self._format, self._layout = "s16" if self.encoding.bits == 16 else "s32", LAYOUTS[stream.channels - 1]
        self._codec = codec = av.CodecContext.create("flac", "w")
        codec.sample_rate, codec.layout, codec.format = rate, self._layout, self._format
        codec.bits_per_raw_sample = self.encoding.bits
        codec.open()
        tags = {name: text for name, text in stream.metadata.tags.items() if KEY.fullmatch(name)}
        if stream.metadata.ambisonic or stream.metadata.speakers not in PLAIN_SPEAKERS:
            tags[libav.MASK_TAG] = f"0x{stream.metadata.speakers:04X}"  # 0 says that they feed no loudspeakers
        self._header = b"fLaC" + _block(STREAMINFO, codec.extradata or b"") + _block(COMMENTS | LAST, _comments(tags))
        super().__init__(address, setup, stream)
        self.notes += stream.metadata.dropped([*tags, SPEAKERS])

    def start(self) -> None:
        with explained(f"write {self.name}"):
            write_all(self._file, self._header)

    def write(self, block: Samples) -> None:
        self._frames += len(block)
        if len(block):
            codes = self.encoding.codes(block).reshape(1, -1)
            codes = codes.astype("i2") if self._format == "s16" else codes << 8
            frame = av.AudioFrame.from_ndarray(codes, self._format, self._layout)
            frame.rate = self._codec.sample_rate
            self._encode(frame)

    def finish(self) -> None:
        self._encode(None)
        super().finish()

    def _encode(self, frame: AudioFrame | None) -> None:
        """The encoder's last packet brings the STREAMINFO block, now with the length and the MD5 sum."""
        packets = self._codec.encode(frame)
        with explained(f"write {self.name}"):
            write_all(self._file, b"".join(map(bytes, packets)))
            if packets and packets[-1].has_sidedata("new_extradata"):
                self._file.seek(STREAMINFO_AT)
                write_all(self._file, bytes(packets[-1].get_sidedata("new_extradata")))


def _block(kind: int, body: bytes) -> bytes:
    if len(body) > MAX_BLOCK_BYTES:
        raise SettingError("FLAC cannot hold over 16 MiB of tags: write .wav")
    return bytes([kind]) + len(body).to_bytes(3, "big") + body


def _comments(tags: dict[str, str]) -> bytes:
    def counted(text: str) -> bytes:
        data = text.encode()
        return struct.pack("<I", len(data)) + data

    fields = [counted(f"{name.upper()}={text}") for name, text in tags.items()]
    return counted("streambss") + struct.pack("<I", len(fields)) + b"".join(fields)


FORMAT = Format(
    name="FLAC", read=Reader, signatures=(Signature(b"fLaC", rb"[\0\x80]\0\0\x22"),), writers={".flac": Writer}
)
