"""An open PortAudio stream, and the watch on it. PortAudio itself does not say when a stream or its card is lost."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Event
from time import monotonic
from types import ModuleType
from typing import Any, NoReturn

from streambss.endpoints.base import GRACE_SECONDS, POLL_SECONDS, Endpoint, EndpointError, in_thread
from streambss.endpoints.cards import host
from streambss.endpoints.cards.ports import Port
from streambss.numerics import Samples

STALL_SECONDS = 2.0  # with no callback, beyond a block's own length
STALE_SECONDS = 0.05  # that input may wait in full duplex, beyond both latencies and a block


class Line:
    """Calls `work` with a block for each of `ports`. If the card or `work` fails, it stops the run of `owner`."""

    def __init__(self, ports: list[Port], rate: float, block: int, work: Callable[..., None], owner: Endpoint) -> None:
        self.failure: Exception | None = None
        self._ports, self._rate, self._block, self._work, self._owner = ports, rate, block, work, owner
        self._name, self._closed = ports[0].card.name, Event()
        self._called = monotonic()  # when the callback last ran
        self._reopened = False
        self._may_lag = len(ports) == 2 and ports[0].card.api == "ALSA"
        host.call(self._open)
        self._watcher = in_thread(self._watch, "card watch")

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._watcher.join()
            with suppress(EndpointError):
                host.call(self._shut, GRACE_SECONDS + (0 if self.failure else max(self.latencies)))

    def _open(self, library: ModuleType) -> None:
        each, duplex = [port.settings(library) for port in self._ports], len(self._ports) == 2
        one_way = library.InputStream if self._ports[0].side == "input" else library.OutputStream
        settings = {name: [one[name] for one in each] for name in each[0]} if duplex else each[0]
        latency = [port.latency for port in self._ports] if duplex else self._ports[0].latency
        self._library, self._fed = library, False
        try:
            with ExitStack() as undo:
                self._stream = (library.Stream if duplex else one_way)(
                    samplerate=self._rate, blocksize=self._block, latency=latency, callback=self._callback, **settings
                )
                undo.callback(self._stream.close)
                self.latencies: tuple[float, ...] = tuple(self._stream.latency) if duplex else (self._stream.latency,)
                self._stream.start()
                undo.pop_all()
        except library.PortAudioError as error:
            raise EndpointError(f"cannot open {self._name}: {error.args[0]}") from error

    def _shut(self, _: ModuleType) -> None:
        self._stream.stop()
        self._stream.close()

    def _watch(self) -> None:
        """Silence is counted in looks, not by the clock, so that a program that was suspended blames no card."""
        seen, quiet = self._called, 0.0
        while not self.failure:
            if self._closed.wait(POLL_SECONDS):
                return
            seen, quiet = self._called, quiet + POLL_SECONDS if seen == self._called else 0.0
            stalled = quiet > STALL_SECONDS + self._block / self._rate
            if self._stream.active:
                if stalled:
                    self.failure = EndpointError(f"the sound card {self._name} has stalled")
            elif not self.failure and (stalled or not self._reopen()):
                self.failure = EndpointError(f"the sound card {self._name} has gone away")
        self._owner.stopping.set()

    def _reopen(self) -> bool:
        """An xrun can abort a stream whose card is still there. If it is not, closing hangs or opening fails."""
        try:
            host.call(self._shut, STALL_SECONDS)
            self._reopened = True
            host.call(self._open)
        except EndpointError:
            self._closed.set()
            return False
        return True

    def _count_gap(self, seconds: float) -> None:
        frames, losses = max(0, round(seconds * self._rate) - self._block), self._owner.losses
        losses.disconnects += 1
        if self._ports[0].side == "input":
            losses.missing_frames += frames
        else:
            losses.late_frames += frames

    def _is_stale(self, age: float) -> bool:
        """A card overruns when nobody reads it, but a sound server behind ALSA keeps it all.

        In full duplex the output sets the pace, so that delay would stay for good. Only a new stream is rid of it.
        """
        return self._may_lag and age > sum(self.latencies) + self._block / self._rate + STALE_SECONDS

    def _abort(self, blocks: list[Samples]) -> NoReturn:
        if self._ports[-1].side == "output":
            blocks[-1].fill(0)  # it is still played, whatever it holds
        raise self._library.CallbackAbort

    def _callback(self, *arguments: Any) -> None:
        before, self._called = self._called, monotonic()
        if self._reopened:
            self._reopened = False
            self._count_gap(self._called - before)
        *blocks, _, times, flags = arguments
        self._fed = self._fed or not flags.input_underflow  # a new stream may fill its output before any input comes
        if flags and self._fed and not flags.priming_output:
            self._owner.losses.xruns += 1
        if self._is_stale(age := times.currentTime - times.inputBufferAdcTime):
            self._called -= age  # the gap begins with the oldest frame that is given up
            self._abort(blocks)
        try:
            self._work(*blocks)
        except Exception as error:  # it would reach no other thread
            self.failure = error
            self._abort(blocks)
        if self._closed.is_set():  # its own closing may be stuck behind that of a lost card
            raise self._library.CallbackStop
