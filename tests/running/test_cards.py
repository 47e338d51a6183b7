"""Real PortAudio on JACK. Every client is a process of its own, since PortAudio finds its cards once."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE
from textwrap import dedent

import numpy as np
import pytest
import soundfile
from rig import CARD_RATE, STREAMBSS, started, until

from streambss import StreambssError
from streambss.endpoints.cards.ports import Card, choose

from .tools import command, lacking, noise

LOOP = noise(CARD_RATE, 8)
# Stereo cards on JACK's clock, which hear inputs.raw and play into outputs.raw. The last two each go one way only.
ALSA = """
pcm.clock { type jack playback_ports { 0 system:playback_1 1 system:playback_2 }
            capture_ports { 0 system:capture_1 1 system:capture_2 } }
pcm.hears { type plug slave.pcm { type file slave.pcm clock file "/dev/null" infile "inputs.raw" } }
pcm.plays { type plug slave.pcm { type file slave.pcm clock file "outputs.raw" } }
pcm.stereo { type asym capture.pcm hears playback.pcm plays }
pcm.default pcm.stereo
pcm.usb_in { type asym capture.pcm hears }
pcm.usb_out { type asym playback.pcm plays }
"""


@pytest.fixture
def alsa(card):
    """The environment of a process whose only ALSA devices are those."""
    if not any(Path("/usr/lib").glob("*/alsa-lib/libasound_module_pcm_jack.so")):
        lacking("libasound2-plugins")
    Path("alsa.conf").write_text(ALSA)
    Path("inputs.raw").touch()
    return card.env | {"ALSA_CONFIG_PATH": str(Path("alsa.conf").resolve())}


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


def test_one_input_of_a_stereo_alsa_card_is_that_input_and_one_output_is_that_output(alsa):
    inputs = np.abs(noise(20 * CARD_RATE, 2)) * np.float32([1, -1])
    inputs.tofile("inputs.raw")
    for words, pick in (("device:stereo?channels=1", 0), ("device:stereo --channels 1", 0), ("device:?channels=2", 1)):
        assert (
            command("run", *words.split(), "out.wav", "--force", "--bypass", "--duration", 0.1, env=alsa).returncode
            == 0
        )
        assert holds(inputs[:, pick, None], soundfile.read("out.wav", dtype="float32", always_2d=True)[0][:256])
    soundfile.write("in.wav", noise(256), CARD_RATE)
    for option, levels in (("?channels=1", [1, 0]), ("", [1, 1])):
        assert command("run", "in.wav", f"device:stereo{option}", env=alsa).returncode == 0
        assert holds(np.fromfile("outputs.raw", np.float32).reshape(-1, 2), noise(256) * np.float32(levels))


def python(env, code):
    """What `code` prints as JSON, in a process that has a `Runner`."""
    start = "import json; from streambss.runner import Plan, Runner\n"
    return json.loads(subprocess.check_output([sys.executable, "-c", start + dedent(code)], env=env, timeout=60))


def test_only_ends_on_one_clock_share_a_callback(alsa, card):
    code = """
        def shared(*ends):
            runner = Runner(*(f"device:{end}" for end in ends), Plan(rate=48000, bypass=True))
            return runner.source.shares_clock(runner.sink)
        print(json.dumps([shared(*ends) for ends in %r]))
    """
    one = [("", "default"), ("stereo", "STER"), ("?api=jack", "system"), ("system", "PortAudio")]
    two = [("usb", "usb"), ("stereo", ""), ("?api=jack", "?api=alsa")]
    with peer(card):
        assert python(alsa, code % (one + two)) == [True] * len(one) + [False] * len(two)


def test_portaudio_is_initialised_opened_and_closed_on_one_thread(card):
    code = """
        import atexit, sys, threading
        steps = "_initialize", "query_devices", "check_input_settings", "check_output_settings", "__init__", "start"
        seen = dict.fromkeys((*steps, "stop", "close", "_terminate"), ())
        def spy(frame, event, _):
            if frame.f_globals.get("__name__") == "sounddevice" and frame.f_code.co_name in seen:
                if not frame.f_code.co_qualname.startswith("CallbackFlags"):
                    seen[frame.f_code.co_name] += (threading.current_thread().name,)
        atexit.register(lambda: print(json.dumps([sorted(set(names)) for names in seen.values()])))
        sys.settrace(spy)
        threading.settrace(spy)
        runner = Runner("device:system", "device:system", Plan(bypass=True, duration=0.05))
        threading.Thread(target=runner.run).start()
    """
    assert python(card.env, code) == [["streambss sound cards"]] * 9


def test_core_audio_is_told_not_to_resample(card):
    """JACK goes by CoreAudio's name here. The settings, which only a Mac can make, keep sounddevice's signature."""
    code = """
        import sounddevice
        from unittest.mock import create_autospec
        apis, parameters, given = sounddevice.query_hostapis(), sounddevice._get_stream_parameters, []
        def spy(kind, device, channels, dtype, latency, extra_settings, samplerate):
            given.append([kind, extra_settings])
            return parameters(kind, device, channels, dtype, latency, None, samplerate)
        sounddevice._get_stream_parameters = spy
        sounddevice.query_hostapis = lambda: [api | {"name": "Core Audio"} for api in apis]
        sounddevice.CoreAudioSettings = create_autospec(sounddevice.CoreAudioSettings, side_effect=dict)
        Runner("device:system", "device:system", Plan(bypass=True, duration=0.05)).run()
        print(json.dumps(given))
    """
    exact = {"change_device_parameters": True, "fail_if_conversion_required": True}
    assert python(card.env, code) == [["input", exact], ["output", exact]] * 2  # checked, then opened


@pytest.mark.parametrize(
    ("ends", "side", "counter"),
    [
        (("device:PortAudio?channels=1", "out.wav"), "source", "missing_frames"),
        (("device:PortAudio?channels=1", "device:PortAudio"), "source", "missing_frames"),
        (("in.wav", "device:PortAudio"), "sink", "late_frames"),
    ],
)
def test_a_stream_that_aborts_is_reopened_and_the_gap_is_counted(card, ends, side, counter):
    code = f"""
        import itertools, sys
        from streambss.endpoints.cards.line import Line
        callback, calls = Line._callback, itertools.count()
        def aborting(*arguments):
            if next(calls) == 60:
                raise sys.modules["sounddevice"].CallbackAbort
            callback(*arguments)
        Line._callback = aborting
        runner = Runner(*{ends}, Plan(bypass=True, duration=1, backlog_ms=1000, record="raw.wav"))
        runner.run()
        print(json.dumps(vars(runner.{side}.losses)))
    """
    soundfile.write("in.wav", LOOP[:, 0], CARD_RATE)
    with peer(card):
        losses = python(card.env, code)
    assert losses["disconnects"] == 1 and losses[counter] > 0 == losses["dropped_frames"]
    raw, loop = soundfile.read("raw.wav", dtype="float32", always_2d=True)[0], np.tile(LOOP[:, :1], (2, 1))
    assert len(raw) == CARD_RATE
    assert holds(loop, raw[5000:6000]) and holds(loop, raw[-1000:])
    if ends[1] != "out.wav":
        assert holds(np.load("heard.npy")[:, :1], raw[-3000:-2000])


def test_a_card_is_chosen_by_name_index_or_host_api_and_doubt_lists_the_candidates():
    names = [("USB Audio", "MME"), ("USB Audio", "WASAPI"), ("USB Audio 2", "WASAPI"), ("Speakers", "MME")]
    cards = [
        Card(at, *name, {"input": at < 3, "output": 2}, 48_000, ("input",) * (at == 0), ("input",) * (at in (0, 2)))
        for at, name in enumerate(names)
    ]
    asked = [("", ""), ("", "wasapi"), ("usb", "mme"), ("USB Audio", "wasapi"), ("2", "")]
    assert [choose(cards, "input", *words).index for words in asked] == [0, 2, 0, 1, 2]
    with pytest.raises(StreambssError, match=r"0 USB Audio \(MME\); 1 USB Audio \(WASAPI\); 2 USB Audio 2"):
        choose(cards, "input", "usb", "")
    with pytest.raises(StreambssError, match="no sound card input fits 'speakers'"):
        choose(cards, "input", "speakers", "")
