"""Real PortAudio on JACK. Every client is a process of its own, since PortAudio finds its cards once."""

import json
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
import soundfile
from rig import CARD_RATE, STREAMBSS, started, until

from streambss import StreambssError
from streambss.endpoints.cards.ports import Card, choose

from .tools import command, noise

LOOP = noise(CARD_RATE, 8)


@contextmanager
def peer(card):
    np.save("played.npy", LOOP)
    with started(sys.executable, Path(__file__).with_name("peer.py"), env=card.env, stdin=PIPE, stdout=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield
        process.stdin.close()
        assert process.wait(20) == 0


def holds(whole, part):
    """Whether `part` stands in `whole`, bit for bit."""
    starts = np.flatnonzero((whole == part[0]).all(1))
    return any(np.array_equal(whole[start : start + len(part)], part) for start in starts)


def test_duplex_maps_channels_and_records_its_input(card):
    ends = "device:PortAudio?channels=3,7", "device:PortAudio?channels=2,1&api=jack"
    with peer(card):
        done = command(
            "run", *ends, "--bypass", "--duration", 1, "--record", "raw.wav", "--stats", "s.json", env=card.env
        )
    assert done.returncode == 0
    assert b"in the card's input" in done.stderr and b"in streambss" in done.stderr
    raw, heard = soundfile.read("raw.wav", dtype="float32")[0], np.load("heard.npy")
    assert len(raw) == CARD_RATE
    assert holds(np.tile(LOOP[:, [2, 6]], (2, 1)), raw[10_000:])
    assert holds(heard[:, [1, 0]], raw[10_000:-2000]) and not heard[:, 2:].any()
    assert json.loads(Path("s.json").read_text())["input"]["backlog_ms"] == 0


def test_capture_and_playback_are_exact(card):
    soundfile.write("in.wav", noise(30_000, seed=1), CARD_RATE)
    with peer(card):
        assert command("run", "device:portaudio?channels=8", "out.wav", "--duration", 0.7, env=card.env).returncode == 0
        assert command("run", "in.wav", "device:PortAudio?channels=4,5", "--backlog", 700, env=card.env).returncode == 0
    captured = soundfile.read("out.wav", dtype="float32", always_2d=True)[0]
    assert len(captured) == 0.7 * CARD_RATE
    assert holds(np.tile(LOOP[:, 7:], (2, 1)), captured[10_000:])
    assert holds(np.load("heard.npy")[:, 3:5], np.tile(noise(30_000, seed=1), 2))


def test_devices_lists_the_card_and_what_it_cannot_do_is_refused(card):
    assert b"48000  system (JACK" in command("devices", env=card.env).stdout
    for words, cause in (
        ("device:system?channels=9", b"1 to 8"),
        ("device:system --rate 8000", b"its own rate is 48000"),
    ):
        done = command("run", *words.split(), "out.wav", env=card.env)
        assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize("card", [{"sync": False}], indirect=True)  # or it would wait for clients that have left
@pytest.mark.parametrize(("fate", "cause"), [("SIGTERM", b"has gone away"), ("SIGSTOP", b"has stalled")])
def test_a_lost_card_ends_the_run_with_the_recording_intact(card, ipc, fate, cause):
    stats, how = Path("s.json"), {"env": card.env, "stderr": PIPE}
    idle = (f"pull+{ipc}/in", "device:system", "--rate", CARD_RATE, "--format", "f32")
    with started(*STREAMBSS, "run", *idle, **how) as player:
        until(card.clients)
        with started(*STREAMBSS, "run", "device:system", "out.wav", "--stats", stats, **how) as recorder:
            until(lambda: stats.exists() and json.loads(stats.read_text())["input"]["frames"])
            card.server.send_signal(getattr(signal, fate))
            try:
                for process in (recorder, player):
                    assert process.wait(10) == 1
                    assert cause in process.stderr.read()
            finally:
                card.server.send_signal(signal.SIGCONT)
    assert soundfile.info("out.wav").frames == json.loads(stats.read_text())["input"]["frames"]


def test_a_card_is_chosen_by_name_index_or_host_api_and_doubt_lists_the_candidates():
    names = [("USB Audio", "MME"), ("USB Audio", "WASAPI"), ("USB Audio 2", "WASAPI"), ("Speakers", "MME")]
    cards = [
        Card(at, *name, {"input": at < 3, "output": 2}, 48_000, ("input",) * (at == 1)) for at, name in enumerate(names)
    ]
    asked = [("", ""), ("usb", "mme"), ("USB Audio", "wasapi"), ("2", "")]
    assert [choose(cards, "input", *words).index for words in asked] == [1, 0, 1, 2]
    with pytest.raises(StreambssError, match=r"0 USB Audio \(MME\); 1 USB Audio \(WASAPI\); 2 USB Audio 2"):
        choose(cards, "input", "usb", "")
    with pytest.raises(StreambssError, match="no sound card input fits 'speakers'"):
        choose(cards, "input", "speakers", "")
