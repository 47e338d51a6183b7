"""`pnl` for sounds. A mixture of sounds is a sound, so the `curve` model finds each channel's curve on its own."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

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

Starts = NDArray[np.int64]

_SEGMENT_SECONDS = 0.03
_SEGMENTS = 512  # that a fit looks at, over all channels
_FIRM = 32  # segments, for a settled state
_SHORTEST_WAIT, _LONGEST_WAIT = 8, 48  # segments between fits
_PAUSE = 1e-3  # a source with less than this share of its usual power is silent
_PEAK = 0.2  # where the outputs' peaks are put at first, which leaves 14 dB for louder ones
_DRIFTED = 0.01  # of an output's power: earlier frames then keep the earlier inverse
_CHANGED = 0.3  # nats a frame by which new segments must prefer a matrix of their own


class Sounds:
    """Keeps the latest segments in which every source was heard, so that a pause of any length changes nothing."""

    def __init__(self, settings: Settings, before: tuple[Finding, ...], window: Window) -> None:
        self._length = _segment(settings)
        self._capacity = max(_SHORTEST_WAIT, (settings.window or 0) // self._length)
        if not settings.window:
            self._capacity = max(2 * _FIRM, _SEGMENTS // settings.channels)
        self._origin = self._seen = self._since = window.count - window.held
        self._findings = before
        self._bends = [Finding(replace(finding.inverse, mix=None)) for finding in before]
        self._models = [CurveModel(_one_channel(settings), (bend.inverse,)) for bend in self._bends]
        self._segments: Floats = np.zeros((settings.channels, 0, self._length))
        self._starts: Starts = np.zeros(0, int)
        self._stage = matrix_of(tuple(finding.inverse for finding in before))
        self._powers = np.zeros(settings.channels)
        self._landmark: tuple[Finding, ...] | None = None  # the first findings from a full set of segments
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
        count, first = recent.shape[1] // self._length, window.count - recent.shape[1]
        new = recent[:, : count * self._length].reshape(len(recent), count, self._length)
        self._seen = first + count * self._length
        complete = not count or self._take_in(new, first + self._length * np.arange(count))
        self._forget(max(self._origin + bend.since for bend in self._bends))
        firm = len(self._starts) >= min(_FIRM, self._capacity) and all(bend.state != "learning" for bend in self._bends)
        if len(self._starts):
            self._separate(steady=self._findings[0].state == "settled")
        if complete:
            verdict = _SEPARATED if firm or self._findings[0].state == "settled" else _TOO_EARLY
        else:
            verdict = replace(TOO_FEW_SOURCES, state=self._findings[0].state) if self._stage else TOO_FEW_SOURCES
        self._findings = tuple(replace(each, state=verdict.state, reason=verdict.reason) for each in self._findings)

    def _take_in(self, new: Floats, starts: Starts) -> bool:
        """Keep the `new` segments if every source is heard in them, and say whether it is."""
        x = tiles.spectra(self._bent(new))
        if matrices.is_singular(x):
            return False
        if self._stage and len(self._starts) >= _FIRM // 2:
            if (self._stage.apply(x).var(1) < _PAUSE * self._powers).any():
                return False
            if tiles.misfit(x, self._stage) - tiles.misfit(x, tiles.separate(x, self._stage)) > _CHANGED:
                self._forget(int(starts[0]))
        self._segments = np.concatenate([self._segments, new], axis=1)[:, -self._capacity :]
        self._starts = np.append(self._starts, starts)[-self._capacity :]
        return True

    def _forget(self, change: int) -> None:
        """The system changed at the frame `change`, unless that is known already."""
        if change > self._since:
            kept = self._starts >= change
            self._segments, self._starts = self._segments[:, kept], self._starts[kept]
            self._since, self._changes, self._landmark = change, self._changes + 1, None

    def _separate(self, steady: bool) -> None:
        x = tiles.spectra(self._bent(self._segments))
        stage = tiles.separate(x, self._stage or matrices.whitener(x / x.std()))

        probe = self._segments[:, :: 1 + len(self._starts) // _FIRM].reshape(len(x), -1)
        bent, before = self._bent(probe).astype(np.float32), _outputs(self._findings, probe)
        stage = matrices.matched(stage, stage.apply(bent), before)
        y = stage.apply(bent)
        if steady:
            gains = before.std(1) / y.std(1)
        else:  # a quiet opening must not be turned up, so no source gets more than its level in the channels
            heard = np.abs(np.linalg.inv(stage.weights)).max(0)
            gains = np.minimum(heard / 2, _PEAK / np.ptp(y, axis=1) * 2)
        self._stage = Matrix(gains[:, None] * stage.weights)
        self._powers = self._stage.apply(x).var(1)

        since = max(self._since, self._findings[0].since)
        if self._landmark and _distance(y, _outputs(self._landmark, probe)) > _DRIFTED:
            since, self._landmark = int(self._starts[len(self._starts) // 2]), None
        self._findings = tuple(
            Finding(Inverse(curve=bend.inverse.curve, mix=row), before.state, before.reason, distortion_db(channel, y), since, self._changes)
            for before, bend, row, channel in zip(self._findings, self._bends, self._stage.weights, probe, strict=True)
        )
        if not self._landmark and len(self._starts) == self._capacity:
            self._landmark = self._findings

    def _bent(self, samples: Floats) -> Floats:
        return np.array([bend.inverse.curve(channel) for bend, channel in zip(self._bends, samples, strict=True)])


def _outputs(findings: tuple[Finding, ...], samples: Floats) -> Signal:
    inverses = tuple(finding.inverse for finding in findings)
    x = np.array([inverse.curve(channel) for inverse, channel in zip(inverses, samples, strict=True)], np.float32)
    stage = matrix_of(inverses)
    return stage.apply(x) if stage else x


def matrix_of(inverses: tuple[Inverse, ...]) -> Matrix | None:
    rows = [inverse.mix for inverse in inverses if inverse.mix is not None]
    return Matrix(np.array(rows)) if rows else None


def _distance(y: Signal, other: Signal) -> float:
    """The largest share of a channel's power in which two outputs differ, whatever their gains."""
    return float(1 - np.min(np.diag(np.corrcoef(y, other), len(y)) ** 2))


def _one_channel(settings: Settings) -> Settings:
    return replace(settings, model="curve", channels=1, update=None, step=None, start=None)


def _segment(settings: Settings) -> int:
    return 1 << int(np.clip(round(np.log2(_SEGMENT_SECONDS * settings.rate)), 7, 10))
