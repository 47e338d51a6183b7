"""How the command speaks. All of it goes to standard error, since standard output may carry samples."""

import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # each where the platform has it


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    """Under way: a card was lost, a disk filled up, a pipe closed, or a file of an archive was bad."""
    REFUSED = 2
    """Before any sample moved, so nothing was written."""
    INTERRUPTED = 130


def printable(text: str) -> str:
    """Names come from users and files, and must neither break the line nor steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def say(*lines: str) -> None:
    with suppress(OSError):  # the terminal may have been closed, which is no reason to lose a recording
        for line in lines:
            print(printable(line), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    say(f"streambss: {message}")


def on_signals(handler: Callable[..., object]) -> None:
    for name in STOP_SIGNALS:
        number = getattr(signal, name, None)
        if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):  # as under nohup
            signal.signal(number, handler)


def announce_compiling() -> None:
    """Say so when numba first compiles, which it does only if its cache does not hold a kernel."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                say("Compiling for this machine. That takes under a minute, and happens once for each model.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())
