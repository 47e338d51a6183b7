"""The signal that one fit, or one test, looks at."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats, Integers, Signal
from streambss.numerics.curve import Curve
from streambss.numerics.histogram import gaussianizer


@dataclass(frozen=True, eq=False)
class Batch:
    """Segments of one length in their order, with or without gaps between them."""

    segments: Floats
    """(channels, segments, frames), at the full rate."""
    starts: Integers
    """The frame of the stream at which each begins."""
    integrals: Floats
    """(channels, segments): the stream's running sum before each, which is all that a slow filter remembers."""
    surroundings: Signal
    """(segments, 2, frames): a fair draw from near each, less its first sample, and the running sum at those frames."""
    memories: Floats
    """(segments, 4): what the equaliser of a high-pass holds before each, whatever its corner."""
    stride: int = 1
    """The source model reads one frame in so many."""
    rest: float = 0.0
    """The level about which the running sum is taken."""
    maps: tuple[Curve, ...] = ()
    """The Gaussianizing maps of the running histograms, if those hold just these segments."""

    @classmethod
    def of(cls, samples: Floats, length: int) -> Self:
        """The whole segments of `samples`, which is (channels, frames)."""
        count = samples.shape[1] // length
        segments = samples[:, : count * length].reshape(len(samples), count, length)
        nothing = np.zeros((len(samples), count)), np.empty((count, 2, 0), np.float32), np.zeros((count, 4))
        return cls(segments, length * np.arange(count), *nothing)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: slice | Integers | NDArray[np.bool_]) -> Self:
        parts = self.segments[:, which], self.starts[which], self.integrals[:, which], self.surroundings[which]
        return type(self)(*parts, self.memories[which], self.stride, self.rest)

    def __add__(self, later: Self) -> Self:
        return replace(
            later,
            maps=(),
            segments=np.concatenate([self.segments, later.segments], 1),
            starts=np.concatenate([self.starts, later.starts]),
            integrals=np.concatenate([self.integrals, later.integrals], 1),
            surroundings=np.concatenate([self.surroundings, later.surroundings]),
            memories=np.concatenate([self.memories, later.memories]),
        )

    @property
    def length(self) -> int:
        """The frames of a segment that the source model reads."""
        return int(self.segments.shape[2]) // self.stride

    @property
    def frames(self) -> int:
        return len(self) * self.length

    def latest(self, frames: int) -> Self:
        return self if frames >= self.frames else self[-(frames // self.length) :]

    @cached_property
    def samples(self) -> Floats:
        """(channels, frames), as the source model reads them."""
        return self.thinned(self.segments)

    @cached_property
    def extremes(self) -> Floats:
        """(2 × channels, segments): how high each reaches, and then how low, negated."""
        return np.concatenate([self.segments.max(2), -self.segments.min(2)])

    @cached_property
    def gaussianizers(self) -> tuple[Curve, ...]:
        return self.maps or tuple(map(gaussianizer, self.samples))

    def thinned(self, segments: Floats) -> Floats:
        """Anything of the shape of `segments`, at the frames of `samples`."""
        if self.stride > 1:
            grid = segments.reshape(*segments.shape[:2], -1, self.stride)
            segments = grid[:, np.arange(len(self)), :, self._phases].swapaxes(0, 1)
        return np.ascontiguousarray(segments).reshape(len(segments), -1)

    @cached_property
    def _phases(self) -> Integers:
        """Those that keep each segment's loudest frame, since few samples show the ends of a curve."""
        first = self.segments[0]
        highest, lowest, rows = first.argmax(1), first.argmin(1), np.arange(len(self))
        return np.asarray(
            np.where(first[rows, highest] + first[rows, lowest] > 2 * self.rest, highest, lowest) % self.stride
        )
