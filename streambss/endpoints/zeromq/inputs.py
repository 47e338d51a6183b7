"""ZeroMQ inputs. PULL loses nothing and pushes back; SUB drops the oldest past the backlog."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from threading import Event, Lock, Thread
from time import monotonic

from streambss.endpoints.address import Address
from streambss.endpoints.backlog import Backlog
from streambss.endpoints.base import GRACE_SECONDS, POLL_SECONDS, Source, Tag, bare_stream, in_thread
from streambss.endpoints.setup import Setup
from streambss.endpoints.zeromq import gnuradio
from streambss.endpoints.zeromq.inbox import Inbox
from streambss.endpoints.zeromq.place import Place
from streambss.endpoints.zeromq.zmtp import Parts
from streambss.numerics import Samples

Message = tuple[bytes, list[Tag]]
PULL_QUEUE = 32 << 20  # bytes, so that a sender can hand over a burst and leave
OBJECT_BYTES = 256  # about what Python adds to a message or a tag
MAX_TOPIC = 255  # bytes. A longer first part may be samples


class SocketIn(Source):
    messages = True

    def __init__(self, address: Address, setup: Setup, kind: bytes, topic: bytes = b"") -> None:
        super().__init__(address)
        self.stream = bare_stream(address.name, setup)
        self._frame_size = self.stream.frame_size
        self._inbox = Inbox(Place(address, binds=False), kind, topic, self)
        self._reader: Thread | None = None
        self._closed, self._deadline = Event(), math.inf
        self._expected: int | None = None  # the sender's offset that should come next
        self._count = 0

    def start(self) -> None:
        self._inbox.open()
        self._reader = in_thread(self._read_ahead, "receiver")

    def close(self) -> None:
        self._closed.set()
        if self._reader:
            self._reader.join()
        self._inbox.close()

    @abstractmethod
    def _read_ahead(self) -> None: ...

    @abstractmethod
    def _keep(self, arrivals: list[Parts]) -> None: ...

    def _read(self) -> bool:
        """Read once, and say whether to go on: until a stop, and then through what had already arrived."""
        if stopped := self.stopping.is_set():
            self._deadline = min(self._deadline, monotonic() + GRACE_SECONDS)
        if arrivals := self._inbox.receive(0 if stopped else POLL_SECONDS):
            self._keep(arrivals)
        return not (self._closed.is_set() or (stopped and (arrivals is None or monotonic() > self._deadline)))

    def _unwrap(self, parts: Parts) -> Message | None:
        """A message's samples and tags, or `None` if it is torn."""
        try:
            header, samples = gnuradio.read_message(parts, self._frame_size)
        except ValueError:
            self.losses.torn += 1
            return None
        frames = len(samples) // self._frame_size
        if not header:
            if self._expected is not None:
                self._expected += frames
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
    """It reads for itself, since a second thread would add to the delay. That one reads while this one is held up."""

    def __init__(self, address: Address, setup: Setup) -> None:
        address.allow("bind", "connect", "tags")
        super().__init__(address, setup, b"PULL")
        self._queue: deque[tuple[list[Message], int]] = deque()
        self._bytes_in = self._bytes_out = 0  # each has one writer at a time
        self._turn, self._away_since = Lock(), math.inf

    def blocks(self) -> Iterator[Samples]:
        """Messages that came in one read go as one block, since small blocks cost more than their samples do."""
        while self._queue or self._listen():
            if self._queue:
                messages, size = self._queue.popleft()
                self._bytes_out += size
                yield self._join(messages)

    def _listen(self) -> bool:
        self._away_since = math.inf
        with self._turn:
            more = bool(self._queue or self._read() or self._queue)
        self._away_since = monotonic()
        return more

    def _read_ahead(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            while monotonic() > self._away_since + POLL_SECONDS and self._bytes_in - self._bytes_out < PULL_QUEUE:
                with self._turn:
                    if not self._read():
                        return

    def _keep(self, arrivals: list[Parts]) -> None:
        if messages := [message for message in map(self._unwrap, arrivals) if message]:
            size = sum([len(samples) + OBJECT_BYTES for samples, _ in messages])
            size += sum([len(tag.body) + OBJECT_BYTES for _, tags in messages for tag in tags])
            self._bytes_in += size
            self._queue.append((messages, size))


class Sub(SocketIn):
    """A thread reads all that comes, since what waited in the network would be past any bound on the delay."""

    clocked = True

    def __init__(self, address: Address, setup: Setup) -> None:
        address.allow("bind", "connect", "tags", "topic")
        self.backlog, self._topic = setup.backlog, address.options.get("topic", "").encode()
        super().__init__(address, setup, b"SUB", self._topic)
        self._backlog: Backlog[Message] = Backlog(max(1, round(self.backlog * self.stream.rate)), self.losses)

    def blocks(self) -> Iterator[Samples]:
        while (self._reader and self._reader.is_alive()) or len(self._backlog):
            if message := self._backlog.get(POLL_SECONDS):
                yield self._join([message])

    def _read_ahead(self) -> None:
        while self._read():
            pass

    def _keep(self, arrivals: list[Parts]) -> None:
        for first, *rest in arrivals:
            if not self._topic:
                keyed = rest and len(first) <= MAX_TOPIC and not first.startswith(gnuradio.MARK)
                parts = rest if keyed else [first, *rest]
            elif not rest:
                self.losses.torn += 1  # the topic and the samples share a part
                continue
            elif first == self._topic:
                parts = rest
            else:  # a subscription is a prefix, but topic "ab" is another stream than "a"
                continue
            if message := self._unwrap(parts):
                self._backlog.put(message, len(message[0]) // self._frame_size)
