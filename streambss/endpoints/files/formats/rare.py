"""The other formats that libsndfile knows. It is also asked about any file that no format claims."""

from streambss.endpoints.address import Address
from streambss.endpoints.base import Metadata, Stream
from streambss.endpoints.files import libav, libsndfile
from streambss.endpoints.files.format import Format, Part
from streambss.endpoints.files.span import Signature, Span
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
    Signature(b"samplerate\0", before=rb".{16}(?:\x0b\0\0\0|\0\0\0\x0b)"),  # MAT4
    Signature(b"MATLAB 5.0 MAT-file, written by libsndfile"),  # other MATLAB files are seldom sound
    Signature(b"\xf0~\0\1", rb"[\0-\x7f]{16}\xf7"),  # SDS
    Signature(b"ALawSoundFile"),
    Signature(b"Extended Instrument:"),
    *(Signature(b"d\xa3" + bytes([machine, 0]), rb"....(?:[\1-@]\0\0\0|\0\0\0[\1-@])") for machine in range(1, 5)),
)
OPENING = 32  # bytes


def read(span: Span, setup: Setup) -> Part:
    end = span.end(OPENING)
    if span.read(0, OPENING).startswith(VOC.mark):  # libsndfile plays the heads of its blocks as samples
        return libav.Reader(span.cut(0, end), end, "voc")
    return libsndfile.Reader(span.cut(0, end), end, Metadata(unread=("any markers and uncommon tags",)))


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
