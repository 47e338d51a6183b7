import json
import re
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from streambss import invert
from streambss.endpoints.base import Stream
from streambss.endpoints.files import riff
from streambss.endpoints.files.registry import BY_SUFFIX, FORMATS
from streambss.endpoints.pcm import ENCODINGS
from streambss.runner import EndpointError, Plan, Runner
from streambss.score import sdr

from .tools import RATE, decoded, ffmpeg, noise, streamed


def read(path):
    return soundfile.read(path, always_2d=True)[0]


def test_a_file_is_restored_as_invert_restores_it(cli, take, speech):
    done = cli("run", take, "out.wav")
    out = read("out.wav")[:, 0]
    assert done.code == 0
    assert sdr(speech.clean, out) > 25
    np.testing.assert_allclose(out, invert(speech.bent, rate=RATE, ceiling=1.0), atol=1e-5)
    assert {line.split()[0] for line in done.err.splitlines()} >= {"Found", "Distortion", "Latency", "Speed"}
    assert sorted(path.name for path in Path().iterdir()) == ["out.wav", "take.wav"]


def test_causal_gives_what_an_inverter_gives(take, speech):
    Runner(take, "out.wav", Plan(causal=True)).run()
    np.testing.assert_allclose(read("out.wav")[:, 0], streamed(speech.bent, ceiling=1.0), atol=1e-5)


@pytest.mark.parametrize("suffix", [".wav", ".aiff", ".caf", ".w64"])
@pytest.mark.parametrize(
    ("given", "written"),
    [("PCM_16", "PCM_24"), ("PCM_24", "PCM_24"), ("PCM_32", "PCM_32"), ("FLOAT", "FLOAT"), ("DOUBLE", "DOUBLE")],
)
def test_clean_input_keeps_every_bit(given, written, suffix):
    soundfile.write("in.wav", 0.1 * np.random.default_rng(0).standard_normal((1001, 3)), RATE, given)
    Runner("in.wav", f"out{suffix}").run()
    assert soundfile.info(f"out{suffix}").subtype == written
    np.testing.assert_array_equal(read(f"out{suffix}"), read("in.wav"))


@pytest.mark.parametrize("suffix", [".flac", ".ogg", ".opus", ".mp3"])
def test_compressed_files_go_out_and_come_in(suffix, speech):
    soundfile.write("in.wav", 0.5 * speech.clean[:RATE] / abs(speech.clean).max(), RATE)
    Runner("in.wav", f"out{suffix}", Plan(bypass=True)).run()
    Runner(f"out{suffix}", "back.wav", Plan(bypass=True)).run()
    assert sdr(read("in.wav"), read("back.wav")) > (100 if suffix == ".flac" else 10)


@pytest.mark.parametrize(
    "array", [noise(900)[:, 0], np.asfortranarray(noise(900, 2)), noise(900, 2).astype(">f8"), noise(0)]
)
def test_an_array_comes_back_in_its_shape(array):
    np.save("in.npy", array)
    Runner("in.npy", "out.npy", Plan(rate=12.5)).run()
    assert np.load("out.npy").itemsize == array.itemsize
    np.testing.assert_array_equal(np.load("out.npy"), array)


def test_bare_samples_keep_their_format_and_a_torn_end_is_counted():
    data = (noise(500, 2) * 32768).astype("<i2").tobytes()
    Path("in.raw").write_bytes(data + b"\1")
    stats = Runner("in.raw", "out.raw", Plan(rate=RATE, format="s16", channels=2)).run()
    assert (Path("out.raw").read_bytes(), stats.input.losses.torn) == (data, 1)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("frames", [0, 1, 100])
def test_a_file_shorter_than_the_latency_keeps_its_length(frames, causal):
    soundfile.write("in.wav", noise(frames), RATE)
    Runner("in.wav", "out.wav", Plan(causal=causal)).run()
    np.testing.assert_array_equal(read("out.wav"), noise(frames))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid these names")
