"""The derivatives of the `curve` model's cost, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from streambss import recordings, simulate
from streambss.numerics.sound.derivatives import COUPLING, OFFSET
from streambss.numerics.sound.frames import Cutter
from streambss.numerics.sound.likelihood import Recorder, examine
from streambss.numerics.sound.shape import COEFFICIENTS, SEGMENTS, Shape

STRIDE = 0.005  # the table's slope is a staircase, so a difference in the input must span one whole step of it


@pytest.fixture(params=[(-np.inf, np.inf), (-0.6, 0.7)], ids=["unclipped", "clipped"])
def point(request):
    speech, rate = recordings.load("speech")
    e = simulate.saturate(speech, bits=None)
    frames, recorder = Cutter(rate).cut(e, len(e), 24), Recorder(request.param, coupling=1e-3)
    frames["sums"] = np.sign(frames["sums"] - frames["sums"].mean(1, keepdims=True))
    shape = Shape(np.linspace(-1.26, 1.26, SEGMENTS + 1), np.linspace(-1, 1.3, COEFFICIENTS) ** 2, quantum=0)
    for _ in range(60):  # the gradient is that of the cost at each frame's own best filter
        results = examine(frames, shape, recorder)
    return frames, shape, recorder, results


def costs(frames, shape, recorder):
    return examine(frames.copy(), shape, recorder)["cost"]


def cost(frames, shape, recorder):
    return costs(frames, shape, recorder).sum()


def assert_near(gradient, differences):
    assert np.linalg.norm(gradient - differences) < 0.05 * np.linalg.norm(gradient)


def test_the_gradient_by_the_curve(point):
    frames, shape, recorder, results = point
    differences = [
        cost(frames, replace(shape, coefficients=shape.coefficients + step), recorder)
        - cost(frames, replace(shape, coefficients=shape.coefficients - step), recorder)
        for step in 1e-5 * np.eye(COEFFICIENTS)
    ]
    gradient = results["gradient"].sum(0)[:COEFFICIENTS]
    np.testing.assert_allclose(gradient, np.array(differences) / 2e-5, atol=0.005 * np.abs(gradient).max())


def test_the_gradient_by_the_coupling(point):
    frames, shape, recorder, results = point
    above, below = (costs(frames, shape, replace(recorder, coupling=1e-3 + step)) for step in (STRIDE, -STRIDE))
    assert_near(results["gradient"][:, COUPLING], (above - below) / (2 * STRIDE))


def test_the_gradient_by_the_offsets(point):
    frames, shape, recorder, results = point
    frames["offset"] = STRIDE
    above = costs(frames, shape, recorder)
    frames["offset"] = -STRIDE
    assert_near(results["gradient"][:, OFFSET], (above - costs(frames, shape, recorder)) / (2 * STRIDE))


def test_the_cost_ignores_the_scale_of_the_curve(point):
    frames, shape, recorder, _ = point
    scaled = replace(shape, coefficients=shape.coefficients + 3)
    assert cost(frames, scaled, recorder) == pytest.approx(cost(frames, shape, recorder), abs=1e-4)
