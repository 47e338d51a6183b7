"""Inputs and outputs. A new one is one file here, and one line in `SOURCES` or `SINKS`."""

from pkgutil import resolve_name

from streambss.errors import SettingError
lazy from streambss.endpoints.address import Address
lazy from streambss.endpoints.base import Sink, Source, Stream
lazy from streambss.endpoints.setup import Setup

# By name, so that a run loads only the libraries that it uses.
SOURCES = {
    "file": "files.source:FileIn",
    "pipe": "pipe:PipeIn",
    "spool": "spool:Spooled",
    "device": "cards.device:Capture",
    "pull": "zeromq.inputs:Pull",
    "sub": "zeromq.inputs:Sub",
}
SINKS = {
    "file": "files.registry:create_file",
    "pipe": "pipe:PipeOut",
    "device": "cards.device:Playback",
    "push": "zeromq.outputs:Push",
    "pub": "zeromq.outputs:Pub",
}


def open_source(address: Address, setup: Setup) -> Source:
    if address.kind not in SOURCES:
        raise SettingError(f"{address.name} is an output: an input socket is pull or sub")
    source: Source = resolve_name(f"{__name__}.{SOURCES[address.kind]}")(address, setup)
    return source


def open_sink(address: Address, setup: Setup, stream: Stream) -> Sink:
    if address.kind not in SINKS:
        raise SettingError(f"{address.name} is an input: an output socket is push or pub")
    sink: Sink = resolve_name(f"{__name__}.{SINKS[address.kind]}")(address, setup, stream)
    return sink
