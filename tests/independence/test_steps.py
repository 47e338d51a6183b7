"""The numerics under `wiener` and `pnl`, step by step."""

from functools import partial
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, signal

from streambss import simulate
from streambss.numerics.histogram import Histogram
from streambss.numerics.independence import evidence, matrices, newton, scores, sfd, taps, tiles
from streambss.numerics.independence.descent import descend
from streambss.numerics.independence.fit import Batch, Fit
from streambss.numerics.independence.stages import Filter
from streambss.score import sdr

UNIFORM = simulate.source("uniform", 2048)
PAIR = simulate.source("two-laplace", (2048, 2))


def single(x):
    return np.ascontiguousarray(np.atleast_2d(x), np.float32)


def batch_of(e):
    rows = np.atleast_2d(e.T).copy()
    histograms = [Histogram(1e9) for _ in rows]
    for histogram, row in zip(histograms, rows, strict=True):
        histogram.add(row)
    return Batch(rows, tuple(histogram.gaussianizer() for histogram in histograms))


def papers_start(e):
    batch = batch_of(e)
    x = batch.gaussianized
    return batch, Fit(batch.gaussianizers, taps.predictor(x, 8) if len(x) == 1 else matrices.whitener(x))


def slope(function, point, direction, step):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


@pytest.mark.parametrize(
    ("kind", "exact"),
    [("gaussian", np.log(2 * np.pi * np.e) / 2), ("laplace", 1 + np.log(2) / 2), ("uniform", np.log(12) / 2)],
)
def test_entropy_is_close_to_the_known_value(kind, exact):
    y = single(simulate.source(kind, 100_000))[0]
    assert scores.entropy(y, 0.03, np.empty_like(y)) == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize(
    "y", [np.full(500, 3e5), 1e9 + UNIFORM, np.append(UNIFORM, np.inf), np.append(UNIFORM, np.nan)]
)
def test_a_collapsed_or_overflowed_output_gets_a_finite_score(y):
    score = np.empty(len(y), np.float32)
    assert np.isfinite(scores.entropy(single(y)[0], 0.1, score)) == np.isfinite(y).all()
    assert np.isfinite(score).all()


def test_the_score_of_a_gaussian_is_the_sample():
    y = single(simulate.source("gaussian", 100_000))[0]
    score = np.empty_like(y)
    scores.entropy(y, 0.3, score)
    assert np.mean((score - y) ** 2) < 0.01


def test_the_score_difference_is_the_gradient_of_mutual_information():
    """For Gaussians of correlation r, I = −log(1 − r²) / 2, so its slope towards the other signal is r."""
    a, b = single(simulate.source("gaussian", (100_000, 2)).T)
    assert np.mean(scores.score_difference(a, b, 0.5)[0] * b) == pytest.approx(0, abs=0.01)
    assert np.mean(scores.score_difference(0.6 * b + 0.8 * a, b, 0.2)[0] * b) == pytest.approx(0.6, abs=0.03)


@settings(deadline=None, derandomize=True, max_examples=25)
@given(st.integers(1, 40), st.integers(0, 39), st.integers(50, 5000))
def test_a_filter_is_a_circular_convolution_with_its_transpose(length, lead, frames):
    rng = np.random.default_rng(frames)
    stage = Filter(rng.normal(size=(1, length)), lead % length)
    x, z = single(rng.normal(size=frames)), single(rng.normal(size=frames))
    y = sum(tap * np.roll(x, k - stage.lead) for k, tap in enumerate(stage.taps))
    assert stage.apply(x) == pytest.approx(y, abs=1e-4)
    assert np.mean(stage.apply_transposed(z) * x) == pytest.approx(np.mean(z * y), abs=1e-4)
    assert np.sum(stage.correlate(z, x) * stage.weights) == pytest.approx(np.mean(z * y), abs=1e-4)


@pytest.mark.parametrize(
    ("e", "entropy"),
    [
        (simulate.wiener(UNIFORM), scores.entropy),
        (simulate.mixture(PAIR), scores.entropy),
        (np.tanh(signal.lfilter([0.3], [1, -0.9], PAIR, axis=0) @ [[1, 0.4], [0.7, 1]]), partial(tiles.entropy, 128)),
    ],
    ids=["wiener", "pnl", "sounds"],
)
def test_the_gradient_of_the_criterion_matches_finite_differences(e, entropy):
    criterion = newton.Criterion(*papers_start(e), entropy=entropy)
    gradient = criterion(criterion.start)[1]
    for direction in np.random.default_rng(1).normal(size=(5, len(gradient))):
        measured = slope(lambda point: criterion(point)[0], criterion.start, direction, 1e-3)
        assert gradient @ direction == pytest.approx(measured, rel=0.02, abs=2e-3)


def test_descent_finds_the_end_of_a_curved_valley():
    point, value = descend(
        lambda p: (optimize.rosen(p), optimize.rosen_der(p)), lambda g: g, np.zeros(4), 1e-12, 500, 1
    )
    assert point == pytest.approx(1, abs=1e-3)
    assert value == optimize.rosen(point)


def test_lpc_finds_the_inverse_of_an_all_pole_system():
    x = single(signal.lfilter([1], [1, -0.9, 0.4], simulate.source("uniform", 50_000)))
    assert taps.predictor(x).taps == pytest.approx([1, -0.9, 0.4], abs=0.01)


def test_a_reflected_zero_is_the_best_start_for_a_maximum_phase_system():
    x = single(signal.lfilter([0.5, 1], 1, UNIFORM))
    assert sdr(UNIFORM, taps.predictor(x).apply(x)[0], 32) < 5
    assert sdr(UNIFORM, taps.phases(x, 1)[0].apply(x)[0], 32) > 18


def test_a_noisy_inverse_of_a_short_system_is_cleaned():
    exact = signal.lfilter([1], [1, -0.8], np.eye(1, 30)[0])
    noisy = Filter((exact + 0.005 * np.random.default_rng(0).normal(size=30))[None])
    simple = taps.simplified(noisy, 0.005**2, taps.Reach(32, 64)).spanning(0, 29)
    assert sdr(exact, simple.taps) > sdr(exact, noisy.taps) + 10


def test_sfd_steps_improve_the_filter_and_the_curve():
    v = simulate.wiener(UNIFORM, curve=lambda v: v)
    batch, start = papers_start(np.tanh(3 * v))
    stepped = sfd.refine(batch, start)
    assert sdr(v, stepped.curves[0](batch.samples[0])) > sdr(v, start.curves[0](batch.samples[0])) + 3
    assert sdr(UNIFORM, stepped.stage.apply(single(v))[0]) > sdr(UNIFORM, start.stage.apply(single(v))[0]) + 1


def test_every_sfd_iterate_is_normalised_and_rises():
    batch, start = papers_start(simulate.wiener(UNIFORM))
    for fit in islice(sfd.iterates(batch, start, step=2.0), 20):
        x = fit.curves[0](batch.samples[0])
        assert (x.mean(), x.std(), fit.outputs(batch.samples).std()) == pytest.approx((0, 1, 1), abs=1e-3)
        assert (fit.curves[0].slopes > 0).all()


def test_dependence_shows_where_there_is_no_correlation():
    s = simulate.source("uniform", 8192)
    assert evidence.dependence(single(s)) == 0
    assert evidence.dependence(single(signal.lfilter([0.5, 1], [1, 0.5], s))) > 0.02
    assert evidence.dependence(single(PAIR.T)) == 0
    assert evidence.dependence(single((PAIR @ [[0.8, 0.6], [-0.6, 0.8]]).T)) > 0.02
