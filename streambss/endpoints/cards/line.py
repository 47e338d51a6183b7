"""An open PortAudio stream, and the watch on it. PortAudio itself does not say when a card is lost."""

import atexit
from collections.abc import Callable
from threading import Event
from typing import Any

from streambss.endpoints.base import GRACE_SECONDS, POLL_SECONDS, Endpoint, EndpointError, in_thread
from streambss.endpoints.cards.ports import Port, portaudio

STALL_SECONDS = 2.0  # with no callback, beyond a block's own length


class Line:
    """Calls `work` with a block for each of `ports`. If the card or `work` fails, it stops the run of `owner`."""

    def __init__(self, ports: list[Port], rate: float, block: int, work: Callable[..., None], owner: Endpoint) -> None:
        self.failure: Exception | None = None
        self._name, self._work, self._owner = ports[0].card.name, work, owner
        self._callbacks, self._closed = 0, Event()
        library, duplex = portaudio(), len(ports) == 2
        one_way = library.InputStream if ports[0].side == "input" else library.OutputStream
        each: dict[str, list[Any]] = {
            "device": [port.card.index for port in ports],
            "channels": [port.width for port in ports],
            "latency": [port.latency for port in ports],
        }
        try:
            self._stream = (library.Stream if duplex else one_way)(
                samplerate=rate,
                blocksize=block,
                dtype="float32",
                callback=self._callback,
                **{name: values if duplex else values[0] for name, values in each.items()},
            )
            self._stream.start()
        except library.PortAudioError as error:
            raise EndpointError(f"cannot open {self._name}: {error.args[0]}") from error
        self.latencies: tuple[float, ...] = self._stream.latency if duplex else (self._stream.latency,)
        self._watcher = in_thread(lambda: self._watch(STALL_SECONDS + block / rate), "card watch")

    def close(self) -> None:
        """With the card gone, closing hangs, and so would sounddevice's handler at exit."""
        if self._closed.is_set():
            return
        self._closed.set()
        self._watcher.join()
        closing = in_thread(lambda: (self._stream.stop(), self._stream.close()), "card closing")
        closing.join(GRACE_SECONDS + (0 if self.failure else max(self.latencies)))
        if closing.is_alive():
            atexit.unregister(portaudio()._exit_handler)

    def _watch(self, patience: float) -> None:
        """Silence is counted in looks, not by the clock, so that a program that was suspended blames no card."""
        seen, quiet = 0, 0.0
        while not self.failure:
            if self._closed.wait(POLL_SECONDS):
                return
            seen, quiet = self._callbacks, quiet + POLL_SECONDS if seen == self._callbacks else 0.0
            if not self._stream.active:
                self.failure = self.failure or EndpointError(f"the sound card {self._name} has gone away")
            elif quiet > patience:
                self.failure = EndpointError(f"the sound card {self._name} has stalled")
        self._owner.stopping.set()

    def _callback(self, *arguments: Any) -> None:
        self._callbacks += 1
        *blocks, _, _, flags = arguments
        if flags and not flags.priming_output:
            self._owner.losses.xruns += 1
        try:
            self._work(*blocks)
        except Exception as error:  # it would reach no other thread
            self.failure = error
            raise portaudio().CallbackAbort from error
