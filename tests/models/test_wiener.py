import numpy as np
import pytest
from scipy import signal
from streaming import RATE, saturate, streamed

import streambss
from streambss import recordings, simulate
from streambss.score import sdr

FRAMES = 80_000
S = simulate.source("uniform", FRAMES)
E = simulate.wiener(S)
LATE = slice(70_000, FRAMES)


def late_sdr(s, e, **options):
    return sdr(s[LATE], streamed("wiener", e, **options)[0][LATE], 64)


@pytest.mark.parametrize(("update", "least"), [("sfd", 18), ("newton", 23)])
def test_the_papers_thousand_samples_are_restored(update, least):
    sources = [simulate.source("uniform", 1000, seed) for seed in range(10)]
    restored = [streambss.invert(simulate.wiener(s), rate=RATE, model="wiener", update=update) for s in sources]
    assert np.mean([sdr(s, y, 32) for s, y in zip(sources, restored, strict=True)]) > least


@pytest.mark.parametrize(("update", "early", "late"), [("sfd", 18, 23), ("newton", 24, 40)])
def test_a_stream_converges_fast_and_keeps_improving(update, early, late):
    y, inverter = streamed("wiener", E, update=update)
    assert sdr(S[2200:4000], y[2200:4000]) > early
    assert sdr(S[LATE], y[LATE]) > late
    assert inverter.status.state == "settled"
    assert inverter.status.distortion_db == pytest.approx(sdr(S, E), abs=1)


@pytest.mark.parametrize(
    "h",
    [
        [0.5, 1],
        [0.4, 1, -0.7, 0.3],
        [1, 0.7, -0.5, 0.2],
        [1.3, -0.6, 1, -0.9, 2.9],
        [-0.1, 0.9, 0.1],
        [1, *[0] * 19, 0.5],
    ],
    ids=str,
)
def test_filters_of_any_phase_and_length_are_undone(h):
    s = simulate.source("two-laplace", FRAMES)
    assert late_sdr(s, simulate.wiener(s, h, saturate)) > 28


@pytest.mark.parametrize("kind", ["laplace", "exponential", "pam4"])
def test_any_non_gaussian_source_serves(kind):
    s = simulate.source(kind, FRAMES)
    assert late_sdr(s, simulate.wiener(s, [1, -0.6, 0.3], saturate)) > 32


@pytest.mark.parametrize("curve", [lambda v: 0.1 * v + v**3, np.exp, lambda v: 5 + 1e-3 * np.tanh(v), lambda v: -v])
def test_any_monotone_curve_is_undone(curve):
    assert late_sdr(S, simulate.wiener(S, curve=curve)) > 38


@pytest.mark.parametrize(
    "spoil", [lambda e: e + 0.003 * simulate.source("gaussian", FRAMES, 1), lambda e: e.clip(-1.15, 1.15)]
)
def test_noise_and_clipping_cost_little_more_than_they_would_the_true_inverse(spoil):
    v = simulate.wiener(S, curve=lambda v: v)
    e = spoil(saturate(v))
    informed = signal.lfilter([1], simulate.PAPER_FILTER, np.interp(e, np.sort(saturate(v)), np.sort(v)))
    assert late_sdr(S, e) > sdr(S, informed) - 2


def test_more_latency_buys_a_longer_inverse():
    e = simulate.wiener(S, [0.93, 1], saturate)
    assert late_sdr(S, e, max_latency_ms=8) > late_sdr(S, e) + 10


def test_sign_level_and_delay_hold_once_settled():
    y, inverter = streamed("wiener", E)
    gains = (S * y)[5000:].reshape(-1, 5000).mean(1)
    assert gains == pytest.approx(1 / 16, rel=0.04)
    assert (inverter.status.gain, inverter.status.counters.changes) == (1, 0)


def test_a_change_of_system_is_followed_live_and_found_in_a_recording():
    e = np.concatenate([E[:50_000], simulate.wiener(S, [1, -0.8], saturate)[50_000:]])
    y, inverter = streamed("wiener", e)
    assert sdr(S[60_000:65_000], y[60_000:65_000]) > 28
    assert inverter.status.counters.changes == 1
    whole = streambss.invert(e, rate=RATE, model="wiener")
    assert (
        min(sdr(S[part], whole[part]) for part in (slice(0, 2000), slice(48_000, 49_800), slice(50_300, 52_000))) > 35
    )


def test_a_drifting_system_is_followed():
    s = simulate.source("uniform", 300_000)
    y, _ = streamed("wiener", saturate(s + np.linspace(0.6, 0.2, len(s)) * np.roll(s, 1)))
    assert sdr(s[-20_000:], y[-20_000:]) > 22


@pytest.mark.parametrize(
    ("where", "value"),
    [
        (slice(20_000, 20_100), np.nan),
        (slice(20_000, 45_000), 0.0),
        (slice(20_000, 26_000), 1e-4 * S[:6000]),
        (slice(20_000, 20_300), 5 * S[:300]),
        (slice(500, 60_000, 3001), 5.0),
    ],
    ids=["NaN", "silence", "pause", "burst", "clicks"],
)
def test_faults_do_not_poison_the_model(where, value):
    e = E.copy()
    e[where] = value
    y, inverter = streamed("wiener", e)
    after = slice(where.stop + 200, where.stop + 3000)
    assert min(sdr(S[after], y[after]), sdr(S[LATE], y[LATE])) > 33
    assert inverter.status.gain == 1


