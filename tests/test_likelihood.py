"""The derivatives of the `curve` model's cost, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from streambss import recordings, simulate
from streambss.numerics.sound.derivatives import COUPLING, OFFSET
from streambss.numerics.sound.frames import ORDER, Cutter
from streambss.numerics.sound.likelihood import Recorder, examine
from streambss.numerics.sound.shape import COEFFICIENTS, SEGMENTS, Shape

STEP = 1e-8


@pytest.fixture(params=[(-np.inf, np.inf), (-0.8, 0.85)], ids=["unclipped", "clipped"])
def point(request):
    speech, rate = recordings.load("speech")
    e = simulate.saturate(speech, bits=None)
    frames, recorder = Cutter(rate).cut(e, len(e), 24), Recorder(request.param, coupling=1e-5)
    shape = Shape(np.linspace(-1, 1, SEGMENTS + 1), np.linspace(-1, 1.3, COEFFICIENTS) ** 2, quantum=0)
    for _ in range(200):  # the gradient is that of the cost at each frame's own best filter
        examine(frames, shape, recorder)
    return frames, shape, recorder


def costs(frames, shape, recorder):
    return examine(frames.copy(), shape, recorder)["cost"]


def assert_near(gradient, differences):
    assert np.linalg.norm(gradient - differences) < 0.01 * np.linalg.norm(gradient)


def test_the_gradient_by_the_curve(point):
    frames, shape, recorder = point
    differences = [
        costs(frames, replace(shape, coefficients=shape.coefficients + step), recorder)
        - costs(frames, replace(shape, coefficients=shape.coefficients - step), recorder)
        for step in 1e-5 * np.eye(COEFFICIENTS)
    ]
    assert_near(examine(*point)["gradient"][:, :COEFFICIENTS], np.transpose(differences) / 2e-5)


def test_the_gradient_of_the_residual_by_the_coupling_and_the_offsets(point, monkeypatch):
    """The table's slope is a staircase, so a small step does not see its term. The next test does."""
    monkeypatch.setattr(Shape, "bends", np.zeros(SEGMENTS))
    frames, shape, recorder = point
    gradient = examine(frames.copy(), shape, recorder)["gradient"]
    above, below = (replace(recorder, coupling=recorder.coupling + step) for step in (STEP / 100, -STEP / 100))
    assert_near(gradient[:, COUPLING], (costs(frames, shape, above) - costs(frames, shape, below)) / (STEP / 50))
    above, below = frames.copy(), frames.copy()
    above["offset"], below["offset"] = STEP, -STEP
    assert_near(gradient[:, OFFSET], (costs(above, shape, recorder) - costs(below, shape, recorder)) / (2 * STEP))


def test_the_gradient_of_the_log_slope_by_the_coupling_and_the_offsets(point, monkeypatch):
    frames, shape, _ = point
    recorder, middles = Recorder(coupling=1e-5), (shape.knots[1:] + shape.knots[:-1]) / 2
    whole = examine(frames.copy(), shape, recorder)["gradient"]
    monkeypatch.setattr(Shape, "bends", np.zeros(SEGMENTS))
    gradient = whole - examine(frames.copy(), shape, recorder)["gradient"]
    inputs = recorder.undone(frames)
    for column, move in ((OFFSET, 1), (COUPLING, frames["sums"])):
        above, below = (np.interp(inputs + step * move, middles, shape.log_slopes) for step in (STEP, -STEP))
        assert_near(gradient[:, column], -(above - below)[:, ORDER:].sum(1) / (2 * STEP))


def test_the_cost_ignores_the_scale_of_the_curve(point):
    frames, shape, recorder = point
    scaled = replace(shape, coefficients=shape.coefficients + 3)
    np.testing.assert_allclose(costs(frames, scaled, recorder), costs(*point), atol=1e-4)
