"""Processes and a sound card without hardware, for tests and benchmarks alike."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STREAMBSS = (sys.executable, "-m", "streambss")
CARD_RATE = 48_000


@contextmanager
def started(*words: object, **how) -> Iterator[subprocess.Popen]:
    """A process that does not outlive the block."""
    with subprocess.Popen([*map(str, words)], **{"stdin": subprocess.DEVNULL, **how}) as process:
        try:
            yield process
        finally:
            process.kill()


def until(holds: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{holds} did not come true in {seconds} s")
        time.sleep(0.02)


class Jack:
    """JACK's dummy driver, which PortAudio shows as the card "system". A client of it shows as "PortAudio"."""

    def __init__(self, server: subprocess.Popen, env: dict[str, str]) -> None:
        self.server, self.env = server, env

    def clients(self) -> set[str]:
        ports = subprocess.run(["jack_lsp"], env=self.env, capture_output=True, text=True, check=False).stdout
        return {port.partition(":")[0] for port in ports.splitlines()} - {"system"}


@contextmanager
def jack(
    block: int = 256, channels: int = 2, sync: bool = True, realtime: bool = False, label: str = "tests"
) -> Iterator[Jack]:
    """With `sync` the server waits for a late client, so samples are exact even on a busy machine."""
    name = f"streambss-{label}-{os.getpid()}"
    env = os.environ | {"JACK_DEFAULT_SERVER": name, "JACK_NO_START_SERVER": "1", "JACK_NO_AUDIO_RESERVATION": "1"}
    mode = f"{'--realtime' if realtime else '--no-realtime'} {'--sync' * sync}"
    words = f"jackd {mode} --port-max {8 * channels + 16} -d dummy -r {CARD_RATE} -p {block}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with started(*words.split(), "-C", channels, "-P", channels, env=env, **quiet) as server:
        try:
            subprocess.run(["jack_wait", "-w", "-t", "10"], env=env, check=True, **quiet)
            yield Jack(server, env)
        finally:
            server.terminate()  # not killed, so that it removes its shared memory
            server.wait(20)