@pytest.mark.parametrize(
    ("e", "state", "reason"),
    [
        (S / 2, "clean", "independent already"),
        (np.tanh(3 * S), "clean", "no curve shows"),
        (simulate.wiener(simulate.source("gaussian", 40_000)), "unidentifiable", "Gaussian"),
        (simulate.wiener(simulate.source("gaussian", 40_000), [1, 0.2]), "unidentifiable", "Gaussian"),
        *((recordings.load(name)[0], "unidentifiable", "use the curve model") for name in recordings.NAMES),
    ],
    ids=["nothing", "no filter", "Gaussian", "Gaussian and faint", *recordings.NAMES],
)
def test_what_cannot_be_undone_passes_unchanged_and_says_why(e, state, reason):
    y, inverter = streamed("wiener", e)
    assert np.array_equal(y, e)
    assert inverter.status.state == state
    assert reason in inverter.status.reason


@pytest.mark.parametrize("e", [E[:0], E[:1], E[:300], np.zeros(9000), np.full(9000, 0.5), np.arange(9000) % 2 - 0.5])
@pytest.mark.parametrize("update", ["newton", "sfd"])
def test_tiny_and_constant_input_gives_finite_output(e, update):
    y = streambss.invert(e, rate=10, model="wiener", update=update)
    assert y.shape == e.shape
    assert np.isfinite(y).all()


def test_a_filter_that_hardly_shows_the_curve_is_declined_or_else_helps():
    declined = []
    for s in (simulate.source("uniform", FRAMES, seed) for seed in range(6)):
        y, inverter = streamed("wiener", e := simulate.wiener(s, [1, 0.05], saturate))
        if inverter.status.state == "settled":
            assert sdr(s[LATE], y[LATE]) > sdr(s[LATE], e[LATE]) + 3
        else:
            declined.append(inverter.status.reason)
            np.testing.assert_array_equal(y[LATE], e[LATE])
    assert len(declined) >= 3
    assert all("too little" in reason or "independent already" in reason for reason in declined)
    assert any("too little" in reason for reason in declined)


def test_channels_are_learned_apart():
    s = simulate.source("uniform", (20_000, 2))
    e = np.stack([simulate.wiener(s[:, 0]), simulate.wiener(s[:, 1], [0.5, 1], np.exp)], 1)
    y = streambss.invert(e, rate=RATE, model="wiener")
    assert min(sdr(source, output, 8) for source, output in zip(s.T, y.T, strict=True)) > 33


def test_what_was_learned_is_the_system():
    (inverse,) = streamed("wiener", E)[1].inverse
    v, middle = simulate.wiener(S, curve=lambda v: v), len(inverse.system) // 2
    assert sdr(v, inverse.curve(E)) > 42
    assert inverse.curve.inverse(inverse.curve(E[:100])) == pytest.approx(E[:100])
    assert inverse.system[middle - 1 : middle + 4] / inverse.system[middle] == pytest.approx(
        [0, 1, 0.5, -0.2, 0], abs=0.005
    )


def test_a_saved_state_serves_from_the_first_sample_and_outlasts_worse_fits(tmp_path):
    streamed("wiener", E)[1].save_state(tmp_path / "state.npz")
    s, inverter = simulate.source("uniform", 10_000, 1), streambss.Inverter("wiener", rate=RATE)
    inverter.load_state(tmp_path / "state.npz")
    y, _ = streamed("wiener", simulate.wiener(s), inverter)
    assert sdr(s, y) > 40
    assert inverter.status.state == "settled"


def test_overrides_are_honoured():
    default = streamed("wiener", E[:20_000])[0]
    assert len(streamed("wiener", E[:20_000], taps=12)[1].inverse[0].taps) == 12
    for options in ({"window": 2048}, {"start": "identity"}, {"update": "sfd", "step": 0.1}):
        y = streamed("wiener", E[:20_000], **options)[0]
        assert not np.allclose(y, default)
        assert sdr(S[17_000:20_000], y[17_000:]) > 20
    with pytest.raises(streambss.SettingError, match="sfd"):
        streambss.Inverter("wiener", rate=RATE, step=0.1)


@pytest.mark.parametrize("period", [50_000, 200_000])
@pytest.mark.parametrize(("update", "least"), [("newton", (21, 25)), ("sfd", (16, 20))])
def test_a_system_that_never_stands_still_is_followed(period, update, least):
    turn, scores = 2 * np.pi * np.arange(FRAMES) / period, []
    for seed in range(3 if (update, period) == ("newton", 200_000) else 1):  # few cuts, so one run varies by 0.5 dB
        s = simulate.source("uniform", FRAMES, seed)
        v = s + 0.5 * np.cos(turn) * np.roll(s, 1) - 0.2 * np.roll(s, 2)
        y, _ = streamed("wiener", np.tanh((1 + 0.3 * np.sin(turn / 1.3)) * v), update=update)
        scores += map(sdr, s.reshape(-1, 2000), y.reshape(-1, 2000), strict=True)
    assert np.median(scores) > least[period > 50_000]


def test_a_quiet_input_is_not_turned_up():
    y, _ = streamed("wiener", E / 1000)
    assert sdr(S[LATE], y[LATE]) > 40
    assert y[LATE].std() == pytest.approx(E.std() / 1000, rel=0.05)
