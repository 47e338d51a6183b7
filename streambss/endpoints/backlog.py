"""The bounded queue between two threads that keep different time."""

from collections import deque
from threading import Condition

import numpy as np

from streambss.endpoints.losses import Losses
from streambss.numerics import Samples


class Backlog[Item]:
    """Blocks in their order. No block that is put in finds more than `limit` frames ahead of it."""

    def __init__(self, limit: int, losses: Losses) -> None:
        self.limit, self.frames, self._losses = limit, 0, losses
        self._items: deque[tuple[Item, int]] = deque()
        self._changed = Condition()

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: Item, frames: int) -> None:
        """Never waits. Past the limit it drops down to half, so that a drifting clock makes few gaps, not many."""
        with self._changed:
            if self.frames > self.limit or len(self._items) > self.limit:
                self.drop(keep=self.limit // 2)
            self._items.append((item, frames))
            self.frames += frames
            self._changed.notify_all()

    def get(self, timeout: float = 0) -> Item | None:
        """The oldest block, or `None` if none comes in time."""
        with self._changed:
            if not (self._items or (timeout and self._changed.wait_for(lambda: self._items, timeout))):
                return None
            item, frames = self._items.popleft()
            self.frames -= frames
            self._changed.notify_all()
            return item

    def wait_below(self, frames: float, timeout: float) -> bool:
        """Whether it holds no more than `frames`, now or within `timeout` seconds."""
        with self._changed:
            return self._changed.wait_for(lambda: self.frames <= frames, timeout)

    def drop(self, keep: int = 0) -> None:
        """Drop the oldest blocks, and count their frames."""
        with self._changed:
            while self.frames > keep or len(self._items) > keep:
                frames = self._items.popleft()[1]
                self.frames -= frames
                self._losses.dropped_frames += frames


class Playout:
    """Fills a sound card's blocks from a backlog, whatever the size of the blocks in it.

    At the start, and after running dry, it lets half the backlog build up: that is its margin against jitter and drift.
    """

    def __init__(self, limit: int, channels: int, losses: Losses) -> None:
        self.backlog: Backlog[Samples] = Backlog(limit, losses)
        self._losses = losses
        self._block: Samples = np.empty((0, channels), np.float32)
        self._hold = limit // 2  # frames of silence still to play, counted once there is something to play
        self._silence = 0  # played since it ran dry: it counts as late only between two sounds
        self._begun = False

    @property
    def frames(self) -> int:
        """Still to be played."""
        return self.backlog.frames + len(self._block)

    def fill(self, out: Samples) -> None:
        self._hold = min(self._hold, max(0, self.backlog.limit - self.frames))  # a burst has built it up already
        while len(out) and self.frames:
            if self._hold:
                frames = min(self._hold, len(out))
                out[:frames] = 0
                self._hold -= frames
                self._silence += frames
            else:
                if not len(self._block) and (block := self.backlog.get()) is not None:
                    self._block = block
                frames = min(len(self._block), len(out))
                out[:frames], self._block = self._block[:frames], self._block[frames:]
                self._losses.late_frames += self._silence if self._begun else 0
                self._silence, self._begun = 0, True
            out = out[frames:]
        if len(out):
            out[:] = 0
            self._hold = self.backlog.limit // 2
            self._silence += len(out)
