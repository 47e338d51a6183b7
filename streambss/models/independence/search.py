"""From one batch to a fit, or to the reason why there is none."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from streambss.errors import SettingError
from streambss.inverse import Inverse
from streambss.numerics.curve import Curve
from streambss.numerics.independence import Signal, newton, sfd
from streambss.numerics.independence.evidence import dependence, likeness, looks_gaussian
from streambss.numerics.independence.fit import Batch, Fit, S
from streambss.numerics.independence.stages import Filter
from streambss.settings import Settings
from streambss.status import State

_WINDOW = 1 << 16  # frames that a fit looks at; later fits are averaged
PROBE = 8192  # frames that a test looks at
_RUNG = 4  # the most by which a batch grows from one fit to the next: small fits are cheap, and start the large ones
_LARGEST_SEARCH = 16_384  # frames; other starts are tried on no more
_ROUNDS = 5
_NEGLIGIBLE = 0.002  # dependence that noise or a cut filter leaves, and no other start would remove
_RIVALS = 3  # fits whose dependence is within this factor of the least are told apart by J
_CLIPPED = 0.02  # the share of the samples at one value from which J cannot tell rivals apart
_SPARSE = 0.4  # with this share of the samples at one value, the signal was nowhere near Gaussian
_RANGE = 8  # of a straight start, as wide as the Gaussianizing one
_NEARLY_STRAIGHT = 300  # times a parameter's noise: a curve that bends more is not worth testing against a line
_CHANCE_NATS = 45  # fits to Gaussian sources gained up to 36 over their start
_SPLINE_NATS = 20  # what a spline gains over a straight line by chance, with a margin


@dataclass(frozen=True)
class Verdict:
    state: State
    reason: str
    steady: bool = True
    """Whether it stands until the signal's statistics change. If not, it is looked into again from time to time."""
    holds: bool = False
    """Whether an earlier inverse stays in use."""


_TOO_FAINT = Verdict("unidentifiable", "the filter does too little for the curve after it to show")
_MISFIT = Verdict("unidentifiable", "no inverse of this model makes the samples independent", steady=False)


