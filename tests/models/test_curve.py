"""The `curve` model on real recordings."""

import io
import re

import numpy as np
import pytest
from scipy import signal

from streambss import Inverter, Restorer, invert, recordings, simulate
from streambss.models import curve as model
from streambss.score import sdr

SPEECH, RATE = recordings.load("speech")
SATURATED = simulate.saturate(SPEECH)
CLEAN = simulate.quantise(0.89 * SPEECH / np.abs(SPEECH).max(), 16)


def lopsided(x):
    return np.where(x > 0, np.tanh(x), 3 * np.tanh(x / 3))


def stream(x, rate=RATE, **options):
    inverter = Inverter(rate=rate, channels=x[0].size, **options)
    return np.concatenate([inverter.process(x), inverter.flush()])[inverter.latency :], inverter


def status_of(x, rate=RATE):
    restorer = Restorer(rate=rate)
    restorer.learn([x])
    return restorer.status


@pytest.mark.parametrize(("name", "least"), [("speech", 38), ("guitar", 30), ("drums", 24)])
@pytest.mark.parametrize(
    ("curve", "level"),
    [(np.tanh, 10), (np.tanh, 20), (np.arctan, 6), (lopsided, 12), (lambda x: x + x**3, 12)],
    ids=["tanh", "mild", "atan", "lopsided", "expander"],
)
def test_a_recording_is_restored_upright_and_under_full_scale(name, least, curve, level):
    s, rate = recordings.load(name)
    y = invert(simulate.saturate(s, level, curve), rate=rate)
    assert sdr(s, y) > least
    assert s @ y > 0
    assert np.abs(y).max() <= 1


@pytest.mark.parametrize(
    "curve",
    [lambda x: np.sign(x) * np.log1p(255 * np.abs(x)), lambda x: x - 0.04 * np.tanh(x / 0.05)],
    ids=["companding", "crossover"],
)
def test_curves_that_bend_small_signals_are_undone(curve):
    e = curve(CLEAN)
    assert sdr(SPEECH, invert(simulate.quantise(0.9 * e / np.abs(e).max(), 16), rate=RATE)) > 32


@pytest.mark.parametrize("name", recordings.NAMES)
def test_a_clean_recording_keeps_every_sample(name):
    s, rate = recordings.load(name)
    y, inverter = stream(s, rate)
    np.testing.assert_array_equal(y, s)
    np.testing.assert_array_equal(invert(s, rate=rate), s)
    assert inverter.status.state == "clean"


@pytest.mark.parametrize("bits", [16, None])
@pytest.mark.parametrize("kind", ["tone", "sweep", "uniform", "laplace"])
def test_test_signals_keep_every_sample(kind, bits):
    t = np.arange(5 * RATE) / RATE
    made = {"tone": np.sin(2 * np.pi * 997 * t), "sweep": signal.chirp(t, 20, 5, 7000, "logarithmic")}
    x = made[kind] if kind in made else simulate.source(kind, len(t))
    x = simulate.quantise(0.9 * x / np.abs(x).max(), bits)
    np.testing.assert_array_equal(stream(x)[0], x)
    np.testing.assert_array_equal(invert(x, rate=RATE), x)


def test_white_noise_is_called_unidentifiable():
    assert status_of(np.tanh(simulate.source("gaussian", 5 * RATE))).state == "unidentifiable"


@pytest.mark.parametrize(("scale", "offset"), [(1e-7, 0), (3e4, 0), (1, 0.05), (1e-3, 5)])
def test_any_units_and_offset_are_kept(scale, offset):
    y = invert(offset + scale * SATURATED, rate=RATE, ceiling=np.inf)
    small = np.abs(SATURATED) < 0.02
    assert sdr(SPEECH, y) > 38
    np.testing.assert_allclose((y[small] - offset) / scale, SATURATED[small], atol=0.003)


@pytest.mark.parametrize(("rate", "up"), [(10, 1), (96_000, 6), (192_000, 12)])
def test_any_rate_works(rate, up):
    s = signal.resample_poly(SPEECH[: 5 * RATE], up, 1)
    assert sdr(s, invert(simulate.saturate(s), rate=rate)) > 33


