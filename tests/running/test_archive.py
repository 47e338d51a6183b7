import signal
import sys
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
import soundfile
from rig import STREAMBSS, started, until

from streambss.score import sdr

from .tools import RATE, noise


@pytest.fixture
def tapes(speech):
    Path("tapes/side b").mkdir(parents=True)
    soundfile.write("tapes/bent.wav", speech.bent, RATE)
    soundfile.write("tapes/side b/clean.FLAC", noise(RATE), RATE)
    soundfile.write("tapes/lossy.ogg", noise(RATE), RATE)
    Path("tapes/a bad one.wav").write_text("not sound at all")
    Path("tapes/notes.txt").write_text("not even meant to be")


def results(folder):
    return {
        path.relative_to(folder).as_posix(): path.stat().st_mtime_ns
        for path in Path(folder).rglob("*.*")
        if path.suffix != ".jsonl"
    }


def test_an_archive_goes_on_past_a_bad_file_and_resumes(cli, tapes, speech):
    done = cli("archive", "tapes", "--into", "tapes/out")
    first = results("tapes/out")
    assert (done.code, set(first)) == (1, {"bent.wav", "lossy.ogg.flac", "side b/clean.FLAC"})
    assert sdr(speech.clean, soundfile.read("tapes/out/bent.wav")[0]) > 25
    np.testing.assert_array_equal(soundfile.read("tapes/out/side b/clean.FLAC", always_2d=True)[0], noise(RATE))
    rows = done.out.splitlines()
    assert (
        rows[1].startswith("a bad one.wav") and "failed" in rows[1] and rows[2].split()[:2] == ["bent.wav", "settled"]
    )

    soundfile.write("tapes/a bad one.wav", noise(100), RATE)
    again = cli("archive", "tapes", "--into", "tapes/out")
    assert again.code == 0 and "3 of them from an earlier run" in again.out and rows[2] in again.out
    assert first.items() < results("tapes/out").items()


def test_other_settings_replace_no_result_without_force(cli):
    soundfile.write("a.wav", noise(100), RATE)
    assert cli("archive", "a.wav", "--into", "out").code == 0
    done = cli("archive", "a.wav", "--into", "out", "--headroom", 6)
    assert done.code == 1 and "--force" in done.out
    np.testing.assert_array_equal(soundfile.read("out/a.wav", always_2d=True)[0], noise(100))


def test_analysing_writes_nothing(cli, tapes):
    before = results(".")
    done = cli("archive", "tapes/bent.wav", "--analyse")
    assert float(done.out.splitlines()[1].split()[2]) == pytest.approx(10, abs=2)
    assert results(".") == before


def test_the_inputs_are_never_written(cli, tapes):
    done = cli("archive", "tapes", "--into", "tapes", "--force")
    assert done.code == 2 and "is an input" in done.err


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_an_interrupted_archive_is_finished_by_the_next_run(cli, speech):
    soundfile.write("long.wav", np.tile(speech.bent, 10), RATE)
    with started(*STREAMBSS, "archive", "long.wav", "--into", "out", stdout=PIPE) as process:
        until(Path("out/long.partial.wav").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130 and b"1 not reached" in process.stdout.read()
    Path("out/long.partial.wav").write_text("as a power cut would leave it")
    assert cli("archive", "long.wav", "--into", "out").code == 0
    assert list(results("out")) == ["long.wav"]
    assert soundfile.info("out/long.wav").frames == 10 * len(speech.bent)
