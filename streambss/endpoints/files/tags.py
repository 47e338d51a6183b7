"""ID3 and APE tags, which programs put before and after a file of any format."""

import re
from dataclasses import replace

from streambss.endpoints.files.span import ID3V1_BYTES, ID3V1_MARK, Signature, Span

ID3V2 = Signature(b"ID3", rb"[\2-\4]\0[\0\x10\x40\x50\x80\x90\xc0\xd0][\0-\x1f][\0-\x7f]{3}(?:[A-Z][A-Z0-9]{2}|\0{3})")
ID3V1 = Signature(ID3V1_MARK, rb"[\0 -\xff]{90}[\0 0-9]{4}.{31}(?=\xff[\xe2-\xfd]|ID3|\Z)")
APE = Signature(b"APETAGEX")
SIGNATURES = (ID3V2, ID3V1, APE)


def skipped(span: Span) -> Span:
    """`span` without the tags with which it begins."""
    while True:
        head = span.read(0, 32)
        if re.match(rb"ID3[\2-\4]..[\0-\x7f]{4}", head, re.DOTALL):
            size = 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1])) + 10 * (head[5] >> 4 & 1)
            span = replace(span.cut(size), tag_bytes=span.tag_bytes + size)
        elif head.startswith(APE.mark) and len(head) == 32:
            is_header = head[23] >> 5 & 1  # otherwise it is the footer, and its items have gone before
            span = span.cut(32 + is_header * int.from_bytes(head[12:16], "little"))
        elif head.startswith(ID3V1_MARK) and span.size >= ID3V1_BYTES:
            span = span.cut(ID3V1_BYTES)
        else:
            return span


def around(span: Span, end: int) -> tuple[Span, int]:
    """The first `end` bytes of `span` with the ID3 tags at both ends, and where the latter ends."""
    end += ID3V1_BYTES * (span.read(end, 3) == ID3V1_MARK)
    return span.cut(-span.tag_bytes, end), end
