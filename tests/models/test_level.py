"""The level: of sound, of measurements, and on the way to a loudspeaker."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streaming import streamed

from streambss import Inverter, Restorer, SettingError, invert, recordings, simulate
from streambss.loudness import Loudness
from streambss.score import sdr

SPEECH, RATE = recordings.load("speech")
SPEECH = (SPEECH - SPEECH.mean()) / np.abs(SPEECH).max()
SHOUT = np.r_[SPEECH / 2, (5 * SPEECH[: 2 * RATE]).clip(-1, 1), SPEECH / 2]
OVER = len(SPEECH) + 2 * RATE


def lufs(x):
    meter = Loudness(RATE, x[0].size)
    meter.add(x)
    return meter.lufs


def test_after_a_shout_the_gain_comes_back_smoothly_and_the_fall_is_remembered():
    out, inverter = streamed("curve", SHOUT)
    np.testing.assert_array_equal(out[OVER + 4 * RATE :], SHOUT[OVER + 4 * RATE :])
    audible = OVER + np.flatnonzero(np.abs(SHOUT[OVER:]) > 0.01)
    assert (np.abs(np.diff(out[audible] / SHOUT[audible])) <= np.diff(audible) / RATE).all()
    assert (inverter.status.gain, np.abs(out).max() <= 1) == (1, True)
    assert inverter.status.lowest_gain < 0.5


def test_the_gain_comes_back_alike_in_any_blocks():
    inverter = Inverter(rate=RATE)
    blocks = [inverter.process(block) for block in np.array_split(SHOUT, 1234)]
    np.testing.assert_array_equal(np.concatenate(blocks), Inverter(rate=RATE).process(SHOUT))


@pytest.mark.parametrize("restore", [invert, lambda x, rate: streamed("curve", x)[0]], ids=["whole", "streamed"])
def test_all_channels_share_the_gain(restore):
    x = np.stack([(5 * SPEECH).clip(-1, 1), SPEECH / 4, SPEECH[::-1] / 8], 1)
    out = restore(x, rate=RATE)
    np.testing.assert_allclose(out[:, 1] * x[:, 2], out[:, 2] * x[:, 1], atol=1e-12)
    assert out[:, 1].std() < 0.7 * x[:, 1].std()


@pytest.mark.parametrize("restore", [invert, lambda x, rate: streamed("curve", x)[0]], ids=["whole", "streamed"])
def test_a_measurement_keeps_its_units(restore):
    truth = 2000 + 5000 * SPEECH
    recorded = truth.clip(1000, 3000)
    assert np.linalg.norm(restore(recorded, rate=RATE) - truth) < 0.7 * np.linalg.norm(recorded - truth)


def test_a_quiet_input_is_not_sent_on_much_louder():
    x = simulate.saturate(SPEECH, 5) / 20
    assert np.abs(streamed("curve", x)[0]).max() > 3 * np.abs(x).max()
    out = Inverter(rate=RATE, max_boost_db=6).process(x)
    assert (np.abs(out) <= 2 * np.maximum.accumulate(np.abs(x))).all()


def test_the_meter_reads_a_full_scale_tone_as_the_standard_says():
    assert lufs(np.sin(np.arange(5 * RATE) * 2 * np.pi * 997 / RATE)) == pytest.approx(-3.01, abs=0.1)


@pytest.mark.parametrize("channels", [1, 2, 10])
def test_the_loudness_is_kept_on_request(channels):
    x = np.tile(SHOUT[5 * RATE : 15 * RATE, None], channels)
    out = invert(x, rate=RATE, keep_loudness=True)
    assert lufs(out) == pytest.approx(lufs(x), abs=0.3)
    assert np.abs(out).max() <= 1
    assert lufs(invert(x, rate=RATE)) < lufs(x) - 3


def test_keeping_the_loudness_changes_no_clean_sound_and_holds_a_stream_up():
    np.testing.assert_array_equal(invert(SPEECH, rate=RATE, keep_loudness=True), SPEECH)
    out, _ = streamed("curve", SHOUT, keep_loudness=True)
    assert np.abs(out).max() <= 1
    assert sdr(SHOUT[OVER + RATE // 2 :], out[OVER + RATE // 2 :]) > 100


@pytest.mark.parametrize(("model", "rate"), [("wiener", RATE), ("curve", 1000), ("curve", 1e9)])
def test_only_sound_has_a_loudness(model, rate):
    with pytest.raises(SettingError, match="keep_loudness"):
        Inverter(model, rate=rate, keep_loudness=True)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    drive=st.floats(2, 30),
    offset=st.sampled_from([0, 0.6]),
    ceiling=st.sampled_from([None, 0.1, 1]),
    boost=st.sampled_from([None, 0, 6]),
    keep=st.booleans(),
    whole=st.booleans(),
)
def test_nothing_passes_the_ceiling_or_the_boost(drive, offset, ceiling, boost, keep, whole):
    x = offset + (1 - offset) * (drive * SPEECH[: 2 * RATE]).clip(-1, 1)
    options = {"rate": RATE, "ceiling": ceiling, "max_boost_db": boost, "keep_loudness": keep}
    out = invert(x, **options) if whole else Inverter(**options).process(x)
    peaks = np.abs(x).max() if whole else np.maximum.accumulate(np.abs(x))
    assert (np.abs(out) <= np.minimum(ceiling or 1, np.inf if boost is None else 10 ** (boost / 20) * peaks)).all()


def test_a_loaded_state_is_heard_after_a_leading_silence(tmp_path):
    s = simulate.source("uniform", 60_000)
    (restorer := Restorer("wiener", rate=RATE)).learn([e := simulate.wiener(s)])
    restorer.save_state(tmp_path / "state")
    (inverter := Inverter("wiener", rate=RATE, max_boost_db=6)).load_state(tmp_path / "state")
    out = inverter.process(np.r_[np.zeros(500), e])
    assert out[2000:6000].std() == pytest.approx(1 / 16, rel=0.2)


def test_keeping_the_loudness_keeps_an_offset_and_ignores_a_bad_sample():
    x = 0.7 + simulate.saturate(SPEECH) / 5
    assert invert(x, rate=RATE, keep_loudness=True).mean() == pytest.approx(x.mean(), abs=0.01)
    x = SPEECH / 10
    np.testing.assert_array_equal(invert(np.r_[x, 1e9], rate=RATE, keep_loudness=True)[:-1], x)


def test_one_channel_makes_a_measurement_of_all():
    x = simulate.saturate(SPEECH)[:, None] * [100, 2]
    np.testing.assert_array_equal(invert(x, rate=RATE), invert(x, rate=RATE, ceiling=np.inf))
