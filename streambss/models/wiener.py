"""`wiener`: independent samples passed a filter and then a curve. The inverse is a curve and then a filter."""

from collections.abc import Iterator

import numpy as np

from streambss.inverse import Inverse
from streambss.models.base import Finding, Model
from streambss.models.independence import search, tracker
from streambss.models.independence.search import Search, Verdict
from streambss.numerics.curve import Curve
from streambss.numerics.independence import Signal, sfd, taps
from streambss.numerics.independence.evidence import loudness_moves
from streambss.numerics.independence.fit import FAINT, Batch, Fit
from streambss.numerics.independence.stages import Filter
from streambss.numerics.window import Window
from streambss.path.layout import Layout
from streambss.settings import MAX_TAPS, MAX_WINDOW, Settings

LATENCY = 32  # frames
_FADE = 128
_FIRST_FIT = 1024
_FRAMES_PER_TAP = 8  # a fit to fewer would mostly fit chance
_FIXED_TAPS, _FRAMES_PER_FIXED_TAP = 32, 128  # past these, the taps that a user asks for wait at zero for more frames
_START_PRICE = 1e-3  # the share of a start's power for which a tap is kept
_START_MARGIN = 2  # spare taps at each end of a start
_PHASES = 3  # the whitening filters that serve as starts
_TONAL = 0.003  # linear prediction leaves less of the power of tones, and more of a signal whose filter can be undone
_COLOURED = 0.1  # with less left it may be music, which takes a longer look to tell

_SOUND = Verdict(
    "unidentifiable",
    "this is like speech or music, and wiener whitens its source, so it passes unchanged: use the curve model",
    steady=False,
)


class WienerModel(Model):
    def __init__(self, settings: Settings, start: tuple[Inverse, ...]) -> None:
        self._tracker = tracker.Tracker(FilterSearch(settings), start)
        self.due = self._tracker.due

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        search.check(settings)
        return Layout(tracker.memory(settings), _FADE, filter=_look_ahead(settings))

    @classmethod
    def warm_up(cls, settings: Settings) -> None:
        search.warm_up()

    def learn(self, window: Window, final: bool) -> tuple[Finding, ...]:
        self._tracker.learn(window, final)
        self.due = self._tracker.due
        return self._tracker.findings


def _look_ahead(settings: Settings) -> int:
    return min(settings.latency_bound(LATENCY), MAX_TAPS // 2)


class FilterSearch(Search[Filter]):
    settled = Verdict("settled", "a curve and a filter make the samples independent")
    independent = Verdict(
        "clean", "the samples are independent already: there is no filter to undo, and without one no curve shows"
    )
    gaussian = Verdict(
        "unidentifiable", "the source looks Gaussian, which hides the filter's phase; for sound, use the curve model"
    )

    convincing, faint, invisible = 3.0, FAINT, 0.042

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, _FIRST_FIT)

    def whitening(self, x: Signal) -> Filter:
        return taps.predictor(x)

    def starts(self, x: Signal) -> Iterator[Filter]:
        if self.settings.update == "sfd":
            yield taps.predictor(x, sfd.ORDER if self.settings.taps is None else self.settings.taps - 1)
            return
        reach = self._reach(x.shape[1])
        for stage in [*taps.phases(x[:, -search.PROBE :], _PHASES), Filter(np.ones((1, 1)))]:
            short = reach.trim(stage, _START_PRICE * float(stage.taps @ stage.taps))
            padded = min(short.lead + _START_MARGIN, reach.ahead), min(short.behind + _START_MARGIN, reach.behind)
            yield short if reach.length else stage.spanning(*padded)

    def unfit(self, batch: Batch, white: Signal) -> Verdict | None:
        least = _TONAL if batch.frames >= tracker.CONVINCING else _COLOURED
        return _SOUND if loudness_moves(white[0]) or white.var() < least else None

    def spoiled(self, batch: Batch, fit: Fit[Filter], y: Signal) -> Verdict | None:
        return _SOUND if loudness_moves(y[0]) else None

    def resized(self, batch: Batch, fit: Fit[Filter]) -> Filter:
        if fit.widths is None:
            return fit.stage
        x, reach = batch.look_up(batch.tables(fit.curves)), self._reach(batch.frames)
        stage = fit.stage if fit.frames > 8 * self.first else self.aligned(fit.stage, fit.stage.apply(x), x)
        return taps.resized(stage, x, fit.widths[0], fit.noise * fit.frames / batch.frames, reach)

    def simplified(self, fit: Fit[Filter]) -> Filter:
        return taps.simplified(fit.stage, fit.noise, self._reach(fit.frames))

    def aligned(self, stage: Filter, y: Signal, reference: Signal) -> Filter:
        reach = self._reach(MAX_WINDOW)
        # Only the leads that stay within the filter and within reach can be had.
        earliest, latest = max(0, len(stage.taps) - 1 - reach.behind), min(len(stage.taps) - 1, reach.ahead)
        shifts = Filter(np.zeros((1, len(stage.taps))), stage.lead).correlate(y, reference)[0]
        lead = earliest + int(np.abs(shifts[earliest : latest + 1]).argmax())
        return Filter(np.copysign(1, shifts[lead]) * stage.weights, lead)

    def stage_of(self, inverses: tuple[Inverse, ...]) -> Filter | None:
        (inverse,) = inverses
        return None if inverse.taps is None else Filter(inverse.taps[None], inverse.lead)

    def inverses(self, curves: list[Curve], stage: Filter) -> tuple[Inverse, ...]:
        if self.settings.taps:
            stage = stage.spanning(stage.lead, self.settings.taps - 1 - stage.lead)
        return (Inverse(curve=curves[0], taps=stage.taps, lead=stage.lead),)

    def _reach(self, frames: int) -> taps.Reach:
        ahead, length = _look_ahead(self.settings), self.settings.taps
        if length:
            length = min(length, max(_FIXED_TAPS, frames // _FRAMES_PER_FIXED_TAP))
            return taps.Reach(min(ahead, length - 1), length - 1, length)
        most = frames // _FRAMES_PER_TAP
        return taps.Reach(min(ahead, most), min(MAX_TAPS // 2 - 1, most))
