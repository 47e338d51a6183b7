"""The receiving side of ZeroMQ's wire protocol, ZMTP 3.0 with no security (rfc.zeromq.org/spec/23).

libzmq cannot be the receiver, since it counts a queue in messages and limits only each part of one. A long queue
then holds gigabytes, and a short one loses the end of a sender that closes over ipc.
"""

import socket
import struct
from contextlib import suppress

from streambss.endpoints.losses import Losses

Parts = list[bytes]

MAX_MESSAGE, MAX_PARTS = 16 << 20, 1024
SENDERS = {b"PULL": (b"PUSH",), b"SUB": (b"PUB", b"XPUB")}
GREETING = b"\xff" + bytes(8) + b"\x7f\3\0" + b"NULL".ljust(52, b"\0")
MORE, LONG, COMMAND = 1, 2, 4
LONG_SIZE = struct.Struct(">Q").unpack_from


class WrongPeer(Exception):
    """It is no ZeroMQ sender of the kind that goes with this receiver."""


class Sender:
    """One connection. `kind` is the receiver's own, and `topic` is what a SUB subscribes to."""

    def __init__(self, line: socket.socket, kind: bytes, topic: bytes, losses: Losses) -> None:
        self.line, self._kind, self._topic, self._losses = line, kind, topic, losses
        self.greeted = self.ready = False
        self._unread, self._wanted = bytearray(), 0  # it is looked at again once it holds that many bytes
        self._parts: Parts = []
        self._room = MAX_MESSAGE  # for the rest of this message. Below 0, the message is refused
        self._skip = 0  # bytes of a refused part that are still to come
        self._say(GREETING)

    @property
    def cut_off(self) -> bool:
        """Whether a message has begun and not ended."""
        return bool(self._unread or self._parts)

    def take(self, chunk: memoryview) -> list[Parts]:
        """The messages that `chunk` completes."""
        chunk, self._skip = chunk[self._skip :], max(0, self._skip - len(chunk))
        if len(self._unread) + len(chunk) < self._wanted or not chunk:
            self._unread += chunk
            return []
        data, messages = b"".join((self._unread, chunk)), []
        at = end = 0 if self.greeted else self._greet(data)
        length, parts, room = len(data) if self.greeted else 0, self._parts, self._room
        while at + 2 <= length:
            if (flags := data[at]) & LONG:
                if (start := at + 9) > length:
                    break
                size = LONG_SIZE(data, at + 1)[0]
            else:
                start, size = at + 2, data[at + 1]
            end = start + size
            if size > room or len(parts) == MAX_PARTS:
                self._losses.oversize += room >= 0
                parts, room, self._skip = [], -1, max(0, end - length)
            elif end > length:
                break
            elif flags & COMMAND or not self.ready:
                self._obey(data[start:end])
            else:
                parts.append(data[start:end])
                room -= size
            if not flags & MORE:
                if parts:
                    messages.append(parts)
                parts, room = [], MAX_MESSAGE
            at = end
        self._unread[:], self._wanted, self._parts, self._room = data[at:], end - at, parts, room
        return messages

    def _greet(self, data: bytes) -> int:
        """How many bytes the greeting took: none, until it is whole."""
        if data[0] != 0xFF or (len(data) > 10 and data[10] < 3) or not GREETING.startswith(data[12:32], 12):
            raise WrongPeer
        if len(data) < len(GREETING):
            return 0
        self.greeted = True
        self._say(_frame(COMMAND, b"\5READY" + _socket_type(self._kind)))
        return len(GREETING)

    def _obey(self, command: bytes) -> None:
        if not self.ready:
            if not any(_socket_type(kind).lower() in command.lower() for kind in SENDERS[self._kind]):
                raise WrongPeer
            self.ready = True
            if self._kind == b"SUB":
                self._say(_frame(0, b"\1" + self._topic))
        elif command.startswith(b"\4PING"):  # libzmq sends these whatever the version, if its user asks for heartbeats
            self._say(_frame(COMMAND, b"\4PONG" + command[7:23]))

    def _say(self, data: bytes) -> None:
        with suppress(OSError):  # a sender that has left may still have messages to be read
            self.line.sendall(data)


def _frame(flags: int, body: bytes) -> bytes:
    return (bytes([flags, len(body)]) if len(body) < 256 else bytes([flags | LONG]) + len(body).to_bytes(8)) + body


def _socket_type(kind: bytes) -> bytes:
    return b"\x0bSocket-Type" + len(kind).to_bytes(4) + kind
