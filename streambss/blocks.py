"""From what users hand over to what the signal path takes."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from streambss.errors import SignalError
from streambss.numerics import Samples


def as_array(block: ArrayLike) -> Samples:
    try:
        return np.asarray(block)
    except ValueError as error:
        raise SignalError(f"the samples do not form an array: {error}") from None


def as_floats(block: ArrayLike, channels: int, iq: bool = False) -> Samples:
    """`block` as contiguous, writable floats of the same shape, complex if `iq`. It is copied only if it must be."""
    samples = as_array(block)
    if (samples.dtype.kind == "c") != iq:
        raise SignalError("I/Q samples must be complex" if iq else "these samples are complex, which needs iq=True")
    if samples.dtype.kind not in "cfiu":
        raise SignalError(f"samples must be floats or integer PCM, not {samples.dtype}")
    if samples.shape[1:] != (channels,) and not (samples.ndim == 1 and channels == 1):
        wanted = "(frames,) or (frames, 1)" if channels == 1 else f"(frames, {channels})"
        raise SignalError(f"samples must have the shape {wanted}, not {samples.shape}")
    if iq:
        return np.require(samples, np.complex128 if samples.itemsize > 8 else np.complex64, ["C", "A", "W", "E"])
    if samples.dtype.kind == "f":
        return np.require(samples, np.float64 if samples.itemsize > 4 else np.float32, ["C", "A", "W", "E"])
    if samples.itemsize > 4:
        return np.ascontiguousarray(samples, np.float64)  # no PCM is this wide: they are counts
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    return np.ascontiguousarray(samples / full_scale - (samples.dtype.kind == "u"), np.float32)


def after(frames: int, blocks: Iterable[Samples]) -> Iterator[Samples]:
    """`blocks` without their first `frames`."""
    for block in blocks:
        if len(block) > frames:
            yield block[frames:]
        frames = max(0, frames - len(block))


def flat(block: Samples) -> Samples:
    """A view of a contiguous block as the signal path takes it: interleaved, with I and Q as two channels."""
    return block.reshape(-1).view(block.real.dtype)