def test_odd_names_work(cli):
    soundfile.write(b"latin \xe9.flac", noise(100), RATE)
    assert cli("run", "latin \udce9.flac", "\udce9.flac", "--stats", "s.json").code == 0
    soundfile.write("prise été?.WAV", noise(100), RATE)
    assert cli("run", "prise été?.WAV", "résultat [1].FLAC").code == 0
    np.testing.assert_array_equal(read("résultat [1].FLAC"), noise(100))


@pytest.mark.parametrize("declared", [0, 2000, 0xFFFF_FFFF, 0x7FFF_F000])
def test_a_wav_left_by_a_killed_recorder_is_read_in_full(declared):
    soundfile.write("in.wav", noise(5000), RATE)
    data = Path("in.wav").read_bytes()
    sizes = [struct.pack("<I", min(declared + extra, 0xFFFF_FFFF)) for extra in (36, 0)]
    Path("in.wav").write_bytes(data[:4] + sizes[0] + data[8:40] + sizes[1] + data[44:])
    stats = Runner("in.wav", "out.wav").run()
    np.testing.assert_array_equal(read("out.wav"), noise(5000))
    assert any("not closed" in note for note in stats.notes) == (declared <= 2000)


@pytest.mark.parametrize(
    "suffix", [".wav", ".aiff", ".w64", ".caf", ".au", ".flac", ".ogg", ".mp3", ".m4a", ".webm", ".wma", ".aac"]
)
def test_a_file_that_was_cut_short_is_never_read_short_in_silence(cli, suffix):
    path = Path(f"in{suffix}")
    soundfile.write("take.wav", noise(50_000), RATE)
    ffmpeg(f"-i take.wav {path}")
    assert not re.search("cut short|missing|decoded", cli("run", path, "whole.wav", "--bypass").err)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    done = cli("run", path, "out.wav", "--bypass")
    if done.code:
        assert path.name in done.err and not list(Path().glob("out*"))
    else:
        assert "cut short" in done.err or "missing frames" in done.err


def with_chunks(path, before, after):
    soundfile.write(path, noise(101), RATE, "PCM_24")
    data = path.read_bytes()
    body = data[8:36] + riff.LITTLE.pack(*before) + data[36:] + riff.LITTLE.pack(*after)
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)


def test_broadcast_metadata_carries_over_or_is_named():
    bext, ixml = (b"bext", b"Scene 4".ljust(603, b"\0")), (b"iXML", b"<BWFXML/>")
    with_chunks(Path("in.wav"), bext, ixml)
    assert not Runner("in.wav", "out.wav").run().notes
    with Path("out.wav").open("rb") as file:
        assert riff.read_header(file.read, "out.wav").chunks[-2:] == (bext, ixml)
    np.testing.assert_array_equal(read("out.wav"), noise(101))
    assert Runner("in.wav", "out.flac").run().notes == ("not carried over: the bext chunk, the iXML chunk",)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".aiff", ".caf", ".ogg", ".mp3", ".w64"])
def test_each_tag_carries_over_or_is_named(suffix):
    tags = dict.fromkeys(("tracknumber", "license"), "7") | {"date": "1999", "genre": "Jazz"}
    tags |= {name: f"The {name}" for name in ("title", "artist", "album", "comment", "copyright")}
    with soundfile.SoundFile("in.flac", "w", RATE, 1) as file:
        for name, text in tags.items():
            setattr(file, name, text)
        file.write(noise(4000))
    notes = " ".join(Runner("in.flac", f"out{suffix}").run().notes)
    with soundfile.SoundFile(f"out{suffix}") as file:
        kept = file.copy_metadata()
    assert {name for name in tags if name in notes} == {name for name in tags if kept.get(name) != tags[name]}


