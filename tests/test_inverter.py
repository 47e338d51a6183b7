"""The streaming contract, which holds for every model."""

import copy
import gc
import pickle
import subprocess
import sys
import threading
import time
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streambss
from streambss import Inverter, SettingError, SignalError, recordings, simulate
from streambss.gil import giving_way
from streambss.learn.learner import Learner
from streambss.score import sdr

RATE = 16_000
MODELS = ["curve", "wiener", "pnl"]


@cache
def distorted(model):
    if model == "curve":
        return simulate.saturate(recordings.load("speech")[0][: 5 * RATE])
    if model == "wiener":
        return simulate.wiener(simulate.source("uniform", 20_000))
    return simulate.mixture(simulate.source("two-laplace", (20_000, 2)))


def inverter_for(model, **options):
    return Inverter(model, rate=RATE, channels=distorted(model)[0].size, **options)


def run(inverter, *blocks):
    return np.concatenate([*map(inverter.process, blocks), inverter.flush()])[inverter.latency :]


@cache
def in_one_block(model):
    return run(inverter_for(model), distorted(model))


@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(cuts=st.lists(st.integers(0, 20_000), max_size=30))
def test_the_output_does_not_depend_on_the_blocks(model, cuts):
    blocks = np.split(distorted(model), sorted(cuts))
    np.testing.assert_allclose(run(inverter_for(model), *blocks), in_one_block(model), rtol=0, atol=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_the_output_looks_no_further_ahead_than_the_latency(model):
    x, inverter, cut = distorted(model), inverter_for(model), 15_000
    other = run(inverter, x[:cut], -x[cut:])
    np.testing.assert_allclose(
        other[: cut - inverter.latency], in_one_block(model)[: cut - inverter.latency], atol=1e-9
    )
    assert not np.allclose(other[cut:], in_one_block(model)[cut:])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda inverter: pickle.loads(pickle.dumps(inverter))])
def test_a_copy_taken_mid_stream_goes_on_alike(model, duplicate):
    x, one = distorted(model), inverter_for(model)
    one.process(x[:9001])
    two = duplicate(one)
    np.testing.assert_array_equal(one.process(x[9001:]), two.process(x[9001:]))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("milliseconds", [0, 1, 50])
def test_the_latency_keeps_its_bound(model, milliseconds):
    inverter, impulse = inverter_for(model, max_latency_ms=milliseconds), 0 * distorted(model)[:900]
    impulse[3] = 0.5
    assert inverter.latency <= RATE * milliseconds / 1000
    assert np.abs(inverter.process(impulse)).argmax(0).max() == 3 + inverter.latency


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(500,), (500, 1)])
def test_floats_keep_their_type_shape_and_every_bit(kind, shape):
    x = simulate.source("gaussian", shape).astype(kind)
    x.flags.writeable = False
    y = run(Inverter(rate=RATE), x)
    assert y.dtype == kind
    np.testing.assert_array_equal(y, x, strict=True)


@pytest.mark.parametrize(
    ("pcm", "expected"),
    [
        (np.array([-32768, 0, 16384], "<i2"), [-1, 0, 0.5]),
        (np.array([-32768, 0, 16384], ">i2"), [-1, 0, 0.5]),
        (np.array([0, 128, 192], "u1"), [-1, 0, 0.5]),
        (np.array([-(2**31), 0, 2**30], "i4"), [-1, 0, 0.5]),
    ],
)
def test_integer_pcm_comes_back_as_float32_of_full_scale_1(pcm, expected):
    np.testing.assert_array_equal(run(Inverter(rate=RATE), pcm), np.float32(expected), strict=True)


