"""The sliding window: the signal path writes the input into it, and the learner reads it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.numerics import Floats


@dataclass(frozen=True)
class Window:
    """The newest frames of a stream, as they stood at one moment. They are all finite."""

    ring: Floats
    """(channels, capacity), with frame `n` in column `(origin + n) % capacity`."""
    count: int
    """The frames of the stream so far."""
    held: int
    """How many of the newest can be read."""
    origin: int = 0

    @classmethod
    def over(cls, signal: Floats) -> Self:
        """A window that holds all of `signal`, which is (channels, frames)."""
        return cls(signal, signal.shape[1], signal.shape[1])

    def latest(self, frames: int) -> Floats:
        """A copy of the newest `frames`, or of all that are held: (channels, frames), oldest first."""
        frames, end = min(frames, self.held), (self.origin + self.count) % max(1, self.ring.shape[1])
        wrapped = self.ring[:, self.ring.shape[1] - max(0, frames - end) :]
        return np.concatenate([wrapped, self.ring[:, max(0, end - frames) : end]], axis=1)

    def select(self, channels: slice) -> Self:
        return type(self)(self.ring[channels], self.count, self.held, self.origin)

    def until(self, frame: int) -> Self:
        """The window as it stood at an earlier `frame`, less what has been overwritten since."""
        return type(self)(self.ring, frame, self.held - (self.count - frame), self.origin)

    def after(self, frame: int) -> Self:
        """The window of a stream that began at `frame`."""
        return type(self)(self.ring, self.count - frame, min(self.held, self.count - frame), self.origin + frame)
