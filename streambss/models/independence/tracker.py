"""Runs a search on a stream: fits at doubling ages, and between them looks that thin out as the fit grows old."""

from dataclasses import replace
from typing import Generic

import numpy as np

from streambss.inverse import Inverse
from streambss.models.base import Finding
from streambss.models.independence.publisher import Publisher
from streambss.models.independence.search import PROBE, Search, Verdict
from streambss.numerics.histogram import Histogram
from streambss.numerics.independence import screen
from streambss.numerics.independence.fit import Batch, Fit, S
from streambss.numerics.independence.watch import Watch
from streambss.numerics.window import Window
from streambss.settings import MIN_WINDOW, Settings

_LOOK = 1024  # frames that one look takes in
_LOOKS_PER_AGE = 16
_LONGEST_GAP = 1 << 17  # frames between looks, and no more than _LONGEST_SECONDS
_LONGEST_SECONDS = 3
_LONGEST_REST = 1 << 24  # frames between fits
_THINNING = 12  # by which the rest between fits grows while they agree
CONVINCING = 16_384  # frames; with fewer, finding nothing may only mean that it is too early


def memory(settings: Settings) -> int:
    """The frames to hold, so that the onset of a change is still there when two looks have confirmed it."""
    return max(settings.window or 0, _LONGEST_GAP + 4 * _LOOK)


class Tracker(Generic[S]):
    """A stretch is the signal since the system last changed. Each has a histogram and a fit of its own."""

    def __init__(self, search: Search[S], start: tuple[Inverse, ...]) -> None:
        self._search, self._publisher = search, Publisher(search, start)
        self._channels = len(start)
        self._window, self._first = search.window, search.first
        self._longest_gap = int(np.clip(_LONGEST_SECONDS * search.settings.rate, _LOOK, _LONGEST_GAP))
        self.verdict: Verdict | None = None
        self._convinced, self._repeats, self._rest = False, 0, 0
        self._begin(0)
        self.due = self._fit_due

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._publisher.findings

    @property
    def proven(self) -> bool:
        """Whether the fit in use is a saved one, or rests on many frames."""
        return self._publisher.frames >= CONVINCING

    @property
    def confirmed(self) -> bool:
        """Whether two large batches gave the verdict, so that it is not due to a pause or a change within one."""
        return self._repeats >= 2

    def learn(self, window: Window, final: bool) -> None:
        self._look(window, final)
        if not self._alarmed and (window.count >= self._fit_due or (final and window.count > self._seen)):
            self._learn(window, final)
        if self._alarmed:
            self.due = window.count + _LOOK
        else:
            self.due = min(window.count + self._gap(window.count), self._fit_due) if self._watch else self._fit_due
        self.due = max(self.due, window.count + 1)

    def _begin(self, frame: int) -> None:
        self._onset = frame  # of the stretch
        self._since = self._seen = frame  # the oldest frame to learn from, and the first not yet learned from
        self._fit_due = frame + self._first
        self._histograms = [Histogram(self._window) for _ in range(self._channels)]
        self._fit: Fit[S] | None = None
        self._watch: Watch | None = None
        self._alarmed = False

    def _look(self, window: Window, final: bool) -> None:
        """Two alarms in a row begin a new stretch. One alone is chance, or a passing fault."""
        newest = window.latest(min(_LOOK, window.count - self._since))
        newest = newest[:, screen.moving(newest)]
        if self._watch is None or newest.shape[1] < _LOOK // 2:
            self._alarmed = False
            return
        before, self._alarmed = self._alarmed, self._watch.alarmed(newest)
        if self._watch.drifted and self._fit:
            self._fit_due = min(self._fit_due, self._seen + self._window // 2)
        if self._alarmed and (before or final):
            recent = window.latest(min(window.count - self._since, self._longest_gap + 4 * _LOOK))
            frames = np.arange(recent.shape[1])[screen.moving(recent)]
            onset = frames[self._watch.onset(recent[:, frames], _LOOK // 2)]
            self._begin(window.count - recent.shape[1] + int(onset))
            self._publisher.doubt()
            self.verdict = None

    def _learn(self, window: Window, final: bool) -> None:
        if self.verdict and not self.verdict.steady:
            # The oldest frames go first: they may be left over from before a change.
            onset = self._onset
            self._begin(max(self._since + (window.count - self._since) // 8, window.count - CONVINCING))
            self._onset = self._onset if self._convinced else onset
        recent = window.latest(min(self._window, window.count - self._since))
        samples = recent[:, screen.moving(recent)]
        if self._fit:
            samples = samples[:, screen.plausible(samples, self._fit.curves)]
        needed = 3 * min(self._fit.frames, self._window) // 4 if self._fit else MIN_WINDOW
        if samples.shape[1] < needed:
            self._fit_due = window.count + max(needed - samples.shape[1], self._gap(window.count))
            return

        fresh = min(window.count - self._seen, samples.shape[1])
        for histogram, row in zip(self._histograms, samples, strict=True):
            histogram.add(row[-fresh:])
        batch = Batch(samples, tuple(screen.without_clicks(each.gaussianizer()) for each in self._histograms))
        self._convinced = batch.frames >= CONVINCING or (final and not self._publisher.frames)
        before, searched = self.verdict, self._solve(batch)
        self._repeats = self._convinced * (1 + self._repeats * (self.verdict == before))
        assert self.verdict

        if not self._fit:
            verdict = self.verdict if self._convinced else replace(self.verdict, state="learning", holds=True)
            self._publisher.decline(verdict, self._onset)
            longest = _LONGEST_REST if self._watch else self._longest_gap * (_THINNING if searched else 1)
            growing = recent.shape[1] < min(CONVINCING, self._window)
            self._rest = batch.frames if growing else min(max(batch.frames, 2 * self._rest), longest)
        elif self._publisher.offer(self._fit, batch, fresh, self._onset, window.count - recent.shape[1]):
            # The system drifts and old frames mislead. Batches halve, and grow again once the fits agree.
            self._rest = batch.frames // 4
            self._since = self._onset = window.count - self._rest
            self._fit = replace(self._fit, frames=self._rest)
        elif recent.shape[1] < self._window:
            self._rest = max(self._first, min(batch.frames, self._window - recent.shape[1]))
        else:
            self._rest = min(max(self._window, _THINNING * self._rest), _LONGEST_REST)
        self._seen, self._fit_due = window.count, window.count + self._rest

    def _solve(self, batch: Batch) -> bool:
        """Find the verdict on `batch`, and its fit if it has one. Says whether that took a search."""
        fit, obstacle = (self._fit, None) if self._fit else self._search.survey(batch)
        fit, self.verdict = (fit, obstacle) if obstacle else self._search.solve(batch, self._fit)
        self._fit = fit if self.verdict.state == "settled" else None
        self._watch = Watch(fit, batch.latest(PROBE).samples) if self.verdict.steady else None
        return obstacle is None

    def _gap(self, count: int) -> int:
        return min(max(_LOOK, (count - self._since) // _LOOKS_PER_AGE), self._longest_gap)
