"""When to look at the stream, and what to tell the signal path."""

import math
from dataclasses import replace

import numpy as np

from streambss.inverse import Inverse
from streambss.models.base import Finding, Layout, Model
from streambss.models.curve.study import CHANGED, Study
from streambss.models.curve.verdict import Kind, Reading, Verdict
from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.histogram import Histogram
from streambss.numerics.rails import Rails
from streambss.numerics.sound import finish, frames
from streambss.numerics.sound.likelihood import Recorder
from streambss.numerics.window import Window
from streambss.path import rebuild
from streambss.path.lanes import MAX_NOTICE
from streambss.settings import Settings
from streambss.status import State

# Counts of frames, each about 20 ms of sound.
CAPACITY = 96  # more gains nothing: what is left is bias
SHORTEST_WAIT, LONGEST_WAIT = 6, 64  # between two looks, growing with the age of the study
ENOUGH = 64  # for a first firm verdict

LATENCY_SECONDS, NOTICE_SECONDS, FADE_SECONDS = 0.01, 0.001, 0.03
IMPERCEPTIBLE_DB = 50  # a new curve this close to the last is not worth a fade
GAIN_SLACK = 0.1  # once settled, the small-signal gain may stray this far from 1, so that loud passages hold still
RAIL_SLACK = 0.01  # of the range: a rail that moves further belongs to another system
NOISE_SHARE = 0.2  # the quantile, over frames, of their bounds on the noise


