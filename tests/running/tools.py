"""What the tests of the runner and the command share."""

import shutil
import socket
import subprocess
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from rig import STREAMBSS

from streambss import Inverter
from streambss.endpoints import open_source
from streambss.endpoints.address import Address
from streambss.endpoints.setup import Setup
from streambss.runner import Runner

RATE = 16_000


def lacking(package: str) -> None:
    pytest.skip(f"needs the Debian package {package}")


def need(program: str, package: str) -> str:
    return shutil.which(program) or lacking(package)


@cache
def gnuradio_python() -> str:
    """GNU Radio's modules belong to the Python that its own scripts name."""
    with open(need("gr_modtool", "gnuradio")) as script:  # noqa: PTH123
        return script.readline().removeprefix("#!").split()[-1]


def command(*words: object, **how) -> subprocess.CompletedProcess:
    """The command, in a process of its own."""
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 60, **how}
    return subprocess.run([*STREAMBSS, *map(str, words)], check=False, **how)


def ffmpeg(words: str) -> bytes:
    line = [need("ffmpeg", "ffmpeg"), "-nostdin", "-v", "error", "-y", *words.split()]
    return subprocess.run(line, stdout=subprocess.PIPE, check=True, timeout=60).stdout


def decoded(name: str, **setup):
    """All that an input gives, and the input."""
    source = open_source(Address.parse(name), Setup(**setup))
    return np.concatenate([np.empty((0, source.stream.channels)), *source.blocks()]), source


@contextmanager
def running(runner: Runner) -> Iterator[Future]:
    """Run it in a thread, and stop it at the end of the block."""
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(runner.run)
        try:
            yield done
        finally:
            runner.stop()
        done.result()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def noise(frames: int, channels: int = 1, seed: int = 0) -> np.ndarray:
    """Clean, and exact in 16 bits, so that any right path returns it unchanged."""
    samples = 0.1 * np.random.default_rng(seed).standard_normal((frames, channels))
    return (np.rint(samples * 32768).astype(int) / 32768).astype(np.float32)


def streamed(samples: np.ndarray, rate: float = RATE, **options) -> np.ndarray:
    inverter = Inverter(rate=rate, channels=samples[0].size, **options)
    return np.concatenate([inverter.process(samples), inverter.flush()])[inverter.latency :]
