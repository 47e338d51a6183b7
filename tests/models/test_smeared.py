"""Damage as it really arrives: something else has happened to the sound since."""

import numpy as np
import pytest
from scipy import signal
from streaming import streamed

from streambss import Inverter, Restorer, invert, recordings, simulate
from streambss.learn.plateaus import Plateaus, plateaus
from streambss.models import overload
from streambss.numerics.curve import Curve
from streambss.score import sdr
from streambss.stages.rails import Rails

SPEECH, RATE = recordings.load("speech")
SPEECH = SPEECH / np.abs(SPEECH).max()
LOUD = 2.5 * SPEECH
CLIPPED = LOUD.clip(-0.4, 0.4)
SATURATED = simulate.saturate(SPEECH, 10, bits=None) / 2
NOISE = simulate.source("gaussian", len(SPEECH))


def high_pass(order, hertz):
    return lambda x: signal.lfilter(*signal.butter(order, hertz, "high", fs=RATE), x)


def roll_off(x):
    return signal.lfilter(*signal.butter(1, 1000, fs=RATE), x)


def shelf(x):
    return signal.lfilter([1, -0.7], [1, -0.9], x) / 3


def ridden(x):
    return x * (1 + 0.3 * np.sin(np.arange(len(x)) * 9 / RATE))


def unchanged(x):
    return x


def restored(x):
    restorer = Restorer(rate=RATE, ceiling=np.inf)
    restorer.learn([x])
    return np.concatenate([*restorer.render([x])])[:, 0], restorer


def hertz(frequency):
    return np.arctan(frequency) * RATE / np.pi


@pytest.mark.parametrize(
    ("colour", "blur", "gain"),
    [
        (unchanged, lambda x: simulate.mp3(x, RATE), 5),
        (unchanged, lambda x: signal.resample_poly(signal.resample_poly(x, 3, 2), 2, 3)[: len(x)], 6),
        (unchanged, lambda x: x + 3e-5 * NOISE, 7),
        (unchanged, lambda x: x + 5e-3 * NOISE, 6),
        (ridden, unchanged, 4.8),
        (high_pass(1, 10), unchanged, 6),
        (high_pass(2, 80), unchanged, 6),
        (roll_off, unchanged, 6),
    ],
    ids=["mp3", "resampled", "dithered", "noisy", "levelled", "coupled", "low cut", "roll-off"],
)
def test_smeared_clipping_is_rebuilt_in_its_own_colour_and_is_no_curve(colour, blur, gain):
    truth, recorded = colour(LOUD), simulate.quantise(blur(colour(CLIPPED)), 16)
    out, restorer = restored(recorded)
    assert sdr(truth, out) > sdr(truth, recorded) + gain
    assert restorer.inverse[0].curve.is_identity
    assert "smeared clipping" in restorer.status.reason


@pytest.mark.parametrize(
    ("colour", "corner", "gain"),
    [(high_pass(2, 80), 80, 4), (roll_off, 1000, 10), (shelf, 268, 10)],
    ids=["low cut", "roll-off", "shelf"],
)
def test_a_filter_after_a_curve_is_learned_and_put_back(colour, corner, gain):
    truth, recorded = colour(SPEECH), simulate.quantise(colour(SATURATED), 16)
    out, restorer = restored(recorded)
    assert hertz(restorer.inverse[0].equaliser[1]) == pytest.approx(corner, rel=0.06)
    assert sdr(truth, out) > sdr(truth, recorded) + gain


@pytest.mark.parametrize("colour", [high_pass(1, 10), high_pass(2, 80), roll_off, shelf, ridden])
def test_a_filter_alone_changes_nothing(colour):
    recorded = simulate.quantise(colour(SPEECH / 2), 16)
    np.testing.assert_array_equal(invert(recorded, rate=RATE), recorded)


def test_an_offset_a_cut_start_and_a_splice_do_not_throw_the_equaliser_off():
    truth, recorded = (np.delete(high_pass(2, 80)(x), np.r_[:9000, 70_000:73_000]) for x in (LOUD, CLIPPED))
    out, _ = restored(recorded + 1e-3)
    assert sdr(truth, out) > sdr(truth, recorded) + 5


def test_rumble_is_not_raised():
    rumble = 2e-3 * np.sin(np.arange(len(SPEECH)) * 2 * np.pi * 20 / RATE)
    recorded = high_pass(2, 80)(CLIPPED) + rumble
    out, restorer = restored(recorded)
    assert restorer.inverse[0].equaliser[0] == 2
    assert abs((out - recorded) @ rumble) < 0.1 * rumble @ rumble


