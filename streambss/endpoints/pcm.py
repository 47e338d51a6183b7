"""Samples as bytes, and back. Full scale is ±1."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy import soundfile

from streambss.numerics import Samples

Bytes = bytes | memoryview


@dataclass(frozen=True)
class Encoding:
    name: str
    subtype: str
    """What libsndfile calls it."""
    size: int
    """The bytes of one sample, or 0 for a lossy codec."""
    bits: int
    """The widest integers that it holds exactly."""
    part: Encoding | None = None
    """If it is complex: that of I, and of the Q that follows it."""
    zero: float = 0
    """The code of a bare byte that stands for 0."""

    @property
    def iq(self) -> bool:
        return self.part is not None

    @cached_property
    def is_float(self) -> bool:
        return self.subtype in ("FLOAT", "DOUBLE")

    @cached_property
    def floats(self) -> np.dtype[np.float32] | np.dtype[np.float64]:
        """The smallest float type that holds it."""
        return np.dtype(np.float32) if self.bits <= 24 else np.dtype(np.float64)

    @cached_property
    def numbers(self) -> np.dtype[np.inexact]:
        """Likewise, and complex if it is."""
        return np.result_type(self.floats, np.complex64) if self.iq else self.floats

    def holds(self, other: Encoding) -> bool:
        """Whether it keeps every bit of the samples of `other`."""
        if self.part and other.part:
            return self.part.holds(other.part)
        bits = other.bits + (self.zero % 1 != other.zero % 1)  # a zero between two codes takes one more
        return self.iq == other.iq and self.bits >= bits and self.is_float >= other.is_float

    def decode(self, data: Bytes, channels: int) -> Samples:
        """Little-endian whole frames as `(frames, channels)`."""
        samples: Samples
        if self.part:
            samples = self.part.decode(data, 2 * channels).view(self.numbers)
        elif self.is_float:
            samples = np.frombuffer(bytearray(data), self.floats)  # a copy, so that it is aligned and writable
        elif self.bits == 8:
            samples = (np.frombuffer(data, "u1" if self.zero else "i1").astype(np.float32) - self.zero) / 128
        elif self.size == 1:
            samples = self._table[np.frombuffer(data, np.uint8)]
        else:
            codes = _widened(data) if self.size == 3 else np.frombuffer(data, f"<i{self.size}")
            samples = np.multiply(codes, 2.0 ** (1 - 8 * codes.itemsize), dtype=self.floats)
        return samples.reshape(-1, channels)

    def encode(self, block: Samples) -> bytes:
        if self.part:
            return self.part.encode(np.ascontiguousarray(block, self.numbers).view(self.floats))
        if self.bits == 8:
            lowest = 0 if self.zero else -128
            codes: Samples = np.rint(128 * block + self.zero).clip(lowest, lowest + 255).astype(np.int16)
            return codes.astype("u1").tobytes()
        if self.is_float:
            return block.astype(self.floats, copy=False).tobytes()
        codes = self.codes(block)
        if self.size == 3:
            return np.ndarray(codes.size, "V3", codes, strides=4).tobytes() if codes.size else b""
        return codes.astype(f"<i{self.size}", copy=False).tobytes()

    def codes(self, block: Samples) -> Samples:
        """The nearest integers. +1 has no code, and gets the highest."""
        full_scale = 2.0 ** (self.bits - 1)
        scaled = np.multiply(block, full_scale, dtype=np.float64, order="C")
        np.rint(scaled.clip(-full_scale, full_scale - 1, out=scaled), out=scaled)
        codes: Samples = scaled.astype("<i4")
        return codes

    @cached_property
    def _table(self) -> Samples:
        every_byte = io.BytesIO(bytes(range(256)))
        layout = {"format": "RAW", "subtype": self.subtype, "samplerate": 1, "channels": 1}
        return np.asarray(soundfile.read(every_byte, dtype="float32", **layout)[0])


def _widened(data: Bytes) -> Samples:
    """Three bytes a sample as the upper three of four."""
    overlapping: Samples = np.ndarray(len(data) // 3, "<i4", b"\0" + data, strides=3)
    return overlapping & ~0xFF


ENCODINGS = {
    encoding.name: encoding
    for encoding in (
        Encoding("s8", "PCM_S8", 1, 8),
        Encoding("u8", "PCM_U8", 1, 8, zero=128),
        Encoding("ulaw", "ULAW", 1, 16),
        Encoding("alaw", "ALAW", 1, 16),
        Encoding("s16", "PCM_16", 2, 16),
        Encoding("s24", "PCM_24", 3, 24),
        Encoding("s32", "PCM_32", 4, 32),
        Encoding("f32", "FLOAT", 4, 24),
        Encoding("f64", "DOUBLE", 8, 53),
    )
}
# A receiver's unsigned bytes lie either side of zero, which has no code.
_PARTS = [*(ENCODINGS[name] for name in ("f32", "f64", "s16", "s8")), replace(ENCODINGS["u8"], zero=127.5)]
ENCODINGS |= {
    f"c{part.name}": Encoding(f"c{part.name}", part.subtype, 2 * part.size, part.bits, part) for part in _PARTS
}


def lossy(name: str, subtype: str = "") -> Encoding:
    """A codec that takes and gives floats, and keeps no more of them than 16 bits would."""
    return Encoding(name, subtype, 0, 16)


def widest(encodings: Sequence[Encoding]) -> Encoding:
    """One that holds the samples of all."""
    deepest = max(encodings, key=lambda encoding: (encoding.bits, not encoding.size))
    if any(encoding.is_float for encoding in encodings):
        return ENCODINGS["f32" if deepest.bits <= 24 else "f64"]
    return deepest


def deepened(encoding: Encoding) -> Encoding:
    """What to write for input in `encoding`. Restoring lowers the gain, so 16 bits would not be enough."""
    return ENCODINGS["s24" if encoding.bits < 24 else encoding.name]
