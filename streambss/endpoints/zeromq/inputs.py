"""ZeroMQ inputs. PULL loses nothing and pushes back; SUB drops the oldest past the backlog."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from threading import Thread
from time import monotonic, perf_counter

import zmq
from zmq.utils.monitor import recv_monitor_message

from streambss.endpoints.address import Address
from streambss.endpoints.backlog import Backlog
from streambss.endpoints.base import GRACE_SECONDS, POLL_SECONDS, Source, Tag, bare_stream, in_thread
from streambss.endpoints.setup import Setup
from streambss.endpoints.zeromq import gnuradio
from streambss.endpoints.zeromq.link import DONTWAIT, Link
from streambss.numerics import Samples

Message = tuple[bytes, list[Tag]]
# A long queue, because over ipc libzmq loses the last messages of a sender that closes while this one is full.
PULL_QUEUE, PULL_QUEUE_BYTES = 4096, 32 << 20
BATCH_MESSAGES, BATCH_BYTES = 128, 1 << 17
AT_ONCE_SECONDS = 1e-4  # a message that came as fast was waiting. After any other, looking for more would only delay it
EVENTS = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
MONITOR_SECONDS = 1.0  # how often a busy socket's events are read


class SocketIn(Source):
    messages = True

    def __init__(self, address: Address, setup: Setup, kind: int) -> None:
        super().__init__(address)
        self.stream = bare_stream(address.name, setup)
        self._frame_size = self.stream.channels * self.stream.encoding.size
        self._link = Link(address, kind, binds=False)
        self._monitor = self._link.socket.get_monitor_socket(EVENTS)
        self._events: deque[int] = deque(maxlen=2)  # the latest
        self._expected: int | None = None  # the sender's offset that should come next
        self._count = 0

    def start(self) -> None:
        self._link.attach()

    def close(self) -> None:
        self._link.close()

    def _arrivals(self) -> Iterator[bytes]:
        """Each part of each message, until a stop and then what had already arrived."""
        receive, stopped = self._link.socket.recv, self.stopping.is_set
        look = monotonic() + MONITOR_SECONDS
        while not stopped():
            try:
                yield receive()
            except zmq.Again:
                self._watch(idle=True)
            if monotonic() > look:
                look = monotonic() + MONITOR_SECONDS
                self._watch(idle=False)
        deadline = monotonic() + GRACE_SECONDS
        while monotonic() < deadline and self._link.socket.poll(0):
            yield receive()
        self._watch(idle=False)

    def _watch(self, idle: bool) -> None:
        """libzmq hangs up on an oversize message or a wrong peer. Only then does a socket that connects not retry."""
        link, events = self._link, self._events
        if idle and not link.binds and events and events[-1] == zmq.EVENT_DISCONNECTED and not self._monitor.poll(0):
            if events[0] == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.losses.oversize += 1
            elif not self.notes:
                self.notes.append(f"the peer at {link.target} was of the wrong kind: pull goes with PUSH, sub with PUB")
            events.clear()
            link.socket.disconnect(link.target)
            link.socket.connect(link.target)
        while self._monitor.poll(0):
            events.append(recv_monitor_message(self._monitor)["event"])
            self.losses.disconnects += events[-1] == zmq.EVENT_DISCONNECTED

    def _unwrap(self, data: bytes) -> Message | None:
        """A message's samples and tags, or `None` if it is torn."""
        try:
            header = gnuradio.read_header(data, self._frame_size)
        except ValueError:
            self.losses.torn += 1
            return None
        samples = data[header.start :] if header else data
        frames, rest = divmod(len(samples), self._frame_size)
        if rest:
            self.losses.torn += 1
            return None
        if not header:
            return samples, []
        if self._expected is not None:  # an offset that goes back is a sender that began again
            self.losses.missing_frames += max(0, header.offset - self._expected)
        self._expected = header.offset + frames
        return samples, sorted((tag for tag in header.tags if 0 <= tag.frame < frames), key=lambda tag: tag.frame)

    def _join(self, messages: list[Message]) -> Samples:
        """One block of them all. `cuts` and `tags` keep where each message and tag stood."""
        self.cuts = []
        for samples, tags in messages:
            if tags:
                self.tags.extend(Tag(self._count + tag.frame, tag.body) for tag in tags)
            self.cuts.append(len(samples) // self._frame_size)
            self._count += self.cuts[-1]
        return self.stream.encoding.decode(b"".join([samples for samples, _ in messages]), self.stream.channels)


class Pull(SocketIn):
    def __init__(self, address: Address, setup: Setup) -> None:
        address.allow("bind", "connect", "tags")
        super().__init__(address, setup, zmq.PULL)
        self._link.socket.rcvhwm = PULL_QUEUE

    def blocks(self) -> Iterator[Samples]:
        """Messages that are already waiting go as one block, since small blocks cost more than their samples do."""
        receive, asked = self._link.socket.recv, 0.0
        for data in self._arrivals():
            if not asked:  # libzmq counts messages, not bytes, and a limit that is changed later can stall it
                self._link.socket.rcvhwm = min(max(PULL_QUEUE_BYTES // (len(data) or 1), 2), PULL_QUEUE)
            batch = [data]
            if perf_counter() - asked < AT_ONCE_SECONDS:
                room = BATCH_BYTES - len(data)
                with suppress(zmq.Again):
                    while room > 0 and len(batch) < BATCH_MESSAGES:
                        batch.append(receive(DONTWAIT))
                        room -= len(batch[-1])
            if messages := [message for message in map(self._unwrap, batch) if message]:
                yield self._join(messages)
            asked = perf_counter()


class Sub(SocketIn):
    """A thread drains the socket, since its high-water mark counts messages and so bounds no delay."""

    clocked = True

    def __init__(self, address: Address, setup: Setup) -> None:
        address.allow("bind", "connect", "tags", "topic")
        super().__init__(address, setup, zmq.SUB)
        self.backlog, self._topic = setup.backlog, address.options.get("topic", "").encode()
        self._backlog: Backlog[Message] = Backlog(max(1, round(self.backlog * self.stream.rate)), self.losses)
        self._reader: Thread | None = None
        self._link.socket.subscribe(self._topic)

    def start(self) -> None:
        super().start()
        self._reader = in_thread(self._drain, "subscriber")

    def blocks(self) -> Iterator[Samples]:
        while (self._reader and self._reader.is_alive()) or len(self._backlog):
            if message := self._backlog.get(POLL_SECONDS):
                yield self._join([message])

    def close(self) -> None:
        self.stopping.set()
        if self._reader:
            self._reader.join()
        super().close()

    def _drain(self) -> None:
        key: bytes | None = None
        for data in self._arrivals():
            if key is None and self._link.socket.rcvmore:
                key = data
                continue
            if self._topic and key is None:
                self.losses.torn += 1  # the topic and the samples share a frame
            # A subscription is a prefix, but topic "ab" is another stream than "a".
            elif (not self._topic or key == self._topic) and (message := self._unwrap(data)):
                self._backlog.put(message, len(message[0]) // self._frame_size)
            key = key if self._link.socket.rcvmore else None
