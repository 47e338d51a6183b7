"""Windows Media."""

from streambss.endpoints.files import libav
from streambss.endpoints.files.format import CUT_SHORT, Format, Part
from streambss.endpoints.files.span import LEAD_BYTES, Signature, Span
from streambss.endpoints.setup import Setup

HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
SIZE_AT = 24  # after the GUID of the file's properties


def read(span: Span, setup: Setup) -> Part:
    """A broadcast states a size of 0."""
    lead = span.read(0, LEAD_BYTES)
    stated = int.from_bytes(lead.partition(FILE_PROPERTIES)[2][SIZE_AT : SIZE_AT + 8], "little")
    end = span.end(max(len(HEADER), int.from_bytes(lead[16:24], "little")))
    part = libav.Reader(span.cut(0, end), end, "asf")
    if end < stated:
        part.faults.append(CUT_SHORT)
    return part


FORMAT = Format(name="WMA", read=read, signatures=(Signature(HEADER),), also_named=(".wma", ".asf", ".wmv"), lossy=True)
