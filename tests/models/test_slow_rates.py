import numpy as np
import pytest
from streaming import RATE, streamed

from streambss import Inverter, Restorer, recordings, simulate
from streambss.score import sdr
from streambss.settings import MIN_RATE

SPEECH = recordings.load("speech")[0][: 4 * RATE]
WHITE, PAIR = simulate.source("uniform", 8000), simulate.source("two-laplace", (8000, 2))
NOISE = 0.002 * np.random.default_rng(0).normal(size=len(SPEECH))
CASES = {
    "saturated": ("curve", SPEECH, simulate.saturate(SPEECH, 10)),
    "smeared": ("curve", SPEECH, simulate.clip(SPEECH) + NOISE),
    "wiener": ("wiener", WHITE, simulate.wiener(WHITE)),
    "pnl": ("pnl", PAIR, simulate.mixture(PAIR)),
}


@pytest.mark.parametrize("case", CASES)
def test_every_model_restores_at_the_lowest_rate_and_its_state_opens(case, tmp_path):
    model, clean, x = CASES[case]
    learner, player = (Restorer(model, rate=MIN_RATE, channels=x[0].size) for _ in range(2))
    learner.learn([x])
    learner.save_state(tmp_path / "state.npz")
    player.load_state(tmp_path / "state.npz")
    y = np.concatenate(list(player.render([x]))).reshape(x.shape)
    assert sdr(clean, y, max_delay=32) > sdr(clean, x, max_delay=32) + 4


def test_the_gain_of_a_slow_stream_does_not_pump():
    _, clean, x = CASES["saturated"]
    y, _ = streamed("curve", x, Inverter(rate=MIN_RATE))
    assert sdr(clean[2 * RATE :], y[2 * RATE :]) > 20
