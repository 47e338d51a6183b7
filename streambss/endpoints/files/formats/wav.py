"""WAV, with its 64-bit forms RF64 and BW64."""

from dataclasses import replace
from struct import Struct

from streambss.endpoints.address import Address
from streambss.endpoints.base import Stream, file_encoding
from streambss.endpoints.files import libav, libsndfile, loudness, riff
from streambss.endpoints.files.chunks import Contents, Header
from streambss.endpoints.files.format import BarePart, Format, Part
from streambss.endpoints.files.sink import BareFile
from streambss.endpoints.files.span import Span
from streambss.endpoints.setup import Setup

MPEG_TAGS = (0x50, 0x55)
WIDE = {".rf64": b"RF64", ".bw64": b"BW64"}


def read(span: Span, setup: Setup) -> Part:
    with span.open() as file:
        return part_of(span, riff.read_header(file.read, span.name))


def part_of(span: Span, header: Header) -> Part:
    layout, contents = riff.Layout.of(header), Contents.of(span, header)
    metadata = layout.metadata(contents.chunks, header.dialect).lacking(*contents.unread)
    samples = span.cut(header.start, header.start + contents.size)
    if layout.encoding:
        stream = Stream(layout.rate, layout.channels, layout.encoding, metadata=metadata)
        return contents.noted(BarePart(samples, stream, contents.end), stream.frame_size)
    part: Part
    if layout.tag in MPEG_TAGS:
        part = libav.Reader(samples, contents.end, "mp3")
    else:
        head = header.dialect.head.format
        mended = contents.mended(span, Struct(head[0] + head[-1]))
        part = libsndfile.Reader(mended.cut(0, header.start + contents.size), contents.end, metadata)
    part.stream = replace(part.stream, metadata=metadata)
    return contents.noted(part)


class Writer(BareFile):
    """Loudness figures are left out until the samples are known to be the ones that were measured."""

    align = 2

    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        encoding, metadata = file_encoding(setup, stream), loudness.blanked(stream.metadata)
        self._wide = WIDE.get(address.suffix)
        header = riff.header_for(replace(stream, metadata=metadata), encoding, self._wide)
        super().__init__(address, setup, stream, encoding, header)
        self.notes = riff.dropped(metadata)

    def finish(self) -> None:
        if self.unchanged:
            self._header = riff.header_for(self._stream, self.encoding, self._wide)
            self.notes = riff.dropped(self._stream.metadata)
            self.start()
        super().finish()


FORMAT = Format(
    name="WAV",
    read=read,
    signatures=(riff.SIGNATURE,),
    writers=dict.fromkeys((".wav", ".wave", ".wavex", ".bwf", ".amb", *WIDE), Writer),
    records=True,
)