def test_uncommon_flac_tags_carry_over_and_the_rest_is_named():
    soundfile.write("in.wav", noise(4000), RATE)
    ffmpeg("-f lavfi -i color=s=16x16 -frames:v 1 cover.png")
    tags = "-metadata ISRC=X -metadata REPLAYGAIN_TRACK_GAIN=-3"
    ffmpeg(f"-i in.wav -i cover.png -map 0 -map 1 -c:v copy -disposition:v attached_pic {tags} in.flac")
    data = Path("in.flac").read_bytes()
    quoted = b"riff" + Path("in.wav").read_bytes()[:12]  # as `flac --keep-foreign-metadata` stores it
    Path("in.flac").write_bytes(data[:42] + b"\2\0\0\x10" + quoted + data[42:])
    notes = Runner("in.flac", "out.flac").run().notes
    assert notes == ("not carried over: cover art, the loudness figures, application data",)
    assert b"ISRC=X" in Path("out.flac").read_bytes() and b"REPLAYGAIN" not in Path("out.flac").read_bytes()
    np.testing.assert_array_equal(read("out.flac"), noise(4000))


@pytest.mark.parametrize(
    ("plan", "options", "kept"),
    [
        (Plan(), {}, True),
        (Plan(causal=True), {}, True),
        (Plan(), {"headroom_db": 6}, False),
        (Plan(duration=0.001), {}, False),
    ],
)
def test_loudness_figures_are_carried_only_with_the_samples_that_were_measured(plan, options, kept):
    figures = struct.pack("<5h", -2300, 500, -100, -1800, -2000)
    bext = b"Scene 4".ljust(346, b"\0") + b"\2\0" + bytes(64) + figures + bytes(180)
    ixml = b"<BWFXML><LOUDNESS><LOUDNESS_VALUE>-23</LOUDNESS_VALUE></LOUDNESS><TAKE>4</TAKE></BWFXML>"
    with_chunks(Path("in.wav"), (b"bext", bext), (b"iXML", ixml))
    notes = Runner("in.wav", "out.wav", plan, **options).run().notes
    out = Path("out.wav").read_bytes()
    assert (bext if kept else bext.replace(figures, b"\xff\x7f" * 5)) in out
    assert (b"-23<" in out, b"<TAKE>4" in out) == (kept, True)
    assert notes == (() if kept else ("not carried over: the loudness figures",))


@pytest.mark.parametrize("name", ["s16", "s24", "s32", "f32", "f64"])
def test_a_suffix_says_how_bare_samples_are_encoded(name):
    noise(500).tofile("in.raw")
    stats = Runner("in.raw", f"out.{name}", Plan(rate=RATE, format="f32")).run()
    assert (Path(f"out.{name}").read_bytes(), stats.output.format) == (ENCODINGS[name].encode(noise(500)), name)
    Runner(f"out.{name}", "back.wav", Plan(rate=RATE)).run()
    np.testing.assert_array_equal(read("back.wav"), noise(500))


@pytest.mark.parametrize(("suffix", "codec"), [(".mp3", "mp3"), (".ogg", "vorbis"), (".opus", "opus")])
def test_a_lossy_output_is_called_by_its_codec_and_bit_rate(cli, suffix, codec):
    soundfile.write("in.wav", noise(48_000, 2), 48_000)
    said, kilobits = cli("run", "in.wav", f"out{suffix}", "--bypass").err, Path(f"out{suffix}").stat().st_size / 125
    assert f"2 channels, {codec}\n" in said and f"at {kilobits:.0f} kb/s" in said
    assert kilobits > 190


@pytest.mark.parametrize("suffix", [suffix for each in FORMATS.values() if not each.needs for suffix in each.writers])
@pytest.mark.parametrize(("frames", "rate"), [(0, RATE), (1001, RATE), (1001, 384_000)])
def test_every_output_opens_with_its_rate_and_length_or_is_refused(cli, suffix, frames, rate):
    soundfile.write("in.wav", noise(frames), rate)
    done = cli("run", "in.wav", f"out{suffix}", "--bypass")
    if done.code:
        assert done.code == 2 and "cannot" in done.err and not list(Path().glob("out*"))
        assert suffix not in (".wav", ".aiff", ".caf") and (frames, rate) != (1001, RATE)
    else:
        assert suffix in (".bw64", ".sigmf-meta") or soundfile.info(f"out{suffix}").frames == frames
        samples, source = decoded(f"out{suffix}")
        assert (len(samples), source.stream.rate, source.notes) == (frames, rate, [])
        assert BY_SUFFIX[suffix].lossy or np.array_equal(samples, noise(frames))


