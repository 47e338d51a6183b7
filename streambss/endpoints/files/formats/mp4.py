"""MP4 and its kin: m4a, QuickTime and 3GP."""

import re
import struct

lazy from av import AudioStream

from streambss.endpoints.files import libav
from streambss.endpoints.files.format import CUT_SHORT, Format
from streambss.endpoints.files.span import ID3V1_MARK, Signature, Span
from streambss.endpoints.setup import Setup

BOX_TYPE = re.compile(rb"(?!ftyp)[\w ]{4}")
# iTunes' tag for gapless playback: nothing, then the frames of the delay, the padding and the sound.
GAPLESS = re.compile(r" *(?:[0-9A-F]{8} ){3}([0-9A-F]{16})", re.IGNORECASE)


class Reader(libav.Reader):
    def __init__(self, span: Span, setup: Setup) -> None:
        last, stated = _boxes(span)
        end = span.end(last + 8, stated)
        super().__init__(span.cut(0, end), end, "mov")
        if stated is not None and end < stated:
            self.faults.append(CUT_SHORT)

    def _exact_length(self, track: AudioStream, tags: dict[str, str]) -> int | None:
        found = GAPLESS.match(tags.get("itunsmpb", ""))
        return int(found[1], 16) if found else None


def _boxes(span: Span) -> tuple[int, int | None]:
    """Where the last box of the first file begins, and where it ends if it says so."""
    last = at = 0
    with span.open() as file:
        while len(head := file.read(16)) >= 8 and (not at or BOX_TYPE.match(head, 4)):
            size, _, wide = struct.unpack(">I4sQ", head.ljust(16, b"\0"))
            if at and (span.finder.find(head) == 0 or (head.startswith(ID3V1_MARK) and head[4:8] != b"mdat")):
                break
            if (size := wide if size == 1 else size) < 8:
                return at, None
            last, at = at, file.seek(at + size)
    return last, at


FORMAT = Format(
    name="MP4",
    read=Reader,
    signatures=(Signature(b"ftyp", rb"(?!hei|hev|mif1|msf1|avi[fs]|crx )[\w ]{4}", rb"\0\0[\0\1]."),),  # not photos
    lead=rb"\0...(?:moov|mdat|wide)",  # QuickTime from before there was a signature
    also_named=(".m4a", ".m4b", ".mp4", ".m4v", ".mov", ".3gp"),
    lossy=True,
)
