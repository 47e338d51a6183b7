"""Runs the learner in a thread of its own, so that the signal does not wait for its result."""

import logging
import threading
import weakref
from contextlib import nullcontext
from queue import SimpleQueue

from streambss.gil import giving_way
from streambss.learn.learner import Learner
from streambss.numerics.window import Window
from streambss.path.signal_path import SignalPath
from streambss.stages.base import CHUNK

log = logging.getLogger("streambss")


class Background:
    """Holds at most one request. While it is busy, the signal goes on with the inverse that it has."""

    def __init__(self, path: SignalPath) -> None:
        self._work = _Work(path)
        self._thread = threading.Thread(target=self._work.serve, name="streambss learner", daemon=True)
        self._thread.start()
        self._stop = weakref.finalize(self, self._work.requests.put, None)

    @property
    def busy(self) -> bool:
        return not self._work.idle.is_set()

    @property
    def failure(self) -> Exception | None:
        """What stopped the learner that was last asked for, if anything did."""
        return self._work.failure

    def ask(self, learner: Learner, wait: bool) -> None:
        self._work.awaited = wait
        if not self.busy and learner is not self._work.failed and self._stop.alive:
            self._work.idle.clear()
            self._work.requests.put(learner)
        if wait:
            self._work.idle.wait()

    def close(self) -> None:
        self._stop()
        self._thread.join()


class _Work:
    """The thread's side. It holds no reference to `Background`, so dropping that ends the thread."""

    def __init__(self, path: SignalPath) -> None:
        self.path, self.awaited = path, False
        self.requests: SimpleQueue[Learner | None] = SimpleQueue()
        self.idle = threading.Event()
        self.idle.set()
        self.failed: Learner | None = None
        self.failure: Exception | None = None

    def serve(self) -> None:
        while learner := self.requests.get():
            try:
                with nullcontext() if self.awaited else giving_way(lambda: self.path.in_block and not self.awaited):
                    learner.learn(self._snapshot())
                self.failure = None
            except Exception as error:
                log.exception("the learner failed; the last inverse stays")
                self.failed, self.failure = learner, error
            self.idle.set()

    def _snapshot(self) -> Window:
        """A copy of the window, less the oldest frames, which the signal may have overwritten meanwhile."""
        live = self.path.window()
        ring = live.ring.copy()
        overwritten = self.path.window().count - live.count + CHUNK
        return Window(ring, live.count, max(0, min(live.held, ring.shape[1] - overwritten)))
