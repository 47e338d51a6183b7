"""One measurement through each interface: of streambss, and of the baseline that stands beside it."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np
import programs
import psutil
import soundfile
import zmq
from rig import CARD_RATE, STREAMBSS, jack, started

from streambss import recordings, simulate

PROGRAM = (sys.executable, programs.__file__)
BLOCK_SAMPLES = 8192
LOOP_FRAMES = 160_000


@cache
def material(folder: Path, model: str, channels: int) -> Path:
    """An array of what `model` is for, with a different signal in each channel."""
    if model == "curve":
        speech = simulate.saturate(recordings.load("speech")[0], 10)
        samples = np.stack([np.roll(speech, 9973 * channel) for channel in range(channels)], 1)
    elif model == "wiener":
        samples = simulate.wiener(simulate.source("uniform", (LOOP_FRAMES, channels)) / 2)
    else:
        leaks = np.random.default_rng(0).uniform(-1, 1, (channels, channels)) / channels**0.5
        samples = simulate.mixture(
            simulate.source("uniform", (LOOP_FRAMES, channels)), np.eye(channels) + leaks / 2, np.tanh
        )
    np.save(path := folder / f"{model}-{channels}.npy", (0.9 * samples / np.abs(samples).max()).astype(np.float32))
    return path


@dataclass(frozen=True)
class Case:
    folder: Path
    model: str
    channels: int
    rate: int
    seconds: float

    @property
    def path(self) -> Path:
        return material(self.folder, self.model, self.channels)

    @property
    def frames(self) -> int:
        return round(self.rate * self.seconds)

    def blocks(self, samples: int = BLOCK_SAMPLES):
        return programs.blocks_of(self.path, self.frames, samples // self.channels)

    def run(self, *ends: object) -> tuple:
        return (*STREAMBSS, "run", *ends, "--model", self.model, "--quiet", "--force")

    def run_bare(self, *ends: object) -> tuple:
        return (*self.run(*ends), "--rate", self.rate, "--channels", self.channels, "--format", "f32")


@dataclass
class Cost:
    seconds: float = 0.0
    megabytes: float = 0.0


@contextmanager
def measured(*words: object, **how):
    """A process, and its time and peak memory once the block ends."""

    def watch():
        with suppress(psutil.Error):
            while process.returncode is None:
                cost.megabytes = max(cost.megabytes, watched.memory_info().rss / 1e6)
                time.sleep(0.05)

    cost, began = Cost(), time.perf_counter()
    with ThreadPoolExecutor() as pool, started(*words, **how) as process:
        watched = psutil.Process(process.pid)
        pool.submit(watch)
        yield process, cost
        cost.seconds = cost.seconds or time.perf_counter() - began


def succeed(process: subprocess.Popen) -> None:
    if process.wait():
        raise subprocess.CalledProcessError(process.returncode, process.args)


def whole(*words: object, **how) -> Cost:
    with measured(*words, **how) as (process, cost):
        succeed(process)
    return cost


def python(case: Case, ours: bool, samples: int = BLOCK_SAMPLES) -> Cost:
    """`Inverter.process` alone, against SciPy applying a known inverse."""
    words = case.path, case.frames, samples // case.channels, case.rate, case.model
    with measured(*PROGRAM, "inverter" if ours else "known_inverse", *words, stdout=PIPE) as (process, cost):
        cost.seconds = json.load(process.stdout)["seconds"]
    return cost


def file(case: Case, ours: bool) -> Cost:
    """The whole command from 16-bit to 24-bit WAV, against a copy through soundfile."""
    source, target = case.folder / "in.wav", case.folder / "out.wav"
    with soundfile.SoundFile(source, "w", case.rate, case.channels) as written:
        for block in case.blocks(1 << 17):
            written.write(block)
    cost = whole(*(case.run(source, target) if ours else (*PROGRAM, "copy_file", source, target)))
    assert soundfile.info(target).frames == case.frames
    source.unlink()
    target.unlink()
    return cost


def pipe(case: Case, ours: bool) -> Cost:
    """The whole command on bare float32, against Python copying the bytes."""

    def feed():
        with process.stdin:
            process.stdin.writelines(block.data for block in case.blocks(1 << 16))

    words = case.run_bare("-", "-") if ours else (*PROGRAM, "copy_pipe")
    with ThreadPoolExecutor() as pool, measured(*words, stdin=PIPE, stdout=PIPE) as (process, cost):
        pool.submit(feed)
        assert sum(map(len, iter(lambda: process.stdout.read1(1 << 18), b""))) == 4 * case.frames * case.channels
        succeed(process)
    return cost


def zeromq(case: Case, ours: bool, samples: int = BLOCK_SAMPLES) -> Cost:
    """A node from its first answer to its last, against a bare pyzmq relay."""
    inward, outward = f"ipc://{case.folder}/in", f"ipc://{case.folder}/out"
    words = case.run_bare(f"pull+{inward}", f"push+{outward}") if ours else (*PROGRAM, "relay", inward, outward)
    with (
        zmq.Context() as context,
        context.socket(zmq.PUSH) as push,
        context.socket(zmq.PULL) as pull,
        measured(*words) as (_, cost),
    ):
        push.linger, push.sndtimeo, pull.rcvtimeo = 0, 120_000, 120_000
        push.bind(inward)
        pull.connect(outward)
        push.send(b"")
        pull.recv()
        began, waiting = time.perf_counter(), 0
        for block in case.blocks(samples):
            push.send(block.data)
            waiting += 1
            if waiting == 256:  # enough under way that the node never waits for this process
                for _ in range(128):
                    pull.recv()
                waiting -= 128
        for _ in range(waiting):
            pull.recv()
        cost.seconds = time.perf_counter() - began
    return cost


@contextmanager
def on_a_card(case: Case, ours: bool, realtime: bool = False):
    """A full-duplex run in 128-frame blocks, or a bare pass-through, on a JACK server that waits for nobody.

    Yields the process, and a function that waits for its end and gives its figures.
    """
    block, stats = programs.CARD["blocksize"], case.folder / "stats.json"
    flags = "--rate", CARD_RATE, "--channels", case.channels, "--block", block, "--duration", case.seconds
    run = (*case.run("device:PortAudio", "device:PortAudio"), *flags, "--stats", stats)

    def figures() -> dict:
        succeed(process)
        if not ours:
            return json.load(process.stdout)
        written = json.loads(stats.read_text())
        return written | {"xruns": written["input"]["losses"]["xruns"], "megabytes": cost.megabytes}

    with (
        jack(block, case.channels, sync=False, realtime=realtime, label="ours" if ours else "bare") as card,
        started(*PROGRAM, "play", case.path, env=card.env, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as player,
    ):
        player.stdout.readline()
        words = run if ours else (*PROGRAM, "pass_through", case.channels, case.seconds)
        with measured(*words, env=card.env, stdout=PIPE, stderr=DEVNULL) as (process, cost):
            yield process, figures
        player.communicate()