def test_two_seconds_already_gain():
    assert sdr(SPEECH[RATE : 3 * RATE], invert(SATURATED[RATE : 3 * RATE], rate=RATE)) > 30


def test_the_gain_falls_no_further_than_it_must_and_is_reported():
    restorer = Restorer(rate=RATE)
    restorer.learn([SATURATED])
    y = np.concatenate(list(restorer.render([SATURATED])))[:, 0]
    assert np.abs(y).max() == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(y / restorer.status.gain, invert(SATURATED, rate=RATE, ceiling=np.inf), atol=1e-9)
    assert restorer.status.distortion_db == pytest.approx(10, abs=1)


def test_a_stream_settles_and_holds_its_level():
    y, inverter = stream(np.tile(SATURATED, 2))
    assert inverter.status.state == "settled"
    assert sdr(SPEECH, y[len(SPEECH) :]) > 38
    assert np.abs(y).max() <= 1


def test_filters_are_looked_for_ever_more_seldom_while_a_curve_plays(monkeypatch):
    reviews = []
    monkeypatch.setattr(model, "levelling", lambda batch, rate: reviews.append(batch.starts[-1]) or [])
    stream(np.tanh(np.concatenate([drive * SPEECH for drive in (4, 6, 9, 13)])))
    late = np.array([frame for frame in reviews if frame > 3 * RATE])
    assert len(late) > 1
    assert (late[1:] >= model.REVIEWS * late[:-1]).all()


def test_headroom_spares_a_stream_any_fall_in_gain():
    assert stream(SATURATED, headroom_db=24)[1].status.gain == pytest.approx(10 ** (-24 / 20))


def test_a_stereo_pair_keeps_its_image():
    y = invert(np.stack([SATURATED, CLEAN / 4], 1), rate=RATE)
    small = (np.abs(SATURATED) < 0.05) & (CLEAN != 0)
    left = np.polyfit(SATURATED[small], y[small, 0], 1)[0]
    np.testing.assert_allclose(y[small, 1] / (CLEAN[small] / 4), left, rtol=0.03)


def test_unrelated_channels_restored_side_by_side_match_those_restored_alone():
    x = np.stack([SATURATED, simulate.clip(np.roll(SPEECH, RATE)), simulate.clip(SPEECH[::-1], 15)], 1)
    alone = [invert(channel, rate=RATE, ceiling=np.inf) for channel in x.T]
    np.testing.assert_array_equal(invert(x, rate=RATE, ceiling=np.inf).T, alone)


def test_a_gain_knob_turned_mid_stream_is_followed():
    e, n = np.r_[SATURATED, 0.5 * SATURATED], len(SPEECH)
    y, inverter = stream(e)
    assert inverter.status.counters.changes == 1
    assert sdr(SPEECH[-4 * RATE :], y[-4 * RATE :]) > 30
    whole = invert(e, rate=RATE)
    assert min(sdr(SPEECH, whole[:n]), sdr(SPEECH[RATE:], whole[n + RATE :])) > 38
    assert sdr(SPEECH, whole[n:]) > 25  # with the passage in which the change is placed


def test_the_identity_returns_when_the_distortion_stops():
    y, inverter = stream(np.r_[SATURATED, CLEAN])
    assert inverter.status.state == "clean"
    np.testing.assert_array_equal(y[-3 * RATE :], CLEAN[-3 * RATE :])


def test_a_recording_that_ends_clean_is_not_called_clean():
    status = status_of(np.r_[SATURATED, CLEAN, CLEAN])
    assert status.state == "settled"
    assert status.distortion_db == pytest.approx(10, abs=2)
    assert int(re.search(r"in (\d+)% of the recording", status.reason)[1]) == pytest.approx(33, abs=2)


