"""Sony Wave64: WAV with GUIDs for keys. libsndfile takes its extensible floats for integers, so it is read as WAV."""

from dataclasses import replace
from struct import Struct

from streambss.endpoints.files import libsndfile
from streambss.endpoints.files.chunks import Dialect, Header
from streambss.endpoints.files.format import Format, Part
from streambss.endpoints.files.formats import wav
from streambss.endpoints.files.span import Signature, Span
from streambss.endpoints.setup import Setup

DIALECT = Dialect(Struct("<4s12xQ"), 8, counted=24)
FIRST_CHUNK = 40


def read(span: Span, setup: Setup) -> Part:
    with span.open() as file:
        lead = file.read(FIRST_CHUNK)
        header = Header.read(DIALECT, file.read, FIRST_CHUNK, span.name)
    end = int.from_bytes(lead[16:24], "little")
    return wav.part_of(span, replace(header, end=end, open_ended=header.size >= 1 << 62))


class Writer(libsndfile.Writer):
    kind = "W64"


FORMAT = Format(
    name="Wave64",
    read=read,
    signatures=(Signature(b"riff" + bytes.fromhex("2e91cf11a5d628db04c10000")),),
    writers={".w64": Writer},
)
