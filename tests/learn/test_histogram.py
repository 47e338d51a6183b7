from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streambss import SettingError, SignalError, simulate
from streambss.gaussianizer import Gaussianizer
from streambss.numerics.histogram import Histogram
from streambss.score import sdr

GAUSSIAN = simulate.source("gaussian", 40_000)


def learned(*parts, memory=1e9):
    histogram = Histogram(memory)
    for part in parts:
        histogram.add(part)
    return histogram


@pytest.mark.parametrize(
    "curve", [lambda v: np.tanh(3 * v), np.exp, lambda v: 5 + 1e-6 * v**3, lambda v: 1e30 * np.arcsinh(v)]
)
def test_the_map_undoes_any_curve_on_a_gaussian(curve):
    e = curve(GAUSSIAN)
    assert sdr(GAUSSIAN, learned(*np.split(e, 20)).gaussianizer()(e)) > 38


def test_old_samples_are_forgotten():
    histogram = learned(100 + GAUSSIAN, *np.split(GAUSSIAN, 40), memory=2000)
    assert histogram.gaussianizer()([-2, 0, 2]) == pytest.approx([-2, 0, 2], abs=0.15)
    assert histogram.edges[-1] < 10


def test_a_tie_goes_to_the_gaussian_mean_of_its_ranks():
    curve = learned(*np.split(np.sign(GAUSSIAN), 8)).gaussianizer()
    assert curve([-1, 1]) == pytest.approx([-np.sqrt(2 / np.pi), np.sqrt(2 / np.pi)], abs=0.02)


def test_a_constant_goes_to_zero():
    assert learned(np.full(100, 0.5)).gaussianizer()(0.5) == 0


@settings(deadline=None, derandomize=True)
@given(st.lists(arrays(float, st.integers(1, 40), elements=st.floats(-1e6, 1e6, width=32)), min_size=1, max_size=4))
def test_edges_rise_and_stay_among_the_samples(parts):
    histogram, samples = learned(*parts, memory=50), np.concatenate(parts)
    curve = histogram.gaussianizer()
    assert samples.min() - 1e-6 <= histogram.edges[0] <= histogram.edges[-1] <= samples.max() + 1e-6
    assert (np.diff(curve.knots) > 0).all()
    assert (np.diff(curve.values) >= 0).all()


def test_the_gaussianizer_makes_a_stream_gaussian():
    out = Gaussianizer().process(simulate.source("exponential", 40_000))[20_000:]
    shares = [0.01, 0.25, 0.5, 0.75, 0.99]
    assert np.quantile(out, shares) == pytest.approx([NormalDist().inv_cdf(p) for p in shares], abs=0.08)


@settings(deadline=None, derandomize=True, max_examples=20)
@given(st.lists(st.integers(0, 3000), max_size=8))
def test_the_gaussianizer_does_not_depend_on_the_blocks(cuts):
    e, block = np.tanh(3 * GAUSSIAN[:3000]), Gaussianizer(1024)
    pieces = [block.process(part) for part in np.split(e, sorted(cuts))]
    assert np.array_equal(np.concatenate(pieces), Gaussianizer(1024).process(e))


def test_the_gaussianizer_learns_nothing_from_faults():
    e = GAUSSIAN.copy()
    e[100:300], e[400] = np.nan, np.inf
    assert sdr(GAUSSIAN[20_000:], Gaussianizer().process(e)[20_000:]) > 30


def test_the_gaussianizer_refuses_what_it_cannot_map():
    with pytest.raises(SignalError, match="complex"):
        Gaussianizer().process(np.zeros(4, complex))
    with pytest.raises(SettingError, match="memory"):
        Gaussianizer(0)
