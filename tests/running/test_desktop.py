"""examples/desktop_microphone.sh on a PulseAudio server of the test's own, where "mic" hears what "room" plays."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from ctypes.util import find_library
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
from rig import CARD_RATE, started, until
from scipy.signal import correlate, resample_poly

from streambss import simulate
from streambss.score import sdr

from .tools import RATE, lacking, need, noise

RECIPE = Path(__file__).parents[2] / "examples" / "desktop_microphone.sh"
BARE = "--raw", "--format=float32le", f"--rate={CARD_RATE}", "--channels=1"
PATIENT = "300"  # ms of latency, so that a busy machine leaves no gap in the samples


class Desktop:
    def __init__(self, env):
        self.env = env

    def pactl(self, words):
        return subprocess.check_output(["pactl", *words.split()], env=self.env, text=True, timeout=20).strip()

    def listed(self, kind):
        return [line.split("\t") for line in self.pactl(f"list short {kind}").splitlines()]

    def defaults(self):
        return self.pactl("get-default-source"), self.pactl("get-default-sink")

    @contextmanager
    def recipe(self, **settings):
        """Running, on the default source, until the end of the block."""
        how = {"env": self.env | settings, "stderr": PIPE, "process_group": 0}
        with started(RECIPE, "", "--stats", "stats.json", **how) as script:
            try:
                until(lambda: script.poll() is not None or (Path("stats.json").exists() and counted()["frames"]), 60)
                assert script.poll() is None, script.stderr.read()
                yield script
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(script.pid, signal.SIGKILL)

    @contextmanager
    def recording(self, source):
        """Gives a function for all that `source` has given so far."""
        path = Path(f"{source}.f32")
        with (
            path.open("wb") as file,
            started("parec", "-d", source, "--latency-msec=20", *BARE, env=self.env, stdout=file),
        ):
            until(lambda: path.stat().st_size)
            yield lambda: np.fromfile(path, np.float32)

    def play(self, sound):
        subprocess.run(
            ["pacat", "-d", "room", *BARE], input=sound.astype("<f4").tobytes(), env=self.env, check=True, timeout=60
        )

    def through(self, sound):
        """What a call hears of `sound`, from its first frame to its last."""
        with self.recording("streambss") as heard:
            self.play(sound)
            until(lambda: heard().any() and len(heard()) > np.flatnonzero(heard())[0] + len(sound) + CARD_RATE // 10)
        start = correlate(heard(), sound, "valid").argmax()
        return heard()[start : start + len(sound)]


def counted():
    return json.loads(Path("stats.json").read_text())["input"]


@pytest.fixture
def desktop():
    need("pulseaudio", "pulseaudio")
    need("pactl", "pulseaudio-utils")
    if not find_library("portaudio"):
        lacking("libportaudio2")
    if not any(Path("/usr/lib").glob("*/alsa-lib/libasound_module_pcm_pulse.so")):
        lacking("libasound2-plugins")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are too long for a socket's name
        # Nothing in it leads to the user's servers, settings or cards.
        env = {name: value for name, value in os.environ.items() if name.startswith(("NUMBA_", "OMP_"))} | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": folder,
            "XDG_RUNTIME_DIR": folder,
            "PULSE_SERVER": f"unix:{folder}/pulse/native",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/none",
            "ALSA_CONFIG_PATH": f"{folder}/alsa.conf",
            "JACK_DEFAULT_SERVER": Path(folder).name,
            "JACK_NO_START_SERVER": "1",
        }
        Path(folder, "alsa.conf").write_text("pcm.pulse { type pulse } pcm.default pcm.pulse")
        mono = f"format=float32le rate={CARD_RATE} channels=1"
        modules = (
            f"null-sink sink_name=room norewinds=1 {mono}",
            f"remap-source master=room.monitor source_name=mic {mono}",
            "stream-restore",  # these three move and suspend streams on a real desktop
            "switch-on-connect",
            "suspend-on-idle",
            "native-protocol-unix",
        )
        words = "pulseaudio", "-n", "--exit-idle-time=-1", "--disable-shm", "--realtime=no", "--high-priority=no"
        with started(*words, *(f"--load=module-{module}" for module in modules), env=env):
            until(Path(folder, "pulse", "native").exists)
            yield Desktop(env)


@pytest.fixture(scope="module")
def voice(speech):
    clean = resample_poly(speech.clean, CARD_RATE, RATE)
    return (0.9 * clean / abs(clean).max()).astype(np.float32)


def test_a_call_hears_a_clipped_microphone_restored(desktop, voice):
    clipped = simulate.clip(voice, 10)
    with desktop.recipe(LATENCY=PATIENT):
        heard = desktop.through(clipped)
    # A second at a time, from the first on, since the level falls to make room for the peaks.
    seconds = zip(*(np.array_split(sound, 10) for sound in (voice, clipped, heard)), strict=True)
    assert np.mean([sdr(clean, after) - sdr(clean, before) for clean, before, after in seconds]) > 4


def test_clean_sound_passes_unchanged_and_the_desktop_is_left_as_it_was(desktop, voice):
    clean, modules = voice[: 2 * CARD_RATE], desktop.listed("modules")
    with desktop.recipe(LATENCY=PATIENT) as script:
        assert np.array_equal(desktop.through(clean), clean)
        assert desktop.defaults() == ("mic", "room") and not any(counted()["losses"].values())
        for source, cause in (("streambss", b"exists already"), ("mic source_name=x", b"there is no source")):
            refused = subprocess.run([RECIPE, source], env=desktop.env, stderr=PIPE, check=False, timeout=20)
            assert refused.returncode == 1 and cause in refused.stderr
        script.terminate()
        script.wait(20)
    assert desktop.listed("modules") == modules and desktop.defaults() == ("mic", "room")
    assert not desktop.listed("sink-inputs")


def test_it_does_not_hear_itself_when_it_is_the_default_or_the_microphone_is_unplugged(desktop):
    modules = desktop.listed("modules")
    with desktop.recipe() as script:
        streams = desktop.listed("source-outputs")
        desktop.pactl("set-default-source streambss")
        assert [stream[1] for stream in desktop.listed("source-outputs")] == [stream[1] for stream in streams]
        desktop.pactl(f"unload-module {modules.pop(1)[0]}")
        assert script.wait(20) == 1 and b"the microphone has gone away" in script.stderr.read()
    assert desktop.listed("modules") == modules


def test_a_stall_leaves_no_lasting_delay_and_is_counted(desktop):
    with desktop.recipe() as script, desktop.recording("streambss") as heard:
        os.killpg(script.pid, signal.SIGSTOP)
        desktop.play(-abs(noise(CARD_RATE)))
        os.killpg(script.pid, signal.SIGCONT)
        until(lambda: desktop.play(abs(noise(CARD_RATE // 10))) or heard().max() > 0)
        script.terminate()
        script.wait(20)
    assert heard().min() == 0  # what was said meanwhile is not played late
    assert counted()["losses"]["missing_frames"] > 0.9 * CARD_RATE
