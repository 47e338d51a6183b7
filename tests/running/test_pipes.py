import errno
import io
import json
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE
from threading import Thread

import numpy as np
import pytest
import soundfile
from rig import STREAMBSS, started, until

from streambss.endpoints import open_source, pipe
from streambss.endpoints.address import Address
from streambss.endpoints.setup import Setup
from streambss.runner import EndpointError, Runner

from .tools import RATE, command, need, noise

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals, terminals or named pipes")
BARE = ("--rate", RATE, "--format", "f32")


def frames_in(name):
    return soundfile.info(name).frames if Path(name).exists() and Path(name).stat().st_size else 0


@pytest.mark.parametrize(
    ("tool", "writes", "reads"),
    [
        ("ffmpeg", "-v error -i take.wav -f wav -", "-v error -i - -c:a pcm_s24le out.wav"),
        ("sox", "-V1 take.wav -t wav - trim 0 repeat 0", "-V1 -t wav - out.wav"),
    ],
)
def test_a_pipeline_gives_what_a_causal_run_on_the_file_gives(take, tool, writes, reads):
    with (
        started(need(tool, tool), *writes.split(), stdout=PIPE) as first,
        started(*STREAMBSS, "run", "-", "-", stdin=first.stdout, stdout=PIPE) as ours,
    ):
        subprocess.run([tool, *reads.split()], stdin=ours.stdout, check=True, timeout=60)
        assert ours.wait(20) == 0
    command("run", take, "causal.wav", "--causal")
    np.testing.assert_array_equal(soundfile.read("out.wav")[0], soundfile.read("causal.wav")[0])


def test_bare_samples_come_back_bare_and_aligned():
    data = noise(3000, 2).tobytes()
    assert command("run", "-", "-", *BARE, "--channels", 2, input=data).stdout == data


def test_a_wav_header_is_never_read_as_bare_samples():
    data = wav_bytes(noise(3000))
    assert command("run", "-", "-", "--format", "f32", input=data).stdout == noise(3000).tobytes()
    refused = command("run", "-", "out.wav", *BARE, input=data)
    assert refused.returncode and b"carries WAV" in refused.stderr
    assert not list(Path().iterdir())


def through_fifo(pieces):
    def write():
        with Path("fifo").open("wb") as file:
            file.writelines(pieces)

    os.mkfifo("fifo")
    Thread(target=write, daemon=True).start()
    return open_source(Address.parse("fifo"), Setup())


def wav_bytes(samples, subtype="PCM_16", **how):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, subtype, **{"format": "WAV", **how})
    return file.getvalue()


@posix
@pytest.mark.parametrize("subtype", ["PCM_U8", "ULAW", "ALAW", "PCM_24", "PCM_32", "DOUBLE"])
@pytest.mark.parametrize("kind", ["WAV", "RF64"])
def test_wav_on_a_pipe_is_decoded_as_from_a_file_and_trailing_tags_are_not_samples(kind, subtype):
    data = wav_bytes(noise(333, 3), subtype, format=kind)
    source = through_fifo([data, b"LIST\4\0\0\0INFO"])
    np.testing.assert_array_equal(np.concatenate([*source.blocks()]), soundfile.read(io.BytesIO(data))[0])


@posix
@pytest.mark.parametrize(("declared", "megabytes"), [(0, 1), (4096, 1), (0x7FFF_F000, 2049)])
def test_a_stream_longer_than_its_header_says_is_not_cut_short(declared, megabytes):
    header = wav_bytes(noise(0), "FLOAT")[:-4] + struct.pack("<I", declared)
    source = through_fifo([header, *[bytes(1 << 20)] * megabytes])
    assert sum(map(len, source.blocks())) == megabytes << 18


def unsized(data):
    at = data.index(b"data") + 4
    return b"RIFF\xff\xff\xff\xff" + data[8:at] + b"\xff" * 4 + data[at + 4 :]


@posix
@pytest.mark.parametrize("read_bytes", [1, 7, pipe.READ_BYTES])
@pytest.mark.parametrize("sized", [bytes, unsized])
def test_wav_files_joined_on_a_pipe_come_out_whole_however_the_reads_fall(monkeypatch, sized, read_bytes):
    monkeypatch.setattr(pipe, "READ_BYTES", read_bytes)
    parts = [noise(301, 3, seed) for seed in range(3)]
    first, second, third = (sized(wav_bytes(part, "PCM_24")) for part in parts)
    source = through_fifo([first, second, b"LIST\4\0\0\0INFO", third[:-1]])  # the last without its pad byte
    np.testing.assert_array_equal(np.concatenate([*source.blocks()]), np.concatenate(parts))


