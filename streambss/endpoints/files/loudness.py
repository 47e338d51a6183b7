"""Loudness figures in metadata. They are true only of the very samples that were measured."""

import re
from dataclasses import replace

from streambss.endpoints.base import Metadata

NAME = "the loudness figures"
TAG = re.compile(r"replaygain_|r128_|itunnorm")
BEXT_VERSION, BEXT_FIGURES = slice(346, 348), slice(412, 422)  # EBU Tech 3285; the figures came with version 2
NOT_MEASURED = b"\xff\x7f" * 5
IXML_FIGURES = re.compile(rb"<(LOUDNESS|BWF_LOUDNESS_\w+|BWF_MAX_\w+)>(?:[^<]|</?(?:LOUDNESS_|MAX_))*+</\1>")


def stated(metadata: Metadata) -> bool:
    return any(_blanked(*chunk) != chunk[1] for chunk in metadata.chunks)


def blanked(metadata: Metadata) -> Metadata:
    """Each chunk keeps its length, so that a header can have the figures put back."""
    chunks = tuple((key, _blanked(key, body)) for key, body in metadata.chunks)
    return metadata if chunks == metadata.chunks else replace(metadata, chunks=chunks).lacking(NAME)


def _blanked(key: bytes, body: bytes) -> bytes:
    if key == b"bext" and len(body) >= BEXT_FIGURES.stop and int.from_bytes(body[BEXT_VERSION], "little") >= 2:
        return body[: BEXT_FIGURES.start] + NOT_MEASURED + body[BEXT_FIGURES.stop :]
    return IXML_FIGURES.sub(lambda found: b" " * len(found[0]), body) if key == b"iXML" else body
