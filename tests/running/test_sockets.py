import re
import subprocess
import time

import numpy as np
import pytest
import soundfile
import zmq
from rig import until

from streambss import StreambssError
from streambss.endpoints.base import Tag
from streambss.endpoints.losses import Losses
from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import FORMATS
from streambss.endpoints.zeromq import gnuradio
from streambss.endpoints.zeromq.zmtp import MAX_MESSAGE, MAX_PARTS
from streambss.runner import Plan, Runner
from streambss.score import sdr

from .tools import RATE, free_port, need, noise, running


def plan(**changes):
    return Plan(**{"rate": RATE, "format": "f32", "bypass": True, **changes})


def recorded():
    return soundfile.read("out.wav", always_2d=True)[0]


def taken(runner, frames):
    until(lambda: runner.stats().input.frames >= frames, 20)


@pytest.mark.parametrize("name", FORMATS)
def test_a_node_answers_each_message_with_as_many_frames_and_flushes_at_the_end(ipc, socket, name):
    encoding, parts = ENCODINGS[name], np.split(noise(2000, 2), [1, 1, 700])
    push, pull = socket(zmq.PUSH, bind=f"{ipc}/in"), socket(zmq.PULL, connect=f"{ipc}/out", reconnect_ivl=5)
    runner, answers = Runner(f"pull+{ipc}/in", f"push+{ipc}/out", plan(format=name, channels=2)), []
    with running(runner):
        for part in parts:
            push.send(encoding.encode(part))
            answers.append(encoding.decode(pull.recv(), 2))
    assert [len(answer) for answer in answers] == [len(part) for part in parts]
    out = np.concatenate([*answers, encoding.decode(pull.recv(), 2)])
    np.testing.assert_array_equal(out[runner.engine.latency :], noise(2000, 2))


