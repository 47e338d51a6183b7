"""Ogg, with Vorbis, Opus, FLAC or Speex in it. Each link of a chained file is a part."""

import numpy as np
lazy from av import AudioFrame, AudioStream

from streambss.endpoints.address import Address
from streambss.endpoints.base import SPEAKERS, Stream
from streambss.endpoints.files import libav, libsndfile, speakers
from streambss.endpoints.files.format import Format
from streambss.endpoints.files.span import Signature, Span
from streambss.endpoints.pcm import lossy
from streambss.endpoints.setup import Setup
from streambss.numerics import Samples

PAGE_HEAD, FIRST, LAST = 27, 2, 4  # RFC 3533
MAX_VORBIS_RATE = 200_000  # past it, libsndfile 1.2.2 crashes
# By the number of channels, in Vorbis (its specification, 4.3.9) and in Opus.
ORDERS = {
    3: "FL FC FR",
    4: "FL FR BL BR",
    5: "FL FC FR BL BR",
    6: "FL FC FR BL BR LFE",
    7: "FL FC FR SL SR BC LFE",
    8: "FL FC FR SL SR BL BR LFE",
}


class Reader(libav.Reader):
    def __init__(self, span: Span, setup: Setup) -> None:
        last_page, stated = _pages(span)
        end = span.end(last_page + 1, stated)
        super().__init__(span.cut(0, end), end, "ogg")
        if end != stated:
            self.faults.append("is damaged or was cut short: all that it holds was read")

    def _exact_length(self, track: AudioStream, tags: dict[str, str]) -> int | None:
        """Vorbis is cut here, since FFmpeg 9.1 takes 128 frames too many off some files and none off others."""
        if track.codec_context.name != "vorbis":
            return None
        self._options = {"flags2": "+skip_manual"}
        return track.duration

    def _delay(self, first: AudioFrame) -> int:
        """The first packet of Vorbis only primes the decoder, and times before 0 are not played."""
        return max(first.samples, -(first.pts or 0)) if self._options else 0


def _pages(span: Span) -> tuple[int, int | None]:
    """Follow the pages of one link: where the last begins, and where it ends if it closes the link."""
    last = at = 0
    flags = FIRST
    with span.open() as file:
        while len(head := file.read(PAGE_HEAD + 255)) >= PAGE_HEAD and head.startswith(b"OggS"):
            if head[5] & FIRST and not flags & FIRST:
                break
            flags, last = head[5], at
            at = file.seek(at + PAGE_HEAD + head[26] + sum(head[PAGE_HEAD : PAGE_HEAD + head[26]]))
    return last, at if flags & LAST else None


class Vorbis(libsndfile.Writer):
    kind, codec, compression, tags_kept = "OGG", lossy("vorbis", "VORBIS"), 0.2, libsndfile.ALL_TAGS

    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        if stream.rate > MAX_VORBIS_RATE:
            raise self._cannot_hold(stream)
        self._mask, order = speakers.sort(ORDERS.get(stream.channels, "").split())
        self._order = np.argsort(order)  # libsndfile writes the channels as they come
        super().__init__(address, setup, stream)

    def write(self, block: Samples) -> None:
        super().write(block.take(self._order, 1) if self._mask else block)

    def _layout_kept(self) -> list[str]:
        return [SPEAKERS] if self._mask == self._stream.metadata.speakers else []


class Opus(Vorbis):
    codec, compression, may_be_empty = lossy("opus", "OPUS"), 0.5, False


FORMAT = Format(
    name="Ogg",
    read=Reader,
    signatures=(Signature(b"OggS\0\2", rb"\0{8}"),),
    writers={".ogg": Vorbis, ".oga": Vorbis, ".opus": Opus},
    also_named=(".spx",),
    lossy=True,
)
