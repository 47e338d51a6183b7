"""`pnl` for sounds. A mixture of sounds is a sound, so the `curve` model proposes each channel's curve on its own."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streambss.inverse import Inverse
from streambss.models.base import Finding
from streambss.models.curve import CurveModel
from streambss.models.independence.publisher import distortion_db
from streambss.models.independence.search import Verdict
from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.independence import Signal, matrices, tiles
from streambss.numerics.independence.evidence import likeness
from streambss.numerics.independence.fit import Fit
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

_SEGMENT_SECONDS = 0.03
# Counts of segments.
_KEPT = 768  # over all channels
_FITTED = 128  # that a fit in mid-stream looks at
_FIRM = 32  # for a settled state
_SHORTEST_WAIT, _LONGEST_WAIT = 8, 48  # between fits

_PAUSE = 1e-3  # a source with less than this share of its usual power is silent
_CHANGED = 0.3  # nats a sample by which new segments must prefer a fit of their own
_WORSE = 0.01  # nats a sample by which proposed curves may lose to those in use, and still replace them
_DRIFTED = 0.01  # of an output's power: earlier frames then keep the earlier inverse
_PEAK = 0.2  # where the outputs' peaks are put at first, which leaves 14 dB for louder ones


class Sounds:
    """Keeps only segments in which every source was heard, so that a pause of any length changes nothing."""

    def __init__(self, settings: Settings, before: tuple[Finding, ...], origin: int, levelled: bool) -> None:
        """Learn from the frame `origin` on. `before` gives the order and signs, and if `levelled` the levels."""
        self._levelled, self._settled = levelled, False
        self._length = _segment(settings)
        wanted = settings.window // self._length if settings.window else max(2 * _FIRM, _KEPT // settings.channels)
        self._capacity = max(_SHORTEST_WAIT, wanted)
        self._segments: Floats = np.zeros((settings.channels, 0, self._length))
        self._starts: NDArray[np.int64] = np.zeros(0, int)
        self._origin = self._seen = self._since = origin
        self._changes = before[0].changes
        self._findings = before
        inverses = tuple(finding.inverse for finding in before)
        self._fit = Fit(tuple(inverse.curve for inverse in inverses), stage) if (stage := matrix_of(inverses)) else None
        self._landmark: Fit[Matrix] | None = None  # the first fit to a full set of segments
        self._powers = np.zeros(settings.channels)
        self._proposals = [Finding()] * settings.channels
        self._models = [CurveModel(_one_channel(settings), (Inverse(),)) for _ in inverses]
        self.due = self._fit_due = origin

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
                (self._proposals[channel],) = model.learn(own.select(slice(channel, channel + 1)), final)
        if final or window.count >= self._fit_due:
            complete = self._take_in(window)
            if len(self._starts):
                self._publish(self._refit(final))
            self._tell(complete, final)
            wait = np.clip((window.count - self._since) // self._length // 4, _SHORTEST_WAIT, _LONGEST_WAIT)
            self._fit_due = window.count + int(wait) * self._length
        self.due = min(self._fit_due, *(self._origin + model.due for model in self._models))
        return self._findings

    @property
    def _proposed(self) -> tuple[Curve, ...]:
        return tuple(proposal.inverse.curve for proposal in self._proposals)

    def _take_in(self, window: Window) -> bool:
        """Keep the new segments unless a source is missing from them, and say whether all were there."""
        recent = window.latest(window.count - self._seen)
        count, first = recent.shape[1] // self._length, window.count - recent.shape[1]
        new = recent[:, : count * self._length].reshape(len(recent), count, self._length)
        self._seen = first + count * self._length
        if not count:
            return bool(self._fit)
        x = tiles.spectra(self._fit.curves if self._fit else self._proposed, new)
        if matrices.is_singular(x):
            return False
        if self._fit and len(self._starts) >= min(_FIRM, self._capacity) and count >= _SHORTEST_WAIT:
            if (self._fit.stage.apply(x).var(1) < _PAUSE * self._powers).any():
                return False
            if self._has_changed(self._fit, new):
                self._keep(self._starts < 0)
                self._since, self._changes, self._landmark = first, self._changes + 1, None
                self._settled = self._levelled = False
        self._segments = np.concatenate([self._segments, new], axis=1)
        self._starts = np.append(self._starts, first + self._length * np.arange(count))
        self._keep(self._best(self._capacity))
        return True

    def _has_changed(self, fit: Fit[Matrix], new: Floats) -> bool:
        """Whether another fit suits the `new` segments, and none suits both them and the old ones."""

        def least(segments: Floats) -> float:
            return min(_separated(each, segments, fit.stage).cost for each in {fit.curves, self._proposed})

        apart, margin = least(new), _CHANGED * len(new)
        if tiles.cost(fit, new) - apart < margin:
            return False
        old = self._segments[:, : len(self._starts) // 2][:, -new.shape[1] :]
        share = old.shape[1] / (old.shape[1] + new.shape[1])
        together = least(np.concatenate([old, new], axis=1))
        return bool(together - share * least(old) - (1 - share) * apart > margin / 2)

    def _best(self, count: int) -> NDArray[np.intp]:
        """Half the newest segments and half the loudest, which are rare and alone show the ends of the curves."""
        extremes = np.concatenate([-self._segments.max(2), self._segments.min(2)])
        ranks = extremes.argsort(1).argsort(1).min(0)
        ranks[-(count // 2) :] = -1
        return np.sort(ranks.argsort(kind="stable")[:count])

    def _keep(self, which: NDArray[np.intp] | NDArray[np.bool_]) -> None:
        self._segments, self._starts = self._segments[:, which], self._starts[which]

    def _refit(self, final: bool) -> Fit[Matrix]:
        """A proposal rests on one channel's evidence, so the mixture has the last word on it."""
        segments = self._segments if final else self._segments[:, self._best(_FITTED)]
        fit = _separated(self._proposed, segments, self._fit.stage if self._fit else None)
        if self._fit and self._fit.curves != fit.curves:
            held = _separated(self._fit.curves, segments, self._fit.stage)
            fit = held if held.cost + _WORSE * len(segments) < fit.cost else fit
        if final and len(self._starts) >= _FIRM and not all(curve.is_identity for curve in fit.curves):
            return tiles.polish(fit, segments)
        return fit

    def _publish(self, fit: Fit[Matrix]) -> None:
        """Give `fit` the order and the signs of the one before, and once settled its levels too."""
        probe = self._segments[:, self._best(_FIRM)].reshape(len(fit.curves), -1)
        y, before = _outputs(fit, probe), _outputs(self._fit, probe) if self._fit else probe.astype(np.float32)
        fit = replace(fit, stage=matrices.matched(fit.stage, y, before))
        y = _outputs(fit, probe)
        if not (np.ptp(y, axis=1).all() and np.ptp(probe, axis=1).all()):
            return
        if self._levelled:
            gains = before.std(1) / y.std(1)
        else:  # a quiet opening must not be turned up, so no output can be louder than the channels
            slopes = [curve(channel).std() / channel.std() for curve, channel in zip(fit.curves, probe, strict=True)]
            gains = np.minimum(1 / (np.abs(fit.stage.weights) @ slopes), 2 * _PEAK / np.ptp(y, axis=1))
        self._fit = fit = replace(fit, stage=Matrix(gains[:, None] * fit.stage.weights))
        self._powers = np.square(gains) * y.var(1)

        since = max(self._since, self._findings[0].since)
        if self._landmark and np.diag(likeness(y, _outputs(self._landmark, probe))).min() < 1 - _DRIFTED:
            self._keep(np.arange(len(self._starts))[-_FITTED // 2 :])
            since, self._landmark = int(self._starts[0]), None
        elif not self._landmark and len(self._starts) == self._capacity:
            self._landmark = fit
        self._findings = tuple(
            replace(
                finding,
                inverse=Inverse(curve=curve, mix=row),
                distortion_db=distortion_db(channel, y),
                since=since,
                changes=self._changes,
            )
            for finding, curve, row, channel in zip(self._findings, fit.curves, fit.stage.weights, probe, strict=True)
        )

    def _tell(self, complete: bool, final: bool) -> None:
        enough = final or len(self._starts) >= min(_FIRM, self._capacity)
        agreed = len(self._starts) >= min(_FITTED, self._capacity) or all(
            each.state != "learning" for each in self._proposals
        )
        self._settled |= enough and agreed and bool(self._fit)
        self._levelled |= self._settled
        verdict = _SEPARATED if self._settled else _TOO_EARLY
        if not complete:
            verdict = replace(TOO_FEW_SOURCES, state=verdict.state) if self._fit else TOO_FEW_SOURCES
        self._findings = tuple(replace(each, state=verdict.state, reason=verdict.reason) for each in self._findings)


def matrix_of(inverses: tuple[Inverse, ...]) -> Matrix | None:
    rows = [inverse.mix for inverse in inverses if inverse.mix is not None]
    return Matrix(np.array(rows)) if rows else None


def _separated(curves: tuple[Curve, ...], segments: Floats, start: Matrix | None) -> Fit[Matrix]:
    x = tiles.spectra(curves, segments)
    fit = Fit(curves, tiles.separate(x, start or matrices.whitener(x / x.std())))
    return replace(fit, cost=tiles.cost(fit, segments))


def _outputs(fit: Fit[Matrix], samples: Floats) -> Signal:
    """Unlike `Fit.outputs`, this lets the curves run on past their ends."""
    bent = [curve(channel) for curve, channel in zip(fit.curves, samples, strict=True)]
    return fit.stage.apply(np.array(bent, np.float32))


def _one_channel(settings: Settings) -> Settings:
    return replace(settings, model="curve", channels=1, update=None, step=None, start=None)


def _segment(settings: Settings) -> int:
    return 1 << int(np.clip(round(np.log2(_SEGMENT_SECONDS * settings.rate)), 7, 10))
