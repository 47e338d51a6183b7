"""The papers' rule: its steps, and that it takes them for as long as a stream runs."""

from itertools import islice

import numpy as np
import pytest
from subjects import RATE, heard, model_of

import streambss
from streambss import simulate
from streambss.learn import sfd
from streambss.learn.criterion import Fit
from streambss.models import taps
from streambss.models.wiener import Wiener
from streambss.score import sdr
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.filter import Filter

V = simulate.wiener(simulate.source("uniform", 2048), curve=lambda v: v)


def papers_start(v):
    _, batch = heard(model_of(Wiener), np.tanh(3 * v))
    maps = Curves(batch.gaussianizers)
    return batch, Fit(Chain((maps, taps.predictor(maps.apply(batch.samples), 8))))


@pytest.fixture
def start():
    return papers_start(V)


def test_sfd_steps_improve_the_filter_and_the_curve():
    gains = []
    for s in (simulate.source("uniform", 2048, seed) for seed in range(8)):
        v = simulate.wiener(s, curve=lambda v: v)
        batch, fit = papers_start(v)
        before, after = (
            (sdr(v, chain[Curves].apply(batch.samples)[0]), sdr(s, chain[Filter].apply(v[None].astype("f4"))[0]))
            for chain in (fit.chain, sfd.refine(batch, fit).chain)
        )
        gains.append(np.subtract(after, before))
    assert (np.mean(gains, 0) > [10, 0.5]).all()


def test_every_sfd_iterate_is_normalised_and_rises(start):
    batch, fit = start
    for (table,), weights in islice(sfd.iterates(*start, step=2.0), 20):
        x = streambss.Curve(batch.gaussianizers[0].knots, table)(batch.samples).astype(np.float32)
        assert (x.mean(), x.std(), fit.chain[Filter].weighted(weights).apply(x).std()) == pytest.approx(
            (0, 1, 1), abs=1e-3
        )
        assert (np.diff(table) > 0).all()


def test_the_running_map_follows_a_new_curve_with_no_step_at_all(start):
    fit = sfd.refine(*start)
    _, other = heard(model_of(Wiener), np.exp(V))
    assert sdr(V, sfd.refine(other, fit, step=1e-9).chain[Curves].apply(other.samples)[0]) > 22


def test_every_hop_of_a_long_steady_stream_moves_the_inverse():
    inverter = streambss.Inverter("wiener", rate=RATE, update="sfd")
    inverter.process(simulate.wiener(simulate.source("uniform", 600_000)))
    late = [step for step in inverter.history if step.frame > 300_000]
    assert np.diff([step.frame for step in late]).max() <= 3 * RATE
    assert all(step.change_db is not None for step in late)
