import time

import numpy as np
import pytest
import soundfile
import zmq
from rig import until

from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import FORMATS
from streambss.endpoints.zeromq import gnuradio
from streambss.endpoints.zeromq.link import MAX_MESSAGE
from streambss.runner import Plan, Runner
from streambss.score import sdr

from .tools import RATE, free_port, noise, running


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


@pytest.mark.parametrize("binds", [False, True])
def test_an_oversize_message_is_refused_and_the_stream_goes_on(ipc, socket, binds):
    push = socket(zmq.PUSH, **{"connect" if binds else "bind": f"{ipc}/in"})
    runner = Runner(f"pull+{ipc}/in{'?bind' * binds}", "out.wav", plan())
    with running(runner):
        push.send(noise(900)[:500].tobytes())
        push.send(bytes(MAX_MESSAGE + 4))
        until(lambda: runner.source.losses.disconnects)
        push.send(noise(900)[500:].tobytes())
        taken(runner, 900)
    assert runner.source.losses.oversize == (not binds)
    np.testing.assert_array_equal(recorded(), noise(900))


def test_a_peer_of_the_wrong_kind_is_named(ipc, socket):
    socket(zmq.PUB, bind=f"{ipc}/in")
    runner = Runner(f"pull+{ipc}/in", "out.wav", plan())
    with running(runner):
        until(lambda: runner.stats().notes, 5)
    assert "wrong kind" in runner.stats().notes[0] and runner.source.losses.oversize == 0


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
            until(lambda seed=seed: runner.source.losses.disconnects > seed)
    assert runner.source.losses.oversize == 0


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


def test_it_listens_only_on_the_address_that_was_typed():
    port = free_port()
    runner = Runner(f"pull+tcp://localhost:{port}?bind", "out.wav", plan())
    with running(runner):
        until(lambda: runner.stats().phase == "running")
        assert runner.source._link.socket.last_endpoint == f"tcp://127.0.0.1:{port}".encode()
