"""Entropies and scores against their known values."""

import numpy as np
import pytest

from streambss import simulate
from streambss.numerics.density import entropy, negentropy, score_difference

UNIFORM = simulate.source("uniform", 2048)


def drawn(kind, shape=100_000):
    return np.ascontiguousarray(simulate.source(kind, shape).T, np.float32)


@pytest.mark.parametrize(
    ("kind", "exact"),
    [("gaussian", np.log(2 * np.pi * np.e) / 2), ("laplace", 1 + np.log(2) / 2), ("uniform", np.log(12) / 2)],
)
def test_entropy_is_close_to_the_known_value(kind, exact):
    y = drawn(kind)
    assert entropy(y, 0.03, np.empty_like(y)) == pytest.approx(exact, abs=0.015)


def test_negentropy_is_zero_only_for_a_gaussian():
    assert negentropy(3 * drawn("gaussian")) == pytest.approx(0, abs=0.005)
    assert min(negentropy(drawn("laplace")), negentropy(drawn("uniform"))) > 0.05


@pytest.mark.parametrize(
    "y", [np.full(500, 3e5), 1e9 + UNIFORM, np.append(UNIFORM, np.inf), np.append(UNIFORM, np.nan)]
)
def test_a_collapsed_or_overflowed_output_gets_a_finite_score(y):
    score = np.empty(len(y), np.float32)
    assert np.isfinite(entropy(y.astype(np.float32), 0.1, score)) == np.isfinite(y).all()
    assert np.isfinite(score).all()


def test_the_score_of_a_gaussian_is_the_sample():
    y = drawn("gaussian")
    score = np.empty_like(y)
    entropy(y, 0.3, score)
    assert np.mean((score - y) ** 2) < 0.01


def test_the_score_difference_is_the_gradient_of_mutual_information():
    """For Gaussians of correlation r, I = −log(1 − r²) / 2, so its slope towards the other signal is r."""
    a, b = drawn("gaussian", (100_000, 2))
    assert np.mean(score_difference(a, b, 0.5)[0] * b) == pytest.approx(0, abs=0.01)
    assert np.mean(score_difference(0.6 * b + 0.8 * a, b, 0.2)[0] * b) == pytest.approx(0.6, abs=0.03)
