"""The wire protocol, on bytes that libzmq sent."""

import socket
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from streambss.endpoints.losses import Losses
from streambss.endpoints.zeromq.zmtp import Sender, WrongPeer

RANDOM = np.random.default_rng(0)
MESSAGES = [[RANDOM.bytes(size) for size in sizes] for sizes in ([0], [255], [256, 0, 3], [1, 300], [40])]
fuzzed = settings(max_examples=200, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def wire():
    with zmq.Context() as context, context.socket(zmq.PUSH) as push, socket.create_server(("127.0.0.1", 0)) as server:
        push.linger = 0
        push.connect(f"tcp://127.0.0.1:{server.getsockname()[1]}")
        for parts in MESSAGES:
            push.send_multipart(parts)
        with server.accept()[0] as line:
            line.settimeout(20)
            sender, data = Sender(line, b"PULL", b"", Losses()), b""
            while not data.endswith(MESSAGES[-1][-1]):
                chunk = line.recv(4096)
                assert chunk
                sender.take(memoryview(chunk))
                data += chunk
    return data


def read(data, cuts=()):
    with socket.socket() as nowhere:
        sender, edges = Sender(nowhere, b"PULL", b"", Losses()), [0, *sorted(cuts), len(data)]
        return [parts for at, end in pairwise(edges) for parts in sender.take(memoryview(data[at:end]))], sender


@fuzzed
@given(cuts=st.lists(st.integers(0, 1000)))
def test_messages_do_not_depend_on_how_the_network_cuts_them(wire, cuts):
    assert read(wire, cuts)[0] == MESSAGES


def test_a_connection_that_ends_anywhere_gives_whole_messages_and_tells_of_the_rest(wire):
    assert read(wire, range(len(wire)))[0] == MESSAGES
    count = 0
    for end in range(wire.index(b"PUSH") + 5, len(wire) + 1):
        messages, sender = read(wire[:end])
        assert messages == MESSAGES[: len(messages)]
        assert sender.cut_off == (len(messages) == count)
        count = len(messages)


@fuzzed
@given(at=st.integers(0, 1000), new=st.binary(min_size=1, max_size=9), cuts=st.lists(st.integers(0, 1000)))
def test_damaged_bytes_give_no_more_than_was_sent(wire, at, new, cuts):
    with suppress(WrongPeer):
        messages, _ = read(wire[:at] + new + wire[at + len(new) :], cuts)
        assert sum(len(part) for parts in messages for part in parts) < len(wire)


def test_another_protocol_is_refused():
    with pytest.raises(WrongPeer):
        read(b"GET / HTTP/1.1\r\n")
