"""The names of a FLAC file's metadata, so that what is not carried over can be named."""

import io
from typing import BinaryIO

COMMENTS = 4
BLOCKS = {2: "application data", 5: "the cue sheet", 6: "cover art"}
CARRIED = (
    "title",
    "copyright",
    "software",
    "encoder",
    "artist",
    "comment",
    "date",
    "album",
    "license",
    "tracknumber",
    "genre",
)
MAX_NAMES = 64


def other_metadata(file: BinaryIO) -> tuple[str, ...]:
    """The blocks and tags that libsndfile does not read."""
    if file.read(4) != b"fLaC":
        return ("the ID3 tag",)
    names: list[str] = []
    for _ in range(MAX_NAMES):
        if len(head := file.read(4)) < 4:
            break
        kind, size = head[0] & 0x7F, int.from_bytes(head[1:], "big")
        if kind == COMMENTS:
            names += _other_tags(io.BytesIO(file.read(size)))
        else:
            names += [BLOCKS[kind]] if kind in BLOCKS else []
            file.seek(size, io.SEEK_CUR)
        if head[0] & 0x80:
            break
    return tuple(dict.fromkeys(names))


def _other_tags(block: BinaryIO) -> list[str]:
    def number() -> int:
        return int.from_bytes(block.read(4), "little")

    block.read(number())  # the encoder's name
    names = [
        block.read(number()).partition(b"=")[0].decode("ascii", "replace").lower()
        for _ in range(min(number(), MAX_NAMES))
    ]
    return [
        f"a second {name}" if name in CARRIED else name
        for at, name in enumerate(names)
        if name and (name not in CARRIED or name in names[:at])
    ]
