"""ZeroMQ outputs. PUSH loses nothing and pushes back; PUB drops the oldest past the backlog."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from threading import Event, Thread

import zmq

from streambss.endpoints.address import Address
from streambss.endpoints.backlog import Backlog
from streambss.endpoints.base import GRACE_SECONDS, PATIENCE, POLL_SECONDS, Sink, Stream, bare_encoding, in_thread
from streambss.endpoints.setup import Setup
from streambss.endpoints.zeromq import gnuradio
from streambss.endpoints.zeromq.link import DONTWAIT, POLL_MS, Link
from streambss.endpoints.zeromq.place import Place
from streambss.numerics import Samples

RETRY_SECONDS = 0.002  # a full XPUB socket cannot be polled for room


class SocketOut(Sink):
    messages = True

    def __init__(self, address: Address, setup: Setup, stream: Stream, kind: int) -> None:
        super().__init__(address)
        self.encoding, self._tagged = bare_encoding(setup, stream), address.flag("tags")
        self._link = Link(Place(address, binds=True), kind, self.losses)
        self._frame_size, self._count = stream.channels * self.encoding.size, 0

    def close(self) -> None:
        self._link.close()

    def write(self, block: Samples) -> None:
        self.answer(block, [len(block)])

    def answer(self, block: Samples, cuts: Sequence[int]) -> None:
        data, start, left = self.encoding.encode(block), 0, len(block)
        for frames in cuts:
            if frames > left:  # the run ends inside this message
                if not left:
                    return
                frames = left
            end = start + frames * self._frame_size
            self._send(self._header(frames) + data[start:end] if self._tagged else data[start:end], frames)
            start, left = end, left - frames
        if not self._tagged:
            self.tags.clear()

    @abstractmethod
    def _send(self, message: bytes, frames: int) -> None: ...

    def _header(self, frames: int) -> bytes:
        first, self._count, due = self._count, self._count + frames, []
        while self.tags and self.tags[0].frame < self._count:
            due.append(self.tags.popleft())
        return gnuradio.header(first, due)

    def _deliver(self, patient: bool) -> None:
        """Close the socket, and wait until its queue is sent: a moment, or if `patient` until a stop."""
        self._link.socket.close(linger=-1)
        closing = self._link.watcher
        while patient and closing.is_alive() and not self.stopping.is_set():
            closing.join(POLL_SECONDS)
        closing.join(GRACE_SECONDS)
        if closing.is_alive():
            self.notes.append(f"the peer at {self.name} has not taken the last messages")


class Push(SocketOut):
    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        address.allow("bind", "connect", "tags")
        super().__init__(address, setup, stream, zmq.PUSH)
        self._patience = PATIENCE

    def _send(self, message: bytes, frames: int) -> None:
        while self._patience:
            try:
                self._link.socket.send(message)
                return
            except zmq.Again:
                self._patience -= self.answered or self.stopping.is_set()
        self.losses.dropped_frames += frames

    def finish(self) -> None:
        self._deliver(patient=True)


class Pub(SocketOut):
    """An XPUB socket: subscribers cannot tell it from PUB, but it says when it cannot send instead of dropping."""

    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        address.allow("bind", "connect", "tags", "topic")
        super().__init__(address, setup, stream, zmq.XPUB)
        self.backlog, topic = setup.backlog, address.options.get("topic", "").encode()
        self._key, self._rate = [topic] if topic else [], stream.rate
        self._backlog: Backlog[tuple[bytes, int]] = Backlog(max(1, round(self.backlog * stream.rate)), self.losses)
        self._subscriptions: set[bytes] = set()
        self._ended = Event()
        self._sender: Thread | None = None
        self._link.socket.setsockopt(zmq.XPUB_NODROP, 1)

    def start(self) -> None:
        self._sender = in_thread(self._publish, "publisher")

    def _send(self, message: bytes, frames: int) -> None:
        # A burst gives the thread time to send, but too little to hold a real-time input back.
        self._backlog.wait_below(self._backlog.limit, min(frames / self._rate / 2, POLL_SECONDS))
        self._backlog.put((message, frames), frames)

    def finish(self) -> None:
        self._backlog.wait_below(0, GRACE_SECONDS)
        self._end()
        self._deliver(patient=False)

    def close(self) -> None:
        self._end()
        super().close()

    def _end(self) -> None:
        self._ended.set()
        if self._sender:
            self._sender.join()
        self._backlog.drop()

    def _publish(self) -> None:
        """With no subscriber the backlog fills and drops, so that what nobody hears is counted too."""
        while not self._ended.is_set():
            if not self._heard():
                self._link.socket.poll(POLL_MS)
            elif message := self._backlog.get(POLL_SECONDS):
                data, frames = message
                self.losses.dropped_frames += 0 if self._offer(data) else frames

    def _offer(self, data: bytes) -> bool:
        """Try to send for as long as the message is worth sending."""
        deadline = time.monotonic() + self.backlog
        while self._heard():
            try:
                self._link.socket.send_multipart([*self._key, data], DONTWAIT)
                return True
            except zmq.Again:
                if self._ended.wait(RETRY_SECONDS) or time.monotonic() > deadline:
                    break
        return False

    def _heard(self) -> bool:
        socket = self._link.socket
        while socket.poll(0):
            change = socket.recv()
            (self._subscriptions.add if change[:1] == b"\1" else self._subscriptions.discard)(change[1:])
        return any(not self._key or self._key[0].startswith(prefix) for prefix in self._subscriptions)