def test_strided_blocks_are_read_by_their_strides():
    planar = simulate.source("gaussian", (2, 300)) / 10
    np.testing.assert_array_equal(run(Inverter(rate=RATE, channels=2), planar.T), planar.T)


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (np.zeros(4, complex), "complex"),
        (np.zeros((2, 4)), r"\(frames, 2\)"),
        (np.zeros(4), r"\(frames, 2\)"),
        ([["a", "b"]], "floats or integer"),
        ([[1.0, 2.0], [3.0]], "array"),
    ],
)
def test_bad_samples_are_refused_by_name(block, cause):
    with pytest.raises(SignalError, match=cause):
        Inverter(rate=RATE, channels=2).process(block)
    if "frames" not in cause and cause != "complex":  # `invert` sees those for itself
        with pytest.raises(SignalError, match=cause):
            streambss.invert(block, rate=RATE)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "volterra"}, "model"),
        ({"rate": 0}, "rate"),
        ({"rate": float("nan")}, "rate"),
        ({"channels": 10**6}, "channels"),
        ({"channels": 1.5}, "channels"),
        ({"update": "sfd"}, "curve"),
        ({"model": "wiener", "update": "lms"}, "update"),
        ({"model": "wiener", "taps": 10**6}, "taps"),
        ({"max_latency_ms": -1}, "max_latency_ms"),
        ({"ceiling": 0}, "ceiling"),
    ],
)
def test_impossible_settings_are_refused_by_name(options, cause):
    with pytest.raises(SettingError, match=cause):
        Inverter(**{"rate": RATE} | options)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("value", "length", "counter"),
    [(np.nan, 100, "non_finite"), (-np.inf, 1, "non_finite"), (1e9, 1, "huge"), (1e-42, 50, "denormal")],
)
def test_a_fault_is_counted_and_leaves_no_trace(model, value, length, counter):
    x, inverter = distorted(model).copy(), inverter_for(model)
    at = 3 * len(x) // 4
    x[at : at + length] = value
    y = run(inverter, x)
    assert np.abs(y).max() <= max(1, np.abs(distorted(model)).max())
    assert getattr(inverter.status.counters, counter) == length * x[0].size
    assert sdr(in_one_block(model)[at + 500 :], y[at + 500 :]) > 25


def test_a_long_silence_is_counted_and_the_curve_outlasts_it():
    x, inverter = distorted("curve"), inverter_for("curve")
    y = run(inverter, x, np.zeros(20 * RATE), x[:RATE])
    assert inverter.status.counters.silent == pytest.approx(20 * RATE, abs=5)
    assert sdr(recordings.load("speech")[0][:RATE], y[-RATE:]) > 30


def test_bypass_fades_to_the_input_at_the_same_latency_and_back():
    x, inverter = distorted("curve"), inverter_for("curve")
    inverter.process(x)
    inverter.bypass = True
    bypassed = inverter.process(x)[inverter.latency :]
    np.testing.assert_array_equal(bypassed[RATE:], x[RATE : len(bypassed)])
    assert np.abs(np.diff(bypassed)).max() <= np.abs(np.diff(x)).max()
    inverter.bypass = False
    assert sdr(recordings.load("speech")[0][RATE : len(x)], run(inverter, x)[RATE:]) > 25


def test_a_frozen_inverter_learns_nothing_until_it_thaws():
    x, inverter = distorted("curve"), inverter_for("curve")
    inverter.frozen = True
    np.testing.assert_array_equal(inverter.process(x)[inverter.latency :], x[: -inverter.latency])
    inverter.frozen = False
    inverter.process(x)
    assert inverter.status.state == "settled"


@pytest.mark.parametrize("model", MODELS)
def test_reset_forgets_and_learns_again(model):
    x, inverter = distorted(model), inverter_for(model)
    inverter.process(x)
    inverter.reset()
    assert inverter.status.state == "learning"
    assert all(inverse.is_identity for inverse in inverter.inverse)
    half = len(x) // 2
    assert sdr(in_one_block(model)[half:], run(inverter, x)[half:]) > 25


def test_a_patient_background_learner_gives_what_the_inline_one_does():
    with inverter_for("wiener", background=True) as inverter:
        inverter.patient = True
        np.testing.assert_allclose(run(inverter, distorted("wiener")), in_one_block("wiener"), atol=1e-9)


