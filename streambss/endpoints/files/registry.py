"""The file formats. A new one is one file in `formats/`, and its name here."""

import os
import re
from importlib import import_module
from pathlib import Path

from streambss.endpoints.address import Address
from streambss.endpoints.base import Sink, Stream
from streambss.endpoints.files import chunks, tags
from streambss.endpoints.files.format import Format
from streambss.endpoints.files.span import LEAD_BYTES, Finder, Span
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError

NAMES = (
    "wav",
    "w64",
    "aiff",
    "caf",
    "au",
    "flac",
    "ogg",
    "mp3",
    "aac",
    "mp4",
    "matroska",
    "asf",
    "npy",
    "sigmf",
    "table",
    "bare",
    "rare",
)
FORMATS: dict[str, Format] = {name: import_module(f"{__package__}.formats.{name}").FORMAT for name in NAMES}
BY_SUFFIX = {suffix: each for each in FORMATS.values() for suffix in each.suffixes}  # the later, if two share one
FINDER = Finder(
    [*(signature for each in FORMATS.values() for signature in each.signatures), *tags.SIGNATURES, *chunks.TAGS],
    [each.lead for each in FORMATS.values() if each.lead],
)


def by_name(path: str | os.PathLike[str]) -> Format | None:
    return BY_SUFFIX.get(Path(path).suffix.lower())


def files_of(path: Path) -> list[Path]:
    """All that belong to the recording of that name."""
    named = by_name(path)
    return [path, *(named.companions(path) if named else ())]


def by_content(lead: bytes) -> Format | None:
    """The format whose files begin with `lead`."""
    signed = [(signature.pattern, each) for each in FORMATS.values() for signature in each.signatures]
    patterns = signed + [(each.lead, each) for each in FORMATS.values() if each.lead]
    return next((each for pattern, each in patterns if re.match(pattern, lead, re.DOTALL)), None)


def whole(path: Path, name: str) -> Span:
    return Span(path, name, FINDER, 0, path.stat().st_size)


def format_of(file: Span) -> Format | None:
    """Content decides, except that anything may be the first bytes of a format that has no signature."""
    named = by_name(file.path)
    for each in FORMATS.values():
        if each.recognises and file.path.suffix.lower() in each.suffixes and each.recognises(file):
            return each
    if named and not named.marked:
        return (named.recognises and after_tags(tags.skipped(file))) or named
    return after_tags(tags.skipped(file), named)


def after_tags(body: Span, named: Format | None = None) -> Format | None:
    """A stream of frames may begin with padding, or in the middle of one. Then its name or its ID3 tag tells."""
    guess = named if named and named.lead else FORMATS["mp3"] if body.tag_bytes and body.size else None
    return by_content(body.read(0, LEAD_BYTES)) or guess


def create_file(address: Address, setup: Setup, stream: Stream) -> Sink:
    sharing = (each for each in FORMATS.values() if address.suffix in each.writers and each.continues(setup, stream))
    named = next(sharing, by_name(address.target))
    if named is None or address.suffix not in named.writers:
        cause = "a suffix that is only read" if named else "no known suffix"
        raise SettingError(f"{address.name} has {cause}: use .wav, .flac, .aiff, .ogg, .csv, .npy or .raw")
    if not named.iq:
        stream.check_real(address.name)
    return named.writers[address.suffix](address, setup, stream)
