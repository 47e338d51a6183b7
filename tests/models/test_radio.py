"""Amplifiers and links, with nothing told."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, signal

from streambss import Inverter, Restorer, SettingError, SignalError, StateError, invert, simulate
from streambss.models import regrowth
from streambss.numerics.envelope import Envelope
from streambss.path.layout import Layout
from streambss.path.signal_path import SignalPath
from streambss.score import sdr
from streambss.settings import Settings
from streambss.stages.chain import Chain
from streambss.stages.envelope import EnvelopeGain
from streambss.stages.filter import ComplexFilter

RATE = 1e6
OFDM = simulate.ofdm(60_000)
QAM = simulate.link(simulate.symbols("16-QAM", 15_000), [1], 4)
AMPLIFIED = simulate.noisy(simulate.amplify(OFDM, 3), 55)


def streamed(model, x, blocks=1, **options):
    inverter = Inverter(model, rate=RATE, iq=np.iscomplexobj(x), **options)
    parts = [inverter.process(block) for block in np.array_split(x, blocks)]
    return np.concatenate([*parts, inverter.flush()])[inverter.latency :], inverter


def received(alphabet, channel, spacing, snr, count=20_000):
    s = simulate.symbols(alphabet, count)
    return s, simulate.noisy(simulate.amplify(simulate.link(s, channel, spacing), 8), snr) / 4


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32 - 1), knots=st.integers(2, 200), length=st.integers(1, 100), lead=st.integers(0, 32))
def test_the_envelope_and_the_complex_filter_match_numpy(seed, knots, length, lead):
    rng = np.random.default_rng(seed)
    gains, taps, x = (rng.normal(size=(size, 2)) @ [1, 1j] for size in (knots, length, 5000))
    envelope = Envelope(np.sort(rng.exponential(size=knots)), gains, 0.1j)
    path = SignalPath(Settings("any", RATE, 1, iq=True), Layout((EnvelopeGain, ComplexFilter), 2, 0, 1, ahead=32))
    path.install([Chain((EnvelopeGain(envelope), ComplexFilter(taps, lead)))], [True])
    path.process(x.view(float), (y := np.empty_like(x)).view(float))
    np.testing.assert_allclose(y, np.convolve(envelope(x), np.r_[np.zeros(32 - lead), taps])[: len(x)], atol=1e-6)


def test_the_gradient_of_the_regrowth_is_that_of_finite_differences():
    criterion = regrowth._Criterion((AMPLIFIED[:4096] / AMPLIFIED.std()).astype(np.complex64))
    point = np.r_[np.linspace(1, 1.3, regrowth.COEFFICIENTS), np.linspace(0, -0.2, regrowth.COEFFICIENTS)]
    numeric = optimize.approx_fprime(point, lambda p: criterion(p)[0], 1e-8)
    np.testing.assert_allclose(criterion(point)[1], numeric, atol=1e-4 * np.abs(numeric).max())


@pytest.mark.parametrize("s", [OFDM, QAM], ids=["OFDM", "16-QAM"])
def test_an_amplifier_is_undone_and_the_small_signal_stays_as_it_was(s):
    e = simulate.noisy(simulate.amplify(s, 3), 55).astype(np.complex64)
    whole, (live, inverter) = invert(e, rate=RATE), streamed("curve", e)
    assert whole.dtype == live.dtype == np.complex64
    assert sdr(s, e) < 25 < 42 < min(sdr(s, whole), sdr(s[30_000:], live[30_000:]))
    np.testing.assert_allclose(whole[np.abs(e) < 0.2], e[np.abs(e) < 0.2], rtol=0.05)
    assert inverter.status.distortion_db == pytest.approx(sdr(s, e), abs=1.5)


@pytest.mark.parametrize(
    ("x", "state"),
    [
        (OFDM, "clean"),
        (QAM, "clean"),
        (np.exp(1j * np.cumsum(OFDM.real) / 4), "unidentifiable"),
        (simulate.symbols("16-QAM", 60_000), "unidentifiable"),
    ],
    ids=["OFDM", "16-QAM", "FM", "no empty band"],
)
def test_iq_that_shows_no_amplifier_passes_unchanged(x, state):
    out, inverter = streamed("curve", x := simulate.noisy(x, 40))
    np.testing.assert_array_equal([out, invert(x, rate=RATE)], [x, x])
    assert inverter.status.state == state


def test_an_amplifier_that_comes_and_goes_is_undone_only_where_it_is():
    s = simulate.noisy(simulate.ofdm(900_000), 55)
    e = np.r_[s[:300_000] / 2, simulate.amplify(s[300_000:600_000], 3), s[600_000:] / 2]
    out = invert(e, rate=RATE)
    np.testing.assert_array_equal(np.r_[out[:200_000], out[700_000:]], np.r_[e[:200_000], e[700_000:]])
    assert sdr(s[400_000:500_000], out[400_000:500_000]) > 40


def test_a_pause_between_bursts_costs_nothing():
    e = np.r_[AMPLIFIED, 1e-3 * simulate.symbols("64-QAM", 1_000_000), AMPLIFIED]
    assert sdr(OFDM[:5000], streamed("curve", e)[0][-60_000:-55_000]) > 40


def test_i_and_q_that_a_receiver_clipped_are_rebuilt():
    e = OFDM.view(float).clip(-1.1, 1.1).view(complex)
    restorer = Restorer(rate=RATE)
    restorer.learn([e])
    assert sdr(OFDM, np.concatenate([*restorer.render([e])])[:, 0]) > sdr(OFDM, e) + 20
    assert restorer.status.rebuilt_share == pytest.approx(np.mean(np.abs(e.view(float)) == 1.1), rel=0.01)


@pytest.mark.parametrize(
    ("alphabet", "channel", "spacing", "snr", "least"),
    [
        ("4-PAM", [1], 2, 30, 28),
        ("4-PAM", [1, 0.5, -0.2], 3, 25, 20),
        ("2-PAM", [1, 1], 1, 15, 9),
        ("BPSK", [1, 0.6j], 1, 20, 16),
        ("QPSK", [0.3, 1, 0.4j], 8, 20, 20),
        ("8-PSK", [1, -0.3 + 0.4j], 1, 25, 21),
        ("16-QAM", [1, 0.4j], 2, 30, 26),
        ("64-QAM", [1, 0.25], 1, 35, 31),
    ],
)
def test_a_link_is_equalised_at_its_spacing_and_never_slips(alphabet, channel, spacing, snr, least):
    s, e = received(alphabet, channel, spacing, snr)
    live, inverter = streamed("wiener", e)
    assert sdr(s, invert(e, rate=RATE, model="wiener")[::spacing], max_delay=4) > least
    assert sdr(s[5000:], live[::spacing][5000:], max_delay=4) > least
    assert inverter.inverse[0].samples_per_symbol == spacing
    assert alphabet in inverter.status.reason and "EVM" in inverter.status.reason


def test_an_offset_of_the_receiver_is_taken_away():
    s, e = received("16-QAM", [1, 0.4j], 1, 30)
    assert sdr(s, invert(e + 0.05 - 0.03j, rate=RATE, model="wiener"), max_delay=4) > 25


def test_a_link_whose_channel_changes_is_found_again():
    (s, first), (_, second) = (received("QPSK", channel, 1, 25, 300_000) for channel in ([1, 0.5j], [1, -0.7]))
    out = invert(np.r_[first, second], rate=RATE, model="wiener")
    assert min(sdr(s[:200_000], out[:200_000], 4), sdr(s[100_000:], out[400_000:], 4)) > 18


@pytest.mark.parametrize(
    "x",
    [OFDM, OFDM[::4], simulate.link(simulate.source("uniform", 20_000), [1, 0.5], 2)],
    ids=["OFDM", "white", "real"],
)
def test_with_no_alphabet_oversampled_or_complex_input_passes_unchanged(x):
    out, inverter = streamed("wiener", x := simulate.noisy(x, 30) / 8)
    np.testing.assert_array_equal(out, x)
    assert inverter.status.state != "settled"


def test_the_spacing_can_be_given():
    s, e = received("4-PAM", [1, 0.4], 4, 25)
    assert sdr(s, invert(e, rate=RATE, model="wiener", samples_per_symbol=4)[::4], max_delay=4) > 20
    assert streamed("wiener", e, samples_per_symbol=8)[1].inverse[0].samples_per_symbol == 8


@pytest.mark.parametrize("alphabet", ["4-PAM", "QPSK"])
def test_a_clock_that_is_not_locked_is_not_called_settled(alphabet):
    e = simulate.noisy(signal.resample_poly(simulate.link(simulate.symbols(alphabet, 20_000), [1], 2), 113, 100), 30)
    assert streamed("wiener", e / 8)[1].status.state != "settled"


@pytest.mark.parametrize(
    ("model", "e"),
    [
        ("curve", AMPLIFIED),
        ("wiener", received("QPSK", [1, 0.5j], 2, 25)[1]),
        ("wiener", received("4-PAM", [1, 0.4], 2, 25)[1]),
    ],
    ids=["amplifier", "QPSK", "4-PAM"],
)
def test_blocks_pickles_and_saved_states_change_nothing(model, e, tmp_path):
    out, inverter = streamed(model, e)
    np.testing.assert_array_equal(streamed(model, e, 333)[0], out)
    inverter.save_state(tmp_path / "state")
    copy, loaded = pickle.loads(pickle.dumps(inverter)), Inverter(model, rate=RATE, iq=np.iscomplexobj(e))
    loaded.load_state(tmp_path / "state")
    copy.frozen = loaded.frozen = True
    np.testing.assert_allclose(loaded.process(e)[3000:], copy.process(e)[3000:], atol=1e-12)
    with pytest.raises(StateError, match="these are not"):
        Inverter(model, rate=RATE, iq=not np.iscomplexobj(e)).load_state(tmp_path / "state")


def test_each_complex_channel_is_learned_on_its_own():
    out, inverter = streamed("curve", np.c_[AMPLIFIED, clean := simulate.noisy(OFDM, 50)], channels=2)
    assert [channel.state for channel in inverter.status.channels] == ["settled", "clean"]
    assert sdr(OFDM[30_000:], out[30_000:, 0]) > 42
    np.testing.assert_array_equal(out[:, 1], clean)


def test_what_does_not_suit_iq_is_refused_by_name():
    with pytest.raises(SettingError, match=r"pnl .*I/Q"):
        invert(np.c_[OFDM, OFDM], rate=RATE, model="pnl")
    with pytest.raises(SignalError, match="must be complex"):
        Inverter(rate=RATE, iq=True).process(np.zeros(4))


@pytest.mark.parametrize("kind", ["uniform", "gaussian", "laplace", "exponential"])
@pytest.mark.parametrize("curve", [lambda v: np.tanh(3 * v), lambda v: v.clip(-0.5, 0.5)], ids=["saturated", "clipped"])
def test_the_piles_that_saturation_leaves_are_no_alphabet(kind, curve):
    e = simulate.noisy(simulate.wiener(simulate.source(kind, 20_000), [1, 0.2], curve), 22)
    assert "PAM" not in streamed("wiener", e)[1].status.reason


@pytest.mark.parametrize(
    "e",
    [OFDM[::4].copy().view(float).clip(-0.2, 0.2).view(complex), simulate.amplify(OFDM[::4], -15)],
    ids=["square", "ring"],
)
def test_nor_are_those_of_iq(e):
    assert streamed("wiener", simulate.noisy(e, 25))[1].status.state != "settled"


@pytest.mark.parametrize("offset", [0.02, 0.1j, -0.5 + 0.5j])
def test_an_amplifier_is_undone_about_the_offset_of_the_receiver(offset):
    assert sdr(OFDM, invert(AMPLIFIED + offset, rate=RATE)) > 42


def test_an_offset_alone_is_no_amplifier():
    x = simulate.noisy(OFDM * 1j ** (2 * np.arange(len(OFDM))), 50) + 0.3
    np.testing.assert_array_equal(invert(x, rate=RATE), x)


def test_a_carrier_that_was_amplified_is_no_offset():
    e = simulate.noisy(simulate.amplify(s := 0.7 * (OFDM + 1), 3), 55)
    assert sdr(s, invert(e, rate=RATE)) > 40


@pytest.mark.parametrize(("burst", "period"), [(50_000, 100_000), (10_000, 20_000), (1500, 6000)])
def test_bursts_with_noise_between_them_are_all_equalised_at_their_own_level(burst, period):
    s = simulate.symbols("QPSK", 4 * period + burst)
    sent = simulate.link(s, [1, 0.4j, 0.2])
    e = sent * (np.arange(len(s)) % period < burst) + simulate.noisy(sent, 30) - sent
    live, inverter = streamed("wiener", e)
    assert inverter.status.state == "settled" and "QPSK" in inverter.status.reason
    for out, first in (invert(e, rate=RATE, model="wiener"), 0), (live, 2 * period):
        for start in range(first, len(s), period):
            inside = slice(start + 20, start + burst - 20)
            assert sdr(s[inside], out[inside]) > 25
            assert out[inside].std() == pytest.approx(sent.std(), rel=0.05)


def test_a_weaker_link_is_no_pause():
    (s, first), (_, second) = (received("QPSK", channel, 1, 25, 300_000) for channel in ([1, 0.5j], [1, -0.7]))
    assert sdr(s[200_000:], streamed("wiener", np.r_[first, second / 10])[0][500_000:], 4) > 18


@pytest.mark.parametrize(
    ("model", "x", "reason"),
    [("wiener", simulate.symbols("QPSK", 20_000), "QPSK"), ("curve", AMPLIFIED[:1000], "a burst of 2,048 frames")],
)
def test_the_reason_is_the_true_one(model, x, reason):
    restorer = Restorer(model, rate=RATE)
    restorer.learn([x])
    assert reason in restorer.status.reason
