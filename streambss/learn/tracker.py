"""Follows one system along a stream: probe for a change, fit, select, publish.

A stretch is the signal since the last change, and the sliding window is as much of it as a fit can hold. Under drift
the change test keeps cutting it, and so the data set its length. Hops and the rests between fits grow with it.
"""

from dataclasses import replace

from streambss.learn.change import FEWEST, Change, ChangeTest
from streambss.learn.criterion import Fit
from streambss.learn.excerpts import Excerpts
from streambss.learn.model import Diagnosis, Model
from streambss.learn.publisher import Finding, Publisher
from streambss.learn.selection import select
from streambss.numerics.window import Window
from streambss.path.layout import Layout
from streambss.settings import MIN_WINDOW, Settings

HOPS = 8  # for each doubling of the stretch
THINNING = 12  # by which the rests between fits grow once a white source has filled the window

_SILENT = Diagnosis("unidentifiable", "the input is silent, or holds only clicks")


class Tracker:
    def __init__(self, kind: type[Model], settings: Settings, layout: Layout, start: Finding) -> None:
        self._layout, self._publisher = layout, Publisher(start)
        self._employ(kind(settings, layout, start.chain), 0)
        self.due = self._fit_due
        """The frame count at which `learn` next wants to run."""

    def learn(self, window: Window, final: bool) -> Finding:
        """Take in the newest frames, and move `due` past them.

        `window.count` is past `due` when a background learner is late. It may be anything, 0 included, when `final`
        says that a recording ends here and deserves the best fit.
        """
        if (spare := self._model.spares(window)) != self._model.spare:
            self._employ(self._model, window.count - window.held if spare else window.count, spare)
            self._publisher.doubt()
        now, probe = window.count, self._excerpts.take(window)
        onset = self._model.listen(window, probe, self._publisher.finding.chain)
        self._publisher.hear(self._excerpts.heard)
        if onset is not None:
            self._cut(Change(max(onset, self._excerpts.since)), window)
        elif self._test and (change := self._test.probe(probe, self._excerpts, window)):
            self._cut(change._replace(onset=max(self._model.placed(change.onset), self._excerpts.since)), window)
        if final or now >= self._fit_due or (self._fit and (self._excerpts.louder or self._model.outdated(self._fit))):
            self._refit(window, final)
        self.due = max(now + 1, min(self._fit_due, now + self._hop(now)))
        return self._publisher.finding

    def _employ(self, model: Model, since: int, spare: tuple[int, ...] = ()) -> None:
        model.spare = spare
        self._model, self._excerpts = model, Excerpts(model.source, self._layout.group, since, model.spare)
        self._fit: Fit | None = None
        self._test: ChangeTest | None = None
        self._cut_at, self._fit_due = since, since + model.source.first * model.source.stride
        self._proven = 0  # the hypothesis that held-out segments have borne out

    def _hop(self, now: int) -> int:
        source = self._model.source
        return min(max((now - self._excerpts.since) // HOPS, source.shortest_hop), source.longest_hop)

    def _cut(self, change: Change, window: Window) -> None:
        """Begin a new stretch. After an abrupt change, the last fit is no start."""
        source, fit = self._model.source, self._fit
        self._excerpts.forget(change.onset, window)
        self._publisher.doubt(certain=not source.white)
        self._test, self._cut_at, self._fit_due = None, window.count, change.onset + source.first * source.stride
        if change.abrupt or not fit:
            self._fit, self._proven = None, self._proven * source.white
        else:
            self._fit = replace(fit, frames=min(fit.frames, window.count - change.onset))

    def _refit(self, window: Window, final: bool) -> None:
        model, source, excerpts, publisher = self._model, self._model.source, self._excerpts, self._publisher
        batch = excerpts.batch(window, final)
        if batch.frames < max(MIN_WINDOW, FEWEST * source.length, self._fit.frames // 2 if self._fit else 0):
            long = window.count - excerpts.since >= source.firm * source.stride
            if long and not len(batch) and publisher.finding.chain.is_identity:
                publisher.hold(_SILENT, firm=True)
            self._fit_due = window.count + self._hop(window.count)
            return
        fit, diagnosis = model.fit(batch, self._fit, excerpts, final)
        if diagnosis and diagnosis.successor:
            self._employ(diagnosis.successor(model.settings, self._layout, model.identity), excerpts.since, model.spare)
            publisher.doubt()
            self._excerpts.take(window)
            return self._refit(window, final) if source.white else None

        fit = replace(fit, chain=model.aligned(fit.chain, publisher.reference, batch, self._layout.ahead))
        self._test = (
            ChangeTest(model, batch, fit) if (not diagnosis or diagnosis.lasting) and not model.watches else None
        )
        # If their own fit is near it, frames that the chain in use has not seen have just borne it out.
        chain, near = model.identity, source.white and publisher.is_near(fit.chain, batch)
        if self._test and source.white and not (near or final) and (change := self._test.change()):
            return self._cut(change, window)  # a fit to two systems suits neither
        if not diagnosis:
            hypotheses = model.hypotheses(batch, fit, excerpts)
            self._proven, chain = select(model, hypotheses, batch, fit, self._proven * (near or not source.white))
            diagnosis = hypotheses[self._proven].diagnosis
        if (onset := model.onset(chain, batch)) is not None:
            self._cut(Change(onset), window)
            return self._refit(window, final)
        publisher.offer(model, chain, diagnosis, batch, excerpts, near, final)
        excerpts.expect(publisher.finding.chain)
        self._fit = fit if diagnosis.state == "settled" or (self._test and not source.white) else None
        self._schedule(window, searched=fit.frames > 0)

    def _schedule(self, window: Window, searched: bool) -> None:
        """The next fit comes when the time since the last cut has grown by the source's share."""
        now, source, since = window.count, self._model.source, self._excerpts.since
        rest = int(source.growth * max(now - self._cut_at, 2 * (now - since) // HOPS))
        if source.white:
            room = since + source.capacity - now
            rest = min(rest, room) if room > 0 else THINNING * rest
        if self._publisher.finding.state == "learning":
            rest = min(rest, self._publisher.patience(source))
        if self._publisher.finding.state == "settled" and not self._publisher.finding.distortion_db:
            self._test, rest = None, HOPS // 2 * rest  # rails explain all, and they watch for a change themselves
        elif self._model.watches:  # though an amplifier may be driven harder with no more power received
            rest = rest if self._fit else min(rest, THINNING * source.longest_hop)
        elif not self._test:  # nothing watches, so look again soon, unless that takes a whole search
            rest = min(rest, source.longest_hop * (THINNING if searched and source.white else 1))
            if source.white:  # the oldest frames go first: they may be left over from before a change
                self._excerpts.forget(max(since + (now - since) // HOPS, now + min(0, rest - source.firm)), window)
        self._fit_due = now + max(rest, source.shortest_hop)