def test_the_signal_does_not_wait_for_a_stuck_background_learner(monkeypatch):
    release, learn = threading.Event(), Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda *arguments: release.wait(30) and learn(*arguments))
    x = distorted("wiener")
    with inverter_for("wiener", background=True) as inverter:
        np.testing.assert_array_equal(inverter.process(x)[inverter.latency :], x[: -inverter.latency])
        release.set()
        deadline = time.monotonic() + 30
        while inverter.inverse[0].is_identity and time.monotonic() < deadline:
            inverter.process(x[:1000])
            time.sleep(0.01)
        assert not inverter.inverse[0].is_identity


def test_a_failed_background_learner_is_reported_and_the_signal_goes_on(monkeypatch):
    monkeypatch.setattr(Learner, "learn", lambda *arguments: 1 / 0)
    with inverter_for("wiener", background=True) as inverter:
        inverter.patient = True
        np.testing.assert_array_equal(run(inverter, distorted("wiener")), distorted("wiener"))
        assert "division by zero" in inverter.status.reason


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("frames", [0, 1, 10, 3000])
def test_invert_passes_empty_tiny_and_constant_input(model, frames):
    x = np.full_like(distorted(model)[:frames], 0.5)
    np.testing.assert_array_equal(streambss.invert(x, rate=RATE, model=model), x, strict=True)


@pytest.mark.parametrize("model", MODELS)
def test_nothing_compiles_after_the_warm_up(model):
    """In a process of its own, where no other test has compiled anything."""
    script = f"""
import gc, numba, numpy as np, streambss
from streambss import recordings, simulate

def compiled():
    return sum(len(each.signatures) for each in gc.get_objects() if isinstance(each, numba.core.dispatcher.Dispatcher))

speech, channels = recordings.load("speech")[0][:60_000], 1 + ("{model}" == "pnl")
sound = np.c_[speech, speech[::-1]] @ [[1, 0.4], [0.7, 1]]
coupled = np.tanh(12 * sound) - 0.002 * np.cumsum(np.tanh(12 * sound) - np.tanh(12 * sound).mean(0), 0)
white = (simulate.wiener, simulate.mixture)[channels - 1](simulate.source("uniform", (6000, 2)))
for options in [{{}}] + [{{"update": "sfd"}}] * ("{model}" != "curve"):
    inverter = streambss.Inverter("{model}", rate=48_000, channels=channels, **options)
    inverter.warm_up()
    before = compiled()
    for x in white, 0 * white, white**3, sound.clip(-0.1, 0.1), coupled:
        inverter.process(x[:, :channels].astype(np.float32))
    assert compiled() == before, compiled() - before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_second_background_learner_collects_no_garbage_while_the_first_may_be_playing(monkeypatch):
    with inverter_for("wiener", background=True):
        monkeypatch.setattr(gc, "collect", lambda: pytest.fail("a full collection stalls every stream"))
        inverter_for("wiener", background=True).close()


def test_a_background_learner_leaves_the_settings_of_the_process_alone():
    before = sys.getswitchinterval(), gc.get_freeze_count(), sys.getprofile()
    with inverter_for("wiener", background=True) as inverter:
        inverter.process(distorted("wiener"))
        assert (sys.getswitchinterval(), gc.get_freeze_count(), sys.getprofile()) == before


def test_a_thread_that_gives_way_pauses_while_a_block_is_under_way_but_not_for_ever():
    asked = []
    with giving_way(lambda: asked.append(True) or True):
        total = sum(abs(n) for n in range(5000))
    assert total == 4999 * 2500
    assert len(asked) > 1
    assert sys.getprofile() is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_ramps_steps_and_extreme_units_between_good_passages_give_finite_output(model, scale):
    x = distorted(model)[:12_000].astype(float)
    ramp = np.linspace(0 * x[0], 1 + 0 * x[0], 6000)
    signal = scale * np.concatenate([x, ramp, np.sign(x[:6000]), 1 + 1e-15 * x[:3000], x])
    assert np.isfinite(run(inverter_for(model), signal)).all()
