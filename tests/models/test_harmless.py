"""An inverse acts only where its damage is, and the status says no more than is known."""

import numpy as np
import pytest
from scipy import signal
from streaming import streamed

from streambss import Restorer, invert, recordings, simulate
from streambss.score import sdr

SPEECH, RATE = recordings.load("speech")
CLEAN = simulate.quantise(0.89 * SPEECH / np.abs(SPEECH).max(), 16)
RANDOM = np.random.default_rng(0)
PHASE = 2 * np.pi * np.cumsum(np.repeat(110 * 2 ** (RANDOM.integers(0, 24, 40) / 12), RATE // 4)) / RATE
SYNTHETIC = {
    "triangle": simulate.quantise(signal.sawtooth(PHASE, 0.5) / 2, 16),
    "sawtooth": simulate.quantise(signal.sawtooth(PHASE) / 2, 16),
    "bits": signal.lfilter([0.12], [1, -0.7], np.repeat(RANDOM.choice([-1, 1], 8000), 10)),
}


def restored(x, model="curve"):
    restorer = Restorer(model, rate=RATE, channels=x[0].size)
    restorer.learn([x])
    return np.concatenate([*restorer.render([x])]).reshape(x.shape), restorer.status


@pytest.mark.parametrize("name", SYNTHETIC)
def test_a_synthetic_wave_passes_unchanged(name):
    out, status = restored(x := SYNTHETIC[name])
    np.testing.assert_array_equal([out, streamed("curve", x)[0]], [x, x])
    assert status.state == "unidentifiable"


def test_a_louder_clean_voice_beside_a_clipped_one_is_left_alone():
    host = np.arange(len(CLEAN)) // (2 * RATE) % 2 == 0
    truth = np.where(host, CLEAN, 2 * CLEAN[::-1])
    recorded = np.where(host, truth, truth.clip(-0.3, 0.3))
    out = invert(recorded, rate=RATE, ceiling=np.inf)
    np.testing.assert_array_equal(out[host], recorded[host])
    assert sdr(truth[~host], out[~host]) > sdr(truth[~host], recorded[~host]) + 4


def test_a_curve_acts_neither_before_its_saturation_nor_after():
    recorded, n = np.r_[CLEAN, simulate.saturate(SPEECH), CLEAN], len(CLEAN)
    out = invert(recorded, rate=RATE, ceiling=np.inf)
    for part in slice(n - RATE), slice(2 * n + RATE, None):
        np.testing.assert_array_equal(out[part], recorded[part])
    assert sdr(SPEECH[RATE:-RATE], out[n + RATE : 2 * n - RATE]) > 30


def test_a_short_record_is_not_called_clean():
    assert restored(CLEAN[RATE : RATE + 3000])[1].state == "unidentifiable"


@pytest.mark.parametrize("blur", [lambda x: x, lambda x: simulate.mp3(x / 2, RATE)], ids=["exact", "mp3"])
def test_the_sdr_of_clipped_input_is_estimated(blur):
    assert restored(blur(simulate.clip(SPEECH, 10)))[1].distortion_db == pytest.approx(10, abs=3)


def test_wiener_leaves_a_heartbeat_alone():
    beats = np.zeros(2500)
    beats[::112] = 6
    x = signal.lfilter([1], [1, -1.2, 0.5], beats + simulate.source("gaussian", 2500))
    out, status = restored(x, "wiener")
    assert status.state == "unidentifiable"
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize("spare", [lambda x: 0.1 + 0 * x[:, 0], lambda x: -x.sum(1)], ids=["flat", "average reference"])
def test_pnl_separates_the_sources_that_there_are(spare):
    s = simulate.source("uniform", (20_000, 3))
    mixed = s @ [[1, 0.6, -0.4], [0.5, 1, 0.7], [-0.6, 0.3, 1]] / 20
    out, status = restored(x := np.c_[mixed, spare(mixed)], "pnl")
    assert sdr(s, out[:, :3]) > 30
    np.testing.assert_allclose(out[:, 3], x[:, 3], atol=1e-12)
    assert "channel 4" in status.reason
