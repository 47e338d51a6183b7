import csv
import math
import tracemalloc
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from streambss import invert, simulate
from streambss.endpoints import open_sink, open_source
from streambss.endpoints.address import Address
from streambss.endpoints.setup import Setup
from streambss.score import sdr

from .tools import RATE, decoded, noise

VALUES = np.round(100 * noise(200).ravel().astype(float), 4)
HEADER = "time", "Spannung_µV", "note"
ROWS = [(f"{n / 250:.3f}", f"{value:.4f}", "ok") for n, value in enumerate(VALUES)]
BARE = [row[:2] for row in ROWS]


def text(rows=(HEADER, *ROWS), between=",", end="\n"):
    return "".join(between.join(row) + end for row in rows)


def saved(content, name="log.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def changed(row, cells):
    return text([HEADER, *ROWS[:row], cells, *ROWS[row + 1 :]])


FORMS = {
    "plain": text(),
    "no header": text(BARE),
    "no last line end": text().rstrip(),
    "tabs": text(between="\t"),
    "bars": text(between="|"),
    "padded": text(between=" , "),
    "aligned": text([[f"{cell:>12}" for cell in row] for row in (HEADER, *ROWS)], ""),
    "commented header": "# " + text([HEADER[:2], *BARE], " "),
    "decimal commas": text(between=";").replace(".", ","),
    "decimal commas, no header": text(BARE, ";").replace(".", ","),
    "quoted decimal commas": text([[f'"{cell}"'.replace(".", ",") for cell in row] for row in (HEADER, *ROWS)]),
    "mark and CRLF": text(end="\r\n").encode("utf-8-sig"),
    "CR": text(end="\r"),
    "UTF-16": text(between="\t").encode("utf-16"),
    "Windows-1252": text().encode("cp1252"),
    "another code page": ("Стенд 3\n" + text(BARE)).encode("cp1251"),
    "titles": 'Bench 3, run 12\nGain,20\n# "a", "b"\n\n' + text(),
    "units": text([HEADER, ("s", "V", ""), *ROWS]),
    "trailing separator": text([HEADER]) + text(ROWS, end=",\n"),
    "empty rows": text([HEADER, (), *ROWS[:9], ("", "", ""), *ROWS[9:150], (" ",), *ROWS[150:], ()]),
    "remarks": text([HEADER, *ROWS[:9], ("# paused", "5"), HEADER, *ROWS[9:], ("end of log",)]),
    "quotes": text([(f'"a, ""{value}""\nb"', at, value) for at, value in BARE]),
    "row numbers": text([("", "0", "1"), *((str(n), *row) for n, row in enumerate(BARE))]),
}


@pytest.fixture(scope="module")
def clipped(speech):
    clean = speech.clean[: 2 * RATE]
    volts = np.round(40 * simulate.clip(clean), 5)
    rows = [(f"{n / RATE:.7f}", f"{value:.5f}", "ok") for n, value in enumerate(volts)]
    return SimpleNamespace(clean=clean, volts=volts, rows=rows)


def rewritten(name, out, change):
    source = open_source(Address.parse(name), Setup())
    sink = open_sink(Address.parse(out), Setup(), source.stream)
    for block in source.blocks():
        sink.write(change(block))
    sink.finish()
    return Path(out).read_bytes()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples_and_is_written_as_it_came(form):
    samples, source = decoded(saved(FORMS[form]))
    np.testing.assert_array_equal(samples, VALUES[:, None])
    assert source.stream.rate == 250
    assert rewritten("log.csv", "same.csv", lambda block: block) == Path("log.csv").read_bytes()
    rewritten("log.csv", "third.csv", lambda block: block / 3)
    np.testing.assert_array_equal(decoded("third.csv")[0], samples / 3)


def test_only_the_changed_cells_are_written_anew(cli, clipped):
    rows = [HEADER, *clipped.rows]
    rows[50:52] = (rows[50][0], "", "lost"), (rows[51][0], "OVER", "lost")
    saved(text(rows, end="\r\n"))
    assert cli("run", "log.csv", "out.csv").code == cli("run", "log.csv", "out.npy").code == 0
    volts = np.where(np.isin(np.arange(len(clipped.volts)), (49, 50)), np.nan, clipped.volts)
    array = np.load("out.npy")
    np.testing.assert_array_equal(array, invert(volts, rate=RATE, ceiling=math.inf) + 0 * volts)
    assert sdr(clipped.clean[51:], array[51:]) > 15
    for n in np.flatnonzero(abs(array - volts) > 0):
        rows[n + 1] = rows[n + 1][0], str(array[n]), "ok"
    assert Path("out.csv").read_bytes() == text(rows, end="\r\n").encode()


def test_a_causal_run_keeps_rows_and_gaps_in_place(cli):
    saved(changed(198, (ROWS[198][0], "NaN", "ok")).replace("time", "time_ms"))
    assert cli("run", "log.csv", "out.csv", "--causal", "--report", "report.html").code == 0
    assert Path("out.csv").read_bytes() == Path("log.csv").read_bytes()


def test_duration_cuts_the_table(cli):
    assert cli("run", saved(text()), "out.csv", "--duration", 0.4).code == 0
    assert Path("out.csv").read_text("utf-8") == text([HEADER, *ROWS[:100]])


@pytest.mark.parametrize(
    ("label", "time", "rate"),
    [
        ("Time (ms)", lambda n: 4 * n, 250),
        ("t", lambda n: f"{n / 44_100:.6f}", 44_100),
        ("time [min]", lambda n: n, 1 / 60),
        ("Date", lambda n: f"{45_000 + n / 1440:.8f}", 1 / 60),
        ("timestamp", lambda n: 1_714_521_600_000 + 20 * n, 50),
        ("at", lambda n: f"{datetime(2024, 2, 29, 23, 59, 59) + timedelta(seconds=n / 100):%FT%T.%f}+02:00", 100),
        ("at", lambda n: f"{datetime(2024, 2, 1, 23, 58) + timedelta(seconds=n):%d.%m.%Y %T}", 1),
        ("at", lambda n: f"{datetime(2024, 2, 1, 11) + timedelta(minutes=10 * n):%m/%d/%Y %I:%M %p}", 1 / 600),
    ],
)
def test_times_give_the_rate(cli, label, time, rate):
    saved(text([(label, "v"), *((str(time(n)), str(value)) for n, value in enumerate(VALUES))]))
    assert decoded("log.csv")[1].stream.rate == pytest.approx(rate, rel=1e-7)
    assert cli("run", "log.csv", "out.npy").code == 0
    np.testing.assert_array_equal(np.load("out.npy"), VALUES)


def test_dropped_rows_are_gaps_at_a_given_rate(cli, clipped):
    rows = clipped.rows[:700] + clipped.rows[703:]
    assert "line 701: the times in column 1 are uneven" in cli("run", saved(text(rows)), "out.npy").err
    assert "lacks 3 row(s)" in cli("run", "log.csv", "out.npy", "--rate", RATE).err
    assert cli("run", "log.csv", "out.csv", "--rate", RATE).code == 0
    array, written = np.load("out.npy"), np.loadtxt("out.csv", delimiter=",", usecols=(0, 1))
    assert np.flatnonzero(np.isnan(array)).tolist() == [700, 701, 702]
    np.testing.assert_array_equal(written[:, 1], array[np.rint(written[:, 0] * RATE).astype(int)])
    assert len(written) == len(rows) and sdr(clipped.clean[703:], array[703:]) > 15


def test_a_given_rate_stands_for_times_that_wander():
    samples, source = decoded(saved(changed(9, ("0.0341", *ROWS[9][1:]))), rate=250)
    np.testing.assert_array_equal(samples.ravel(), VALUES)
    assert "taken as evenly spaced" in source.notes[0]


@pytest.mark.parametrize(
    ("columns", "signs"), [(None, [1, -1, 2]), ("b", [-1]), ("2-3", [1, -1]), ("c,2", [2, 1]), ("a, b", [1, -1])]
)
def test_columns_are_chosen_by_name_or_number(columns, signs):
    rows = [(str(n), str(x), str(-x), str(2 * x), "" if n else "250") for n, x in enumerate(VALUES)]
    samples, _ = decoded(saved(text([("n", "a", "b", "c", "Fs"), *rows])), rate=250, columns=columns)
    np.testing.assert_array_equal(samples, VALUES[:, None] * signs)


def test_a_lone_column_has_gaps_and_decimal_commas():
    cells = ["volts", "1,5", "NaN", '""', "", "-0,25", "ERR", "2"]
    samples, _ = decoded(saved("\n".join(cells)), rate=1, separator=";")
    np.testing.assert_array_equal(samples.ravel(), [1.5, np.nan, np.nan, -0.25, np.nan, 2])


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("", "", "is empty"),
        (bytes(range(256)), "", "control characters"),
        ("a few\nwords\n", "", "no column of plain numbers"),
        (text([row[1:] for row in ROWS]), "", "no column of times: give --rate"),
        (text([HEADER, *reversed(ROWS)]), "", "do not rise"),
        (changed(9, ROWS[8]), "", "line 11: the times in column 1 (time) are uneven"),
        (changed(0, ("about 0", "1.5", "ok")), "", "line 2: column 1 (time) has no time"),
        (changed(9, ("", "1.5", "ok")), "", "line 11: column 1 (time) has no time"),
        (changed(9, (ROWS[9][0], "1.5 V", "ok")), "", "line 11: '1.5 V' in column 2"),
        (changed(9, (*BARE[9], '"5 inch')), "", "line 11: a quote is not closed"),
        (text([*BARE[:9], (BARE[9][0], "1,5"), *BARE[10:]]), "", "line 10: it has 3 cell(s)"),
        (text([*BARE[:9], BARE[9][:1], *BARE[10:]], " "), "", "line 10: it has 1 cell(s)"),
        (text([row[1:] for row in BARE]).replace(".", ","), "--rate 1", "give --separator ';'"),
        (text(BARE, " ").replace(".", ","), "", "give --separator space"),
        ("v\tw\n" + "987\t1\n1,234\t2\n" * 9, "--rate 1", "thousands separator"),
        (text([["1.5"] * 65] * 3), "--rate 1", "65 columns to restore"),
        ("1.5\n" + "1.5," * 20_000, "--rate 1", "line 2: it has over 65,536 characters"),
        (text().replace("time", "time_s"), "--rate 100", "--rate is 100, but log.csv has 250"),
        (text(), "--columns volts", "no column 'volts', only 1 to 3: time, Spannung_µV, note"),
        (text(), "--columns 3", "column 3 (note) of log.csv does not hold numbers"),
        (text(), "--columns 2,2", "twice"),
        (text(), "--out-format s16", "does not apply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_tables_are_refused_by_name(cli, content, flags, cause):
    done = cli("run", saved(content), "out.csv", *flags.split())
    assert done.code == 2 and cause in done.err
    assert list(Path().iterdir()) == [Path("log.csv")]


def test_a_dat_file_is_what_it_holds(cli):
    saved(text(BARE, "  "), "text.dat")
    assert cli("run", "text.dat", "out.dat").code == 0
    assert Path("out.dat").read_text() == text(BARE, "  ")
    assert "is a table" in cli("run", "text.dat", "out.npy", "--rate", RATE, "--format", "s16").err
    for encoding, codes in ("s16", np.arange(999, dtype="<i2") % 60 + 100), ("u8", np.arange(999, dtype="u1") | 128):
        saved(codes.tobytes(), "binary.dat")
        assert cli("run", "binary.dat", f"{encoding}.dat", "--rate", RATE, "--format", encoding, "--bypass").code == 0
        assert Path(f"{encoding}.dat").read_bytes() == codes.tobytes()


def test_the_suffix_of_an_output_gives_its_separator():
    saved(text([HEADER, *((*row, '"a,\tb"') for row in BARE)]))
    lines = rewritten("log.csv", "out.tsv", np.negative).decode().splitlines()
    rows = [[at, str(-float(value)), "a,\tb"] for at, value in BARE]
    assert list(csv.reader(lines, delimiter="\t")) == [list(HEADER), *rows]


def test_sound_goes_into_a_table_and_back(cli):
    soundfile.write("take.txt", samples := noise(500, 2), 44_100, format="WAV")
    assert "is for tables" in cli("run", "take.txt", "out.csv", "--columns", "1").err
    assert cli("run", "take.txt", "out.csv").code == cli("run", "out.csv", "out.wav").code == 0
    back, rate = soundfile.read("out.wav", dtype="float32")
    np.testing.assert_array_equal(back, samples)
    assert rate == 44_100


def test_an_archive_takes_the_tables_of_a_folder_when_given_columns(cli):
    Path("logs").mkdir()
    saved(text(), "logs/a.csv")
    assert "no sound file" in cli("archive", "logs", "--into", "done").err
    assert cli("archive", "logs", "--into", "done", "--columns", 2, "--jobs", 1).code == 0
    assert Path("done/a.csv").read_text("utf-8") == text()


def test_memory_does_not_grow_with_the_rows():
    def peak(rows):
        saved(text((str(n), str(n % 97 / 7)) for n in range(rows)).replace("0,", "t,v\n0,", 1), f"{rows}.csv")
        tracemalloc.start()
        try:
            rewritten(f"{rows}.csv", f"{rows}-out.csv", lambda block: block.clip(0, 13))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(110_000) < 1.1 * peak(40_000)


def restored_cells(cli, rows):
    assert cli("run", saved(text(rows)), "out.csv", "--rate", RATE, "--force").code == 0
    return [line.split(",") for line in Path("out.csv").read_text().splitlines()]


@pytest.mark.parametrize("code", ["-99999", "-999.9", "-32768", "9.9E+37"])
def test_a_sentinel_stays_and_its_neighbours_are_restored_as_beside_a_gap(cli, speech, code):
    cells = np.char.mod("%.5f", 5 * simulate.saturate(speech.clean[: 2 * RATE], 10)).astype(object)
    holes = np.isin(np.arange(len(cells)), np.r_[0, 500, 9000:9003, 20_000:20_030])
    gapped, coded = (
        np.array(restored_cells(cli, [(cell,) for cell in np.where(holes, mark, cells)]))[:, 0]
        for mark in ("NaN", code)
    )
    assert set(coded[holes]) == {code} and np.array_equal(coded[~holes], gapped[~holes])
    assert np.mean(coded != cells) > 0.9
    assert f"holds {float(code):.10g}" in cli("run", "log.csv", "out.npy", "--rate", RATE).err
    np.testing.assert_array_equal(np.load("out.npy"), coded.astype(float))


def test_the_states_of_a_switch_are_no_sentinels():
    states = [0, 5000, 0, 1, -9999, 5000]
    samples, _ = decoded(saved(text([(str(state),) for state in states])), rate=1)
    np.testing.assert_array_equal(samples[:, 0], [0, 5000, 0, 1, np.nan, 5000])


def test_closing_summaries_are_no_samples(cli, speech):
    rows = [("B", f"{value:.5f}") for value in simulate.saturate(speech.clean[: 2 * RATE], 10)]
    closing = [["Total", "0.75"], ["Mean:", "0.5"]]
    assert restored_cells(cli, rows + closing) == restored_cells(cli, rows) + closing != [*map(list, rows), *closing]


def test_samples_that_are_labelled_like_a_summary_are_samples():
    rows = [(("raw", "mean", "max")[n % 3], f"{value:.4f}") for n, value in enumerate(VALUES)]
    np.testing.assert_array_equal(decoded(saved(text(rows)), rate=1)[0][:, 0], VALUES)
