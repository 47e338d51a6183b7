"""The compiled path against plain NumPy, and the invariants of its level."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from streambss import Curve, Inverse, simulate
from streambss.numerics.window import Window
from streambss.path.layout import Layout
from streambss.path.signal_path import SignalPath
from streambss.score import sdr
from streambss.settings import Settings
from streambss.stages.chain import Chain
from streambss.stages.coupling import Coupling
from streambss.stages.curves import Curves
from streambss.stages.filter import Filter
from streambss.stages.matrix import Matrix

seeds = st.integers(0, 2**32 - 1)
prove = settings(max_examples=30, deadline=None, derandomize=True)


def chain(curves=None, *others, **numbers):
    return Chain((Curves(tuple(curves or [Curve.identity()])), *others), **numbers)


def filtered(taps, lead=0, curves=None):
    return chain(curves, Filter(np.array([taps], float), lead))


def path_with(*chains, ceiling=np.inf, **more):
    stages, group = tuple(map(type, chains[0].stages)), len(chains[0][Curves].curves)
    stream = Settings("any", 48_000, group * len(chains), ceiling=ceiling)
    path = SignalPath(stream, Layout(stages, group, memory=1000, fade=200, **more))
    path.install(chains, release=[True] * len(chains))
    return path


def play(path, x):
    out = np.empty_like(x)
    path.process(x.ravel(), out.ravel())
    return out


def random_curve(rng, knots):
    return Curve(np.sort(rng.normal(size=knots)), np.sort(rng.normal(size=knots)))


@prove
@given(seed=seeds, knots=st.integers(2, 257), length=st.integers(1, 512), lead=st.integers(0, 32))
def test_curve_and_filter_match_numpy(seed, knots, length, lead):
    rng = np.random.default_rng(seed)
    curve, taps, x = random_curve(rng, knots), rng.normal(size=length), rng.normal(size=5000)
    expected = np.convolve(curve(x), np.r_[np.zeros(32 - lead), taps])[: len(x)]
    y = play(path_with(filtered(taps, lead, [curve]), ahead=32), x)
    np.testing.assert_allclose(y, expected, atol=1e-9 * np.abs(expected).max())


@prove
@given(seed=seeds, channels=st.integers(2, 16))
def test_curves_and_matrix_match_numpy(seed, channels):
    rng = np.random.default_rng(seed)
    matrix, x = rng.normal(size=(channels, channels)), rng.normal(size=(3000, channels))
    curves = [random_curve(rng, 20) for _ in matrix]
    expected = np.stack([curve(e) for curve, e in zip(curves, x.T, strict=True)], 1) @ matrix.T
    np.testing.assert_allclose(
        play(path_with(chain(curves, Matrix(matrix))), x), expected, atol=1e-9 * np.abs(expected).max()
    )


@prove
@given(seed=seeds, notice=st.integers(0, 256), kind=st.sampled_from([np.float32, np.float64]))
def test_nothing_passes_the_ceiling_and_the_gain_never_rises(seed, notice, kind):
    rng = np.random.default_rng(seed)
    x = (rng.standard_cauchy(6000) * np.geomspace(1e-4, 1e-2, 6000)).astype(kind)
    path = path_with(filtered([50]), ceiling=0.7, level=notice)
    y = np.concatenate([play(path, block) for block in np.split(x, np.sort(rng.integers(6000, size=9)))])
    gains = y[notice:] / (50 * x[: len(x) - notice])
    assert np.abs(y).max() <= 0.7
    assert (np.diff(gains) < 1e-6).all()
    assert gains[-1] >= 0.999 * 0.7 / np.abs(50 * x).max()


def test_a_stereo_pair_shares_its_gain_and_other_channels_do_not():
    x, loud = np.full((1000, 2), 0.5), filtered([4])
    np.testing.assert_allclose(play(path_with(loud, filtered([1]), partners=2, ceiling=1), x)[-1], [1, 0.25], rtol=1e-6)
    np.testing.assert_allclose(play(path_with(loud, filtered([1]), ceiling=1), x)[-1], [1, 0.5], rtol=1e-6)


def test_the_gain_scales_about_the_resting_point():
    curve = Curve(np.array([0.4, 0.6]), np.array([-0.5, 1.5]))
    y = play(path_with(chain([curve], rest=0.5), ceiling=1), np.array([0.5, 0.6, 0.5]))
    np.testing.assert_allclose(y, [0.5, 1, 0.5], rtol=1e-6)


def test_stages_play_in_the_order_of_their_chain():
    rng = np.random.default_rng(0)
    curve, taps, x = random_curve(rng, 20), rng.normal(size=9), rng.normal(size=3000)
    y = play(path_with(Chain((Filter(taps[None]), Curves((curve,))))), x)
    np.testing.assert_allclose(y, curve(np.convolve(x, taps)[: len(x)]), atol=1e-9)


def test_a_new_inverse_is_faded_in():
    path, steady = path_with(filtered([1]), ahead=8), np.ones(1000)
    play(path, steady)
    path.install([filtered(np.full(40, -1 / 40))], release=[False])
    y = play(path, steady)
    assert (y[0], y[-1]) == pytest.approx((1, -1))
    assert np.abs(np.diff(y)).max() == pytest.approx(2 / 200)


def test_the_servo_undoes_ac_coupling_after_a_lopsided_curve():
    s = signal.lfilter(*signal.butter(2, [200, 2000], "band", fs=48_000), simulate.source("gaussian", 200_000))
    s *= 0.5 * (1.2 + np.sin(np.arange(len(s)) / 5000)) / s.std()
    grid = np.linspace(-6, 6, 257)
    bend = Curve(grid, np.where(grid > 0, np.arctan(2 * grid) / 2, grid))
    b, a = signal.butter(1, 8, "high", fs=48_000)
    e = signal.lfilter(b, a, bend(s)) / b[0] + 1e-4
    coupled = Chain((Coupling(1 + a[1]), Curves((bend.inverse,))))
    assert sdr(s[100_000:], play(path_with(coupled), e)[100_000:]) > 25
    assert sdr(s[100_000:], bend.inverse(e)[100_000:]) < 10


@prove
@given(count=st.integers(0, 20_000), wanted=st.integers(0, 5000))
def test_the_window_holds_the_newest_frames_in_order(count, wanted):
    path, x = path_with(chain(), chain()), np.arange(2.0 * count).reshape(-1, 2)
    play(path, x)
    window = path.window()
    assert window.held >= min(count, 1000)
    np.testing.assert_array_equal(window.latest(wanted), x[count - min(wanted, window.held) :].T)
    np.testing.assert_array_equal(Window.over(x.T).latest(wanted), x[count - min(wanted, count) :].T)


def test_a_curve_and_its_inverse_cancel_beyond_their_ends_too():
    curve, x = random_curve(np.random.default_rng(1), 30), np.linspace(-9, 9, 100)
    np.testing.assert_allclose(curve.inverse(curve(x)), x, atol=1e-9)


def test_the_system_is_the_filter_that_the_taps_undo():
    taps = np.r_[0, 0, signal.lfilter([1], simulate.PAPER_FILTER, np.eye(100)[0])]
    system = Inverse(taps=taps, lead=2).system
    np.testing.assert_allclose(system[len(system) // 2 - 1 :][:5], [0, *simulate.PAPER_FILTER, 0], atol=1e-9)
