"""Sun and NeXT audio."""

from struct import Struct

from streambss.endpoints.base import Metadata
from streambss.endpoints.files import libsndfile, riff
from streambss.endpoints.files.chunks import Contents, Header
from streambss.endpoints.files.format import Format, Part
from streambss.endpoints.files.span import Signature, Span
from streambss.endpoints.setup import Setup

START_AT, SIZE_AT, ANNOTATION_AT = 4, 8, 24


def read(span: Span, setup: Setup) -> Part:
    lead = span.read(0, ANNOTATION_AT + 1)
    field = Struct(">I" if lead.startswith(b".snd") else "<I")
    start, size = (field.unpack_from(lead, at)[0] for at in (START_AT, SIZE_AT))
    contents = Contents.of(span, Header(riff.BIG, span.name, (), start, size, open_ended=size == riff.UNKNOWN))
    metadata = Metadata(unread=("the annotation",) if start > ANNOTATION_AT and any(lead[ANNOTATION_AT:]) else ())
    return contents.noted(libsndfile.Reader(contents.mended(span, field, SIZE_AT), contents.end, metadata))


class Writer(libsndfile.Writer):
    kind, limited = "AU", True


FORMAT = Format(
    name="AU",
    read=read,
    signatures=(Signature(b".snd", rb"\0\0.{6}\0\0\0[\1-\x1b]"), Signature(b"dns.", rb"..\0\0....[\1-\x1b]\0\0\0")),
    writers=dict.fromkeys((".au", ".snd"), Writer),
)
