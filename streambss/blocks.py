"""From what users hand over to what the signal path takes."""

import numpy as np
from numpy.typing import ArrayLike

from streambss.errors import SignalError
from streambss.numerics import Samples


def as_array(block: ArrayLike) -> Samples:
    try:
        return np.asarray(block)
    except ValueError as error:
        raise SignalError(f"the samples do not form an array: {error}") from None


def as_floats(block: ArrayLike, channels: int) -> Samples:
    """`block` as contiguous, writable float32 or float64 of the same shape. It is copied only if it must be."""
    samples = as_array(block)
    if samples.dtype.kind == "c":
        raise SignalError("complex (I/Q) samples are not supported: streambss works on real signals")
    if samples.dtype.kind not in "fiu":
        raise SignalError(f"samples must be floats or integer PCM, not {samples.dtype}")
    if samples.shape[1:] != (channels,) and not (samples.ndim == 1 and channels == 1):
        wanted = "(frames,) or (frames, 1)" if channels == 1 else f"(frames, {channels})"
        raise SignalError(f"samples must have the shape {wanted}, not {samples.shape}")
    if samples.dtype.kind == "f":
        return np.require(samples, np.float64 if samples.itemsize > 4 else np.float32, ["C", "A", "W", "E"])
    if samples.itemsize > 4:
        raise SignalError(f"{samples.dtype} is no PCM format, so its full scale is unknown: convert it to floats")
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    return np.ascontiguousarray(samples / full_scale - (samples.dtype.kind == "u"), np.float32)
