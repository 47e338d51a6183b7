"""The starts, shapes and tests of assumptions from which the models are made."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from streambss import Curve, recordings, simulate
from streambss.models import assumptions, shapes, taps
from streambss.score import sdr
from streambss.stages.filter import Filter
from streambss.stages.matrix import Matrix

UNIFORM = simulate.source("uniform", 2048)
PAIR = simulate.source("two-laplace", (2048, 2))
GRID = np.linspace(-0.99, 0.99, 201)


def single(x):
    return np.ascontiguousarray(np.atleast_2d(x), np.float32)


@settings(deadline=None, derandomize=True, max_examples=25)
@given(st.integers(1, 40), st.integers(0, 39), st.integers(50, 5000))
def test_a_filter_is_a_circular_convolution_with_its_transpose(length, lead, frames):
    rng = np.random.default_rng(frames)
    stage = Filter(rng.normal(size=(1, length)), lead % length)
    x, z = single(rng.normal(size=frames)), single(rng.normal(size=frames))
    y = sum(tap * np.roll(x, k - stage.lead) for k, tap in enumerate(stage.taps))
    assert stage.apply(x) == pytest.approx(y, abs=1e-4)
    assert np.mean(stage.transposed().apply(z) * x) == pytest.approx(np.mean(z * y), abs=1e-4)
    assert np.sum(stage.correlate(z, x) * stage.weights) == pytest.approx(np.mean(z * y), abs=1e-4)


def test_a_stage_takes_the_sign_and_the_delay_or_order_of_a_reference():
    x, late = single(UNIFORM), Filter(np.array([[0.1, 0, -1, 0.2]]))
    aligned = late.aligned(late.apply(x), x, ahead=8)
    assert (aligned.lead, aligned.taps[2]) == (2, 1)
    assert late.aligned(late.apply(x), x, ahead=1).lead <= 1
    x, swapped = single(PAIR.T), Matrix(np.array([[0.1, -1], [1, 0.2]]))
    np.testing.assert_array_equal(swapped.aligned(swapped.apply(x), x, 0).weights, [[1, 0.2], [-0.1, 1]])


def test_lpc_finds_the_inverse_of_an_all_pole_system():
    x = single(signal.lfilter([1], [1, -0.9, 0.4], simulate.source("uniform", 50_000)))
    assert taps.predictor(x).taps == pytest.approx([1, -0.9, 0.4], abs=0.01)


def test_a_reflected_zero_is_the_best_start_for_a_maximum_phase_system():
    x = single(signal.lfilter([0.5, 1], 1, UNIFORM))
    assert sdr(UNIFORM, taps.predictor(x).apply(x)[0], 32) < 5
    assert sdr(UNIFORM, taps.phases(x)[0].apply(x)[0], 32) > 18


def test_a_noisy_inverse_of_a_short_system_is_cleaned():
    exact = signal.lfilter([1], [1, -0.8], np.eye(1, 30)[0])
    noisy = Filter((exact + 0.005 * np.random.default_rng(0).normal(size=30))[None])
    simple = taps.simplified(noisy, 0.005**2, taps.Reach(32, 64)).spanning(0, 29)
    assert sdr(exact, simple.taps) > sdr(exact, noisy.taps) + 10


def test_dependence_shows_where_there_is_no_correlation():
    s = simulate.source("uniform", 8192)
    assert assumptions.dependence(single(s)) == 0
    assert assumptions.dependence(single(signal.lfilter([0.5, 1], [1, 0.5], s))) > 0.02
    assert assumptions.dependence(single(PAIR.T)) == 0
    assert assumptions.dependence(single((PAIR @ [[0.8, 0.6], [-0.6, 0.8]]).T)) > 0.02


def test_one_gaussian_among_other_sources_can_be_told_but_not_two():
    gaussian = simulate.source("gaussian", (2048, 2)).T
    assert assumptions.looks_gaussian(single(gaussian[0]))
    assert not assumptions.looks_gaussian(single([gaussian[0], UNIFORM]))
    assert assumptions.looks_gaussian(single([*gaussian, UNIFORM]))


def test_the_loudness_of_speech_moves_and_that_of_independent_samples_does_not():
    assert assumptions.loudness_moves(single(recordings.load("speech")[0])[0])
    assert not assumptions.loudness_moves(single(simulate.source("laplace", 20_000))[0])


def test_a_lost_source_makes_the_channels_singular():
    assert not assumptions.is_singular(single(PAIR.T))
    assert assumptions.is_singular(single([*PAIR.T, PAIR @ [1, -2]]))


@pytest.mark.parametrize("centre", [0.0, 0.08])
def test_a_symmetric_curve_loses_its_even_part_wherever_the_source_rests(centre):
    fitted, samples = Curve(GRID, np.arctanh(GRID) + 0.03 * GRID**2), np.tanh(np.sort(UNIFORM))[::8]
    assert sdr(np.arctanh(GRID), fitted(GRID)) < 40
    assert sdr(np.arctanh(GRID), shapes.symmetric(fitted, samples, centre, 0.01)(GRID)) > 60


def test_an_end_that_soars_is_tamed_and_a_natural_one_is_left():
    ordered = np.sort(np.tanh(0.6 * simulate.source("gaussian", 20_000)))
    knots = np.linspace(ordered[0], ordered[-1], 201)
    natural = Curve(knots, np.arctanh(knots))
    soaring = Curve(knots, natural.values + 1000 * np.maximum(knots - ordered[-4], 0))
    assert sdr(natural.values, shapes.tamed(natural, ordered).values) > 60
    assert np.ptp(shapes.tamed(soaring, ordered).values) < 1.5 * np.ptp(natural.values)


def test_an_anchored_curve_leaves_small_signals_as_they_are():
    curve = shapes.anchored(Curve(GRID, 7 * np.arctanh(GRID) - 3), 0.1 + UNIFORM / 20, 0.1)
    assert curve([0.095, 0.1, 0.105]) == pytest.approx([0.095, 0.1, 0.105], abs=1e-4)
