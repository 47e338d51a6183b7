import numpy as np
import pytest
from scipy import signal
from streaming import RATE, streamed

import streambss
from streambss import recordings, simulate
from streambss.score import sdr

FRAMES = 80_000
S = simulate.source("two-laplace", (FRAMES, 2))
E = simulate.mixture(S)
LATE = slice(70_000, None)
OTHER = ((1, -0.6), (0.3, 1))


@pytest.fixture(scope="module")
def sounds():
    clips = [signal.resample_poly(x, RATE, rate)[: 9 * RATE] for x, rate in map(recordings.load, ("speech", "guitar"))]
    return np.stack([clip / clip.std() for clip in clips], 1)


def recorded(s, matrix=simulate.PAPER_MIXTURE):
    return simulate.quantise(simulate.mixture(s, matrix, lambda v: 0.9 * np.tanh(v / 2)), 16)


def gains(s, y, span):
    """Of the first source in the first output."""
    return np.array([np.polyfit(s[at : at + span, 0], y[at : at + span, 0], 1)[0] for at in range(0, len(s), span)])


def test_the_papers_thousand_samples_are_separated():
    sources = [simulate.source("two-laplace", (1000, 2), seed) for seed in range(10)]
    assert np.mean([sdr(s, streambss.invert(simulate.mixture(s), rate=RATE, model="pnl")) for s in sources]) > 20


@pytest.mark.parametrize(
    ("channels", "update", "least"),
    [(2, "sfd", 20), (4, "sfd", 20), (2, "newton", 34), (4, "newton", 34), (16, "newton", 32)],
)
def test_a_stream_is_separated(channels, update, least):
    s = simulate.source("two-laplace", (FRAMES, channels))
    others = np.random.default_rng(1).uniform(-1, 1, (channels, channels)) / np.sqrt(channels)
    matrix = simulate.PAPER_MIXTURE if channels == 2 else np.where(np.eye(channels), 1, others)
    y, inverter = streamed("pnl", simulate.mixture(s, matrix), update=update)
    assert sdr(s[LATE], y[LATE]) > least
    assert inverter.status.state == "settled"


def test_a_linear_mixture_gets_straight_curves_and_its_matrix():
    y, inverter = streamed("pnl", simulate.mixture(S, curve=lambda v: v / 8))
    assert sdr(S[LATE], y[LATE]) > 45
    slopes = [np.median(inverse.curve.slopes) for inverse in inverter.inverse]
    whole = inverter.matrix * slopes @ simulate.PAPER_MIXTURE / 8
    assert whole == pytest.approx(np.eye(2) / 16, abs=1e-3)


def test_order_sign_and_level_hold_through_the_pause_of_a_source():
    s = S.copy()
    s[20_000:45_000, 1] = 0
    y, _ = streamed("pnl", simulate.mixture(s))
    assert gains(s, y, 5000)[1:] == pytest.approx(1 / 16, rel=0.05)
    assert sdr(s[45_000:50_000], y[45_000:50_000]) > 28


def test_a_changed_mixture_is_followed_in_the_same_order():
    y, _ = streamed("pnl", np.concatenate([E[:40_000], simulate.mixture(S, OTHER)[40_000:]]))
    assert sdr(S[50_000:55_000], y[50_000:55_000]) > 25
    assert gains(S, y, 10_000)[-1] == pytest.approx(1 / 16, rel=0.05)


def test_a_drifting_mixture_is_followed():
    v = np.stack([S[:, 0] + np.linspace(0.4, 0.2, FRAMES) * S[:, 1], S @ [0.7, 1]], 1)
    y, _ = streamed("pnl", simulate.mixture(v, np.eye(2)))
    assert sdr(S[LATE], y[LATE]) > 22
    assert gains(S, y, 10_000)[1:] == pytest.approx(1 / 16, rel=0.05)


@pytest.mark.parametrize(
    ("e", "state", "reason"),
    [
        (E * [1, 0], "unidentifiable", "dead"),
        (E[:, [0, 0]] ** [1, 3], "unidentifiable", "repeats"),
        (S / 8, "clean", "independent already"),
        (simulate.mixture(simulate.source("gaussian", (40_000, 2))), "unidentifiable", "Gaussian"),
    ],
    ids=["dead", "duplicate", "unmixed", "Gaussian"],
)
def test_what_cannot_be_separated_passes_unchanged_and_says_why(e, state, reason):
    y, inverter = streamed("pnl", e)
    assert np.array_equal(y, e)
    assert inverter.status.state == state
    assert reason in inverter.status.reason


