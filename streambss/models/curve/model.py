"""When to look at the stream, and what to tell the signal path."""

import math
from dataclasses import replace

import numpy as np

from streambss.inverse import Inverse
from streambss.models.base import Finding, Model
from streambss.models.curve import outcome
from streambss.models.curve.change import CHANGED, Challenge
from streambss.models.curve.clipping import Clipping
from streambss.models.curve.study import Study
from streambss.models.curve.verdict import Kind, Reading
from streambss.numerics.histogram import Histogram
from streambss.numerics.sound import frames
from streambss.numerics.sound.likelihood import Recorder
from streambss.numerics.window import Window
from streambss.path import rebuild
from streambss.path.lanes import MAX_NOTICE
from streambss.path.layout import Layout
from streambss.settings import Settings
from streambss.status import State

# Counts of frames, each about 20 ms of sound.
CAPACITY = 96  # more gains nothing: what is left is bias
SHORTEST_WAIT, LONGEST_WAIT = 8, 64  # between two looks, growing with the age of the study
ENOUGH = 128  # met before a verdict is firm

LATENCY_SECONDS, NOTICE_SECONDS, FADE_SECONDS = 0.01, 0.001, 0.03


class CurveModel(Model):
    linked = True

    def __init__(self, settings: Settings, start: tuple[Inverse, ...]) -> None:
        (saved,) = start
        capacity = max(8, settings.window // frames.LENGTH) if settings.window else CAPACITY
        self._cutter, self._clipping = frames.Cutter(settings.rate), Clipping(settings.rate, saved.rails)
        self._study = Study(settings.rate, capacity, 0, Recorder(saved.rails, saved.coupling))
        self._challenge: Challenge | None = None
        self._previous = self._study.frames
        self._histogram = Histogram(math.inf)
        self._finding = Finding(saved)
        self._saved = not saved.curve.is_identity
        self._seen = 0
        self.due = SHORTEST_WAIT * self._cutter.span

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        settings.refuse("update", "taps", "step", "start")
        allowed = settings.latency_bound(int(LATENCY_SECONDS * settings.rate))
        notice = 0 if offline else min(int(NOTICE_SECONDS * settings.rate), allowed, MAX_NOTICE)
        return Layout(
            memory=(LONGEST_WAIT + SHORTEST_WAIT) * frames.Cutter(settings.rate).span,
            fade=max(16, min(round(FADE_SECONDS * settings.rate), 8192)),
            rebuild=rebuild.lookahead(settings.rate, None if offline else allowed - notice),
            level=notice,
        )

    @classmethod
    def warm_up(cls, settings: Settings) -> None:
        model = cls(settings, (Inverse(),))
        model.learn(Window.over(np.sin(np.arange(model.due) ** 1.2)[None]), final=False)

    def learn(self, window: Window, final: bool) -> tuple[Finding, ...]:
        now = window.count
        stretch = window.latest(now - self._cutter.position)[0]
        fresh, self._seen = stretch[max(0, len(stretch) - (now - self._seen)) :], now
        new = self._cutter.cut(stretch, now, CAPACITY // 2)
        if len(new):
            bent = not self._finding.inverse.curve.is_identity
            moved = self._clipping.update(fresh, bent)
            self._study.recorder = replace(self._study.recorder, rails=self._clipping.rails)
            if moved or (bent and self._clipping.sharp and self._finding.state == "settled" and not self._saved):
                self._begin(Study(self._study.rate, self._study.capacity, now - len(fresh), self._study.recorder))
            self._histogram.add(fresh[:: 1 + 2 * (len(fresh) // 2048)])
        if self._clipping.sharp and not self._saved:
            self._publish(Inverse(), Kind.STRAIGHT, firm=True)
        elif len(new) or final:
            self._weigh(new, now, final)
        if not len(self._study.notes) and self._finding.inverse.is_identity and now >= ENOUGH * self._cutter.span:
            self._finding = replace(self._finding, state="unidentifiable", reason="the input is silent")
        age = now - (self._challenge.rival if self._challenge else self._study).since
        self.due = now + min(max(age // self._cutter.span // 4, SHORTEST_WAIT), LONGEST_WAIT) * self._cutter.span
        return (self._finding,)

    def _weigh(self, new: frames.Frames, now: int, final: bool) -> None:
        if not self._challenge and Challenge.is_raised(self._study, new):
            self._challenge = Challenge(self._study, self._previous, new)
        self._previous = new
        if not self._challenge:
            self._study.add(new)
        elif winner := self._challenge.hear(new, now, final):
            self._challenge = None
            if winner is not self._study:
                self._begin(winner)
        study = self._study
        firm = final or len(study.notes) >= ENOUGH
        if not len(study.frames) or not (final or study.stale or (firm and self._finding.state == "learning")):
            return
        self._cutter.level(study.frames)
        study.conclude(now, final)
        if not (study.fit and study.verdict):
            self._publish(self._finding.inverse, Kind.UNKNOWABLE, firm)
            return
        if self._saved:
            held = Reading(study.frames, self._finding.inverse.curve, study.recorder)
            self._saved = not study.verdict.reading.beats(held, CHANGED, study.fit.trust)
        if self._saved:
            self._publish(self._finding.inverse, Kind.STRAIGHT, firm)
        else:
            self._publish(outcome.inverse_of(study.verdict, study.fit, self._cutter.mean), study.verdict.kind, firm)

    def _begin(self, study: Study) -> None:
        self._study, self._challenge, self._histogram, self._saved = study, None, Histogram(math.inf), False
        self._finding = replace(self._finding, state="learning", changes=self._finding.changes + 1)

    def _publish(self, inverse: Inverse, kind: Kind, firm: bool) -> None:
        before, edges = self._finding, self._histogram.edges
        if before.state == "settled":
            inverse = outcome.matched(inverse, before.inverse, edges)
        inverse = outcome.with_rails(inverse, self._clipping.rails, self._clipping.noise, edges)
        if outcome.alike(before.inverse, inverse, edges):
            inverse = before.inverse
        state: State = "settled" if not inverse.is_identity else "clean" if kind else "unidentifiable"
        if not firm:
            state = "learning"
        undecided = inverse.is_identity and not firm
        reason = Finding.reason if undecided else outcome.describe(inverse, kind, self._study.rate)
        distortion = outcome.distortion_db(inverse.curve, edges)
        self._finding = Finding(inverse, state, reason, distortion, self._study.since, before.changes)
