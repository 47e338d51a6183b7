"""MPEG audio: a stream of frames, of which the first may be a Xing header with the length, delay and padding."""

import re

from streambss.endpoints.files import libav, libsndfile, tags
from streambss.endpoints.files.format import CUT_SHORT, Format, Part
from streambss.endpoints.files.span import AFTER_MARK, ID3V1_BYTES, LEAD_BYTES, Signature, Span
from streambss.endpoints.pcm import lossy
from streambss.endpoints.setup import Setup

SYNC = rb"\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]"  # layers II and III
XING = tuple(Signature(mark, rb"\0\0\0[\1-\x0f]", SYNC + rb".{4}\0{7,32}") for mark in (b"Xing", b"Info"))
STATED_BYTES = re.compile(SYNC + rb".{4}\0{7,32}(?:Xing|Info)\0\0\0[\3\7\x0b\x0f]....(....)", re.DOTALL)


def read(span: Span, setup: Setup) -> Part:
    found = STATED_BYTES.match(span.read(0, AFTER_MARK))
    stated = int.from_bytes(found[1], "big") if found else 0
    # Programs that cut or add frames leave the figure as it was, so it counts only where something begins.
    believed = stated and (stated == span.size or span.finder.begins(span.read(stated, LEAD_BYTES)))
    end = stated if believed else span.end(AFTER_MARK // 2)
    part = libav.Reader(*tags.around(span, end), "mp3", slack=1152)  # some count the header as a frame
    if end < stated - span.tag_bytes - ID3V1_BYTES:  # some encoders count the tags
        part.faults.append(CUT_SHORT)
    return part


class Writer(libsndfile.Writer):
    kind, codec, compression = "MP3", lossy("mp3", "MPEG_LAYER_III"), 0.0
    may_be_empty = False
    tags_kept = ("title", "artist", "comment", "date", "album", "tracknumber", "genre")


FORMAT = Format(
    name="MP3",
    read=read,
    signatures=XING,
    lead=rb"(" + SYNC + rb")[\x10-\xef](?:.{20,1728}?\1[\x10-\xef]){4}",  # five frames of one kind
    writers={".mp3": Writer},
    also_named=(".mp2", ".mp1"),
    tagged=True,
    lossy=True,
)
