"""Matroska and WebM."""

from streambss.endpoints.files import libav
from streambss.endpoints.files.format import CUT_SHORT, Format, Part
from streambss.endpoints.files.span import Signature, Span
from streambss.endpoints.setup import Setup

EBML, SEGMENT, CLUSTER = map(bytes.fromhex, ("1a45dfa3", "18538067", "1f43b675"))
MAX_ELEMENTS = 1024  # before the first cluster of frames


def read(span: Span, setup: Setup) -> Part:
    """A browser records with a segment of unknown size."""
    at, stated = 0, None
    for _ in range(MAX_ELEMENTS):
        key, at, size = _element(span, at)
        if key == SEGMENT:
            stated = None if size is None else at + size
        elif key == CLUSTER or size is None:
            break
        else:
            at += size
    end = span.end(at, stated)
    part = libav.Reader(span.cut(0, end), end, "matroska")
    if stated is not None and end < stated:
        part.faults.append(CUT_SHORT)
    return part


def _element(span: Span, at: int) -> tuple[bytes, int, int | None]:
    """Its key, where its body begins, and its size. Leading zeros give the length of each number (RFC 8794)."""
    head = span.read(at, 18).ljust(18, b"\xff")
    key = 9 - head[0].bit_length()
    length = 9 - head[key].bit_length()
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(head[key : key + length], "big") & unknown
    return head[:key], at + key + length, None if size == unknown else size


FORMAT = Format(
    name="Matroska",
    read=read,
    signatures=(Signature(EBML, rb".{1,64}?\x42\x82.{1,8}?(?:webm|matroska)"),),
    also_named=(".webm", ".weba", ".mka", ".mkv"),
    lossy=True,
)
