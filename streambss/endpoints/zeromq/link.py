"""The libzmq socket of an output, and the count of the receivers that leave it."""

from socket import AF_INET, AF_INET6

import zmq
from zmq.utils.monitor import recv_monitor_message

from streambss.endpoints.base import POLL_SECONDS, EndpointError, in_thread
from streambss.endpoints.losses import Losses
from streambss.endpoints.zeromq.place import PROBE_SECONDS, PROBES, Place

QUEUE = 32  # messages that may wait inside libzmq
MAX_HEARD = 1 << 16  # bytes: a receiver sends only its greeting and its subscriptions
DONTWAIT = int(zmq.DONTWAIT)  # arithmetic on the enum would cost as much as a message
POLL_MS = round(1000 * POLL_SECONDS)
EVENTS = zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_MONITOR_STOPPED


class Link:
    def __init__(self, place: Place, kind: int, losses: Losses) -> None:
        self._context, self._losses = zmq.Context(), losses
        self.socket: zmq.Socket[bytes] = self._context.socket(kind)
        self.socket.hwm, self.socket.linger = QUEUE, 0
        self.socket.rcvtimeo = self.socket.sndtimeo = POLL_MS
        self.socket.maxmsgsize = MAX_HEARD
        self.socket.ipv6 = place.family == AF_INET6
        self.socket.tcp_keepalive, self.socket.tcp_keepalive_cnt = 1, PROBES
        self.socket.tcp_keepalive_idle = self.socket.tcp_keepalive_intvl = PROBE_SECONDS
        self._monitor = self.socket.get_monitor_socket(EVENTS)
        self.watcher = in_thread(self._watch, "socket watch")
        """It ends once the socket is closed and has sent what it held."""
        try:
            with place.explained(zmq.ZMQError):
                # libzmq looks up no names when it binds.
                target = "tcp://{}:{}".format(*place.where) if place.family == AF_INET else place.target
                (self.socket.bind if place.binds else self.socket.connect)(target)
        except EndpointError:
            self.close()
            raise

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.close()
            self.watcher.join()

    def _watch(self) -> None:
        last = None
        with self._context, self._monitor:
            while (event := recv_monitor_message(self._monitor)["event"]) != zmq.EVENT_MONITOR_STOPPED:
                # A caller that never became a receiver has lost nothing.
                if event == zmq.EVENT_DISCONNECTED and last != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
                    self._losses.disconnects += 1
                last = event
