"""Samples and nothing else. A suffix such as `.s16` says how they are encoded."""

from dataclasses import replace
from pathlib import Path

from streambss.endpoints.address import Address
from streambss.endpoints.base import Sink, Stream, bare_encoding, bare_stream
from streambss.endpoints.files.format import BarePart, Format, Part
from streambss.endpoints.files.sink import BareFile
from streambss.endpoints.files.span import Span
from streambss.endpoints.setup import BARE_FORMATS, Setup
from streambss.errors import SettingError


def named_encoding(path: str | Path) -> str | None:
    name = Path(path).suffix.lower().removeprefix(".")
    return name if name in BARE_FORMATS else None


def read(span: Span, setup: Setup) -> Part:
    encoding = _agreed(span.name, named_encoding(span.path), "--format", setup.format)
    return BarePart(span, bare_stream(span.name, replace(setup, format=encoding)), span.size)


def create(address: Address, setup: Setup, stream: Stream) -> Sink:
    encoding = _agreed(address.name, named_encoding(address.target), "--out-format", setup.out_format)
    written = bare_encoding(replace(setup, out_format=encoding), stream)
    sink = BareFile(address, setup, stream, written, lambda frames: b"")
    sink.notes += stream.metadata.dropped()
    return sink


def _agreed(name: str, named: str | None, flag: str, given: str | None) -> str | None:
    if named and given not in (None, named):
        raise SettingError(f"{name} is named for {named} samples, but {flag} is {given}: name it .raw")
    return named or given


FORMAT = Format(
    name="bare samples",
    read=read,
    writers=dict.fromkeys((".raw", ".pcm", ".bin", ".dat", *(f".{name}" for name in BARE_FORMATS)), create),
    needs=("rate", "format", "channels"),
    records=True,
    iq=True,
)
