"""The three ways in which samples move: a file read twice, a stream, and a sound card's callback."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import cast

from streambss.endpoints.bare import explained
from streambss.endpoints.base import EndpointError, Sink, Source
from streambss.endpoints.cards.device import Capture, Playback
from streambss.endpoints.files.sink import PartialFile
from streambss.errors import StreambssError
from streambss.gil import giving_way
from streambss.inverter import Inverter
from streambss.numerics import Samples
from streambss.offline import Restorer
from streambss.runner import timing
from streambss.runner.outlet import Outlet
from streambss.runner.plan import Plan
from streambss.runner.stats import Phase

MESSAGE_SECONDS = 0.01  # of a message or block that is cut from a file or pipe and played in time
MESSAGE_SAMPLES = 8192  # of one that is not


class Interrupted(StreambssError):
    """A run on a file was stopped before its end."""


class Flow:
    """One run's samples on their way. Any thread may read its attributes."""

    def __init__(
        self, source: Source, sink: Sink | None, engine: Inverter | Restorer, plan: Plan, duplex: bool
    ) -> None:
        self._source, self._sink, self._engine, self._plan, self._duplex = source, sink, engine, plan, duplex
        self._stream = stream = source.stream
        self._timed = plan.pace or bool(sink and sink.clocked)
        self._limit = None if plan.duration is None else max(1, round(min(plan.duration * stream.rate, sys.maxsize)))
        self.latency = engine.latency if isinstance(engine, Inverter) else 0
        self.outlet = Outlet(source, None if duplex else sink, self.latency)
        self.phase: Phase = "ready"
        self.opened = False
        self.stopwatch: timing.Stopwatch | None = None
        self.failure: EndpointError | None = None
        """What ended a live input. Its output is still completed."""
        self._passes, self._frames_read = 1, 0

    @property
    def progress(self) -> float | None:
        lengths = [n for n in (self._source.stream.frames, self._limit) if n is not None]
        if not lengths:
            return None
        frames = min(lengths)
        done = self._frames_read + self.outlet.frames_out
        return min(1.0, done / (self._passes * frames)) if frames else 1.0

    def run(self) -> None:
        if isinstance(self._engine, Restorer):
            self._restore(self._engine)
            return
        inverter = self._engine
        may_wait = self._plan.learner is None and self._source.messages and not (self._source.clocked or self._timed)
        self.stopwatch = timing.Stopwatch(inverter, may_wait)
        on_a_card = isinstance(self._source, Capture) or isinstance(self._sink, Playback)
        try:
            with giving_way() if on_a_card else nullcontext():
                (self._in_callback if self._duplex else self._in_turn)(self.stopwatch)
        finally:
            self._source.close()
        if self.outlet.frames_in and self.latency:
            self.outlet.send(inverter.flush(), last=True)

    def _restore(self, restorer: Restorer) -> None:
        learns = not restorer.frozen
        self._passes = learns + 2 * bool(self._sink or self._plan.report or self._plan.labels)
        self._passes = self._passes or 1
        only_learns = learns and self._passes == 1
        if learns:
            self.phase = "learning"
            restorer.learn(self._read(observed=only_learns))
        if only_learns:
            return
        self.phase = "rendering"
        # Beside the output, since the system's temporary folder may be small, or in memory.
        folder = self._sink.path.parent if isinstance(self._sink, PartialFile) else Path(tempfile.gettempdir())
        with explained(f"write a temporary file in {folder}"), tempfile.TemporaryFile(dir=folder) as spool:
            rendered = restorer.render(self._read(observed=True), spool)
            head = list(islice(rendered, 1))  # all the work is done by now, so a sound card will not wait for it
            self._start()
            for out in self._until_stopped(self._shaped(chain(head, rendered))):
                self.outlet.send(out)

    def _read(self, observed: bool) -> Iterator[Samples]:
        for block in self._limited(self._source.blocks()):
            if self._source.stopping.is_set():
                raise Interrupted("stopped before anything was written")
            self._frames_read += len(block)
            if observed:
                self.outlet.heard(block)
            yield block

    def _in_turn(self, stopwatch: timing.Stopwatch) -> None:
        self._start()
        blocks = self._shaped(self._limited(self._source.blocks()))
        process, send, heard = stopwatch.process, self.outlet.send, self.outlet.heard
        for block in self._until_stopped(blocks) if self._source.rewindable else self._until_failed(blocks):
            out = process(block)
            try:
                send(out)  # first, since somebody may be waiting for it
            finally:
                heard(block)

    def _in_callback(self, stopwatch: timing.Stopwatch) -> None:
        capture = cast(Capture, self._source)
        capture.start_duplex(cast(Playback, self._sink), stopwatch.process)
        self.phase, self.opened = "running", True
        for block, out in self._until_failed(capture.pairs()):
            frames = len(block) if self._limit is None else self._limit - self.outlet.frames_in
            self.outlet.heard(block[:frames])
            self.outlet.send(out[:frames])
            if self.outlet.frames_in == self._limit:
                break

    def _start(self) -> None:
        if self._sink:
            self._sink.pushes_back = not self._source.clocked
            self._sink.start()
        self._source.start()
        self.phase, self.opened = "running", True

    def _limited(self, blocks: Iterator[Samples]) -> Iterator[Samples]:
        return blocks if self._limit is None else timing.first(self._limit, blocks)

    def _shaped(self, blocks: Iterator[Samples]) -> Iterator[Samples]:
        """Cut to the size that the output takes, and paced if that is asked for. Messages stay whole."""
        source, stream = self._source, self._stream
        if not (source.messages or source.clocked):
            if self._timed:
                blocks = timing.cut(blocks, self._plan.block or max(1, round(MESSAGE_SECONDS * stream.rate)))
            elif self._plan.block or (self._sink and self._sink.messages):
                blocks = timing.cut(blocks, self._plan.block or MESSAGE_SAMPLES // stream.channels)
        return timing.paced(blocks, stream.rate, source.stopping) if self._plan.pace else blocks

    def _until_stopped(self, blocks: Iterator[Samples]) -> Iterator[Samples]:
        """A file that is being played ends as a live input does. Otherwise its output is incomplete."""
        for block in blocks:
            if self._source.stopping.is_set():
                if self._timed:
                    return
                raise Interrupted("stopped before the end of the input")
            yield block

    def _until_failed[Item](self, blocks: Iterator[Item]) -> Iterator[Item]:
        try:
            yield from blocks
        except EndpointError as error:
            if not self.outlet.frames_in:
                raise
            self.failure = error