class Search(ABC, Generic[S]):
    """The steps that are the same for a filter and a matrix. Each model fills in the others."""

    settled: Verdict
    independent: Verdict
    gaussian: Verdict
    convincing = 0.0
    """The outputs' information below which a fit may be a local minimum although they seem independent."""
    faint = 0.025
    """Likewise for `Fit.visible`. Up to twice this, the curves could also make Gaussian sources look otherwise."""
    invisible = 0.0
    """Below this, the estimator's bias outweighs all that shows of the curves."""

    def __init__(self, settings: Settings, first: int) -> None:
        self.settings = settings
        self.window = settings.window or _WINDOW
        self.first = min(first, self.window)
        """The frames of the first fit."""

    @abstractmethod
    def whitening(self, x: Signal) -> S:
        """The stage that decorrelates `x`: the papers' start."""

    @abstractmethod
    def starts(self, x: Signal) -> Iterator[S]:
        """Stages to descend from, the likeliest first."""

    @abstractmethod
    def unfit(self, batch: Batch, white: Signal) -> Verdict | None:
        """Why the model does not apply to `batch`, if it does not. `white` is the batch Gaussianized and whitened."""

    @abstractmethod
    def spoiled(self, batch: Batch, fit: Fit[S], y: Signal) -> Verdict | None:
        """The same, as it shows in a fit and its outputs `y`."""

    @abstractmethod
    def aligned(self, stage: S, y: Signal, reference: Signal) -> S:
        """`stage` with the sign, and the delay or order, that make its output `y` most like `reference`."""

    @abstractmethod
    def stage_of(self, inverses: tuple[Inverse, ...]) -> S | None: ...

    @abstractmethod
    def inverses(self, curves: list[Curve], stage: S) -> tuple[Inverse, ...]: ...

    def resized(self, batch: Batch, fit: Fit[S]) -> S:
        """The stage for the next round, if the data choose its size."""
        return fit.stage

    def simplified(self, fit: Fit[S]) -> S:
        return fit.stage

    def survey(self, batch: Batch) -> tuple[Fit[S], Verdict | None]:
        """The Gaussianizing, whitening start, and what stands in the way of a fit, if anything does."""
        x = batch.gaussianized
        start = Fit(batch.gaussianizers, self.whitening(x))
        white = start.stage.apply(x)
        verdict = self.unfit(batch, white)
        if verdict is None and not dependence(x):
            verdict = self.independent
        return start, verdict

    def solve(self, batch: Batch, fit: Fit[S] | None) -> tuple[Fit[S], Verdict]:
        """The best fit to `batch`, from `fit` if there is one, and whether it can be trusted."""
        if fit is not None and fit.frames >= _LARGEST_SEARCH:  # it has been judged on all that a test looks at
            fit = self._advance(batch, fit)
            return fit, _TOO_FAINT if fit.visible < self.invisible else self.settled
        for _ in range(_ROUNDS if self.settings.update == "sfd" else 1):  # its rounds are of a fixed length
            fit = self._advance(batch, fit)
            if (verdict := self._judge(batch, fit)) == self.settled:
                break
        assert fit
        return fit, verdict

    def candidates(self, batch: Batch) -> Iterator[Fit[S]]:
        """Every start, the likeliest first."""
        tables = [curve.values for curve in batch.gaussianizers]
        if self.settings.start == "identity" or (batch.tied > _SPARSE and not self.settings.start):
            tables = [(cells.knots - cells.knots[0]) / np.ptp(cells.knots) * _RANGE for cells in batch.cells]
        x = batch.look_up(tables)
        for stage in self.starts(x - x.mean(1, keepdims=True)):
            yield Fit(batch.curves(tables), stage).normalised(batch)

    def _advance(self, batch: Batch, fit: Fit[S] | None) -> Fit[S]:
        if self.settings.update == "sfd":
            if fit is None:
                fit = next(self.candidates(batch))
                if len(fit.curves) > 2:  # the more sources are mixed, the more independent any two mixtures look
                    fit = Fit((start := newton.refine(batch, fit)).curves, start.stage)
            return sfd.refine(batch, fit, self.settings.step or sfd.STEP)
        while True:
            size = _RUNG * fit.frames if fit else 2 * self.first
            rung = batch.latest(size if 1.5 * size < batch.frames else batch.frames)
            fit = self._best(rung, fit)
            if rung is batch:
                return self._straightened(batch, fit)
            if self._is_spoiled(rung, fit):
                return fit

    def _best(self, batch: Batch, fit: Fit[S] | None) -> Fit[S]:
        """Other starts are tried for as long as the best fit may be a local minimum."""
        candidates, probe = self.candidates(batch), batch.latest(PROBE)
        best = self._converge(batch, fit or next(candidates))
        if batch.frames > _LARGEST_SEARCH or self._is_spoiled(batch, best):
            return best
        fits = [(best, dependence(best.outputs(probe.samples)))]
        while all(
            left > _NEGLIGIBLE or each.information < self.convincing or each.visible < self.faint for each, left in fits
        ):
            if not (start := next(candidates, None)):
                break
            rival = self._converge(batch, start)
            fits.append((rival, dependence(rival.outputs(probe.samples))))
        # On clipped input J also rewards a fit that only leaves the ties in the output, and that one stays dependent.
        most = min(left for _, left in fits) * (1 if batch.tied > _CLIPPED else _RIVALS) + _NEGLIGIBLE
        sound = (each for each, left in fits if left <= most)
        return min(sound, key=lambda each: each.cost + each.stage.weights.size / batch.frames)

    def _converge(self, batch: Batch, fit: Fit[S]) -> Fit[S]:
        """Rounds, until neither the kernels nor the stage have further to go."""
        for _ in range(_ROUNDS):
            before, fit = fit, newton.refine(batch, replace(fit, stage=self.resized(batch, fit)))
            if before.widths is not None and fit.widths is not None:
                narrowed = np.max(before.widths / fit.widths) > 1.4
                if not narrowed and fit.stage.weights.size < 1.25 * before.stage.weights.size + 2:
                    break
        return replace(fit, stage=self.simplified(fit))

    def _straightened(self, batch: Batch, fit: Fit[S]) -> Fit[S]:
        """The linear fit, if the curves are no better than chance would make them."""
        probe = batch.latest(self.first)
        x = probe.look_up(probe.tables(fit.curves))
        if np.diag(likeness(x, probe.samples)).min() < 1 - _NEARLY_STRAIGHT * fit.noise:
            return fit
        linear = newton.refine(batch, fit, straight=True)
        if (linear.cost - fit.cost) * batch.frames > _SPLINE_NATS * len(x):
            return fit
        return replace(linear, stage=self.simplified(linear))

    def _is_spoiled(self, batch: Batch, fit: Fit[S]) -> bool:
        probe = batch.latest(self.first)
        return self.spoiled(probe, fit, fit.outputs(probe.samples)) is not None

    def _judge(self, batch: Batch, fit: Fit[S]) -> Verdict:
        probe = batch.latest(PROBE)
        y = fit.outputs(probe.samples)
        if verdict := self.spoiled(probe, fit, y):
            return verdict
        if (left := dependence(y)) > _NEGLIGIBLE and left > dependence(probe.gaussianized) / 3:
            return _MISFIT
        if fit.visible < self.invisible:
            return _TOO_FAINT
        if fit.visible < 2 * self.faint and self._adds_nothing(batch, fit):
            return self.gaussian
        # One Gaussian source among others can be told from them, but one alone shows no phase.
        if sum(looks_gaussian(row, fit.stage.weights.shape[1] / batch.frames) for row in y) >= min(2, len(y)):
            return self.gaussian
        return self.settled

    def _adds_nothing(self, batch: Batch, fit: Fit[S]) -> bool:
        """Whether Gaussian sources explain `batch` as well. If the stage does little, a curve can fake any density."""
        gaussian = Fit(batch.gaussianizers, self.whitening(batch.gaussianized), widths=fit.widths)
        return (newton.cost(batch, gaussian) - newton.cost(batch, fit)) * batch.frames < _CHANCE_NATS


def warm_up() -> None:
    """Compile the kernels of both update rules, which are the same for either stage."""
    samples = np.random.default_rng(0).random((1, 256))
    ends = np.array([0.0, 0.5, 1.0])
    batch = Batch(samples, (Curve(ends, ends),))
    fit = Fit(batch.gaussianizers, Filter(np.array([[1.0, 0.5]])))
    newton.refine(batch, fit)
    next(sfd.iterates(batch, fit))


def check(settings: Settings) -> None:
    if settings.step is not None and settings.update != "sfd":
        raise SettingError('step applies only to update="sfd": the newton rule finds its own')
