import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from streambss.command.app import run
from streambss.settings import Options

from .tools import RATE, command, decoded, noise

CAUSES = {
    "none.wav out.wav": "No such file",
    "text.wav out.wav": "text.wav",
    "empty.wav out.wav": "is empty",
    ". out.wav": "cannot read",
    "link.raw out.wav --rate 8000 --format s16": "is WAV",
    "in.raw out.wav": "need --rate and --format",
    "in.raw out.wav --rate 8000": "need --format",
    "in.raw out.wav --rate 8000 --format cf32": "complex",
    "in.raw out.wav --rate 8000 --format f16": "f16",
    "in.raw out.wav --rate 0 --format f32": "rate must be",
    "in.raw out.wav --rate nan --format f32": "rate must be",
    "in.raw out.wav --rate 2.5 --format f32": "cannot hold a rate",
    "in.raw out.wav --rate 8000 --format f32 --channels 65": "channels must be",
    "in.raw out.flac --rate 8000 --format f32": "--out-format s24",
    "in.raw out.flac --rate 8000 --format s16 --channels 10": "cannot hold 10 channels",
    "complex.npy out.wav --rate 8000": "complex",
    "wide.npy out.wav --rate 8000": "(frames, channels)",
    "objects.npy out.wav --rate 8000": "no array of numbers",
    "wide.wav out.wav": "1 to 64 channels",
    "in.wav in.wav --force": "is the input",
    "in.wav link.wav --force": "is the input",
    "old.partial.wav old.wav --force": "is the input",
    "in.wav out.wav --stats in.wav --force": "is the input",
    "in.wav out.wav --record out.wav": "two outputs",
    "in.wav text.wav": "--force",
    "in.wav out.wav --save-state text.wav": "--force",
    "in.wav old.wav": "unfinished run",
    "in.wav nowhere/out.wav": "no folder",
    "in.wav out.xyz": "suffix",
    "in.wav out.sd2": "only read",
    "in.wav out.m4a": "only read",
    "in.raw out.ogg --rate 384000 --format s16": "cannot hold",
    "in.raw out.svx --rate 96000 --format s16": "cannot hold",
    "in.wav out.s16 --out-format f32": "named for s16",
    "in.wav out.s16 --format f32": "no bare f32",
    "in.raw out.wav --rate 8000 --format f32 --record raw.s16": "every bit",
    f"in.wav {'n' * 252}.wav": "too long",
    "in.wav out.wav --rate 44100": "not converted",
    "in.wav out.wav --format s16": "--out-format",
    "in.wav out.wav --model pnl": "channels",
    "in.wav out.wav --model magic": "magic",
    "in.wav out.wav --model wiener --taps 100000": "taps must be",
    "in.wav out.wav --update sfd": "does not apply",
    "in.wav out.wav --ceiling inf": "would clip",
    "in.wav out.wav --freeze": "--load-state",
    "in.wav out.wav --load-state text.wav": "damaged",
    "in.wav out.wav --duration -1": "duration",
    "in.wav out.wav --rate fast": "--rate",
    "in.wav out.wav --colour": "--colour",
    "in.wav": "OUTPUT",
    "in.wav tcp://127.0.0.1:5555": "push or pub",
    "in.wav pull+ipc://socket": "is an input",
    "in.wav push+ipc://socket?topic=a": "no option 'topic'",
    "in.wav push+ipc://text.wav": "a file of that name exists",
    "in.wav push+tcp://127.0.0.1": "a host and a port",
    "pull+tcp://127.0.0.1 out.wav --rate 8000 --format f32": "cannot connect",
}


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(("words", "cause"), CAUSES.items())
def test_bad_input_gets_one_line_and_changes_no_file(cli, words, cause):
    for name, channels in (("in.wav", 1), ("old.partial.wav", 1), ("wide.wav", 65)):
        soundfile.write(name, noise(100, channels), RATE)
    for name, array in (("complex", np.ones(9, complex)), ("wide", np.ones((2, 999))), ("objects", np.array([{}]))):
        np.save(name, array)
    for name, data in (("text.wav", b"not sound at all"), ("empty.wav", b""), ("in.raw", bytes(400))):
        Path(name).write_bytes(data)
    os.link("in.wav", "link.wav")
    os.link("in.wav", "link.raw")
    before = contents()
    done = cli("run", *shlex.split(words))
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert cause in done.err
    assert contents() == before


