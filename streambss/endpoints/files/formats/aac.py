"""AAC as a stream of ADTS frames."""

import re

from streambss.endpoints.files import libav, tags
from streambss.endpoints.files.format import Format, Part
from streambss.endpoints.files.span import Span
from streambss.endpoints.setup import Setup

SYNC = rb"\xff[\xf0\xf1\xf8\xf9]"


def read(span: Span, setup: Setup) -> Part:
    """Broadcasts have tags between their frames. Those do not end the part, since each frame overlaps the next."""
    end = span.end(1)
    while (after := tags.skipped(span.cut(end))).tag_bytes and re.match(SYNC, after.read(0, 2)):
        end = after.start - span.start + after.end(1)
    return libav.Reader(*tags.around(span, end), "aac")


FORMAT = Format(
    name="AAC",
    read=read,
    lead=rb"(" + SYNC + rb".)(?:.{4,4096}?\1){3}",  # four frames of one kind
    also_named=(".aac", ".adts"),
    tagged=True,
    lossy=True,
)
