"""AIFF and AIFF-C."""

from dataclasses import replace
from struct import Struct

from streambss.endpoints.bare import write_all
from streambss.endpoints.base import Metadata, chunk_name
from streambss.endpoints.files import coreaudio, libsndfile
from streambss.endpoints.files.chunks import Contents, Dialect, Header
from streambss.endpoints.files.format import Format, Part
from streambss.endpoints.files.span import Signature, Span
from streambss.endpoints.setup import Setup

DIALECT = Dialect(Struct(">4sI"), 2, samples=b"SSND")
SIZE = Struct(">I")
FIRST_CHUNK = 12
UNDERSTOOD = (b"COMM", b"FVER", b"PEAK", b"FLLR", b"CHAN", b"NAME", b"AUTH", b"(c) ", b"ANNO")
PREAMBLE = 8  # bytes of the chunk of samples, before them


def read(span: Span, setup: Setup) -> Part:
    with span.open() as file:
        lead = file.read(FIRST_CHUNK)
        header = Header.read(DIALECT, file.read, FIRST_CHUNK, span.name)
    end = DIALECT.unpack(lead)[1] + 8 if header.size > PREAMBLE else 0
    contents = Contents.of(span, replace(header, end=end))
    unread = [chunk_name(key) for key, _ in contents.chunks if key not in UNDERSTOOD]
    metadata, layout = Metadata().lacking(*unread, *contents.unread), dict(contents.chunks).get(b"CHAN", b"")
    return contents.noted(coreaudio.read(contents.mended(span, SIZE), contents.end, metadata, layout, "aiff"))


class Writer(libsndfile.Writer):
    kind, limited = "AIFF", True
    tags_kept = ("title", "copyright", "software", "artist", "comment")

    def _layout_kept(self) -> list[str]:
        return list(coreaudio.layout_for(self._stream))

    def _append(self, end: int) -> None:
        for layout in coreaudio.layout_for(self._stream).values():
            chunk = DIALECT.pack(b"CHAN", layout)
            self._file.seek(end)
            write_all(self._file, chunk)
            self._file.seek(4)
            write_all(self._file, SIZE.pack(end + len(chunk) - 8))


FORMAT = Format(
    name="AIFF",
    read=read,
    signatures=(Signature(b"FORM", rb"....AIF[FC]"),),
    writers=dict.fromkeys((".aiff", ".aif", ".aifc"), Writer),
)
