"""Clipping from end to end, with nothing told."""

import numpy as np
import pytest

from streambss import Inverter, Restorer, invert, recordings, simulate
from streambss.score import sdr

SPEECH, RATE = recordings.load("speech")


@pytest.mark.parametrize("rails", [(-0.12, 0.12), (-0.08, 0.15), (-1, 0.1)])
def test_a_file_is_rebuilt_from_its_first_sample_and_the_rest_stays_as_it_was(rails):
    recorded = np.clip(SPEECH, *rails)
    restorer = Restorer(rate=RATE)
    restorer.learn([recorded])
    out, spared = np.concatenate([*restorer.render([recorded])])[:, 0], recorded == SPEECH
    np.testing.assert_array_equal(out[spared], restorer.status.gain * recorded[spared])
    assert restorer.status.rebuilt_share == pytest.approx(1 - spared.mean(), rel=0.01)
    assert sdr(SPEECH[:RATE], out[:RATE]) > sdr(SPEECH[:RATE], recorded[:RATE]) + 5


@pytest.mark.parametrize(
    ("recorded", "gain"),
    [
        (simulate.clip(SPEECH) + 1e-4 * simulate.source("gaussian", len(SPEECH)), 7),
        (simulate.saturate(SPEECH, 10, lambda v: np.sin(np.clip(v, -np.pi / 2, np.pi / 2))), 10),
        (simulate.saturate(SPEECH, 3), 9),
    ],
    ids=["dithered", "soft knee", "flattened by 16 bits"],
)
def test_rails_that_are_not_plain_are_rebuilt_too(recorded, gain):
    assert sdr(SPEECH, invert(recorded, rate=RATE)) > sdr(SPEECH, recorded) + gain


@pytest.mark.parametrize(("max_latency_ms", "gain"), [(None, 4), (50, 6)])
def test_a_stream_gains_and_stays_under_full_scale(max_latency_ms, gain):
    recorded, inverter = simulate.clip(SPEECH), Inverter(rate=RATE, max_latency_ms=max_latency_ms)
    out, late = np.r_[inverter.process(recorded), inverter.flush()][inverter.latency :], slice(2 * RATE, None)
    assert sdr(SPEECH[late], out[late]) > sdr(SPEECH[late], recorded[late]) + gain
    assert np.abs(out).max() <= 1


@pytest.mark.parametrize(("scale", "offset"), [(1e-3, 5), (1, 2048)])
def test_an_offset_costs_nothing_up_to_the_last_sample(scale, offset):
    s = SPEECH[: np.abs(SPEECH[: 5 * RATE]).argmax() + 100]  # it ends in a clipped passage
    recorded = np.clip(s, -0.12, 0.12)
    assert sdr(s, invert(offset + scale * recorded, rate=RATE)) > sdr(s, invert(recorded, rate=RATE)) - 0.2


def test_with_no_time_to_rebuild_it_says_so_and_changes_nothing():
    recorded, inverter = simulate.clip(SPEECH), Inverter(rate=RATE, max_latency_ms=2)
    np.testing.assert_array_equal(np.r_[inverter.process(recorded), inverter.flush()][inverter.latency :], recorded)
    assert inverter.status.state == "unidentifiable"
    assert "latency" in inverter.status.reason


def test_a_stream_that_is_mostly_on_its_rails_keeps_its_level_and_gains_no_offset():
    t = np.arange(3 * RATE) / RATE
    s = 0.3 + np.sin(2 * np.pi * 110 * t) + 0.3 * np.sin(2 * np.pi * 331 * t)
    y = Inverter(rate=RATE).process(np.clip(9 * s, -0.9, 0.9))[RATE:]
    assert y.std() > 0.1
    assert abs(y.mean()) < y.std()