def test_hard_clipping_later_in_a_file_leaves_the_earlier_curve_in_force():
    e = np.r_[simulate.saturate(SPEECH, 10, np.arctan) / 2, simulate.clip(SPEECH)]
    early, late = np.split(invert(e, rate=RATE), 2)
    assert sdr(SPEECH, early) > 35
    assert sdr(SPEECH, late) > 15


def test_a_restorer_can_be_used_again():
    restorer, spool = Restorer(rate=RATE), io.BytesIO()
    for x in (SATURATED, CLEAN[: 3 * RATE], SATURATED):
        restorer.learn([x])
        np.testing.assert_array_equal(np.concatenate(list(restorer.render([x], spool)))[:, 0], invert(x, rate=RATE))


@pytest.mark.parametrize(("at", "value"), [(0, np.nan), (5000, 100), (100_000, 100)])
def test_one_outlier_does_not_stop_the_learning(at, value):
    e = SATURATED + 2
    e[at] = value
    assert sdr(np.delete(SPEECH, at), np.delete(invert(e, rate=RATE), at)) > 35


@pytest.mark.parametrize("restore", [lambda x: invert(x, rate=RATE), lambda x: stream(x)[0]], ids=["file", "stream"])
def test_a_sensors_offset_stays_under_clipping_and_in_a_clean_partner(restore):
    x = 2048 + 2000 * np.stack([simulate.clip(SPEECH), CLEAN], 1)
    np.testing.assert_allclose(np.median(restore(x)[-RATE * 5 :], 0), np.median(x[-RATE * 5 :], 0), atol=100)


def test_a_silent_partner_leaves_the_level_still():
    x = np.tile(SATURATED, 2)
    y, inverter = stream(np.stack([x, 0 * x], 1))
    assert sdr(SPEECH, y[len(SPEECH) :, 0]) > 38
    assert [channel.state for channel in inverter.status.channels] == ["settled", "unidentifiable"]


def test_digital_silence_does_not_upset_the_undoing_of_ac_coupling():
    s, rate = recordings.load("guitar")
    e = 0.02 + signal.lfilter(*signal.butter(1, 10, "high", fs=rate), simulate.saturate(s))
    assert sdr(s, invert(np.r_[e, 0 * e], rate=rate)[: len(s)]) > 25


def test_a_peak_louder_than_any_seen_stays_tame():
    inverse = stream(SATURATED)[1].inverse[0]
    assert inverse.peak < inverse.curve(1.0) < 1.5 * inverse.peak


@pytest.mark.parametrize("name", recordings.NAMES)
def test_ac_coupling_is_found_and_undone(name):
    s, rate = recordings.load(name)
    e = signal.lfilter(*signal.butter(1, 8, "high", fs=rate), simulate.saturate(s, 10, lopsided))
    restorer = Restorer(rate=rate)
    restorer.learn([e])
    assert restorer.inverse[0].coupling * rate / (2 * np.pi) == pytest.approx(8, rel=0.05)
    assert sdr(s, np.concatenate([*restorer.render([e])]).ravel()) > sdr(s, e) + 5


def test_noise_after_the_curve_is_borne():
    assert sdr(SPEECH, invert(SATURATED + 1e-3 * simulate.source("gaussian", len(SPEECH)), rate=RATE)) > 22


def test_a_room_after_the_curve_is_not_made_worse():
    room = np.r_[1, 0.05 * simulate.source("gaussian", 4000) * np.geomspace(1, 0.002, 4000)]
    truth, e = (signal.fftconvolve(x, room)[: len(x)] / 4 for x in (SPEECH, SATURATED))
    assert sdr(truth, invert(e, rate=RATE)) > sdr(truth, e) - 0.2


@pytest.mark.parametrize("name", recordings.NAMES)
def test_loud_clicks_on_clean_sound_are_not_taken_for_a_curve(name):
    (s, rate), rng = recordings.load(name), np.random.default_rng(0)
    x = 0.3 * s / np.abs(s).max()
    x[rng.integers(len(x), size=100)] += rng.uniform(0.3, 0.7, 100) * rng.choice([-1, 1], 100)
    np.testing.assert_array_equal(invert(x, rate=rate), x)
