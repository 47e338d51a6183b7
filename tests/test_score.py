"""The helpers that the other tests lean on."""

import numpy as np
import pytest

from streambss import SettingError, SignalError, recordings, simulate
from streambss.score import sdr


def test_sdr_ignores_gain_sign_offset_delay_and_order():
    s, noise = simulate.source("laplace", (20_000, 2)), simulate.source("gaussian", (20_000, 2), seed=1)
    y = np.roll(s + 0.1 * noise, 5, axis=0)[:, ::-1] * [-3, 0.2] + 7
    assert sdr(s, y, max_delay=8) == pytest.approx(20, abs=0.1)
    assert sdr(s, y) < -20


def test_sdr_refuses_shapes_that_differ():
    with pytest.raises(SignalError):
        sdr(np.ones(10), np.ones(11))


@pytest.mark.parametrize("distort", [simulate.saturate, simulate.clip])
def test_a_simulated_distortion_has_the_strength_asked_for(distort):
    s = recordings.load("speech")[0]
    assert sdr(s, distort(s, 13)) == pytest.approx(13, abs=0.01)
    with pytest.raises(SettingError):
        distort(s, -20)
