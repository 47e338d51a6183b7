"""The connections of a ZeroMQ input: one that it keeps making, or all that it accepts."""

import selectors
import socket
import sys
import time
from contextlib import suppress

from streambss.endpoints.base import Endpoint
from streambss.endpoints.zeromq.place import PROBE_SECONDS, PROBES, Place
from streambss.endpoints.zeromq.zmtp import Parts, Sender, WrongPeer

CHUNK = 1 << 18  # bytes that are read at a time
HURRIED = 1 << 13  # after that many, more are likely to wait. After fewer, looking would only delay them
if sys.platform == "darwin":
    FIRST_PROBE = socket.TCP_KEEPALIVE
else:
    FIRST_PROBE = socket.TCP_KEEPIDLE


class Inbox:
    """What goes wrong is counted and noted at `owner`."""

    def __init__(self, place: Place, kind: bytes, topic: bytes, owner: Endpoint) -> None:
        self._place, self._kind, self._topic, self._owner = place, kind, topic, owner
        self._lines = selectors.DefaultSelector()
        self.listener: socket.socket | None = None
        self._senders: set[Sender] = set()
        self._chunk = memoryview(bytearray(CHUNK))

    def open(self) -> None:
        place = self._place
        if not place.binds:
            self._call()
            return
        with place.explained():
            both = place.family == socket.AF_INET6
            self.listener = socket.create_server(place.where, family=place.family, dualstack_ipv6=both)
        self.listener.setblocking(False)
        self._lines.register(self.listener, selectors.EVENT_READ)

    def receive(self, timeout: float) -> list[Parts] | None:
        """The messages that are complete after one read from each sender, or `None` if nothing came in time."""
        if not (self.listener or self._senders):
            if timeout:
                time.sleep(timeout)
                self._call()
            return None
        messages: list[Parts] = []
        readable = self._lines.select(timeout)
        for key, _ in readable:
            if key.data:
                messages += self._read(key.data)
            elif self.listener:
                with suppress(OSError):
                    self._admit(self.listener.accept()[0])
        return messages if readable else None

    def close(self) -> None:
        self._lines.close()
        for sender in self._senders:
            sender.line.close()
        if self.listener:
            self.listener.close()

    def _call(self) -> None:
        with suppress(OSError):  # it is tried again
            self._admit(self._place.call())

    def _admit(self, line: socket.socket) -> None:
        line.setblocking(False)
        if self._place.tcp:
            line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            line.setsockopt(socket.IPPROTO_TCP, FIRST_PROBE, PROBE_SECONDS)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, PROBE_SECONDS)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, PROBES)
        self._senders.add(sender := Sender(line, self._kind, self._topic, self._owner.losses))
        self._lines.register(line, selectors.EVENT_READ, sender)

    def _fill(self, line: socket.socket) -> int:
        size = line.recv_into(self._chunk)
        with suppress(OSError):
            while HURRIED <= size < CHUNK and (more := line.recv_into(self._chunk[size:])):
                size += more
        return size

    def _read(self, sender: Sender) -> list[Parts]:
        wrong = sender.greeted  # libzmq may hang up on a receiver of the wrong kind before it has named its own
        try:
            if size := self._fill(sender.line):
                return sender.take(self._chunk[:size])
        except WrongPeer:
            wrong = True
        except OSError:  # reset, or given up by keepalive
            pass
        self._senders.remove(sender)
        self._lines.unregister(sender.line)
        sender.line.close()
        owner = self._owner
        if sender.ready:
            owner.losses.disconnects += 1
            owner.losses.torn += sender.cut_off
        elif wrong and not owner.notes:
            owner.notes.append(
                f"the peer at {self._place.target} was of the wrong kind: pull goes with PUSH, sub with PUB"
            )
        return []
