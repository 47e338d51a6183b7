"""The selection test: what it chooses, and that it does so on segments that the fit has not seen."""

import numpy as np
import pytest
from subjects import RATE, SPEECH, UNIFORM, heard, model_of

from streambss import simulate
from streambss.learn.selection import Evaluation, beats, cross_validation, select
from streambss.models.curve import SoundCurve
from streambss.models.wiener import Wiener


def fitted(kind, e):
    model = model_of(kind)
    excerpts, batch = heard(model, e)
    fit, _ = model.fit(batch, None, excerpts, True)
    return model, model.hypotheses(batch, fit, excerpts), batch, fit


@pytest.mark.parametrize(
    ("e", "chosen"),
    [
        (SPEECH, 0),
        (simulate.saturate(SPEECH), 1),
        (simulate.saturate(SPEECH, 12, lambda x: np.where(x > 0, np.tanh(x), 3 * np.tanh(x / 3))), 2),
    ],
    ids=["straight", "symmetric", "lopsided"],
)
def test_sound_gets_the_simplest_curve_that_explains_it(e, chosen):
    index, chain = select(*fitted(SoundCurve, e), proven=0)
    assert (index, chain.is_identity) == (chosen, chosen == 0)


@pytest.mark.parametrize(("curve", "chosen"), [(lambda v: v, 1), (np.tanh, 2)], ids=["straight", "bent"])
def test_a_filter_gets_a_curve_only_if_there_is_one(curve, chosen):
    assert select(*fitted(Wiener, simulate.wiener(UNIFORM[:4096], curve=curve)), proven=0)[0] == chosen


def test_a_curve_that_suits_only_one_half_loses_when_held_out():
    model, loud = model_of(SoundCurve), SPEECH[20_000:][: 48 * 272]
    excerpts, batch = heard(model, np.r_[simulate.saturate(loud), simulate.saturate(loud, 12, np.sinh)])
    fit, _ = model.fit(batch, None, excerpts, True)
    hypotheses = [each._replace(floor=0) for each in model.hypotheses(batch, fit, excerpts)]
    own = [Evaluation.of(hypotheses[index].restrict(batch, fit), batch, model.source) for index in (0, 2)]
    held_out = cross_validation(model, hypotheses, batch, fit)
    assert own[1].evidence(own[0]) > 0 > held_out(2).evidence(held_out(0))
    assert select(model, hypotheses, batch, fit, 0)[1].is_identity


def test_one_steady_note_is_too_little_to_believe_a_curve_on():
    model, tone = model_of(SoundCurve), np.sin(np.arange(5 * RATE) * 0.7)
    assert heard(model, np.tanh(3 * tone))[0].scarcity() > 1e4
    assert heard(model, SPEECH)[0].scarcity() < 2


@pytest.mark.parametrize(("kind", "e"), [(SoundCurve, simulate.saturate(SPEECH)), (Wiener, simulate.wiener(UNIFORM))])
def test_no_chain_beats_itself_and_a_fit_beats_the_identity(kind, e):
    model, _, batch, fit = fitted(kind, e)
    assert not beats(fit.chain, fit.chain, batch, model.source, 0)
    assert not beats(model.identity, fit.chain, batch, model.source, 0)
    assert beats(fit.chain, model.identity, batch, model.source, 0.01)