def test_a_sound_card_is_restored_live_and_in_any_blocks():
    truth, recorded, late = high_pass(1, 10)(LOUD), high_pass(1, 10)(CLIPPED), slice(2 * RATE, None)
    out, _ = streamed("curve", recorded, ceiling=np.inf)
    assert sdr(truth[late], out[late]) > sdr(truth[late], recorded[late]) + 3.5
    inverter = Inverter(rate=RATE, ceiling=np.inf)
    blocks = [inverter.process(block) for block in np.array_split(recorded, 777)]
    np.testing.assert_allclose(np.concatenate([*blocks, inverter.flush()])[inverter.latency :], out, atol=1e-9)


def test_smeared_rails_follow_a_gain_that_is_turned_down():
    recorded = CLIPPED + 1e-3 * NOISE
    _, inverter = streamed("curve", np.r_[recorded, recorded / 2, recorded / 2])
    assert inverter.inverse[0].rails == pytest.approx((-0.2, 0.2), rel=0.05)


def test_smeared_rails_go_when_the_clipping_stops():
    _, inverter = streamed("curve", np.r_[CLIPPED + 1e-3 * NOISE, SPEECH, SPEECH])
    assert inverter.inverse[0].is_identity


@pytest.mark.parametrize("rate", [RATE, 3 * RATE])
def test_a_saved_equaliser_and_its_rails_serve_any_rate(rate, tmp_path):
    restored(high_pass(2, 80)(CLIPPED))[1].save_state(tmp_path / "state")
    loud, low_cut = signal.resample_poly(LOUD, rate, RATE), signal.butter(2, 80, "high", fs=rate)
    truth, recorded = (signal.lfilter(*low_cut, x) for x in (loud, loud.clip(-0.4, 0.4)))
    restorer = Restorer(rate=rate)
    restorer.load_state(tmp_path / "state")
    restorer.frozen = True
    assert sdr(truth, np.concatenate([*restorer.render([recorded])])[:, 0]) > sdr(truth, recorded) + 4


def test_with_no_time_to_rebuild_saved_smeared_rails_do_not_clip(tmp_path):
    restored(recorded := high_pass(2, 80)(CLIPPED))[1].save_state(tmp_path / "state")
    inverter = Inverter(rate=RATE, max_latency_ms=0)
    inverter.load_state(tmp_path / "state")
    inverter.frozen = True
    np.testing.assert_allclose(streamed("curve", recorded, inverter)[0], recorded, atol=1e-9)


def test_overload_that_wrapped_round_is_unwrapped_exactly():
    guitar, rate = recordings.load("guitar")
    codes = np.rint(guitar / np.quantile(np.abs(guitar), 0.98) * 32768).astype(np.int64)
    np.testing.assert_array_equal(invert(codes.astype(np.int16), rate=rate, ceiling=np.inf) * 32768, codes)


@pytest.mark.parametrize("wave", [signal.square, signal.sawtooth, lambda phase: np.sin(phase**2)])
def test_a_wave_that_jumps_across_full_scale_is_not_unwrapped(wave):
    x = np.rint(32767 * wave(np.arange(3 * RATE) / 12.3)) / 32768
    assert not restored(x)[1].inverse[0].wrapped


def test_nor_is_bright_sound_that_was_saturated():
    guitar, rate = recordings.load("guitar")
    x = simulate.saturate(np.diff(signal.resample_poly(guitar, 4000, rate)), 5)
    assert np.abs(np.diff(x)).max() > 1.7
    inverter = Inverter(rate=RATE)
    for block in np.array_split(x, 40):
        inverter.process(block)
        assert not inverter.inverse[0].wrapped


def test_a_quiet_passage_beside_a_loud_one_is_no_moving_rail():
    loud, t = SPEECH[RATE:][: 20 * 1024], np.arange(60 * 1024)
    quiet = 1e-3 * (np.sin(t / 30 + 3 * np.sin(t / 700)).clip(-0.5, 0.5) + 1e-3 * NOISE[: len(t)])
    assert plateaus(quiet.reshape(-1, 1024), 0, RATE, 0).evidence > overload.ALONE
    assert plateaus(np.r_[loud, quiet].reshape(-1, 1024), 0, RATE, 0).evidence < overload.LEAST


@pytest.mark.parametrize(("evidence", "soft"), [(0.1, True), (0.5, False)])
def test_a_mild_curve_explains_faint_plateaus_but_not_plain_ones(evidence, soft):
    knots = np.linspace(-0.9, 0.9, 50)
    found = Plateaus(evidence, 0.1, Rails((-0.48, 0.48), share=0.5))
    assert overload._bends(Curve(knots, np.arctanh(knots)), found, 0) == soft
