"""Complex samples through files, pipes and SigMF."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import sigmf

from streambss import StreambssError, invert, simulate
from streambss.endpoints.pcm import ENCODINGS
from streambss.runner import Plan, Runner
from streambss.score import sdr

from .tools import command

OFDM = simulate.ofdm(30_000)
AMPLIFIED = (simulate.noisy(simulate.amplify(OFDM, 3), 55) / 2).astype(np.complex64)
DESCRIBED = {
    "global": {"core:datatype": "cf32_le", "core:sample_rate": 1e6, "core:version": "1.2.0", "core:author": "Ω"},
    "captures": [
        {"core:sample_start": 0, "core:frequency": 868e6},
        {"core:sample_start": 900, "core:frequency": 869e6},
    ],
    "annotations": [{"core:sample_start": 5, "core:sample_count": 10, "core:label": "preamble"}],
}


def record(**changes):
    AMPLIFIED.tofile("in.sigmf-data")
    Path("in.sigmf-meta").write_text(json.dumps(DESCRIBED | {"global": DESCRIBED["global"] | changes}))


@pytest.mark.parametrize("name", ["s8", "u8", "cs8", "cu8", "cs16"])
def test_every_code_comes_back_as_it_was(name):
    data, encoding = np.arange(-32768, 32768, dtype="<i2").tobytes(), ENCODINGS[name]
    samples = encoding.decode(data, 1)
    assert np.iscomplexobj(samples) == name.startswith("c")
    assert abs(samples.mean()) < 0.01 and 0.99 < np.abs(samples.real).max() <= 1
    assert encoding.encode(samples) == data


@pytest.mark.parametrize("source", ["in.cf32", "in.npy", "in.sigmf-meta", "in.sigmf-data"])
@pytest.mark.parametrize("sink", ["out.raw", "out.npy", "out.sigmf-meta"])
def test_any_file_gives_what_the_array_gives(source, sink):
    record()
    AMPLIFIED.tofile("in.cf32")
    np.save("in.npy", AMPLIFIED)
    Runner(source, sink, Plan(rate=1e6, record="raw.raw")).run()
    read = {".raw": lambda name: np.fromfile(name, np.complex64), ".npy": np.load}
    out = read.get(Path(sink).suffix, lambda name: sigmf.fromfile(name).read_samples())(sink)
    np.testing.assert_array_equal(out.ravel(), invert(AMPLIFIED, rate=1e6))
    assert Path("raw.raw").read_bytes() == AMPLIFIED.tobytes()


def test_sigmf_keeps_its_description_less_what_is_no_longer_true():
    record(**{"core:sha512": "0" * 128})
    Runner("in.sigmf-meta", "out.sigmf-meta", Plan(out_format="cs16", report="report.html")).run()
    out = sigmf.fromfile("out.sigmf-meta")  # which checks any checksum
    assert (out.get_captures(), out.get_annotations()) == (DESCRIBED["captures"], DESCRIBED["annotations"])
    assert (out.get_global_field("core:author"), out.get_global_field("core:datatype")) == ("Ω", "ci16_le")
    assert sdr(OFDM, out.read_samples()) > 40
    assert all(words in Path("report.html").read_text("utf-8") for words in ("AM/AM and AM/PM", "The spectrum"))


def test_a_pipe_carries_complex_samples():
    done = command("run", "-", "-", "--rate", "1e6", "--format", "cf32", input=AMPLIFIED.tobytes())
    assert sdr(OFDM[15_000:], np.frombuffer(done.stdout, np.complex64)[15_000:]) > 40


@pytest.mark.parametrize("alphabet", ["4-PAM", "QPSK"])
def test_the_report_of_a_link_shows_its_symbols(alphabet):
    np.save("in.npy", simulate.noisy(simulate.link(simulate.symbols(alphabet, 8000), [1, 0.5], 2), 25))
    Runner("in.npy", "out.npy", Plan(rate=1e6, model="wiener", report="report.html")).run()
    assert all(words in Path("report.html").read_text("utf-8") for words in (alphabet, "The symbols before and after"))


@pytest.mark.parametrize(
    ("changes", "sink", "plan", "cause"),
    [
        ({"core:datatype": "cf32_be"}, "out.npy", {}, "cf32_be"),
        ({"core:sample_rate": "fast"}, "out.npy", {}, "no valid SigMF"),
        ({"core:num_channels": 99}, "out.npy", {}, "1 to 64 channels"),
        ({}, "out.wav", {}, "cannot hold complex"),
        ({}, "out.raw", {"out_format": "f32"}, "f32 is not"),
        ({}, "out.npy", {"out_format": "cu8"}, "cannot hold cu8"),
        ({}, "in.sigmf-data", {"force": True}, "is the input"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name_and_writes_nothing(changes, sink, plan, cause):
    record(**changes)
    with pytest.raises(StreambssError, match=cause):
        Runner("in.sigmf-meta", sink, Plan(**plan))
    assert sorted(path.name for path in Path().iterdir()) == ["in.sigmf-data", "in.sigmf-meta"]
    assert Path("in.sigmf-data").read_bytes() == AMPLIFIED.tobytes()


@pytest.mark.parametrize(
    ("dataset", "sink", "plan", "cause"),
    [
        ("take.cf32", "take.cf32", {}, "is the input"),
        ("out.sigmf-data", "out.sigmf-meta", {}, "is the input"),
        ("in.sigmf-data", "in.SIGMF-META", {}, "is the input"),
        ("in.sigmf-data", "out.npy", {"stats": "in.sigmf-data"}, "is the input"),
        ("in.sigmf-data", "out.sigmf-meta", {"save_state": "out.sigmf-data"}, "two outputs"),
    ],
)
def test_no_output_replaces_the_samples_of_a_recording(dataset, sink, plan, cause):
    record(**{"core:dataset": dataset})
    Path("in.sigmf-data").rename(dataset)
    with pytest.raises(StreambssError, match=cause):
        Runner("in.sigmf-meta", sink, Plan(force=True, **plan))
    assert Path(dataset).read_bytes() == AMPLIFIED.tobytes()


def test_an_archive_resumes_only_if_the_samples_are_as_they_were(cli):
    Path("tapes").mkdir()
    with chdir("tapes"):
        record()
    for change in list, Path("out/in.sigmf-data").unlink, lambda: AMPLIFIED[:9000].tofile("tapes/in.sigmf-data"):
        change()
        assert "earlier run" not in cli("archive", "tapes", "--into", "out").out
        assert cli("archive", "tapes", "--into", "out", "--force").code == 0
        assert "earlier run" in cli("archive", "tapes", "--into", "out").out


def test_a_description_as_other_programs_write_it_is_read():
    record(**{"core:sample_rate": 56e9})
    described = json.loads(Path("in.sigmf-meta").read_text())
    Path("in.sigmf-meta").write_text(json.dumps({"global": described["global"]}))
    Runner("in.sigmf-meta", "out.npy").run()
    assert sdr(OFDM, np.load("out.npy").ravel()) > 40


def test_a_run_that_stops_early_describes_only_what_it_wrote():
    record()
    Runner("in.sigmf-meta", "out.sigmf-meta", Plan(duration=5e-4)).run()
    out = sigmf.fromfile("out.sigmf-meta")
    assert (len(out), out.get_captures()) == (500, DESCRIBED["captures"][:1])


@pytest.mark.parametrize(
    ("given", "kept"), [("u8", "u8"), ("s8", "s8"), ("u8", "s16"), ("cu8", "cf32"), ("cs8", "cs16")]
)
def test_the_raw_recording_may_be_in_any_format_that_holds_the_input(given, kept):
    Path(f"in.{given}").write_bytes(data := bytes(range(256)))
    Runner(f"in.{given}", "out.npy", Plan(rate=1e6, record=f"raw.{kept}")).run()
    recorded = ENCODINGS[kept].decode(Path(f"raw.{kept}").read_bytes(), 1)
    np.testing.assert_array_equal(recorded, ENCODINGS[given].decode(data, 1))


@pytest.mark.parametrize(("given", "kept"), [("cu8", "cs8"), ("cs8", "cu8"), ("cf32", "cs16"), ("cs8", "f32")])
def test_but_in_no_other(given, kept):
    Path(f"in.{given}").write_bytes(bytes(256))
    with pytest.raises(StreambssError, match="every bit"):
        Runner(f"in.{given}", "out.npy", Plan(rate=1e6, record=f"raw.{kept}"))
