"""The other formats that libsndfile knows. It is also asked about any file that no format claims."""

from streambss.endpoints.address import Address
from streambss.endpoints.base import EndpointError, Metadata, Stream
from streambss.endpoints.files import libav, libsndfile
from streambss.endpoints.files.format import Format, Part
from streambss.endpoints.files.span import LEAD_BYTES, Signature, Span
from streambss.endpoints.setup import Setup

KINDS = ("AVR", "HTK", "IRCAM", "MAT4", "MAT5", "MPC2K", "NIST", "PAF", "PVF", "SVX", "VOC")
VOC = Signature(b"Creative Voice File")
SIGNATURES = (
    Signature(b"NIST_1A\n"),
    VOC,
    Signature(b"FORM", rb"....(?:8SVX|16SV)"),
    Signature(b"2BIT", rb".{8}(?:\0\0|\xff\xff)\0[\x08\x10]"),
    Signature(b" paf\0\0\0\0"),
    Signature(b"fap \0\0\0\0"),
    Signature(b"PVF1\n", rb"\d+ \d"),
    Signature(b"ALawSoundFile"),
    Signature(b"Extended Instrument:"),
    *(Signature(b"d\xa3" + bytes([machine, 0]), rb"....(?:[\1-@]\0\0\0|\0\0\0[\1-@])") for machine in range(1, 5)),
)
OPENING = 32  # bytes


def read(span: Span, setup: Setup) -> Part:
    end = span.end(OPENING)
    if span.read(0, OPENING).startswith(VOC.mark):  # libsndfile plays the heads of its blocks as samples
        return libav.Reader(span.cut(0, end), end, "voc")
    part = libsndfile.Reader(span.cut(0, end), end, Metadata(unread=("any markers and uncommon tags",)))
    if not span.finder.begins(span.read(0, LEAD_BYTES)) and _repeats_its_opening(span.cut(0, end)):
        raise EndpointError(f"{span.name} is several files joined end to end, in a format that cannot be split")
    return part


def _repeats_its_opening(span: Span) -> bool:
    """With no signature, that is the only sign of a second file."""
    opening = span.read(0, OPENING)
    return any(opening in span.read(at, LEAD_BYTES + OPENING) for at in range(1, span.size, LEAD_BYTES))


class Writer(libsndfile.Writer):
    limited, may_be_empty = True, False

    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        self.kind = address.suffix.removeprefix(".").upper()
        self.depths = ("s16",) if self.kind == "PAF" else self.depths  # its 24 bits come only in tens of frames
        super().__init__(address, setup, stream)


FORMAT = Format(
    name="a sound file",
    read=read,
    signatures=SIGNATURES,
    writers={f".{kind.lower()}": Writer for kind in KINDS},
    also_named=(".sph", ".sd2", ".sds", ".wve", ".xi"),
)