@pytest.mark.parametrize(("suffix", "magic"), [(".rf64", b"RF64"), (".bw64", b"BW64")])
def test_the_wide_forms_of_wav_are_what_their_names_say(suffix, magic):
    soundfile.write("in.wav", noise(101), RATE)
    Runner("in.wav", f"out{suffix}").run()
    assert Path(f"out{suffix}").read_bytes()[:4] == magic
    ffmpeg(f"-i out{suffix} back.wav")
    np.testing.assert_array_equal(read("back.wav"), noise(101))


@pytest.mark.skipif(sys.platform == "win32", reason="its paths are shorter")
def test_the_longest_names_and_duration_work(cli):
    soundfile.write("in.wav", noise(100), RATE)
    out, raw, stats = "é" * 125 + "a.wav", "é" * 125 + "b.wav", "s" * 250 + ".json"
    assert cli("run", "in.wav", out, "--record", raw, "--stats", stats, "--duration", "1e308").code == 0
    assert {path.name for path in Path().iterdir()} == {"in.wav", out, raw, stats}
    np.testing.assert_array_equal(read(out), noise(100))


def test_a_run_never_gives_its_name_to_the_partial_file_of_another():
    soundfile.write("in.wav", noise(100), RATE)
    first, second = (Runner("in.wav", "out.wav", Plan(force=True)) for _ in range(2))
    with pytest.raises(EndpointError, match="another run"):
        first.run()
    assert not Path("out.wav").exists()
    second.run()
    np.testing.assert_array_equal(read("out.wav"), noise(100))


def test_a_recording_turns_into_rf64_past_4_gib():
    header, frames = riff.header_for(Stream(48_000, 2, ENCODINGS["f32"]), ENCODINGS["f32"]), 600_000_000
    assert len(header(0)) == len(header(frames))
    with Path("long.wav").open("wb") as file:  # sparse
        file.write(header(frames))
        file.seek(8 * (frames - 10), 1)
        file.write(noise(10, 2).tobytes())
    assert (soundfile.info("long.wav").format, soundfile.info("long.wav").frames) == ("RF64", frames)
    np.testing.assert_array_equal(soundfile.read("long.wav", start=frames - 10)[0], noise(10, 2))
    assert Runner("long.wav", None).source.stream.frames == frames
    Path("long.wav").unlink()


def test_a_saved_state_restores_another_file_from_its_first_sample(cli, take, speech):
    part = slice(RATE, 2 * RATE)
    soundfile.write("short.wav", speech.bent[part], RATE)
    assert cli("run", take, "a.wav", "--save-state", "state.npz").code == 0
    assert cli("run", "short.wav", "b.wav", "--load-state", "state.npz", "--freeze", "--causal").code == 0
    assert sdr(speech.clean[part], read("b.wav")[:, 0]) > 25


def test_stats_and_report_describe_the_run(cli, take):
    assert cli("run", take, "out.wav", "--duration", 2, "--stats", "s.json", "--report", "r.html").code == 0
    stats = json.loads(Path("s.json").read_text(), parse_constant=pytest.fail)
    assert (stats["schema"], stats["phase"], stats["progress"]) == (1, "finished", 1)
    assert stats["input"]["frames"] == stats["output"]["frames"] == len(read("out.wav")) == 2 * RATE
    assert stats["output"]["peak_db"] == pytest.approx(20 * np.log10(abs(read("out.wav")).max()), abs=0.01)
    assert "take.wav" in Path("r.html").read_text(encoding="utf-8")

    def keys(value):
        children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return {*(value if isinstance(value, dict) else ()), *(key for child in children for key in keys(child))}

    manual = (Path(__file__).parents[2] / "docs/stats.md").read_text(encoding="utf-8")
    assert not [key for key in keys(stats) if f"`{key}`" not in manual]