def test_messages_that_queue_up_are_answered_one_by_one_up_to_the_duration(ipc, socket):
    push, pull = socket(zmq.PUSH, connect=f"{ipc}/in"), socket(zmq.PULL, connect=f"{ipc}/out")
    parts = [part.tobytes() for part in np.split(noise(RATE), np.cumsum(np.arange(170)))]
    for part in parts:
        push.send(part)
    with running(Runner(f"pull+{ipc}/in?bind", f"push+{ipc}/out", plan(duration=0.5), max_latency_ms=0)) as done:
        answers = [pull.recv() for _ in range(127)]
        done.result(20)
    assert answers[:-1] == parts[:126]
    assert b"".join(answers) == noise(RATE)[: RATE // 2].tobytes()


def test_a_stream_that_comes_faster_than_real_time_is_still_learned(ipc, socket, speech):
    push = socket(zmq.PUSH, bind=f"{ipc}/in")
    with running(Runner(f"pull+{ipc}/in", "out.wav", plan(bypass=False, duration=len(speech.bent) / RATE))) as done:
        for part in np.array_split(speech.bent.astype("<f4"), 100):
            push.send(part.tobytes())
        done.result(60)
    half = len(speech.bent) // 2
    assert sdr(speech.clean[half:], recorded()[half:, 0]) > 20


def test_a_sender_that_closes_after_a_burst_loses_nothing(ipc):
    with running(Runner(f"pull+{ipc}/in", "out.wav", plan(duration=8))) as done:
        with zmq.Context() as context, context.socket(zmq.PUSH) as push:
            push.bind(f"{ipc}/in")
            for part in np.split(noise(8 * RATE), 500):
                push.send(part.tobytes())
        done.result(20)
    np.testing.assert_array_equal(recorded(), noise(8 * RATE))


def test_a_torn_message_is_counted_and_skipped(ipc, socket):
    push, runner = socket(zmq.PUSH, bind=f"{ipc}/in"), Runner(f"pull+{ipc}/in", "out.wav", plan())
    with running(runner):
        for message in (noise(900)[:500].tobytes(), b"odd", b"", noise(900)[500:].tobytes()):
            push.send(message)
        taken(runner, 900)
    assert runner.stats().input.losses.torn == 1
    np.testing.assert_array_equal(recorded(), noise(900))


SAMPLES = noise(900).tobytes()
FIRST, SECOND, THIRD = SAMPLES[:1200], SAMPLES[1200:2400], SAMPLES[2400:]


@pytest.mark.parametrize("binds", [False, True])
@pytest.mark.parametrize("sizes", [[MAX_MESSAGE + 4], [MAX_MESSAGE // 2] * 3 + [4], [0] * (MAX_PARTS + 1)])
def test_an_oversize_message_is_refused_and_nothing_after_it_is_lost(ipc, socket, binds, sizes):
    push = socket(zmq.PUSH, **{"connect" if binds else "bind": f"{ipc}/in"})
    runner = Runner(f"pull+{ipc}/in{'?bind' * binds}", "out.wav", plan())
    with running(runner):
        for parts in ([FIRST], [bytes(size) for size in sizes], [SECOND + THIRD]):
            push.send_multipart(parts)
        taken(runner, 900)
    assert runner.source.losses == Losses(oversize=1)
    np.testing.assert_array_equal(recorded(), noise(900))


def through(ipc, socket, address, messages):
    """What was counted, once `messages` have given all of SAMPLES and nothing else."""
    sender = socket(zmq.PUSH if address.startswith("pull") else zmq.XPUB, bind=f"{ipc}/in")
    runner = Runner(address.format(f"{ipc}/in"), "out.wav", plan())
    with running(runner):
        if sender.type == zmq.XPUB:
            sender.recv()
        for parts in messages:
            sender.send_multipart(parts)
        taken(runner, 900)
    np.testing.assert_array_equal(recorded(), noise(900))
    return runner.source.losses


@pytest.mark.parametrize(
    ("address", "key"), [("pull+{}", []), ("sub+{}", []), ("sub+{}", [b"left"]), ("sub+{}?topic=left", [b"left"])]
)
def test_a_message_in_several_parts_is_read_as_it_was_meant_or_counted_as_torn(ipc, socket, address, key):
    messages = [
        [gnuradio.header(0, []), FIRST],
        [FIRST, SECOND],  # a channel each, for all that can be told
        [b'{"rate": 16000, "note": "' + b"." * 301 + b'"}', FIRST],
        [gnuradio.header(300, []) + SECOND[:400], SECOND[400:801], SECOND[801:]],
        [gnuradio.header(600, []), b"odd"],
        [b"", THIRD[:400], b""],
        [gnuradio.header(700, [])],
        [THIRD[400:800]],
        [gnuradio.header(800, []), b"", THIRD[800:]],
    ]
    assert through(ipc, socket, address, [[*key, *parts] for parts in messages]) == Losses(torn=3)


def test_tags_in_a_part_of_their_own_stay_on_their_samples(ipc, socket):
    push, pull = socket(zmq.PUSH, bind=f"{ipc}/in"), socket(zmq.PULL, connect=f"{ipc}/out")
    with running(Runner(f"pull+{ipc}/in", f"push+{ipc}/out?tags", plan(), max_latency_ms=0)):
        push.send_multipart([gnuradio.header(50, [Tag(57, b"\0\0\1")]), FIRST])
        assert pull.recv() == gnuradio.header(0, [Tag(7, b"\0\0\1")]) + FIRST


def test_a_sender_with_heartbeats_is_answered(ipc, socket):
    push = socket(zmq.PUSH, bind=f"{ipc}/in", heartbeat_ivl=20, heartbeat_timeout=1000)
    runner = Runner(f"pull+{ipc}/in", "out.wav", plan())
    with running(runner):
        push.send(FIRST)
        time.sleep(1.3)
        push.send(SECOND + THIRD)
        taken(runner, 900)
    assert runner.source.losses == Losses()
    np.testing.assert_array_equal(recorded(), noise(900))


def test_several_senders_may_feed_a_socket_that_binds(ipc, socket):
    runner = Runner(f"pull+{ipc}/in?bind", "out.wav", plan())
    senders = [socket(zmq.PUSH, connect=f"{ipc}/in") for _ in range(2)]
    with running(runner):
        for turn, part in enumerate((FIRST, SECOND, THIRD), 1):
            senders[turn % 2].send(part)
            taken(runner, 300 * turn)
    np.testing.assert_array_equal(recorded(), noise(900))


def test_a_held_up_pull_takes_32_mib_whatever_came_first_and_then_pushes_back(ipc, socket):
    push, sent = socket(zmq.PUSH, bind=f"{ipc}/in", sndhwm=1), 0
    parts = [part.tobytes() for part in np.split(noise(1 << 20), 4)]  # 1 MiB each
    with running(Runner(f"pull+{ipc}/in", f"push+{ipc}/out", plan(), max_latency_ms=0)):
        push.send(FIRST[:4])
        while sent < 60 and push.poll(20_000 if sent < 32 else 500, zmq.POLLOUT):
            push.send(parts[sent % 4])
            sent += 1
        assert 32 <= sent <= 36  # and one each in the reader, the network, and the sender's hand and queue
        pull = socket(zmq.PULL, connect=f"{ipc}/out")
        assert pull.recv() == FIRST[:4]
        assert all(pull.recv() == parts[at % 4] for at in range(sent))


def test_a_sender_may_close_while_pull_is_held_up(ipc, socket):
    parts = [part.tobytes() for part in np.split(noise(16 * 6000), 6000)]
    runner = Runner(f"pull+{ipc}/in", f"push+{ipc}/out", plan(), max_latency_ms=0)
    with running(runner):
        with zmq.Context() as context, context.socket(zmq.PUSH) as push:
            push.bind(f"{ipc}/in")
            for part in parts:
                push.send(part)
        until(lambda: runner.source.losses.disconnects)
        pull = socket(zmq.PULL, connect=f"{ipc}/out")
        assert [pull.recv() for _ in parts] == parts


@pytest.mark.parametrize(("ours", "theirs"), [("pull", zmq.PUB), ("sub", zmq.PUSH), ("pull", zmq.PULL)])
def test_a_peer_of_the_wrong_kind_is_named(ipc, socket, ours, theirs):
    socket(theirs, bind=f"{ipc}/in")
    runner = Runner(f"{ours}+{ipc}/in", "out.wav", plan())
    with running(runner):
        until(lambda: runner.stats().notes)
    assert "wrong kind" in runner.stats().notes[0] and runner.source.losses == Losses()


def test_peers_may_start_late_and_restart(socket):
    inward, outward = (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))
    runner = Runner(f"pull+{inward}", f"push+{outward}", plan(), max_latency_ms=0)
    with running(runner):
        for seed in range(2):
            push, pull = socket(zmq.PUSH, bind=inward), socket(zmq.PULL, connect=outward)
            push.send(noise(100, seed=seed).tobytes())
            assert pull.recv() == noise(100, seed=seed).tobytes()
            push.close()
            pull.close()
            until(lambda seed=seed: min(runner.source.losses.disconnects, runner.sink.losses.disconnects) > seed)
    assert runner.source.losses == runner.sink.losses == Losses(disconnects=2)


def test_push_waits_for_a_slow_peer_and_loses_nothing(socket):
    soundfile.write("in.wav", noise(128_000), RATE)
    address = f"tcp://127.0.0.1:{free_port()}"
    runner = Runner("in.wav", f"push+{address}", Plan(block=64))
    with running(runner) as done:
        until(lambda: runner.stats().phase == "running")
        time.sleep(0.3)
        pull = socket(zmq.PULL, connect=address, rcvhwm=1)
        assert b"".join(pull.recv() for _ in range(2000)) == noise(128_000).tobytes()
        done.result(20)


def test_a_stop_with_no_peer_counts_what_was_not_sent(ipc, socket):
    push, runner = socket(zmq.PUSH, bind=f"{ipc}/in"), Runner(f"pull+{ipc}/in", f"push+{ipc}/out", plan())
    with running(runner):
        push.send(noise(500).tobytes())
        until(lambda: runner.engine.status.frames)
    assert runner.sink.losses.dropped_frames == 500 + runner.engine.latency


def test_topics_are_matched_whole_and_sent_as_a_frame_of_their_own(ipc, socket):
    pub, sub = socket(zmq.XPUB, bind=f"{ipc}/in"), socket(zmq.SUB, connect=f"{ipc}/out", subscribe=b"b")
    with running(Runner(f"sub+{ipc}/in?topic=a", f"pub+{ipc}/out?topic=b", plan(), max_latency_ms=0)):
        assert pub.recv() == b"\1a"
        for seed, topic in enumerate((b"ab", b"a")):
            pub.send_multipart([topic, noise(64, seed=seed).tobytes()])
        assert sub.recv_multipart() == [b"b", noise(64, seed=1).tobytes()]


def test_sub_drops_the_oldest_past_its_backlog_and_counts_them(ipc, socket):
    pub = socket(zmq.XPUB, bind=f"{ipc}/in")
    runner = Runner(f"sub+{ipc}/in", f"push+{ipc}/out", plan(backlog_ms=100), max_latency_ms=0)
    parts = [part.tobytes() for part in np.split(noise(200 * 160), 200)]
    with running(runner):
        pub.recv()
        for part in [*parts, b"end"]:  # with nobody at the output yet
            pub.send(part)
        until(lambda: runner.source.losses.torn)
        pull, received = socket(zmq.PULL, connect=f"{ipc}/out"), []
        while parts[-1] not in received:
            received.append(pull.recv())
    assert received[1:] == parts[-len(received) + 1 :]
    assert len(received) <= 10 + 2  # the backlog, the message that came last and the one in hand
    assert runner.source.losses.dropped_frames == 160 * (200 - len(received))


def test_pub_counts_what_nobody_hears(ipc):
    soundfile.write("in.wav", noise(4000), RATE)
    assert Runner("in.wav", f"pub+{ipc}/out").run().output.losses.dropped_frames == 4000


def test_a_replay_takes_the_time_of_the_recording_and_loses_nothing(ipc, socket):
    soundfile.write("in.wav", noise(RATE // 2), RATE)
    sub = socket(zmq.SUB, connect=f"{ipc}/out", subscribe=b"", reconnect_ivl=5)
    stats = Runner("in.wav", f"pub+{ipc}/out", Plan(backlog_ms=5000)).run()
    assert b"".join(sub.recv() for _ in range(50)) == noise(RATE // 2).tobytes()
    assert stats.elapsed_s >= 0.49


def test_a_gap_in_the_offsets_is_counted(ipc, socket):
    push, runner = socket(zmq.PUSH, bind=f"{ipc}/in"), Runner(f"pull+{ipc}/in", "out.wav", plan())
    with running(runner):
        for offset in (1000, 1130, 0):
            push.send(gnuradio.header(offset, []) + noise(100).tobytes())
        taken(runner, 300)
    assert runner.source.losses.missing_frames == 30
    np.testing.assert_array_equal(recorded(), np.tile(noise(100), (3, 1)))


def tcp_sockets(state, port):
    words = [need("ss", "iproute2"), "-Htno", "state", state, f"( sport = {port} or dport = {port} )"]
    return subprocess.check_output(words, text=True).splitlines()


def test_it_listens_only_on_the_address_that_was_typed():
    ports = free_port(), free_port()
    runner = Runner(f"pull+tcp://localhost:{ports[0]}?bind", f"push+tcp://localhost:{ports[1]}", plan())
    with running(runner):
        until(lambda: runner.stats().phase == "running")
        for port in ports:
            assert [line.split()[2] for line in tcp_sockets("listening", port)] == [f"127.0.0.1:{port}"]


@pytest.mark.parametrize("binds", [False, True])
def test_the_system_probes_every_idle_connection(socket, binds):
    ports, ours, theirs = (free_port(), free_port()), *("bind", "connect")[:: 1 if binds else -1]
    inward, outward = (f"tcp://127.0.0.1:{port}" for port in ports)
    push, pull = socket(zmq.PUSH, **{theirs: inward}), socket(zmq.PULL, **{theirs: outward})
    with running(Runner(f"pull+{inward}?{ours}", f"push+{outward}?{ours}", plan(), max_latency_ms=0)):
        push.send(FIRST)
        assert pull.recv() == FIRST
        for port in ports:  # the next probe is seconds away, not the system's two hours
            until(lambda port=port: re.search(r"keepalive,[\d.]+(sec|ms)", "".join(tcp_sockets("established", port))))


@pytest.mark.parametrize("ends", [("pull+{}?bind", "other.wav"), ("sub+{}?bind", "other.wav"), ("in.wav", "pub+{}")])
def test_an_ipc_path_in_use_is_refused_and_its_owner_goes_on(ipc, socket, ends):
    soundfile.write("in.wav", noise(300), RATE)
    owner = Runner("in.wav", f"push+{ipc}/out")
    with running(owner) as done:
        with pytest.raises(StreambssError, match="it is in use"):
            Runner(*(end.format(f"{ipc}/out") for end in ends), plan())
        assert socket(zmq.PULL, connect=f"{ipc}/out").recv() == FIRST
        done.result(20)
    assert owner.sink.losses == Losses()


def test_an_ipc_path_that_was_left_behind_is_taken_over(ipc, socket):
    for part in (FIRST, SECOND):
        with (
            socket(zmq.PUSH, connect=f"{ipc}/in") as push,
            socket(zmq.PULL, connect=f"{ipc}/out") as pull,
            running(Runner(f"pull+{ipc}/in?bind", f"push+{ipc}/out", plan(), max_latency_ms=0)),
        ):
            push.send(part)
            assert pull.recv() == part


@pytest.mark.parametrize("way", ["bind", "connect"])
@pytest.mark.parametrize("port", ["65536", "70000", "0", "-1", "5555x", "\u0665"])
def test_a_port_that_does_not_exist_is_refused(way, port):
    soundfile.write("in.wav", noise(300), RATE)
    address = f"tcp://127.0.0.1:{port}?{way}"
    for ends in ((f"pull+{address}", "out.wav"), ("in.wav", f"push+{address}")):
        with pytest.raises(StreambssError, match="a port from 1 to 65535"):
            Runner(*ends, plan())
