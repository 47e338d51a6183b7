"""Runs of bytes that are samples and nothing else, as in WAV, .npy and .raw files and on pipes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO

from streambss.endpoints.base import EndpointError, Stream
from streambss.endpoints.losses import Losses
from streambss.numerics import Samples


def frames_of(pieces: Iterable[bytes], stream: Stream, losses: Losses) -> Iterator[Samples]:
    """Decode `pieces`, which may be cut anywhere. An empty one ends a file, where a part of a frame counts as torn."""
    frame_size, rest, torn = stream.frame_size, b"", 0
    for piece in chain(pieces, [b""]):
        data = rest + piece
        whole = len(data) - len(data) % frame_size
        rest = data[whole:]
        if whole:
            yield stream.encoding.decode(memoryview(data)[:whole], stream.channels)
        if not piece:
            losses.torn = torn = torn + bool(rest)
            rest = b""


def write_all(file: BinaryIO, data: bytes) -> None:
    """An unbuffered file may take only a part at a time."""
    view = memoryview(data)
    while view:
        view = view[file.write(view) :]


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn what the system or libsndfile raises into one line."""
    try:
        yield
    except OSError as error:
        raise EndpointError(f"cannot {doing}: {error.strerror or error}") from error
    except RuntimeError as error:
        if not hasattr(error, "error_string"):
            raise
        raise EndpointError(f"cannot {doing}: {error.error_string.removeprefix('Error : ').rstrip('.')}") from error
