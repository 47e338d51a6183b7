"""The editor's flags, and the commands of docs/editing.md as they stand there."""

import io
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from rig import STREAMBSS

from streambss import simulate
from streambss.score import sdr

from .tools import RATE, command, ffmpeg, need

MANUAL = Path(__file__).parents[2] / "docs" / "editing.md"


def from_the_manual(word):
    (script,) = (each for each in re.findall(r"```sh\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL) if word in each)
    script = f'streambss() {{ {shlex.join(map(str, STREAMBSS))} "$@"; }}\n{script}'
    shell = [need("bash", "bash"), "-e", "-o", "pipefail", "-c", script]
    subprocess.run(shell, stdin=subprocess.DEVNULL, check=True, timeout=120)


def read(name):
    return soundfile.read(name)[0]


@pytest.fixture
def clean(speech):
    return speech.clean[: 3 * RATE]


@pytest.fixture
def clipped(clean):
    soundfile.write("take.wav", 0.8 * simulate.clip(clean), RATE)
    return read("take.wav")


def test_labels_mark_the_changed_samples(clipped):
    soundfile.write("take.wav", x := np.r_[np.zeros(RATE), clipped / 8], RATE, "DOUBLE")
    from_the_manual("--labels")
    changed, marked = read("restored.wav") != x, np.zeros(len(x), bool)
    for line in Path("damage.txt").read_text().splitlines():
        start, end, text = line.split("\t")
        first, last = round(float(start) * RATE), round(float(end) * RATE)
        assert text == "clipping" and changed[first] and changed[last - 1]
        marked[first:last] = True
    assert changed.any() and not changed[~marked].any()
    assert "Only what was changed" in Path("report.html").read_text("utf-8")


def test_only_and_rails(clean, clipped):
    from_the_manual("--rails")
    assert sdr(clean, read("declipped.wav")) > sdr(clean, clipped) + 3
    y, between = read("by-hand.wav"), abs(clipped) < 0.5
    assert sdr(clipped[between], y[between]) > 70 > 20 > sdr(clipped[~between], y[~between])


@pytest.mark.parametrize("late", [0, 0.5])
def test_the_restored_sound_goes_back_into_a_video_in_step(clean, clipped, late):
    ffmpeg(f"-f lavfi -i testsrc=s=32x32:d=4:r=5 -itsoffset {late} -i take.wav -c:v mpeg4 -b:a 96k talk.mp4")
    from_the_manual("--whole")
    assert ffmpeg("-i restored.mp4 -map 0:v -f md5 -") == ffmpeg("-i talk.mp4 -map 0:v -f md5 -")
    before, after = (
        np.frombuffer(ffmpeg(f"-i {name} -af aresample=first_pts=0 -f f64le -"))[round(late * RATE) :][: len(clean)]
        for name in ("talk.mp4", "restored.mp4")
    )
    assert sdr(clean, after, max_delay=16) > sdr(clean, before, max_delay=16) + 2


@pytest.mark.parametrize("name", ["take.wav", "take.flac", "take.raw"])
def test_a_whole_pipe_gives_what_the_file_gives_and_leaves_nothing(cli, clipped, name):
    soundfile.write(name, clipped, RATE, "PCM_16")
    bare = ["--rate", RATE, "--format", "s16"] * (name == "take.raw")
    assert cli("run", name, "file.wav", *bare, "--labels", "file.txt").code == 0
    Path("tmp").mkdir()
    words = "run", "-", "piped.wav" if bare else "-", "--whole", *bare, "--labels", "piped.txt"
    piped = command(*words, input=Path(name).read_bytes(), env=os.environ | {"TMPDIR": str(Path("tmp").resolve())})
    np.testing.assert_array_equal(read("piped.wav" if bare else io.BytesIO(piped.stdout)), read("file.wav"))
    assert Path("piped.txt").read_text() == Path("file.txt").read_text() != ""
    assert not any(Path("tmp").iterdir())


def test_an_archive_takes_both_and_does_not_vouch_for_other_rails(cli, clipped):
    words = "archive", "take.wav", "--into", "out", "--only", "clipping", "--ceiling", "inf", "--out-format", "f32"
    assert cli(*words, "--rails", "-inf,0.5").code == 0
    y = read("out/take.wav")
    assert np.array_equal(y[clipped < 0.5], clipped[clipped < 0.5]) and y.max() > clipped.max()
    assert "from an earlier run" in cli(*words, "--rails", "-inf,0.5").out
    assert cli(*words, "--rails", "-inf,0.6").code == 1
    np.testing.assert_array_equal(read("out/take.wav"), y)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("take.wav out.wav --force --labels take.wav", "is the input"),
        ("take.wav out.txt --force --labels out.txt", "two outputs"),
        ("take.wav out.wav --rails 0.5", "--rails"),
        ("take.wav out.wav --rails -32768,32767", "past full scale"),
        ("take.wav out.wav --model wiener --only curve", "only does not apply"),
        ("- out.wav --whole --causal", "--causal"),
        ("- out.wav --whole --duration 1", "--duration"),
        ("device: out.wav --whole", "no end"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(cli, clipped, words, cause):
    ended = cli("run", *words.split())
    assert ended.code == 2 and cause in ended.err
    assert [path.name for path in Path().iterdir()] == ["take.wav"] and np.array_equal(read("take.wav"), clipped)
