"""`pnl`: independent sources were mixed, and then each channel passed a curve. The inverse is curves, then a matrix."""

from collections.abc import Iterator

import numpy as np

from streambss.errors import SettingError
from streambss.inverse import Inverse
from streambss.models.base import Finding, Model
from streambss.models.independence import search, tracker
from streambss.models.independence.search import Search, Verdict
from streambss.models.independence.sounds import TOO_FEW_SOURCES, Sounds, matrix_of
from streambss.numerics.curve import Curve
from streambss.numerics.independence import Signal, matrices, taps
from streambss.numerics.independence.evidence import dependence, looks_gaussian, loudness_moves
from streambss.numerics.independence.fit import Batch, Fit
from streambss.numerics.independence.stages import Matrix
from streambss.numerics.window import Window
from streambss.path.layout import Layout
from streambss.settings import MAX_MIXED_CHANNELS, Settings

_FADE = 256
_FIRST_FIT, _FIRST_FIT_PER_CHANNEL = 1024, 256
_OTHER_STARTS = 3
_FAINT_SOURCE, _DEPENDENT = 3e-3, 0.02  # a share of a channel's power, and dependence that no noise explains
_ORDER = 4  # of the linear prediction that tells sounds from independent samples
# What linear prediction leaves of a signal's power.
_RESONANT = 0.15  # with less, the samples are too far from independent to be taken so
_COLOURED = 0.9  # with less, Gaussian sources can still be told apart, as sounds are

_FEW_VALUES = 32
_DISCRETE = Verdict(
    "unidentifiable", "the channels take so few values that a curve could move each one anywhere", False, holds=True
)
_SOUND = Verdict("learning", "the sources are sounds", steady=False, holds=True)


class PnlModel(Model):
    joint = True

    def __init__(self, settings: Settings, start: tuple[Inverse, ...]) -> None:
        self._settings = settings
        self._tracker = tracker.Tracker(MatrixSearch(settings), start)
        self._sounds: Sounds | None = None
        self._findings = self._tracker.findings
        self.due = self._tracker.due

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        if not 2 <= settings.channels <= MAX_MIXED_CHANNELS:
            raise SettingError(f"the pnl model separates 2 to {MAX_MIXED_CHANNELS} channels, not {settings.channels}")
        settings.refuse("taps")
        search.check(settings)
        return Layout(max(tracker.memory(settings), Sounds.memory(settings)), _FADE)

    @classmethod
    def warm_up(cls, settings: Settings) -> None:
        search.warm_up()
        Sounds.warm_up(settings)

    def learn(self, window: Window, final: bool) -> tuple[Finding, ...]:
        """The tracker always listens. Once it hears sounds, they are learned as such until it settles on a fit."""
        if final or window.count >= self._tracker.due:
            self._tracker.learn(window, final)
            verdict, proven = self._tracker.verdict, self._tracker.proven
            if verdict == MatrixSearch.settled:
                self._sounds = None
            elif verdict == _SOUND and not self._sounds and (self._tracker.confirmed or not proven):
                backlog = min(window.held, tracker.CONVINCING) if proven else window.held
                self._sounds = Sounds(self._settings, self._findings, window.count - backlog, proven)
        if not self._sounds:
            self._findings = self._tracker.findings
        elif final or window.count >= self._sounds.due:
            self._findings = self._sounds.learn(window, final)
        self.due = min(self._tracker.due, self._sounds.due) if self._sounds else self._tracker.due
        return self._findings


class MatrixSearch(Search[Matrix]):
    settled = Verdict("settled", "a curve a channel and a matrix make the channels independent")
    independent = Verdict(
        "clean", "the channels are independent already: there is no mixture to undo, and without one no curve shows"
    )
    gaussian = Verdict("unidentifiable", "the sources look white and Gaussian, so any rotation of them fits as well")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, max(_FIRST_FIT, _FIRST_FIT_PER_CHANNEL * settings.channels))

    def whitening(self, x: Signal) -> Matrix:
        return matrices.whitener(x)

    def starts(self, x: Signal) -> Iterator[Matrix]:
        white = matrices.whitener(x)
        yield white
        for rotation in matrices.rotations(len(x), _OTHER_STARTS):
            yield Matrix(rotation @ white.weights)

    def unfit(self, batch: Batch, white: Signal) -> Verdict | None:
        if matrices.loses_a_source(batch.gaussianized):
            return TOO_FEW_SOURCES
        if all(len(np.unique(channel)) <= _FEW_VALUES for channel in batch.samples):
            return _DISCRETE
        residuals = list(map(_residual, batch.gaussianized))
        return _SOUND if any(each.var() < _RESONANT or loudness_moves(each) for each in residuals) else None

    def spoiled(self, batch: Batch, fit: Fit[Matrix], y: Signal) -> Verdict | None:
        x = batch.look_up(batch.tables(fit.curves))
        # The curves' errors can pass for a faint source, but not for an independent one.
        if matrices.loses_a_source(x) or (matrices.is_singular(x, _FAINT_SOURCE) and dependence(y) > _DEPENDENT):
            return TOO_FEW_SOURCES
        residuals = list(map(_residual, y))
        hidden = sum(each.var() < _COLOURED and looks_gaussian(row, 0) for each, row in zip(residuals, y, strict=True))
        return _SOUND if hidden > 1 or any(map(loudness_moves, residuals)) else None

    def aligned(self, stage: Matrix, y: Signal, reference: Signal) -> Matrix:
        return matrices.matched(stage, y, reference)

    def stage_of(self, inverses: tuple[Inverse, ...]) -> Matrix | None:
        return matrix_of(inverses)

    def inverses(self, curves: list[Curve], stage: Matrix) -> tuple[Inverse, ...]:
        return tuple(Inverse(curve=curve, mix=row) for curve, row in zip(curves, stage.weights, strict=True))


def _residual(channel: Signal) -> Signal:
    """What linear prediction leaves of one channel."""
    return np.asarray(taps.predictor(channel[None], _ORDER).apply(channel[None])[0])
