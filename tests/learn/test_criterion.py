"""The one criterion on every chain and source, against finite differences, and the solver that descends it."""

import numpy as np
import pytest
from scipy import optimize, signal
from subjects import SPEECH, UNIFORM, heard, model_of

from streambss import simulate
from streambss.learn.criterion import Criterion, Fit, likelihood_of
from streambss.learn.selection import Evaluation
from streambss.learn.solver import descend, solve
from streambss.models import taps
from streambss.models.curve import SoundCurve
from streambss.models.pnl import Mixture, SoundMixture
from streambss.models.wiener import Wiener
from streambss.score import sdr
from streambss.stages.coupling import Coupling
from streambss.stages.curves import Curves
from streambss.stages.matrix import Matrix
from streambss.stages.rails import Rails

NOISY = SPEECH[:40_000] + 0.002 * simulate.source("gaussian", 40_000)
BENT = np.tanh(4 * NOISY)
CASES = {
    "wiener": (Wiener, simulate.wiener(UNIFORM[:2048]), ()),
    "pnl": (Mixture, simulate.mixture(simulate.source("two-laplace", (2048, 2))), ()),
    "sounds": (SoundMixture, np.tanh(4 * np.c_[NOISY, NOISY[::-1]] @ [[1, 0.4], [0.7, 1]]), ()),
    "curve": (SoundCurve, BENT, ()),
    "clipped": (SoundCurve, BENT.clip(-0.6, 0.7), (Rails((-0.6, 0.7)),)),
    "coupled": (SoundCurve, BENT, (Coupling(1e-3),)),
}


def subject(name):
    """A model, a batch and a start that is some way from the identity."""
    kind, e, stages = CASES[name]
    model = model_of(kind, e[0].size, window=4096)
    _, batch = heard(model, e)
    maps = Curves(batch.gaussianizers)
    if kind is SoundCurve:
        ends = np.linspace(-1, 1, 99)
        return model, batch, Fit(model.identity.using(Curves((type(maps.curves[0])(ends, ends + ends**3),)), *stages))
    x = maps.apply(batch.samples)
    return (
        model,
        batch,
        Fit(model.identity.using(maps, taps.predictor(x, 8) if kind is Wiener else Matrix.whitening(x))),
    )


def settled(criterion, point):
    """For sound, the gradient is that of the cost at each segment's own best filter, which every call comes nearer."""
    return [criterion(point) for _ in range(40)][-1]


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_of_the_criterion_matches_finite_differences(name):
    model, batch, fit = subject(name)
    criterion = Criterion(batch, fit, model.source, likelihood_of(fit.chain, batch, model.source))
    gradient, step = settled(criterion, criterion.start)[1], 2e-3
    directions = np.random.default_rng(1).normal(size=(8, len(gradient)))
    directions[:, : criterion.local + bool(criterion.local)] *= 20  # an offset must cross cells to feel their slopes
    above, below = (
        [settled(criterion, criterion.start + way * each)[0] for each in directions] for way in (step, -step)
    )
    measured = np.subtract(above, below) / (2 * step)
    # A table's slope is a staircase, which the gradient by an offset takes as smooth.
    assert np.linalg.norm(directions @ gradient - measured) < (0.07 if criterion.local else 0.02) * np.linalg.norm(
        measured
    )


@pytest.mark.parametrize("name", ["wiener", "pnl", "curve", "clipped"])
def test_the_segments_gradients_add_up_to_the_whole(name):
    model, batch, fit = subject(name)
    criterion = Criterion(batch, fit, model.source, likelihood_of(fit.chain, batch, model.source))
    source = model.source.given(criterion.output)
    criterion = Criterion(batch, fit, source, likelihood_of(fit.chain, batch, source))
    criterion._priors = []
    whole = criterion(criterion.start)[1]
    assert np.linalg.norm(criterion.gradients(batch, source).sum(0) - whole) < 1e-3 * np.linalg.norm(whole)


@pytest.mark.parametrize("name", ["wiener", "pnl", "sounds", "curve"])
def test_the_criterion_ignores_the_scale_of_the_curves(name):
    model, batch, fit = subject(name)
    channels = len(batch.samples)
    scaled = fit.chain.using(fit.chain[Curves].scaled(np.full(channels, 20.0), np.zeros(channels)))
    assert (
        np.abs(Evaluation.of(scaled, batch, model.source).leads(Evaluation.of(fit.chain, batch, model.source))).max()
        < 1e-3
    )


def test_a_fixed_stage_stays_while_the_one_before_it_moves():
    model, batch, fit = subject("coupled")
    chain = solve(batch, fit, model.source, (Curves,), rounds=1).chain
    x = np.linspace(-0.8, 0.8, 50)
    assert sdr(fit.chain[Curves].curves[0](x), chain[Curves].curves[0](x)) > 45
    assert chain[Coupling].corner != 1e-3


def test_descent_finds_the_end_of_a_curved_valley():
    def cost(point):
        return optimize.rosen(point), optimize.rosen_der(point)

    point, value = descend(cost, np.zeros(4), *cost(np.zeros(4)), lambda gradient: gradient, 1.0, 1e-12, 500)
    assert point == pytest.approx(1, abs=1e-3)
    assert value == optimize.rosen(point)


def test_one_solver_serves_a_chain_that_no_model_has():
    """A curve and a matrix, with the first curve known."""
    s = simulate.source("uniform", (4096, 2))
    model = model_of(Mixture, 2)
    _, batch = heard(model, signal.lfilter([1], [1], s @ [[1, 0.4], [0.7, 1]]))
    start = Fit(model.identity.using(Matrix.whitening(batch.samples.astype(np.float32))))
    assert sdr(s, solve(batch, start, model.source, (Curves,)).chain.apply(batch).T) > 35
