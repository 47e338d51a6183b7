"""Runs of bytes that are samples and nothing else, as in WAV, .npy and .raw files and on pipes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from streambss.endpoints.base import EndpointError, Stream
from streambss.endpoints.losses import Losses
from streambss.numerics import Samples


def frames_of(pieces: Iterable[bytes], stream: Stream, losses: Losses) -> Iterator[Samples]:
    """Decode `pieces`, which may be cut anywhere. A part of a frame at the very end is counted as torn."""
    frame_size, rest = stream.channels * stream.encoding.size, b""
    for piece in pieces:
        data = rest + piece
        whole = len(data) - len(data) % frame_size
        rest = data[whole:]
        if whole:
            yield stream.encoding.decode(memoryview(data)[:whole], stream.channels)
    losses.torn = int(bool(rest))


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
