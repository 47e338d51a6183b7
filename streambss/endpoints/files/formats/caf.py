"""Apple's Core Audio Format."""

from dataclasses import replace
from struct import Struct

from streambss.endpoints.bare import write_all
from streambss.endpoints.base import Metadata, chunk_name
from streambss.endpoints.files import coreaudio, libav, libsndfile
from streambss.endpoints.files.chunks import Contents, Dialect, Header
from streambss.endpoints.files.format import Format, Part
from streambss.endpoints.files.span import Signature, Span
from streambss.endpoints.setup import Setup

DIALECT = Dialect(Struct(">4sq"), 1)
SIZE = Struct(">q")
FIRST_CHUNK = 8
UNDERSTOOD = (b"desc", b"free", b"peak", b"kuki", b"pakt", b"chan", b"info")
LIBSNDFILE_CODECS = (b"lpcm", b"ulaw", b"alaw", b"alac")


def read(span: Span, setup: Setup) -> Part:
    with span.open() as file:
        file.seek(FIRST_CHUNK)
        header = Header.read(DIALECT, file.read, FIRST_CHUNK, span.name)
    contents = Contents.of(span, replace(header, open_ended=not header.size))  # a size of -1 means "to the end"
    chunks, mended = dict(contents.chunks), contents.mended(span, SIZE)
    if chunks.get(b"desc", b"")[8:12] not in LIBSNDFILE_CODECS:
        return contents.noted(libav.Reader(mended, contents.end, "caf"))
    keys = [key.decode(errors="replace") for key in chunks.get(b"info", b"")[4:].split(b"\0")[:-1:2]]
    unread = [chunk_name(key) for key in chunks if key not in UNDERSTOOD]
    unread += [key for key in keys if key and key not in libsndfile.ALL_TAGS]
    metadata = Metadata().lacking(*unread, *contents.unread)
    return contents.noted(coreaudio.read(mended, contents.end, metadata, chunks.get(b"chan", b""), "caf"))


class Writer(libsndfile.Writer):
    kind, tags_kept = "CAF", libsndfile.ALL_TAGS

    def _layout_kept(self) -> list[str]:
        return list(coreaudio.layout_for(self._stream))

    def _append(self, end: int) -> None:
        for layout in coreaudio.layout_for(self._stream).values():
            padding = self._frames * self._stream.channels * self.encoding.size % 2  # libsndfile's; CAF has none
            self._file.seek(end - padding)
            write_all(self._file, DIALECT.pack(b"chan", layout))


FORMAT = Format(name="CAF", read=read, signatures=(Signature(b"caff\0\1\0\0desc"),), writers={".caf": Writer})
