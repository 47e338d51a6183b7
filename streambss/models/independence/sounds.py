"""`pnl` for sounds. A mixture of sounds is a sound, so the `curve` model finds each channel's curve on its own."""

from dataclasses import replace

import numpy as np

from streambss.inverse import Inverse
from streambss.models.base import Finding
from streambss.models.curve import CurveModel
from streambss.models.independence.publisher import distortion_db
from streambss.models.independence.search import Verdict
from streambss.numerics import Floats
from streambss.numerics.independence import Signal, matrices, tiles
from streambss.numerics.independence.stages import Matrix
from streambss.numerics.window import Window
from streambss.settings import Settings

TOO_FEW_SOURCES = Verdict(
    "unidentifiable",
    "there are fewer sources than channels: a source is silent, or a channel is dead or repeats the others",
    steady=False,
    holds=True,
)
_SEPARATED = Verdict("settled", "the sources are sounds, which a curve a channel and a matrix separate")
_TOO_EARLY = Verdict("learning", "the sources are sounds, of which there is too little so far")

_SEGMENT_SECONDS = 0.04
_SEGMENTS = 256  # that a fit looks at
_FIRM = 32  # segments, for a settled state
_SHORTEST_WAIT, _LONGEST_WAIT = 8, 48  # segments between fits
_PAUSE = 1e-3  # a source with less than this share of its usual power is silent
_CHANGED = 0.3  # nats a frame by which new segments must prefer a matrix of their own


class Sounds:
    """Keeps the latest segments in which every source was heard, so that a pause of any length changes nothing."""

    def __init__(self, settings: Settings, before: tuple[Finding, ...], window: Window) -> None:
        self._length = _segment(settings)
        self._capacity = max(_SHORTEST_WAIT, settings.window // self._length) if settings.window else _SEGMENTS
        self._origin = self._seen = self._since = window.count - window.held
        self._findings = before
        self._bends = [Finding(replace(finding.inverse, mix=None)) for finding in before]
        self._models = [CurveModel(_one_channel(settings), (bend.inverse,)) for bend in self._bends]
        self._segments: Floats = np.zeros((settings.channels, 0, self._length))
        rows = [finding.inverse.mix for finding in before if finding.inverse.mix is not None]
        self._stage = Matrix(np.array(rows)) if rows else None
        self._changes = before[0].changes
        self.due = self._fit_due = window.count

    @staticmethod
    def memory(settings: Settings) -> int:
        return max(CurveModel.layout(_one_channel(settings), False).memory, 2 * _LONGEST_WAIT * _segment(settings))

    @staticmethod
    def warm_up(settings: Settings) -> None:
        CurveModel.warm_up(_one_channel(settings))

    def learn(self, window: Window, final: bool) -> tuple[Finding, ...]:
        """Curves and matrix change together, since each curve's gain is part of the matrix."""
        own = window.after(self._origin)
        for channel, model in enumerate(self._models):
            if final or own.count >= model.due:
                (self._bends[channel],) = model.learn(own.select(slice(channel, channel + 1)), final)
        if final or window.count >= self._fit_due:
            self._refit(window)
            wait = np.clip((window.count - self._since) // self._length // 4, _SHORTEST_WAIT, _LONGEST_WAIT)
            self._fit_due = window.count + int(wait) * self._length
        self.due = min(self._fit_due, *(self._origin + model.due for model in self._models))
        return self._findings

    def _refit(self, window: Window) -> None:
        recent = window.latest(window.count - self._seen)
        count = recent.shape[1] // self._length
        new = recent[:, : count * self._length].reshape(len(recent), count, self._length)
        first = window.count - recent.shape[1]
        self._seen = first + count * self._length
        verdict = self._take_in(new, first) if count else None
        if self._segments.shape[1]:
            self._publish(verdict)
        else:
            self._tell(verdict or _TOO_EARLY)

    def _take_in(self, new: Floats, first: int) -> Verdict | None:
        x = self._spectra(new)
        if matrices.is_singular(x):
            return TOO_FEW_SOURCES
        if self._stage and self._segments.shape[1] >= _FIRM // 2:
            if (self._stage.apply(x).var(1) < _PAUSE * self._powers).any():
                return TOO_FEW_SOURCES
            if tiles.misfit(x, self._stage) - tiles.misfit(x, tiles.separate(x, self._stage)) > _CHANGED:
                self._segments, self._since, self._changes = new[:, :0], first, self._changes + 1
        self._segments = np.concatenate([self._segments, new], axis=1)[:, -self._capacity :]
        return None

    def _publish(self, verdict: Verdict | None) -> None:
        x = self._spectra(self._segments)
        stage = tiles.separate(x, self._stage or matrices.whitener(x / x.std()))
        stage = matrices.matched(stage, stage.apply(x), self._stage.apply(x) if self._stage else x)
        # Each source comes out as loud as it is in the channel that hears it best, however loud it plays.
        self._stage = Matrix(np.abs(np.linalg.inv(stage.weights)).max(0)[:, None] * stage.weights)
        self._powers = self._stage.apply(x).var(1)

        lately = self._segments[:, -_FIRM:].reshape(len(x), -1)
        y = self._stage.apply(self._bent(lately).astype(np.float32))
        since = max(self._since, *(self._origin + bend.since for bend in self._bends))
        changes = self._changes + max(bend.changes for bend in self._bends)
        self._findings = tuple(
            Finding(Inverse(curve=bend.inverse.curve, mix=row), distortion_db=distortion_db(channel, y), since=since, changes=changes)
            for bend, row, channel in zip(self._bends, self._stage.weights, lately, strict=True)
        )
        firm = self._segments.shape[1] >= min(_FIRM, self._capacity)
        self._tell(verdict or (_SEPARATED if firm else _TOO_EARLY))

    def _tell(self, verdict: Verdict) -> None:
        self._findings = tuple(replace(each, state=verdict.state, reason=verdict.reason) for each in self._findings)

    def _bent(self, samples: Floats) -> Floats:
        return np.array([bend.inverse.curve(channel) for bend, channel in zip(self._bends, samples, strict=True)])

    def _spectra(self, segments: Floats) -> Signal:
        return tiles.spectra(self._bent(segments))


def _one_channel(settings: Settings) -> Settings:
    return replace(settings, model="curve", channels=1, update=None, step=None, start=None)


def _segment(settings: Settings) -> int:
    return 1 << int(np.clip(round(np.log2(_SEGMENT_SECONDS * settings.rate)), 7, 11))