@posix
@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (wav_bytes(noise(99, 2)), "changes between 1 channel"),
        (wav_bytes(noise(99), "FLOAT"), "changes from s16 to f32"),
        (wav_bytes(noise(99), format="FLAC"), "goes on as FLAC"),
    ],
    ids=["channels", "depth", "format"],
)
def test_a_pipe_that_goes_on_as_something_else_fails_by_that_cause(second, cause):
    with pytest.raises(EndpointError, match=cause):
        list(through_fifo([wav_bytes(noise(99)), second]).blocks())


@posix
def test_on_windows_an_invalid_argument_is_a_closed_pipe(monkeypatch):
    def write_all(file, data):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(pipe, "WINDOWS", True)
    monkeypatch.setattr(pipe, "write_all", write_all)
    soundfile.write("in.wav", noise(100), RATE)
    with pytest.raises(EndpointError, match="has closed it"):
        Runner("in.wav", os.devnull).run()


def test_a_closed_pipe_ends_cleanly():
    soundfile.write("in.wav", noise(200_000), RATE)
    with started(*STREAMBSS, "run", "in.wav", "-", "--causal", stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.read(1000).startswith(b"RIFF")
        process.stdout.close()
        assert process.wait(20) == 1
        assert process.stderr.read().endswith(b"streambss: the program that reads standard output has closed it\n")


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_the_recording_whole(name):
    with started(*STREAMBSS, "run", "-", "out.wav", *BARE, "--record", "raw.wav", stdin=PIPE, stderr=PIPE) as process:
        process.stdin.write(noise(RATE).tobytes())
        process.stdin.flush()
        until(lambda: frames_in("raw.partial.wav") == RATE)
        process.send_signal(getattr(signal, name))
        code, said = process.wait(20), process.stderr.read()
    if name == "SIGKILL":
        kept = soundfile.read("out.partial.wav", always_2d=True)[0]
        assert len(kept) >= 0.99 * RATE
        np.testing.assert_array_equal(kept, noise(RATE)[: len(kept)])
    else:
        assert code == 0 and b"Wrote" in said
        for path in ("out.wav", "raw.wav"):
            np.testing.assert_array_equal(soundfile.read(path, always_2d=True)[0], noise(RATE))


@posix
def test_a_stop_is_heard_while_the_reader_takes_nothing():
    soundfile.write("in.wav", noise(400_000), RATE)
    with started(*STREAMBSS, "run", "in.wav", "-", "--causal", stdout=PIPE, stderr=PIPE) as process:
        process.stdout.read(1000)
        process.terminate()
        assert process.wait(20) == 130


@posix
def test_a_reader_that_ends_at_the_same_ctrl_c_is_no_failure():
    with started(*STREAMBSS, "run", "-", "-", *BARE, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        process.stdin.write(noise(1000).tobytes())
        process.stdin.flush()
        process.stdout.read(4 * (1000 - RATE // 100))
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
        assert b"output dropped frames" in process.stderr.read()


@posix
def test_on_a_terminal_keys_steer_a_live_run_and_the_status_line_follows(take):
    import pty
    import termios

    def shown(text):
        seen = b""
        while text not in seen:
            seen += os.read(screen, 4096)

    screen, terminal = pty.openpty()
    words = ("run", take, "out.wav", "--pace", "--causal", "--stats", "s.json")
    own_terminal = {"stdin": terminal, "stderr": terminal, "preexec_fn": lambda: os.login_tty(os.dup(terminal))}
    with started(*STREAMBSS, *words, env=os.environ | {"TERM": "xterm"}, **own_terminal) as process:
        os.close(terminal)
        for text, key in ((b"drops 0", b"f"), (b"| frozen", b"b"), (b"| bypass", b"rq"), (b"Wrote", b"")):
            shown(text)
            os.write(screen, key)
        assert process.wait(20) == 0
    stats = json.loads(Path("s.json").read_text())
    assert stats["bypass"] and stats["frozen"] and stats["status"]["state"] == "learning"
    assert 0 < frames_in("out.wav") == stats["input"]["frames"] < frames_in(take)
    assert termios.tcgetattr(screen)[3] & termios.ECHO
    os.close(screen)
