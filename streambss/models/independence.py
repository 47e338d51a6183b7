"""What `wiener` and `pnl` share: curves, then a linear stage, fitted so that the output's samples are independent."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streambss.errors import SettingError
from streambss.learn import sfd
from streambss.learn.criterion import Fit
from streambss.learn.excerpts import Excerpts
from streambss.learn.model import Diagnosis, Hypothesis, Model
from streambss.learn.solver import solve
from streambss.models import shapes
from streambss.models.assumptions import LEAST_NEGENTROPY, dependence, looks_gaussian
from streambss.numerics import Signal
from streambss.numerics.batch import Batch
from streambss.numerics.likeness import likeness
from streambss.path.layout import Layout
from streambss.settings import Settings
from streambss.sources.independent import Independent
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.linear import Linear

LEVEL = 1 / 16  # the outputs' RMS: 24 dB under full scale is room for the crest of almost any source
PROBE = 8192  # frames that a test of the assumptions looks at
START_WIDENING = 1.3  # of the tails of a start: less than is natural, since a fit widens an end but seldom narrows it
GROWTH = 4  # the most by which a batch grows from one fit to the next: small fits are cheap, and start the large ones
NEGLIGIBLE = 0.002  # dependence that noise or a cut filter leaves, and no other start would remove
TIED = 0.4  # with this share of the samples at one value, the signal was nowhere near Gaussian
STRAIGHT = 400  # times the noise of one parameter: a curve that bends more is not worth testing against a line

MISFIT = Diagnosis("unidentifiable", "no inverse of this model makes the samples independent", lasting=False)


class IndependenceModel(Model):
    settled: ClassVar[Diagnosis]
    independent: ClassVar[Diagnosis]
    gaussian: ClassVar[Diagnosis]
    unproven: ClassVar[Diagnosis]
    """If a fit gains no more, held out, than one to Gaussian sources would."""
    faint: ClassVar[float]
    """The visible share of a curve's errors, below which the linear stage does too little to rule much out."""

    def __init__(self, settings: Settings, layout: Layout, start: Chain) -> None:
        super().__init__(settings, layout, start)
        self.source, self._by_sfd = self.source_for(settings, layout.group), settings.update == "sfd"
        self._searched = 0  # the frames on which every start was last tried
        self._left: tuple[Chain | None, float] = None, 0.0

    @staticmethod
    def source_for(settings: Settings, channels: int) -> Independent:
        if settings.step is not None and settings.update != "sfd":
            raise SettingError('step applies only to update="sfd": the newton rule finds its own')
        return Independent.at(settings.rate, channels, settings.window)

    @abstractmethod
    def whitening(self, x: Signal) -> Linear:
        """The stage that decorrelates `x`: the papers' start."""

    @abstractmethod
    def starts(self, x: Signal) -> Iterator[Linear]:
        """Stages to descend from, the likeliest first."""

    @abstractmethod
    def obstacle(self, batch: Batch, fit: Fit, x: Signal, y: Signal) -> Diagnosis | None:
        """Which assumption fails, as the outputs of a fit's or a start's curves, `x`, and its own, `y`, show."""

    def may_be_local(self, fit: Fit) -> bool:
        """Whether a fit may be a local minimum although its outputs seem independent."""
        return fit.visible < self.faint

    def converge(self, batch: Batch, fit: Fit) -> Fit:
        return solve(batch, fit, self.source)

    def fit(self, batch: Batch, before: Fit | None, excerpts: Excerpts, final: bool) -> tuple[Fit, Diagnosis | None]:
        probe = batch.latest(PROBE)
        if not before:
            maps = Curves(batch.gaussianizers)
            x = maps.apply(probe.samples)
            start = Fit(self.identity.using(maps, self.whitening(x)))
            if diagnosis := self._examine(probe, start) or (None if dependence(x) else self.independent):
                return start, diagnosis
        fit = self._advance(batch, before)
        if (diagnosis := self._examine(probe, fit)) or (before and before.frames >= self.source.firm):
            return fit, diagnosis  # the tests below have seen as many frames before
        y, maps, left = fit.chain.apply(probe), Curves(batch.gaussianizers), self._dependence(fit, probe)
        if left > NEGLIGIBLE and left > dependence(maps.apply(probe.samples)) / 3:
            return fit, MISFIT
        return fit, self.gaussian if looks_gaussian(y, fit.chain[Linear].weights.shape[1] / batch.frames) else None

    def refit(self, batch: Batch, fit: Fit, rounds: int = 1) -> Fit:
        return sfd.refine(batch, fit, self.settings.step or sfd.STEP) if self._by_sfd else super().refit(batch, fit)

    def hypotheses(self, batch: Batch, fit: Fit, excerpts: Excerpts) -> Sequence[Hypothesis]:
        floor = LEAST_NEGENTROPY * min(1, self.source.firm / batch.frames)
        if fit.visible < 2 * self.faint:  # a curve can then fake any density, and gain what whitening a Gaussian would
            floor = max(floor + self._gaussian_gain(batch), LEAST_NEGENTROPY)
        return [
            Hypothesis(self.unproven, lambda batch, fit: self.identity.using(fit.chain[Curves])),
            Hypothesis(self.settled, self._linear, floor),
            Hypothesis(self.settled, floor=floor),
        ]

    def outdated(self, fit: Fit) -> bool:
        return self._by_sfd  # which steps at every hop

    def rival_floor(self, chain: Chain, frames: int) -> float:
        """Akaike's: one nat for each parameter."""
        return (chain[Linear].weights.size + 10 * len(chain[Curves].curves)) / frames

    def finish(self, chain: Chain, playing: Chain, settled: bool, batch: Batch, survey: Batch) -> Chain:
        """A quiet input is not turned up, since it may only be the hiss before the signal."""
        if chain.is_identity:
            return chain
        linear, probe = chain[Linear], batch.latest(PROBE)
        gains = min(LEVEL, probe.samples.std(1).max()) / (chain.apply(probe).std(1, float) + 1e-30)
        return chain.using(linear.weighted(gains[:, None] * linear.weights)).extended()

    def _gaussian_gain(self, batch: Batch) -> float:
        """The nats a frame that the papers' start gains, which is all that there is to gain on Gaussian sources."""
        x = Curves(batch.gaussianizers).apply(batch.samples)
        white = self.whitening(x)
        return white.log_gain()[0] + float(np.log((x.std(1) + 1e-30) / (white.apply(x).std(1) + 1e-30)).sum())

    def _linear(self, batch: Batch, fit: Fit) -> Chain | None:
        """The fit with straight curves, unless its own are far from that."""
        probe = batch.latest(self.source.first)
        x = fit.chain[Curves].apply(probe.samples)
        if self._by_sfd or 1 - np.diag(likeness(probe.samples, x)).min() > STRAIGHT * fit.noise:
            return None
        lines = Curves.standardising(batch.samples).scaled(x.std(1, float), np.zeros(len(x)))
        return solve(batch, replace(fit, chain=fit.chain.using(lines)), self.source, (Curves,), 2).chain

    def _dependence(self, fit: Fit, probe: Batch) -> float:
        """What `fit` leaves. Several tests ask that of one fit, all on its newest frames."""
        if fit.chain is not self._left[0]:
            self._left = fit.chain, dependence(fit.chain.apply(probe))
        return self._left[1]

    def _examine(self, probe: Batch, fit: Fit) -> Diagnosis | None:
        x = fit.chain[Curves].apply(probe.samples)
        return self.obstacle(probe, fit, x, fit.chain[Linear].apply(x))

    def _candidates(self, batch: Batch) -> Iterator[Fit]:
        """Every start, the likeliest first."""
        tied = max(np.mean(row == np.median(row)) for row in batch.latest(PROBE).samples) > TIED
        straight = self.settings.start == "identity" if self.settings.start else tied
        curves = Curves.standardising(batch.samples) if straight else Curves(batch.gaussianizers)
        for linear in self.starts(curves.apply(batch.samples)):
            yield Fit(self.identity.using(curves, linear))

    def _advance(self, batch: Batch, fit: Fit | None) -> Fit:
        if self._by_sfd:
            fit = fit or next(self._candidates(batch))
            if not fit.frames and len(batch.samples) > 2:  # the more are mixed, the more independent any two look
                fit = Fit(solve(batch, fit, self.source, rounds=1).chain)
            return self.refit(batch, fit)
        while True:
            size = GROWTH * fit.frames if fit else 2 * self.source.first
            part = batch.latest(size if 1.5 * size < batch.frames else batch.frames)
            fit = self._search(part, fit)
            if part is batch or self._examine(part.latest(self.source.first), fit):
                return fit

    def _search(self, batch: Batch, fit: Fit | None) -> Fit:
        """Other starts are tried for as long as the best fit may be a local minimum."""
        candidates, probe = self._candidates(batch), batch.latest(PROBE)
        fits = [self.converge(batch, _tamed(fit, batch) if fit else next(candidates))]
        if batch.frames > self.source.firm or self._examine(batch.latest(self.source.first), fits[0]):
            return fits[0]
        left, thorough = [self._dependence(fits[0], probe)], not fit or batch.frames >= 2 * self._searched
        self._searched = batch.frames if thorough else self._searched
        while left[-1] > NEGLIGIBLE or (thorough and self.may_be_local(fits[-1])):
            if not (start := next(candidates, None)):
                break
            fits.append(self.converge(batch, start))
            left.append(self._dependence(fits[-1], probe))
        # On clipped input J also rewards a fit that only leaves the ties in the output, and that one stays dependent.
        sound = (each for each, own in zip(fits, left, strict=True) if own <= 2 * min(left) + NEGLIGIBLE)
        return min(sound, key=lambda each: each.cost + each.chain[Linear].weights.size / batch.frames)


def _tamed(fit: Fit, batch: Batch) -> Fit:
    """An end that once soared on a few samples would stay so, since a lone output costs the same however far out."""
    rows = np.sort(batch.latest(PROBE).samples)
    curves = (shapes.tamed(*each, START_WIDENING) for each in zip(fit.chain[Curves].curves, rows, strict=True))
    return replace(fit, chain=fit.chain.using(Curves(tuple(curves))))
