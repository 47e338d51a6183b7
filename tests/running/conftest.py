import signal
import sys
import tempfile
from ctypes.util import find_library
from pathlib import Path
from types import SimpleNamespace

import pytest
import soundfile
import zmq
from rig import jack

from streambss import Inverter, recordings, simulate
from streambss.command import main
from streambss.command.output import STOP_SIGNALS

from .tools import RATE, lacking, need


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """Once, here, so that no test's own process or timeout has to wait for it."""
    Inverter(rate=RATE).warm_up()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def speech():
    clean, rate = recordings.load("speech")
    assert rate == RATE
    return SimpleNamespace(clean=clean, bent=simulate.saturate(clean, 10))


@pytest.fixture
def take(speech):
    soundfile.write("take.wav", speech.bent, RATE)
    return Path("take.wav")


@pytest.fixture
def cli(monkeypatch, capfd):
    """The command, in this process: its exit code and what it printed."""
    numbers = [getattr(signal, name) for name in STOP_SIGNALS if hasattr(signal, name)]
    handlers = {number: signal.getsignal(number) for number in numbers}

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["streambss", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capfd.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    yield call
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def card(request):
    need("jackd", "jackd2")
    if not find_library("portaudio"):
        lacking("libportaudio2")
    with jack(channels=8, **getattr(request, "param", {})) as server:
        yield server


@pytest.fixture
def ipc():
    """The start of an address. pytest's own folders are too long for a socket's name."""
    with tempfile.TemporaryDirectory() as folder:
        yield f"ipc://{folder}"


@pytest.fixture
def socket():
    """Makes sockets that time out instead of hanging."""
    context, made = zmq.Context(), []

    def make(kind, bind=None, connect=None, **options):
        made.append(new := context.socket(kind))
        for name, value in {"rcvtimeo": 10_000, "sndtimeo": 20_000, **options}.items():
            setattr(new, name, value)
        new.bind(bind) if bind else new.connect(connect)
        return new

    yield make
    context.destroy(linger=0)
