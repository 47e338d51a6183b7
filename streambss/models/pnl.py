"""`pnl`: independent sources were mixed, and then each channel passed a curve. The inverse is curves, then a matrix.

The sources are independent samples or sounds, and each of the two models hands the stream to the other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streambss.errors import SettingError
from streambss.learn import steady
from streambss.learn.criterion import Fit
from streambss.learn.excerpts import Excerpts
from streambss.learn.model import Diagnosis, Hypothesis, Model
from streambss.learn.solver import ROUNDS, solve
from streambss.models import taps
from streambss.models.assumptions import dependence, is_singular, looks_gaussian, loudness_moves, redundant
from streambss.models.independence import NEGLIGIBLE, IndependenceModel
from streambss.numerics import Floats, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.curve import Curve
from streambss.numerics.window import Window
from streambss.path.layout import Layout
from streambss.settings import MAX_MIXED_CHANNELS, Settings
from streambss.sources.independent import FIRST, Independent
from streambss.sources.sound import CAPACITY, Sound
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.matrix import Matrix

FADE = 256
ROTATIONS = 3  # other starts
FAINT_SOURCE = 3e-3  # of a channel's power: the curves' errors can pass for such a source, but not an independent one
JOINT = 3  # channels of sound. With more, a stream fits the curves one by one, since a joint step costs their cube
OPENING = 8 * FIRST  # frames
FEW_VALUES = 32
# What linear prediction leaves of a signal's power.
RESONANT = 0.15  # with less, the samples are too far from independent to be taken so
COLOURED = 0.9  # with less, Gaussian sources can still be told apart, as sounds are
PEAK = 0.2  # where the peaks of sounds are put at first, which leaves 14 dB for louder ones
FLOOR, RIVAL_FLOOR = 1e-5, 3e-4  # for sounds, as those of the curve model

_TOO_FEW = Diagnosis(
    "unidentifiable",
    "there are fewer sources than channels: a source is silent, or a channel is dead or repeats the others",
    lasting=False,
    holds=True,
)
_DISCRETE = Diagnosis(
    "unidentifiable", "the channels take so few values that a curve could move each one anywhere", False, holds=True
)
_SEPARATED = Diagnosis("settled", "the sources are sounds, which a curve a channel and a matrix separate")


class _Sparing(Model):
    """With more channels than sources, as with a flat channel or an average reference, those over only pass."""

    def spares(self, window: Window) -> tuple[int, ...]:
        """They are chosen at the start of a stream. Later, a channel that tells nothing only shows a pause."""
        if window.held < FIRST or (not self.spare and window.count > OPENING):
            return self.spare
        x = window.latest(min(window.held, 4 * FIRST))
        order = sorted(range(len(x)), key=self.spare.__contains__)  # so that the same ones are found again
        spare = tuple(sorted(order[k] for k in redundant(x[order])))
        stands = self.spare and set(self.spare) <= set(spare)
        return self.spare if stands or len(x) - len(spare) < 2 else spare

    def _passing(self, chain: Chain) -> Chain:
        """`chain`, with each spare channel in place of the noise that it has separated."""
        if chain.is_identity or not self.spare:
            return chain
        weights, spare = chain[Matrix].weights.copy(), list(self.spare)
        outputs = np.abs(weights[:, spare]).argmax(0)
        weights[outputs] = weights[:, spare] = 0
        weights[outputs, spare] = 1
        curves = (Curve.identity() if k in spare else curve for k, curve in enumerate(chain[Curves].curves))
        return chain.using(Curves(tuple(curves)), Matrix(weights))

    def describe(self, chain: Chain, diagnosis: Diagnosis) -> Diagnosis:
        over = "".join(f"; channel {channel + 1} adds nothing, and passes as it is" for channel in self.spare)
        return diagnosis._replace(reason=diagnosis.reason + over)


class Mixture(_Sparing, IndependenceModel):
    faint = 0.025
    settled = Diagnosis("settled", "a curve a channel and a matrix make the channels independent")
    independent = Diagnosis(
        "clean", "the channels are independent already: there is no mixture to undo, and without one no curve shows"
    )
    gaussian = unproven = Diagnosis(
        "unidentifiable", "the sources look white and Gaussian, so any rotation of them fits as well"
    )

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        if not 2 <= settings.channels <= MAX_MIXED_CHANNELS:
            raise SettingError(f"the pnl model separates 2 to {MAX_MIXED_CHANNELS} channels, not {settings.channels}")
        settings.allow("update", "step", "start")
        memory = max(cls.source_for(settings, settings.channels).memory, _sound(settings).memory)
        return Layout((Curves, Matrix), settings.channels, memory, FADE)

    def finish(self, chain: Chain, playing: Chain, settled: bool, batch: Batch, survey: Batch) -> Chain:
        return self._passing(super().finish(chain, playing, settled, batch, survey))

    def whitening(self, x: Signal) -> Matrix:
        return Matrix.whitening(x)

    def starts(self, x: Signal) -> Iterator[Matrix]:
        yield (white := Matrix.whitening(x))
        for rotation in np.linalg.qr(np.random.default_rng(len(x)).standard_normal((ROTATIONS, len(x), len(x))))[0]:
            yield Matrix(rotation @ white.weights)

    def obstacle(self, batch: Batch, fit: Fit, x: Signal, y: Signal) -> Diagnosis | None:
        # In quarters, since a few frames from before a pause would hide it in the whole.
        if any(map(is_singular, np.array_split(x, 4, axis=1))):
            return _TOO_FEW
        if not fit.frames:
            if all(len(np.unique(channel)) <= FEW_VALUES for channel in batch.samples):
                return _DISCRETE
            return _SOUNDS if any(each.var() < RESONANT or loudness_moves(each) for each in _residuals(x)) else None
        if is_singular(x, FAINT_SOURCE) and dependence(y) > 10 * NEGLIGIBLE:
            return _TOO_FEW
        residuals = _residuals(y)
        hidden = sum(
            each.var() < COLOURED and looks_gaussian(row[None]) for each, row in zip(residuals, y, strict=True)
        )
        return _SOUNDS if hidden > 1 or any(map(loudness_moves, residuals)) else None


class SoundMixture(_Sparing):
    def __init__(self, settings: Settings, layout: Layout, start: Chain) -> None:
        super().__init__(settings, layout, start)
        self.source, self._white = _sound(settings), False

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        return Mixture.layout(settings, offline)

    def listen(self, window: Window, probe: Batch, playing: Chain) -> int | None:
        """Sources that have been white and steady for long are sounds no more."""
        frames = Independent.firm
        if window.held < frames or not np.ptp(window.latest(FIRST), axis=1).all():
            return None
        x = window.latest(FIRST)
        if any(each.var() < COLOURED for each in _residuals(self.identity[Curves].apply(x))):
            return None
        residuals = _residuals(self.identity[Curves].apply(window.latest(frames)))
        self._white = not any(each.var() < COLOURED or loudness_moves(each) for each in residuals)
        return window.count - frames if self._white else None

    def fit(self, batch: Batch, before: Fit | None, excerpts: Excerpts, final: bool) -> tuple[Fit, Diagnosis | None]:
        if self._white:
            return Fit(self.identity), _SAMPLES
        if _lacks_a_source(batch):
            return Fit(self.identity), _TOO_FEW
        if not before or before.frames < batch.frames // 3:
            curves = self._alone(batch, self.identity, ROUNDS)
            start = Fit(self.identity.using(curves, Matrix.whitening(curves.apply(batch.samples))))
            before = solve(batch, start, self.source, (Curves,), 2)
        fit = self.refit(batch, before, 2)
        if final:  # together, however many, on as many segments as the memory for their Hessians allows
            fit = solve(batch[:: 1 + len(batch.samples) // 10], fit, self.source, rounds=4)
        return fit, None if fit.frames else _TOO_FEW

    def refit(self, batch: Batch, fit: Fit, rounds: int = 1) -> Fit:
        if _lacks_a_source(batch):
            return fit
        if len(batch.samples) <= JOINT:
            return solve(batch, fit, self.source, rounds=rounds)
        start = Fit(fit.chain.using(self._alone(batch, fit.chain, rounds)))
        return solve(batch, start, self.source, (Curves,), rounds + 1)

    def _alone(self, batch: Batch, chain: Chain, rounds: int) -> Curves:
        """A mixture of sounds is a sound, and so each channel shows its own curve."""
        parts = [replace(batch, segments=segments[None]) for segments in batch.segments]
        starts = [Fit(Chain((Curves((curve,)),))) for curve in chain[Curves].curves]
        fits = (solve(*each, self.source, rounds=rounds) for each in zip(parts, starts, strict=True))
        return Curves(tuple(fit.chain[Curves].curves[0] for fit in fits))

    def hypotheses(self, batch: Batch, fit: Fit, excerpts: Excerpts) -> Sequence[Hypothesis]:
        def linear(batch: Batch, fit: Fit) -> Chain | None:
            if _lacks_a_source(batch):
                return None
            weights, deviations = fit.chain[Matrix].weights * _slopes(fit.chain, batch), batch.samples.std(1)
            start = self.identity.using(Curves.standardising(batch.samples), Matrix(weights * deviations))
            weights = solve(batch, Fit(start), self.source, (Curves,), 3).chain[Matrix].weights
            return self.identity.using(Matrix(weights / deviations))

        floor = FLOOR * excerpts.scarcity()
        return [
            Hypothesis(Mixture.independent, lambda batch, fit: self.identity),
            Hypothesis(_SEPARATED, linear, floor),
            Hypothesis(_SEPARATED, floor=floor, margin=floor),
        ]

    def rival_floor(self, chain: Chain, frames: int) -> float:
        return RIVAL_FLOOR

    def finish(self, chain: Chain, playing: Chain, settled: bool, batch: Batch, survey: Batch) -> Chain:
        if chain.is_identity:
            return chain
        y, weights = chain.apply(batch), chain[Matrix].weights
        if settled:
            gains = steady.matching(y, playing.apply(batch), np.inf)
        else:  # a quiet opening must not be turned up, so no output can be louder than the channels
            gains = np.minimum(1 / (np.abs(weights) @ _slopes(chain, batch)), 2 * PEAK / (np.ptp(y, axis=1) + 1e-30))
        return self._passing(chain.using(Matrix(gains[:, None] * weights)).extended())


_SOUNDS = Diagnosis("learning", "the sources are sounds", successor=SoundMixture)
_SAMPLES = Diagnosis("learning", "the sources are independent samples", successor=Mixture)


def _sound(settings: Settings) -> Sound:
    """With many channels fewer segments are kept, since each holds more samples."""
    return Sound.at(settings.rate, settings.window or CAPACITY * 8 // max(8, settings.channels))


def _lacks_a_source(batch: Batch) -> bool:
    return is_singular(Curves(batch.gaussianizers).apply(batch.samples))


def _slopes(chain: Chain, batch: Batch) -> Floats:
    """The gain of each channel's curve."""
    return np.asarray(chain[Curves].apply(batch.samples).std(1, float) / batch.samples.std(1))


def _residuals(x: Signal) -> list[Signal]:
    """What linear prediction leaves of each channel, brought to unit variance."""
    return [
        taps.predictor(row, 4).apply(row)[0]
        for row in (x / (x.std(1, float, keepdims=True) + 1e-300)).astype(np.float32)[:, None]
    ]
