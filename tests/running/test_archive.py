import json
import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
import soundfile
from rig import STREAMBSS, started, until

from streambss.runner import Plan
from streambss.runner.archive import Archive
from streambss.score import sdr

from .tools import RATE, decoded, ffmpeg, noise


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


def test_a_second_run_into_a_folder_is_refused_and_harms_nothing(cli):
    for name in "ab":
        soundfile.write(f"{name}.wav", noise(100), RATE)
    first = Archive([Path("a.wav"), Path("b.wav")], Path("out"), Plan(), {}).run(1)
    next(first)
    second = cli("archive", "a.wav", "b.wav", "--into", "out", "--force")
    assert second.code == 2 and "another archive run" in second.err
    assert [verdict.error for verdict in first] == [None]
    for name in "ab":
        np.testing.assert_array_equal(decoded(f"out/{name}.wav")[0], noise(100))


def test_a_resume_vouches_only_for_the_result_that_it_wrote(cli):
    soundfile.write("a.wav", noise(100), RATE)
    plain = ("archive", "a.wav", "--into", "out")
    assert cli(*plain).code == 0
    assert cli(*plain, "--analyse").code == 0
    assert "from an earlier run" in cli(*plain).out
    assert cli(*plain, "--headroom", 6, "--force").code == 0
    done = cli(*plain)
    assert done.code == 1 and "--force" in done.out and "earlier run" not in done.out
    assert "from an earlier run" in cli(*plain, "--headroom", 6).out
    np.testing.assert_allclose(decoded("out/a.wav")[0], noise(100) * 10 ** (-6 / 20), atol=1e-6)
    soundfile.write("out/a.wav", noise(50), RATE)
    assert cli(*plain, "--headroom", 6).code == 1


def line_of_version_0_1(name, headroom_db=0.0):
    plan = (
        "Plan(rate=None, channels=None, format=None, out_format=None, block=None, backlog_ms=None, force=False,"
        " model='curve', causal=False, duration=None, pace=False, learner=None, bypass=False, freeze=False,"
        " load_state=None, save_state=None, record=None, report=None, stats=None)"
    )
    options = dict.fromkeys(("ceiling", "max_latency_ms", "start", "step", "taps", "update", "window"))
    recipe = f"({plan}, {sorted((options | {'headroom_db': headroom_db}).items())}, False, None)"
    verdict = {"name": name, "state": "clean", "reason": "as it was found", "distortion_db": None, "gain": 1.0}
    verdict |= {"rebuilt_share": 0.0, "notes": [], "error": None, "resumed": False}
    stat = Path(name).stat()
    return "\n" + json.dumps({"verdict": verdict, "key": repr((name, (stat.st_size, stat.st_mtime_ns), recipe))})


def test_a_ledger_of_version_0_1_resumes_what_is_still_true(cli):
    names = ["kept.wav", "replaced.wav", "empty.wav"]
    Path("out").mkdir()
    for name in names + [f"out/{name}" for name in names]:
        soundfile.write(name, noise(100), RATE)
    Path("out/empty.wav").write_bytes(b"")
    lines = [*map(line_of_version_0_1, names), line_of_version_0_1("replaced.wav", 6.0), '\n{"verd']
    Path("out/streambss-archive.jsonl").write_text("".join(lines))
    rows = [row.split()[:2] for row in cli("archive", *names, "--into", "out").out.splitlines()[1:4]]
    assert rows == [["empty.wav", "failed"], ["kept.wav", "clean"], ["replaced.wav", "failed"]]


@pytest.mark.skipif(sys.platform == "win32", reason="uses links and named pipes")
def test_all_that_is_not_restored_is_named_or_counted_and_stops_nothing_else(cli):
    Path("tapes").mkdir()
    Path("elsewhere").mkdir()
    for name in ("tapes/a.wav", "tapes/a.ogg", "tapes/a.ogg.flac", "tapes/.hidden.wav", "elsewhere/b.wav"):
        soundfile.write(name, noise(3000), RATE)
    long = "n" * 251 + ".m4a"
    ffmpeg(f"-i tapes/a.wav tapes/phone.m4a tapes/{long} -f flac tapes/nameless")
    for name in ("one.txt", "two.txt", "bare.raw"):
        Path("tapes", name).write_text("no sound")
    for name, target in (("linked.wav", "../elsewhere/b.wav"), ("more", "../elsewhere"), ("gone.wav", "nowhere")):
        Path("tapes", name).symlink_to(target)
    Path("tapes/loop").symlink_to("loop")
    os.mkfifo("tapes/fifo.wav")
    done = cli("archive", "tapes", "--into", "out", "--jobs", 1)
    *rows, _, passed_over = done.out.splitlines()[1:]
    states = dict(row.split()[:2] for row in rows)
    assert {name for name in states if states[name] == "failed"} == {"a.ogg.flac", "gone.wav", long}
    assert {name for name in states if states[name] == "skipped"} == {"more", "loop", "fifo.wav"}
    assert (done.code, passed_over) == (1, "Passed over, as not sound: 2 .txt, 1 hidden, 1 .raw")
    assert set(results("out")) == {"a.wav", "a.ogg.flac", "phone.m4a.flac", "nameless.flac", "linked.wav"}
    np.testing.assert_array_equal(decoded("out/nameless.flac")[0], noise(3000))