def test_force_replaces_the_output(cli):
    soundfile.write("in.wav", noise(100), RATE)
    Path("out.wav").write_text("old")
    assert cli("run", "in.wav", "out.wav", "--force").code == 0
    assert soundfile.info("out.wav").frames == 100


def test_a_name_cannot_steer_the_terminal(cli):
    assert "a\\x1b[2J\\n.wav" in cli("run", "a\x1b[2J\n.wav", "out.wav").err


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files as POSIX does")
@pytest.mark.parametrize(
    ("words", "left"),
    [("in.wav out.wav", []), ("in.wav out.flac --causal", []), ("- out.wav", ["out.partial.wav"])],
)
def test_a_full_disk_ends_cleanly_and_keeps_only_what_cannot_be_made_again(words, left):
    import resource

    soundfile.write("in.wav", noise(200_000), RATE)
    full_at_250_kb = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000))}
    done = command("run", *words.split(), input=Path("in.wav").read_bytes(), **full_at_250_kb)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(b"streambss: cannot write")
    assert [path.name for path in Path().glob("out*")] == left
    for kept in (soundfile.read(name, always_2d=True)[0] for name in left):
        assert len(kept) > 30_000
        np.testing.assert_array_equal(kept, noise(200_000)[: len(kept)])


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files as POSIX does")
@pytest.mark.parametrize("words", ["out.wav", "out.flac", "out.aiff", "out.ogg"])
def test_on_a_full_disk_nothing_cut_off_takes_its_name_and_only_written_frames_are_counted(words):
    import resource

    soundfile.write("in.wav", noise(400_000), RATE)
    full_at_300_kb = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))}
    flags = ("--record", "raw.wav", "--stats", "s.json", "--block", 1000, "--bypass")
    done = command("run", "-", words, *flags, input=Path("in.wav").read_bytes(), **full_at_300_kb)
    partial = words.replace(".", ".partial.")
    assert done.returncode == 1
    assert {path.name for path in Path().iterdir()} == {"in.wav", "s.json", partial, "raw.partial.wav"}
    held, raw = len(decoded(partial)[0]), soundfile.read("raw.partial.wav", always_2d=True)[0]
    assert json.loads(Path("s.json").read_text())["output"]["frames"] == held > 50_000
    assert f"{words}: {held / RATE:.2f} s".encode() in done.stderr
    np.testing.assert_array_equal(raw, noise(400_000)[: max(len(raw), 50_000)])


def test_a_run_on_wav_loads_no_pyav():
    soundfile.write("in.wav", noise(100), RATE)
    loaded = command("run", "in.wav", "out.wav", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert b"soundfile" in loaded and b"av" not in loaded


def test_every_option_of_the_inverter_is_a_flag():
    assert Options.__annotations__.keys() <= run.__annotations__.keys()


@pytest.mark.parametrize("words", ["--help", "run --help", "devices"])
def test_help_and_devices_load_no_numba(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "streambss", *words.split()], capture_output=True, text=True
    )
    assert "typer" in done.stderr
    assert "numba" not in done.stderr and "Traceback" not in done.stderr


def test_without_portaudio_cards_say_how_to_install_it_and_files_still_work():
    Path("sounddevice.py").write_text("raise OSError('PortAudio library not found')")  # as the real one does
    soundfile.write("in.wav", noise(100), RATE)
    refused = command("run", "device:", "out.wav")
    assert refused.returncode == 2 and b"apt install libportaudio2" in refused.stderr
    assert command("run", "in.wav", "out.wav").returncode == 0