class CurveModel(Model):
    linked = True

    def __init__(self, settings: Settings, start: tuple[Inverse, ...]) -> None:
        self._cutter, self._rails = frames.Cutter(settings.rate), Rails(settings.rate)
        capacity = max(8, settings.window // frames.LENGTH) if settings.window else CAPACITY
        self._study = Study(settings.rate, capacity, 0, Recorder(start[0].rails, start[0].coupling))
        self._histogram = Histogram(math.inf)
        self._recent = self._study.frames
        self._finding, self._kind = Finding(start[0]), Kind.STRAIGHT
        self._saved = not start[0].curve.is_identity
        self._seen = self._changes = 0
        self.due = SHORTEST_WAIT * self._cutter.span

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        settings.refuse("update", "taps", "step", "start")
        allowed = settings.latency_bound(int(LATENCY_SECONDS * settings.rate))
        notice = 0 if offline else min(int(NOTICE_SECONDS * settings.rate), allowed, MAX_NOTICE)
        return Layout(
            memory=(LONGEST_WAIT + 8) * frames.Cutter(settings.rate).span,
            fade=max(16, min(round(FADE_SECONDS * settings.rate), 8192)),
            rebuild=rebuild.lookahead(settings.rate, None if offline else allowed - notice),
            level=notice,
        )

    @classmethod
    def warm_up(cls, settings: Settings) -> None:
        model = cls(settings, (Inverse(),))
        model.learn(Window.over(np.sin(np.arange(model.due) ** 1.2)[None]), final=False)

    def learn(self, window: Window, final: bool) -> tuple[Finding, ...]:
        stretch = window.latest(window.count - self._cutter.position)[0]
        fresh, self._seen = stretch[max(0, len(stretch) - (window.count - self._seen)) :], window.count
        new = self._cutter.cut(stretch, window.count, CAPACITY // 2)
        self._follow_rails(fresh, window.count)
        if len(new):
            self._follow_curve(new)
            self._histogram.add(fresh[:: 1 + 2 * (len(fresh) // 2048)])
        study = self._study
        if len(study.frames) and (final or (len(new) and study.stale)):
            study.conclude(window.count, final)
            self._conclude(final)
        elif study.recorder.rails != self._finding.inverse.rails:
            self._publish(None, "learning")
        wait = (window.count - study.since) // self._cutter.span // 4
        self.due = window.count + min(max(wait, SHORTEST_WAIT), LONGEST_WAIT) * self._cutter.span
        return (self._finding,)

    def _follow_rails(self, fresh: Floats, now: int) -> None:
        if not len(fresh):
            return
        self._rails.update(fresh)
        recorder, extremes = self._study.recorder, (fresh.min(), fresh.max())
        slack, rails, moved = RAIL_SLACK * (extremes[1] - extremes[0]), [], False
        for outward, known, found, extreme in zip((-1, 1), recorder.rails, self._rails.bounds, extremes, strict=True):
            if math.isfinite(known) and math.isfinite(found):
                moved |= abs(found - known) > slack
            elif math.isfinite(known):
                # An untouched rail is kept while it is part of a curve, whose ends are hard to learn again.
                beyond = outward * (extreme - known) - 6 * self._finding.inverse.noise
                if beyond > slack or (
                    beyond < -slack and self._kind <= Kind.STRAIGHT and self._finding.state != "learning"
                ):
                    moved = True
                else:
                    found = known
            rails.append(found)
        recorder = replace(recorder, rails=(rails[0], rails[1]))
        if moved:
            self._begin(Study(self._study.rate, self._study.capacity, now - len(fresh), recorder))
        self._study.recorder = recorder

    def _follow_curve(self, new: frames.Frames) -> None:
        earliest = new["start"][-1] - 2 * max(ENOUGH * self._cutter.span // 2, new["start"][-1] - new["start"][0])
        self._recent = np.concatenate([self._recent[self._recent["start"] >= max(earliest, self._study.since)], new])
        if successor := self._study.successor(frames.keep(new, 8), self._recent):
            self._begin(successor)
        else:
            self._study.add(new)

    def _begin(self, study: Study) -> None:
        self._study, self._histogram, self._saved = study, Histogram(math.inf), False
        self._changes += 1

    def _conclude(self, final: bool) -> None:
        study, verdict = self._study, self._study.verdict
        if not (study.fit and verdict):
            self._publish(None, "learning")
            return
        if self._saved:
            held = Reading.of(study.frames, self._finding.inverse.curve, study.recorder)
            self._saved = verdict.reading.worth(held, study.fit.trust) < CHANGED
        firm = final or (self._finding.changes == self._changes and self._finding.state != "learning")
        firm |= len(study.frames) >= min(ENOUGH, study.capacity) and study.fit.promise < 1e-2
        self._kind = verdict.kind
        self._publish(None if self._saved else verdict, "settled" if firm else "learning")

    def _publish(self, verdict: Verdict | None, state: State) -> None:
        """Make the finding: from `verdict`, or with the curve that is playing."""
        study, before = self._study, self._finding.inverse
        inverse = replace(before, rails=study.recorder.rails)
        if verdict:
            inverse = self._inverse(verdict, steady=state == self._finding.state == "settled")
        if _alike(before, inverse, self._histogram.edges):
            inverse = before
        edges, bent = self._histogram.edges, not inverse.curve.is_identity
        strength = _distortion_db(edges, inverse.curve(edges)) if bent else None
        if state != "learning" and inverse.is_identity:
            state = "unidentifiable" if self._kind == Kind.UNKNOWABLE else "clean"
        reason = _reason(inverse, state, self._kind, study.rate)
        self._finding = Finding(inverse, state, reason, strength, study.since, self._changes)

    def _inverse(self, verdict: Verdict, steady: bool) -> Inverse:
        fit, before = self._study.fit, self._finding.inverse
        assert fit
        rails = fit.recorder.rails
        if verdict.kind <= Kind.STRAIGHT:
            return Inverse(rails=rails, noise=self._rails.noise)
        rest = self._cutter.mean if fit.recorder.coupling else verdict.centre
        curve = Curve(verdict.curve.knots + (rest - verdict.centre), verdict.curve.values + (rest - verdict.centre))
        if steady and not before.curve.is_identity:
            edges = self._histogram.edges
            (old, shared), (_, new) = np.cov(before.curve(edges), curve(edges), aweights=Histogram.masses)
            scale = np.clip(math.sqrt(old / new), 1 - GAIN_SLACK, 1 + GAIN_SLACK)
            curve = Curve(curve.knots, rest + scale * (curve.values - rest))
        bounds = np.sort(fit.results["noise"][fit.trust > 0])
        noise = max(math.sqrt(bounds[int(NOISE_SHARE * len(bounds))]), self._rails.noise)
        peak = float(np.abs(curve.values).max())
        return Inverse(fit.recorder.coupling, rest, finish.extended(curve), rails, noise, peak=peak)


def _distortion_db(edges: Floats, restored: Floats) -> float:
    (first, shared), (_, second) = np.cov(edges, restored, aweights=Histogram.masses)
    share = shared**2 / max(first * second, 1e-300)
    return float(10 * np.log10(max(share, 1e-12) / max(1 - share, 1e-12)))


def _alike(old: Inverse, new: Inverse, edges: Floats) -> bool:
    if old.rails != new.rails or abs(old.coupling - new.coupling) > 1e-3 * new.coupling:
        return False
    if old.curve.is_identity or new.curve.is_identity:
        return old.curve.is_identity and new.curve.is_identity
    before, after = old.curve(edges), new.curve(edges)
    spread = Histogram.masses @ (after - after[len(after) // 2]) ** 2
    return bool(
        Histogram.masses @ (after - before) ** 2 < spread * 10 ** (-IMPERCEPTIBLE_DB / 10)
        and new.peak < 1.02 * old.peak
    )


def _reason(inverse: Inverse, state: State, kind: Kind, rate: float) -> str:
    if state == "unidentifiable":
        return "the signal is too like white noise to show a curve, so it passes unchanged"
    if state == "clean":
        return "no curve explains the signal better than none: it is clean, or a filter or a room has blurred the curve"
    parts = []
    if not inverse.curve.is_identity:
        parts.append(
            {Kind.SYMMETRIC: "a symmetric curve", Kind.LOPSIDED: "a lopsided curve"}.get(kind, "a saved curve")
        )
    if inverse.coupling:
        parts.append(f"AC coupling at {inverse.coupling * rate / (2 * math.pi):.1f} Hz")
    if rails := [f"{rail:.3g}" for rail in inverse.rails if math.isfinite(rail)]:
        parts.append(f"clipping at {' and '.join(rails)}")
    return f"undoing {', '.join(parts)}" if parts else "too little signal so far"
