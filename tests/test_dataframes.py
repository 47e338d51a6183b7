import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from streambss import Inverter, SignalError, invert, recordings, simulate
from streambss.score import sdr

CLEAN, RATE = recordings.load("speech")
CLEAN = CLEAN[: 2 * RATE]
CLIPPED = simulate.clip(CLEAN) / abs(simulate.clip(CLEAN)).max()
INSIDE = abs(CLIPPED) < 0.9


def test_a_series_keeps_its_index_name_and_units():
    series = pd.Series(CLIPPED, pd.date_range("2024-05-01", periods=len(CLEAN), freq="62500ns", name="at"), name="g")
    out = invert(series, rate=RATE)
    pd.testing.assert_series_equal(out[INSIDE], series[INSIDE], check_exact=True)
    assert out.max() > 1.5 and sdr(CLEAN, out.to_numpy()) > 15


def test_a_frame_keeps_its_times_counts_text_and_gaps():
    rows = np.arange(len(CLEAN))
    counts = pd.array(np.rint(2000 * CLIPPED), "Int16")
    frame = pd.DataFrame({"n": rows, "time": rows % 999, "g": np.float32(CLIPPED), "adc": counts, "rig": "B"}, rows * 0)
    frame.iloc[100:103, 2:4] = np.nan
    given = frame.copy()
    out = invert(frame, rate=RATE)
    pd.testing.assert_frame_equal(frame, given)
    pd.testing.assert_frame_equal(out[["n", "time", "rig"]], frame[["n", "time", "rig"]])
    pd.testing.assert_frame_equal(out.isna(), frame.isna())
    assert (out["g"].dtype, out["adc"].dtype) == (np.float32, "Float64")
    for name in "g", "adc":
        assert sdr(CLEAN[103:], out[name].to_numpy(float)[103:]) > 15
        np.testing.assert_array_equal(out[name][INSIDE].dropna(), frame[name][INSIDE].dropna())


def test_wide_integers_are_counts():
    counts = np.rint(2000 * CLIPPED).astype(np.int64)
    out = invert(counts, rate=RATE)
    np.testing.assert_array_equal(out[INSIDE], counts[INSIDE])
    assert out.dtype == np.float64 and sdr(CLEAN, out) > 15
    streamed = [Inverter(rate=RATE).process(block) for block in (counts, pd.Series(counts), counts.astype(float))]
    np.testing.assert_array_equal(streamed[:2], [streamed[2]] * 2)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.Series(["a", "b"]), "must be numbers"),
        (pd.DataFrame({"time": [0.0, 1.0], "rig": "B"}), "no column of numbers"),
        (pd.DataFrame({"a": [0.0, 1.0], "b": [1j, 0]}), "real and complex"),
    ],
)
def test_a_table_without_signals_is_refused(table, cause):
    with pytest.raises(SignalError, match=cause):
        invert(table, rate=RATE)


def test_pandas_is_not_loaded_for_arrays():
    program = "import sys, streambss; streambss.invert([0.0], rate=8000); print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60) == "False\n"


def test_a_sentinel_stays_and_is_taken_as_a_gap():
    speech, rate = recordings.load("speech")
    coded = pd.Series(simulate.saturate(speech[: 2 * rate], 10))
    coded[[100, 9000]] = -99999
    expected = invert(coded.replace(-99999, np.nan), rate=rate).fillna(-99999)
    pd.testing.assert_series_equal(invert(coded, rate=rate), expected)
    assert not expected.equals(coded)
