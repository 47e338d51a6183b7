"""Apple's chunk for the layout of channels, which AIFF and CAF share. libsndfile knows too few of its layouts."""

from dataclasses import replace
from struct import Struct

from streambss.endpoints.base import AMBISONIC, PLAIN_SPEAKERS, SPEAKERS, Metadata, Stream
from streambss.endpoints.files import libav, libsndfile
from streambss.endpoints.files.span import Span

LAYOUT = Struct(">III")  # a tag, a mask like WAV's, and the number of descriptions that follow
BY_MASK, MONO, STEREO, B_FORMAT = 1 << 16, 100 << 16 | 1, 101 << 16 | 2, 107 << 16 | 4


def read(file: Span, size: int, metadata: Metadata, layout: bytes, demuxer: str) -> libsndfile.Reader:
    """The recording in `file`, whose chunk holds `layout`."""
    tag, mask, _ = LAYOUT.unpack_from(layout) if len(layout) >= LAYOUT.size else (MONO, 0, 0)
    order = None
    if tag not in (BY_MASK, MONO, STEREO, B_FORMAT):
        with libav.opened(file, demuxer) as (_, track):
            mask, order = libav.layout_of(track.codec_context)
            if not mask and track.codec_context.channels > 2:
                metadata = metadata.lacking("the layout of the channels")
    elif tag != BY_MASK:
        mask = 0
    return libsndfile.Reader(file, size, replace(metadata, speakers=mask, ambisonic=tag == B_FORMAT), order)


def layout_for(stream: Stream) -> dict[str, bytes]:
    """The chunk's body, if it has something to say, under the name of what that is."""
    metadata = stream.metadata
    if metadata.ambisonic:
        return {AMBISONIC: LAYOUT.pack(B_FORMAT, 0, 0)} if stream.channels == 4 else {}
    if metadata.speakers not in PLAIN_SPEAKERS and metadata.speakers.bit_count() == stream.channels:
        return {SPEAKERS: LAYOUT.pack(BY_MASK, metadata.speakers, 0)}
    return {}
