"""What ZeroMQ inputs and outputs share: one socket, attached as the address says."""

import socket
from pathlib import Path

import zmq

from streambss.endpoints.address import Address
from streambss.endpoints.base import POLL_SECONDS, EndpointError
from streambss.errors import SettingError

MAX_MESSAGE = 16 << 20
QUEUE = 32  # messages that may wait inside libzmq
DONTWAIT = int(zmq.DONTWAIT)  # arithmetic on the enum would cost as much as a message
POLL_MS = round(1000 * POLL_SECONDS)


class Link:
    def __init__(self, address: Address, kind: int, binds: bool) -> None:
        if address.flag("bind") and address.flag("connect"):
            raise SettingError(f"{address.name}: choose one of bind and connect")
        self.binds = address.flag("bind") or (binds and not address.flag("connect"))
        self.name, self.target = address.name, address.target
        self.context = zmq.Context()
        self.socket: zmq.Socket[bytes] = self.context.socket(kind)
        self.socket.hwm, self.socket.linger = QUEUE, 0
        self.socket.rcvtimeo = self.socket.sndtimeo = POLL_MS
        self.socket.maxmsgsize = MAX_MESSAGE
        self.socket.ipv6 = "[" in self.target

    def attach(self) -> None:
        try:
            if self.binds:
                self.socket.bind(self._listening_address())
            else:
                self.socket.connect(self.target)
        except (zmq.ZMQError, OSError, ValueError) as error:
            self.close()
            cause = zmq.strerror(error.errno) if isinstance(error, zmq.ZMQError) and error.errno else error
            raise EndpointError(
                f"cannot {'listen on' if self.binds else 'connect to'} {self.target}: {cause}"
            ) from error

    def close(self) -> None:
        if not self.socket.closed:
            self.context.destroy(linger=0)

    def _listening_address(self) -> str:
        transport, _, place = self.target.partition("://")
        if transport == "ipc":
            if Path(place).exists() and not Path(place).is_socket():  # libzmq would delete it
                raise ValueError("a file of that name exists")
            return self.target
        host, _, port = place.rpartition(":")
        if not (host and port.isdigit() and 0 < int(port) < 1 << 16):
            raise ValueError("give a host and a port, as in tcp://127.0.0.1:5555")
        # libzmq looks up no names when it binds.
        return self.target if host[0] in "*[" else f"tcp://{socket.gethostbyname(host)}:{port}"
