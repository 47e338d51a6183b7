"""PortAudio, and the one thread that initialises, opens and closes it: ASIO and WASAPI tie COM to that thread."""

import atexit
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from streambss.endpoints.base import GRACE_SECONDS, EndpointError, in_thread

Job = tuple[Callable[[ModuleType], Any], Future[Any]]

ANSWER_SECONDS = 30.0  # finding the cards opens each of them
INSTALL = "install it with `apt install libportaudio2`, `dnf install portaudio` or `pacman -S portaudio`"


def call[Result](work: Callable[[ModuleType], Result], patience: float = ANSWER_SECONDS) -> Result:
    """What `work` makes of the sounddevice module, in that thread. With its card gone, a call may never return."""
    done = Future[Result]()
    _jobs().put((work, done))
    if not wait([done], patience).done:
        done.cancel()
        raise EndpointError("the sound system does not answer")
    return done.result()


@cache
def _jobs() -> SimpleQueue[Job]:
    """An executor would not do, since the program waits for its threads at exit."""
    jobs = SimpleQueue[Job]()

    def serve() -> None:
        for work, done in iter(jobs.get, None):
            if done.set_running_or_notify_cancel():
                try:
                    done.set_result(work(_library()))
                except Exception as error:
                    done.set_exception(error)

    in_thread(serve, "sound cards")
    return jobs


@cache
def _library() -> ModuleType:
    try:
        import sounddevice  # this initialises PortAudio
    except OSError as error:
        raise EndpointError(f"sound cards need the PortAudio library: {INSTALL}") from error
    atexit.unregister(sounddevice._exit_handler)
    atexit.register(_terminate)
    module: ModuleType = sounddevice
    return module


def _terminate() -> None:
    with suppress(EndpointError):
        call(lambda library: library._exit_handler(), GRACE_SECONDS)
