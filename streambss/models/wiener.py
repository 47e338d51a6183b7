"""`wiener`: independent samples passed a filter and then a curve. The inverse is a curve and then a filter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streambss.learn import sfd
from streambss.learn.criterion import Fit
from streambss.learn.excerpts import Excerpts
from streambss.learn.model import Diagnosis
from streambss.learn.solver import solve
from streambss.models import taps
from streambss.models.alphabets import likeliest
from streambss.models.assumptions import beats, loudness_moves
from streambss.models.independence import NEGLIGIBLE, PROBE, IndependenceModel
from streambss.models.link import spacings
from streambss.models.radio import run_of
from streambss.models.symbols import FADE, Symbols, look_ahead, search
from streambss.numerics import Signal
from streambss.numerics.batch import Batch
from streambss.path.layout import Layout
from streambss.settings import Settings
from streambss.sources.independent import FAINT
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.filter import Filter

INVISIBLE = 0.042  # with a smaller visible share, the estimator's bias outweighs all that shows of the curve
SHARP = 3.0  # an output with less information may still be a sum of two samples, however independent it seems
# What linear prediction leaves of the power of tones, and of what may be music until a longer look tells.
TONAL, COLOURED = 0.003, 0.1
FLATTEST = 1.77  # the kurtosis of a uniform density is 1.8, and only clusters at the ends make it less
BETTER = 0.9  # of the EVM that independence leaves: deciding on symbols must leave less

_SOUND = Diagnosis(
    "unidentifiable",
    "this is like speech or music, and wiener whitens its source, so it passes unchanged: use the curve model",
    lasting=False,
)
_OVERSAMPLED = Diagnosis(
    "unidentifiable",
    "there seem to be several samples a symbol, but no filter shows an alphabet; for sound, use the curve model",
    lasting=False,
)
_PULSE = Diagnosis("unidentifiable", "this beats like a pulse, and no filter makes its samples independent", False)


class Wiener(IndependenceModel):
    faint, _alphabet = FAINT, ""
    unproven = Diagnosis("unidentifiable", "the filter does too little for a curve to show, or the source is Gaussian")
    settled = Diagnosis("settled", "a curve and a filter make the samples independent")
    independent = Diagnosis(
        "clean", "the samples are independent already: there is no filter to undo, and without one no curve shows"
    )
    gaussian = Diagnosis(
        "unidentifiable", "the source looks Gaussian, which hides the filter's phase; for sound, use the curve model"
    )

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        settings.allow("update", "step", "start", "taps", "samples_per_symbol")
        return Layout((Curves, Filter), 1, cls.source_for(settings, 1).memory, FADE, ahead=look_ahead(settings))

    def fit(self, batch: Batch, before: Fit | None, excerpts: Excerpts, final: bool) -> tuple[Fit, Diagnosis | None]:
        """Symbols have a model of their own, if that does better on them."""
        settings = self.settings
        if not settings.samples_per_symbol and (self._by_sfd or settings.taps):
            return super().fit(batch, before, excerpts, final)
        (x, start), seen = run_of(batch), before.frames if before else 0
        spacing = settings.samples_per_symbol or (max(spacings(x)) if seen < PROBE else 1)  # a clock shows early
        if spacing > 1:
            return Fit(self.identity), _SYMBOLS if search(x, start, settings) else _OVERSAMPLED
        fit, diagnosis = super().fit(batch, before, excerpts, final)
        if diagnosis is self.independent or (seen >= self.source.firm and not diagnosis):
            return fit, diagnosis
        # What is dependent still, or has clusters, may do better as symbols.
        y = (self.identity if diagnosis else fit.chain).apply(batch.latest(PROBE))[0]
        y /= y.std(dtype=float) + 1e-300
        independent = not diagnosis and self._dependence(fit, batch.latest(PROBE)) <= NEGLIGIBLE
        if independent and np.mean(np.square(np.square(y))) >= FLATTEST * y.var() ** 2:
            return fit, None
        own = likeliest(y)[0]
        evm = own.evm(y) if own.is_in(y) else np.inf
        self._alphabet = f"; they are {own.name}, with an EVM of {evm:.1%}" * (evm < np.inf and not diagnosis)
        found = search(x, start, settings)
        return fit, _SYMBOLS if found and found.evm < BETTER * evm else diagnosis

    def describe(self, chain: Chain, diagnosis: Diagnosis) -> Diagnosis:
        return diagnosis._replace(reason=diagnosis.reason + self._alphabet)

    def whitening(self, x: Signal) -> Filter:
        return taps.predictor(x)

    def starts(self, x: Signal) -> Iterator[Filter]:
        if self._by_sfd:
            yield taps.predictor(x, sfd.ORDER if self.settings.taps is None else self.settings.taps - 1)
        else:
            yield from map(self._reach(x.shape[1]).start, [*taps.phases(x[:, -PROBE:]), Filter.identity()])

    def obstacle(self, batch: Batch, fit: Fit, x: Signal, y: Signal) -> Diagnosis | None:
        least = TONAL if batch.frames >= PROBE else COLOURED
        if loudness_moves(y[0]) or (not fit.frames and y.var() < least):
            return _SOUND
        if fit.frames and beats(y[0]):
            return _PULSE
        return self.unproven if fit.visible < INVISIBLE else None

    def may_be_local(self, fit: Fit) -> bool:
        return fit.information < SHARP or super().may_be_local(fit)

    def converge(self, batch: Batch, fit: Fit) -> Fit:
        """The data choose the filter's length between the rounds."""
        reach = self._reach(batch.frames)

        def resized(fit: Fit) -> Fit:
            x = fit.chain[Curves].apply(batch.samples)
            stage = fit.chain[Filter]
            if fit.frames <= PROBE:
                stage = stage.aligned(stage.apply(x), x, reach.ahead)
            return replace(fit, chain=fit.chain.using(taps.resized(stage, x, fit.information, reach)))

        fit = solve(batch, fit, self.source, resized=resized)
        return replace(fit, chain=fit.chain.using(taps.simplified(fit.chain[Filter], fit.noise, reach)))

    def finish(self, chain: Chain, playing: Chain, settled: bool, batch: Batch, survey: Batch) -> Chain:
        if self.settings.taps and not (stage := chain[Filter]).is_identity:
            chain = chain.using(stage.spanning(stage.lead, self.settings.taps - 1 - stage.lead))
        return super().finish(chain, playing, settled, batch, survey)

    def _reach(self, frames: int) -> taps.Reach:
        return taps.Reach.of(frames, look_ahead(self.settings), self.settings.taps)


class _RealSymbols(Symbols):
    otherwise = Wiener


_SYMBOLS = Diagnosis("learning", "the source has an alphabet", successor=_RealSymbols)