def test_fewer_sources_than_channels_are_named():
    y, inverter = streamed("pnl", simulate.mixture(S[:40_000], [[1, 0.4], [0.7, 1], [1, -1]]))
    assert np.isfinite(y).all()
    assert "fewer sources than channels" in inverter.status.reason


@pytest.mark.parametrize("e", [E[:0], E[:1], E[:300], np.zeros((9000, 2)), np.full((9000, 2), 0.5)])
def test_tiny_and_constant_input_gives_finite_output(e):
    y = streambss.invert(e, rate=10, model="pnl")
    assert y.shape == e.shape
    assert np.isfinite(y).all()


def test_saturated_sounds_are_separated(sounds):
    assert sdr(sounds, streambss.invert(recorded(sounds), rate=RATE, model="pnl")) > 36
    y, inverter = streamed("pnl", recorded(sounds))
    assert sdr(sounds[5 * RATE :], y[5 * RATE :]) > 25
    assert inverter.status.state == "settled"


def test_clean_sounds_are_separated_with_no_curve(sounds):
    restorer = streambss.Restorer("pnl", rate=RATE, channels=2)
    e = simulate.quantise(simulate.mixture(sounds, curve=lambda v: 0.9 * v / np.abs(v).max()), 16)
    restorer.learn([e])
    assert all(inverse.curve.is_identity for inverse in restorer.inverse)
    assert sdr(sounds, np.concatenate(list(restorer.render([e])))) > 50


def test_sounds_keep_their_places_through_a_pause(sounds):
    s = np.concatenate([sounds, sounds * [1, 0], sounds])
    y, _ = streamed("pnl", recorded(s))
    levels = gains(s, y, 3 * RATE)[1:]
    assert levels == pytest.approx(levels[0], rel=0.1)
    assert sdr(s[18 * RATE : 21 * RATE], y[18 * RATE : 21 * RATE]) > 25


def test_a_changed_mixture_of_sounds_is_followed(sounds):
    y, inverter = streamed("pnl", np.concatenate([recorded(sounds), recorded(sounds, OTHER)]))
    assert sdr(sounds[-3 * RATE :], y[-3 * RATE :]) > 25
    assert inverter.status.counters.changes > 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"channels": 1}, "2 to 16"), ({"channels": 17}, "2 to 16"), ({"channels": 2, "taps": 8}, "taps")],
)
def test_unfit_settings_are_refused(options, cause):
    with pytest.raises(streambss.SettingError, match=cause):
        streambss.Inverter("pnl", rate=RATE, **options)


@pytest.mark.parametrize("seed", range(6))
def test_flat_sources_are_not_left_at_45_degrees(seed):
    s = simulate.source("uniform", (1000, 2), seed)
    assert sdr(s, streambss.invert(simulate.mixture(s), rate=RATE, model="pnl")) > 19


def test_a_mixture_of_few_values_passes_as_unidentifiable():
    e = simulate.mixture(simulate.source("pam4", (20_000, 2)))
    restorer = streambss.Restorer("pnl", rate=RATE, channels=2)
    restorer.learn([e])
    assert restorer.status.state == "unidentifiable"
    np.testing.assert_array_equal(np.concatenate(list(restorer.render([e]))), e)


def test_quiet_sounds_after_a_hiss_are_not_turned_up(sounds):
    x = np.r_[1e-3 * simulate.source("laplace", (RATE // 2, 2)), sounds] @ [[1, 0.6], [0.6, 1]]
    x *= 0.03 / np.abs(x).max()
    for y in streamed("pnl", x)[0], streambss.invert(x, rate=RATE, model="pnl"):
        assert np.abs(y).max() < 0.1
        assert sdr(sounds[-4 * RATE :], y[-4 * RATE :]) > 30


def test_sounds_that_were_never_mixed_keep_every_sample(sounds):
    np.testing.assert_array_equal(streambss.invert(sounds / 20, rate=RATE, model="pnl"), sounds / 20)


def test_independent_samples_after_sounds_are_separated(sounds):
    y, inverter = streamed("pnl", np.concatenate([recorded(sounds[: 4 * RATE]), E]))
    assert sdr(S[LATE], y[-10_000:]) > 30
    assert "independent" in inverter.status.reason


def test_an_end_that_soared_in_an_early_fit_comes_back():
    s = simulate.source("two-laplace", (20_000, 2))
    assert sdr(s, streambss.invert(simulate.mixture(s), rate=RATE, model="pnl")) > 30
