"""Sound cards, through PortAudio: capture, playback, and both in one callback."""

import math
import time
from collections.abc import Callable, Iterator
from types import ModuleType

import numpy as np

from streambss.endpoints.address import Address
from streambss.endpoints.backlog import Backlog, Playout
from streambss.endpoints.base import GRACE_SECONDS, POLL_SECONDS, Endpoint, Sink, Source, Stream
from streambss.endpoints.cards import host, ports
from streambss.endpoints.cards.line import Line
from streambss.endpoints.cards.ports import Port
from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError
from streambss.numerics import Samples

BLOCK = 256
DUPLEX_BACKLOG_SECONDS = 10.0  # only recordings and meters wait on it, not the sound


class Device(Endpoint):
    clocked = True
    _line: Line | None = None

    def close(self) -> None:
        if self._line:
            self._line.close()

    def _raise_failure(self) -> None:
        if self._line and self._line.failure:
            raise self._line.failure


class Capture(Device, Source):
    def __init__(self, address: Address, setup: Setup) -> None:
        super().__init__(address)
        self._port = ports.port(address, "input", setup.channels)
        self.name, self.backlog, self._block = str(self._port), setup.backlog, setup.block or BLOCK
        self.stream = Stream(setup.rate or self._port.card.rate, len(self._port.picks), ENCODINGS["f32"])
        _check_rate(self._port, self.stream.rate)
        self._backlog: Backlog[tuple[Samples, Samples]] = Backlog(round(self.backlog * self.stream.rate), self.losses)
        self._picks = np.array(self._port.picks)
        # PortAudio repeats samples when it recuts a sound server's uneven blocks both ways. With 0 it leaves them be.
        self._duplex_block = setup.block or (0 if self._port.card.api == "ALSA" else BLOCK)

    def shares_clock(self, sink: Sink) -> bool:
        return isinstance(sink, Playback) and sink.port.card.clock == self._port.card.clock

    def start(self) -> None:
        def work(heard: Samples) -> None:
            block = heard.take(self._picks, 1)
            self._backlog.put((block, block), len(block))

        self._line = Line([self._port], self.stream.rate, self._block, work, self)
        (self.latency,) = self._line.latencies

    def start_duplex(self, playback: Playback, process: Callable[[Samples], Samples]) -> None:
        """Start both ends as one stream, with `process` in its callback and no queue in the sound's way."""

        def work(heard: Samples, played: Samples) -> None:
            block = heard.take(self._picks, 1)
            out = process(block)
            playback.route(out, played)
            self._backlog.put((block, out), len(block))

        self._backlog.limit = round(DUPLEX_BACKLOG_SECONDS * self.stream.rate)
        self._line = Line([self._port, playback.port], self.stream.rate, self._duplex_block, work, self)
        self.latency, playback.latency = self._line.latencies
        self.backlog = playback.backlog = 0.0

    def blocks(self) -> Iterator[Samples]:
        while not self.stopping.is_set():
            if pair := self._backlog.get(POLL_SECONDS):
                yield pair[0]
        self.close()
        yield from (block for block, _ in iter(self._backlog.get, None))
        self._raise_failure()

    def pairs(self) -> Iterator[tuple[Samples, Samples]]:
        """In duplex, what was heard and what was played for it. It looks seldom, to leave the GIL to the callback."""
        stopped = False
        while not stopped:
            if stopped := self.stopping.wait(POLL_SECONDS):
                self.close()
            if pairs := list(iter(self._backlog.get, None)):
                heard, played = zip(*pairs, strict=True)
                yield np.concatenate(heard), np.concatenate(played)
        self._raise_failure()


class Playback(Device, Sink):
    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        super().__init__(address)
        stream.check_real("a sound card")
        self.port = ports.port(address, "output", stream.channels)
        _check_rate(self.port, stream.rate)
        self.name, self.backlog, self.encoding = str(self.port), setup.backlog, ENCODINGS["f32"]
        self._rate, self._block = stream.rate, setup.block or BLOCK
        # With less than two blocks in hand, it would run dry in every callback.
        self._playout = Playout(max(round(self.backlog * stream.rate), 2 * self._block), stream.channels, self.losses)
        self._scratch = np.empty((self._block, stream.channels), np.float32)
        self._picks, self._deadline = np.array(self.port.picks), math.inf

    def start(self) -> None:
        def work(played: Samples) -> None:
            self._playout.fill(self._scratch)
            self.route(self._scratch, played)

        self._line = Line([self.port], self._rate, self._block, work, self)
        (self.latency,) = self._line.latencies

    def route(self, block: Samples, played: Samples) -> None:
        """Put each channel on its output, and silence on the others."""
        played.fill(0)
        played[:, self._picks] = block

    def write(self, block: Samples) -> None:
        backlog = self._playout.backlog
        while self.pushes_back and self._playing and not backlog.wait_below(backlog.limit, POLL_SECONDS):
            pass
        backlog.put(block, len(block))

    def finish(self) -> None:
        while self._playing and self._playout.frames:
            time.sleep(self._block / self._rate)
        self.close()
        self.losses.dropped_frames += self._playout.frames
        self._raise_failure()

    @property
    def _playing(self) -> bool:
        """Whether it is worth waiting for. After a stop, that is for one backlog and a moment more."""
        if self.stopping.is_set():
            self._deadline = min(self._deadline, time.monotonic() + self.backlog + GRACE_SECONDS)
        return self._line is not None and self._line.failure is None and time.monotonic() < self._deadline


def _check_rate(port: Port, rate: float) -> None:
    def check(library: ModuleType) -> None:
        try:
            getattr(library, f"check_{port.side}_settings")(samplerate=rate, **port.settings(library))
        except library.PortAudioError as error:
            own = f" (its own rate is {port.card.rate:g} Hz, and nothing is resampled)" * (rate != port.card.rate)
            raise SettingError(f"cannot open {port} at {rate:g} Hz: {error.args[0]}{own}") from error

    host.call(check)
