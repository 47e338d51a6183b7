"""Where a socket listens or connects, for inputs and outputs alike."""

import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streambss.endpoints.address import Address
from streambss.endpoints.base import GRACE_SECONDS, EndpointError
from streambss.errors import SettingError

# Keepalive. One probe finds a host that has restarted. Giving up loses what is under way, so that takes a minute.
PROBE_SECONDS, PROBES = 5, 11
HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[\w:.%-]+)\]|(?P<host>[\w.-]+)):(?P<port>\d+)", re.ASCII)
MAX_PATH = 107 if sys.platform == "linux" else 103


class Place:
    """An address, checked. libzmq would wrap a port round, and delete whatever has an `ipc` path."""

    where: tuple[str, int] | str
    """As the `socket` module takes it."""

    def __init__(self, address: Address, binds: bool) -> None:
        if address.flag("bind") and address.flag("connect"):
            raise SettingError(f"{address.name}: choose one of bind and connect")
        self.binds = address.flag("bind") or (binds and not address.flag("connect"))
        self.target = address.target
        transport, _, rest = self.target.partition("://")
        self.tcp = transport == "tcp"
        with self.explained():
            self.family, self.where = self._host_and_port(rest) if self.tcp else _path(rest)
            if self.binds and not self.tcp:
                self._clear(Path(rest))

    @contextmanager
    def explained(self, also: type[Exception] = ValueError) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, also) as error:
            cause = getattr(error, "strerror", None) or error
            raise EndpointError(
                f"cannot {'listen on' if self.binds else 'connect to'} {self.target}: {cause}"
            ) from error

    def call(self) -> socket.socket:
        """A new connection to it."""
        line = socket.socket(self.family)
        try:
            line.settimeout(GRACE_SECONDS)
            line.connect(self.where)
        except OSError:
            line.close()
            raise
        return line

    def _host_and_port(self, text: str) -> tuple[socket.AddressFamily, tuple[str, int]]:
        named = HOST_AND_PORT.fullmatch("0.0.0.0" + text[1:] if self.binds and text.startswith("*:") else text)
        if not (named and 0 < int(named["port"]) < 1 << 16):
            raise ValueError("give a host and a port from 1 to 65535, as in tcp://127.0.0.1:5555")
        if named["ipv6"]:
            return socket.AF_INET6, (named["ipv6"], int(named["port"]))
        # A name to connect to may come to exist later, if it is well formed.
        host = socket.gethostbyname(named["host"]) if self.binds else named["host"].encode("idna").decode()
        return socket.AF_INET, (host, int(named["port"]))

    def _clear(self, path: Path) -> None:
        """Only a socket that nobody listens on may be replaced."""
        if path.is_socket():
            with suppress(ConnectionRefusedError), self.call():
                raise ValueError("it is in use")
            path.unlink()
        elif path.exists():
            raise ValueError("a file of that name exists")


def _path(text: str) -> tuple[socket.AddressFamily, str]:
    if sys.platform == "win32":
        raise ValueError("on Windows, use tcp")
    if not 0 < len(os.fsencode(text)) <= MAX_PATH:
        raise ValueError(f"give a path of 1 to {MAX_PATH} bytes")
    return socket.AF_UNIX, re.sub("^@", "\0", text)  # ZeroMQ's way to write an abstract name
