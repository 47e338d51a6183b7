"""The evidence on one system for as long as it stays the same, and the verdict on it."""

import math
from dataclasses import replace

import numpy as np

from streambss.models.curve.verdict import Kind, Reading, Verdict, judge
from streambss.numerics.curve import Curve
from streambss.numerics.sound import fit, frames
from streambss.numerics.sound.frames import Frames
from streambss.numerics.sound.likelihood import Recorder, costs
from streambss.numerics.sound.shape import Shape

STEPS, LONG_STEPS, FINAL_STEPS = 4, 8, 20
UNFINISHED = 1e-3  # nats a sample: a fit whose last step promised more goes on at the next chance
RENEWED = 0.35  # the share of new frames that is worth a new fit
AUDIBLE, REMEMBERED = 0.04, 1000  # a frame counts as heard at this share of the loud ones, among this many
COUPLING_HZ = 0.7, 40  # the corners looked for
STRONG = 1.5  # the range of the log slope, short of the ends, of a curve that is plainly bent
COUPLING_EVIDENCE = 0.01  # nats a sample that a coupling, with its offset for each frame, must earn


class Study:
    def __init__(self, rate: float, capacity: int, since: int, recorder: Recorder) -> None:
        self.rate, self.capacity, self.since, self.recorder = rate, capacity, since, recorder
        self.frames: Frames = np.zeros(0, frames.FRAME)
        self.fit: fit.Fit | None = None
        self.verdict: Verdict | None = None
        self.notes = np.empty((0, 2))
        """The height and the news of the loudest frames met, kept or not."""
        self._fitted_to = -1  # the start of the newest frame that the fit has seen
        self._reviewed = 0  # the study's age when the coupling was last reviewed

    @property
    def heard(self) -> float:
        heights, news = self.notes.T
        loud = heights[-1 - len(heights) // 20] if len(heights) else 0  # not the loudest, which may be a bang
        return float(news @ (heights > AUDIBLE * loud))

    def add(self, new: Frames) -> None:
        self.frames = frames.keep(np.concatenate([self.frames, new]), self.capacity)
        notes = np.concatenate([self.notes, np.stack([new["merits"][:, :2].sum(1), new["news"]], 1)])
        self.notes = notes[np.argsort(notes[:, 0])[-REMEMBERED:]]

    @property
    def stale(self) -> bool:
        """Whether a new fit is worth its cost."""
        if not (self.fit and self.verdict) or self.fit.promise > UNFINISHED or self.fit.recorder != self.recorder:
            return True
        unseen, extremes = self.frames["start"] > self._fitted_to, self.frames["merits"][:, :2].argmax(0)
        return bool(unseen[extremes].any() or unseen.mean() >= RENEWED)

    def conclude(self, now: int, final: bool, review: bool = True) -> None:
        """Bring the fit and the verdict up to date."""
        before = self.verdict.kind if self.verdict else Kind.STRAIGHT
        self._refine(FINAL_STEPS if final else LONG_STEPS if self.recorder.coupling else STEPS)
        self._judge(before)
        due = review and self.fit and (final or now - self.since >= 2 * self._reviewed)
        if due and (self._bent or self.recorder.coupling):
            self._reviewed = now - self.since
            if self._review_coupling():
                self._refine(FINAL_STEPS if final else 1)
                self._judge(before)

    def read(self, witnesses: Frames) -> Reading:
        """Any frames, as the fitted curve restores them."""
        assert self.fit
        return Reading(fit.aligned(witnesses, self.fit), self.fit.shape.curve, self.recorder)

    @property
    def _shape(self) -> Shape | None:
        return self.fit.shape if self.fit else None

    @property
    def _bent(self) -> bool:
        """Without its coupling, a strong curve may fit too badly for any verdict. So the fit alone counts too."""
        if not (self.fit and self.verdict):
            return False
        return self.verdict.kind > Kind.STRAIGHT or bool(np.ptp(self.fit.shape.coefficients[2:-2]) > STRONG)

    def _judge(self, before: Kind) -> None:
        self.verdict = judge(self.frames, self.fit, self.heard, before) if self.fit else None

    def _refine(self, steps: int) -> None:
        self.fit = fit.refine(self.frames, self._shape, self.recorder, steps)
        if self.fit:
            self.recorder, self._fitted_to = self.fit.recorder, int(self.frames["start"].max())

    def _review_coupling(self) -> bool:
        """Fit with a coupling if there is none, or without if there is one. Take that fit if it wins, and say so."""
        least, most = (2 * math.pi * hertz / max(self.rate, 4000) for hertz in COUPLING_HZ)
        assert self.fit
        other = 0 if self.recorder.coupling else fit.guess_coupling(self.frames, self.fit, least, most)
        if other == self.recorder.coupling:
            return False
        if self.fit.promise > UNFINISHED:  # or the rival would win by its extra steps
            self._refine(LONG_STEPS)
        trial = self.frames.copy()
        trial["offset"] = 0
        rival = fit.refine(trial, self._shape, replace(self.recorder, coupling=other), LONG_STEPS)
        if not (rival and self.fit):
            return False
        lead = _curve_gain(trial, rival) - _curve_gain(self.frames, self.fit)
        coupled = rival if other else self.fit
        plausible = least / 2 < coupled.recorder.coupling < most
        if (plausible and (lead if other else -lead) > COUPLING_EVIDENCE) != bool(other):
            return False
        self.frames, self.fit, self.recorder = trial, rival, rival.recorder
        return True


def _curve_gain(kept: Frames, fitted: fit.Fit) -> float:
    """What the curve itself gains. Any filter changes how well sound is predicted, which says nothing of a coupling."""
    straight, bent = (costs(kept, curve, fitted.recorder) for curve in (Curve.identity(), fitted.shape.curve))
    return float(np.mean(straight - bent))
