"""The rebuilding stage on its own, told where the rails are."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from streambss import recordings
from streambss.path.rebuild import Rebuilder, lookahead
from streambss.path.rebuild.fourier import analyse, plan, synthesise
from streambss.score import sdr

SPEECH, RATE = recordings.load("speech")
SPEECH = SPEECH[: 3 * RATE] / np.abs(SPEECH).max()
RAIL = 0.25
CLIPPED = np.clip(SPEECH, -RAIL, RAIL)


def rebuilder(rate=RATE, ms=None):
    return Rebuilder(rate, lookahead(rate, ms and int(rate * ms / 1000)))


def intervals(x, rails=(-RAIL, RAIL)):
    """The samples and their spread."""
    return x, np.where(x <= rails[0], -np.inf, np.where(x >= rails[1], np.inf, 0))


def processed(stage, x, spread):
    x = x.copy()
    stage.process(x, spread.copy())
    return x


def through(stage, x, spread):
    padded = np.pad(x, (0, stage.lookahead)), np.pad(spread, (0, stage.lookahead), constant_values=np.nan)
    return processed(stage, *padded)[stage.lookahead :]


@pytest.mark.parametrize("length", [64, 448, 2048])
def test_the_transform_is_a_fourier_transform_half_a_bin_off_and_can_be_undone(length):
    window = np.hanning(length)
    transform = plan(window)
    size = len(transform.window)
    x, back = np.random.default_rng(0).normal(size=size).astype(np.float32), np.zeros(size, np.float32)
    analyse(transform, x)
    expected = np.fft.fft(x[:length] * window, 2 * size)[1:size:2]
    np.testing.assert_allclose(np.sort(np.hypot(*transform.work[0])), np.sort(np.abs(expected)), atol=1e-4)
    synthesise(transform, back)
    np.testing.assert_allclose(back / (size / 2), x * transform.window**2, atol=1e-5)


@pytest.mark.parametrize(("name", "gains"), [("speech", (4, 7, 7)), ("guitar", (7, 13, 15)), ("drums", (0.5, 1, 1))])
def test_clipped_sound_gains_at_every_latency(name, gains):
    truth, rate = recordings.load(name)
    truth = truth[: 4 * rate]
    rail = 0.3 * np.abs(truth).max()
    clipped = np.clip(truth, -rail, rail)
    for ms, gain in zip((9, 50, None), gains, strict=True):
        out = through(rebuilder(rate, ms), *intervals(clipped, (-rail, rail)))
        assert sdr(truth, out) > sdr(truth, clipped) + gain
        assert np.abs(out).max() < 1.3 * np.abs(truth).max()


@pytest.mark.parametrize("ms", [5, 50, None])
def test_only_clipped_samples_change_and_they_move_outwards_and_are_counted(ms):
    stage = rebuilder(ms=ms)
    out, clipped = through(stage, *intervals(CLIPPED)), np.abs(CLIPPED) == RAIL
    np.testing.assert_array_equal(out[~clipped], CLIPPED[~clipped])
    assert (out[clipped] / CLIPPED[clipped] > 1 - 1e-6).all()
    assert stage.rebuilt == clipped.sum()


@pytest.mark.parametrize("spread", [0.0, 1e-5, 0.1])
def test_with_no_sample_more_doubtful_than_the_rest_it_is_a_pure_delay(spread):
    stage = rebuilder(ms=9)
    out = processed(stage, SPEECH, np.full_like(SPEECH, spread))
    np.testing.assert_array_equal(out, np.pad(SPEECH, (stage.lookahead, 0))[: len(SPEECH)])


@settings(deadline=None, max_examples=20, derandomize=True)
@given(st.lists(st.integers(0, RATE), max_size=30), st.sampled_from([5, 9, 50, 400]))
def test_neither_blocks_nor_pickling_change_the_output(cuts, ms):
    arrays = intervals(CLIPPED[:RATE])
    stage, parts = rebuilder(ms=ms), []
    for block in zip(*(np.split(array, sorted(cuts)) for array in arrays), strict=True):
        parts.append(processed(stage, *block))
        stage = pickle.loads(pickle.dumps(stage))
    np.testing.assert_array_equal(np.concatenate(parts), processed(rebuilder(ms=ms), *arrays))


@pytest.mark.parametrize(("level", "offset"), [(1e-9, 0), (1e9, 0), (1e-3, 5)])
def test_level_and_offset_do_not_matter(level, offset):
    rails = offset - level * RAIL, offset + level * RAIL
    out = through(rebuilder(), *intervals(offset + level * CLIPPED, rails))
    assert sdr(through(rebuilder(), *intervals(CLIPPED)), out) > 50


@pytest.mark.parametrize("rate", [8_000, 96_000, 192_000])
@pytest.mark.parametrize("ms", [9, None])
def test_any_rate_gains(rate, ms):
    truth = signal.resample_poly(SPEECH[: 2 * RATE], rate, RATE)
    clipped = np.clip(truth, -RAIL, RAIL)
    assert sdr(truth, through(rebuilder(rate, ms), *intervals(clipped))) > sdr(truth, clipped) + 3


def test_noise_amplified_by_a_flat_curve_is_reduced():
    truth, noise = 6 * SPEECH, 1e-3
    recorded = np.tanh(truth) + noise * np.random.default_rng(0).normal(size=len(truth))
    recorded = np.clip(recorded, noise - 1, 1 - noise)
    x, doubt = np.arctanh(recorded), noise / (1 - recorded**2)
    assert sdr(truth, through(rebuilder(), x, doubt)) > sdr(truth, x) + 0.8


@pytest.mark.parametrize("ms", [5, 9, 50, None])
@pytest.mark.parametrize("name", ["tone", "rumble", "noise", "stuck", "overdriven"])
def test_hard_cases_come_closer_to_the_truth_and_never_overshoot(name, ms):
    t = np.arange(2 * RATE) / RATE
    truth = {
        "tone": 0.5 * np.sin(2 * np.pi * 440 * t),
        "rumble": 0.5 * np.sin(2 * np.pi * 7 * t),
        "noise": 0.2 * np.random.default_rng(0).normal(size=len(t)),
        "stuck": 0.2 * SPEECH[: len(t)] + 0.4 * ((t > 0.5) & (t < 1.5)),
        "overdriven": 30 * SPEECH[: len(t)],
    }[name]
    clipped = np.clip(truth, -RAIL, RAIL)
    out = through(rebuilder(ms=ms), *intervals(clipped))
    assert np.linalg.norm(out - truth) < np.linalg.norm(clipped - truth)
    assert np.abs(out).max() < 1.3 * np.abs(truth).max()


@given(st.floats(1, 1e9), st.integers(0, 10**7))
def test_the_lookahead_keeps_its_bound(rate, allowed):
    assert 0 <= lookahead(rate, allowed) <= min(allowed, lookahead(rate, None))
