"""The table that finds a sample's cell, and the spline's derivatives, which touch only three coefficients a cell."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streambss import simulate
from streambss.numerics.cells import Cells
from streambss.numerics.curve import MAX_KNOTS, Curve
from streambss.numerics.histogram import gaussianizer
from streambss.sources.sound import STIFFNESS
from streambss.stages.spline import CONCAVITY, Spline, basis


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(0, 999), st.integers(2, MAX_KNOTS), st.sampled_from([0.1, 3, 8]), st.sampled_from([0, 1e6]))
def test_a_sample_is_placed_in_its_cell_however_the_knots_crowd(seed, count, crowding, offset):
    rng = np.random.default_rng(seed)
    knots = np.unique(offset + np.exp(crowding * rng.normal(size=count)).cumsum())
    x = np.concatenate([knots, np.nextafter(knots, -np.inf), rng.uniform(knots[0] - 1, knots[-1] + 1, 500)])
    x = np.append(x, [-np.inf, np.inf])
    if len(knots) > 1:
        np.testing.assert_array_equal(Cells(x, Curve(knots, knots)).index, np.searchsorted(knots[1:-1], x, "right"))


def test_the_splines_add_up_to_one_and_follow_a_line():
    places = np.linspace(0, 1, 101)
    np.testing.assert_allclose(basis(places, 12)[0].sum(1), 1)
    np.testing.assert_allclose(basis(places, 12)[0] @ np.arange(12), 10 * places + 0.5)


@pytest.mark.parametrize("count", [0, 2])
def test_the_tangents_match_finite_differences(count):
    x, rng = np.tanh(simulate.source("gaussian", 1200)), np.random.default_rng(1)
    weights, earlier = (rng.random(1200) < 0.8).astype(np.float32), rng.normal(size=(1200, count)).astype(np.float32)
    grid = gaussianizer(x)
    spline = Spline(grid, cells := Cells(x, grid), weights, STIFFNESS)
    spline.move(start := spline.coefficients)
    moves, curvature = spline.tangents(earlier, 3)
    slopes, bends = spline._derivatives()[:, cells.index, None]

    def at(coefficients):
        spline.move(coefficients)
        return np.array([spline.curve(x), np.log(spline.curve.slopes)[cells.index]])

    values, tilts = np.stack([(at(start + step) - at(start - step)) / 2e-4 for step in 1e-4 * np.eye(len(start))], 2)
    np.testing.assert_allclose(moves, np.c_[slopes * earlier, values], rtol=1e-4, atol=1e-5)
    for piece, used, found in zip(
        np.split(np.c_[bends * earlier, tilts], 3), np.split(weights > 0, 3), curvature, strict=True
    ):
        np.testing.assert_allclose(
            found, CONCAVITY * used.sum() * np.cov(piece[used].T, bias=True), rtol=1e-4, atol=1e-4
        )
