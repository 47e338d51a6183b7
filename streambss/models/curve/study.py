"""The evidence on one system for as long as it stays the same, and the verdict on it."""

import math
from dataclasses import replace

import numpy as np

from streambss.models.curve.verdict import MOST_PER_FRAME, Kind, Reading, Verdict, judge
from streambss.numerics.curve import Curve
from streambss.numerics.sound import finish, fit, frames
from streambss.numerics.sound.frames import Frames
from streambss.numerics.sound.likelihood import Recorder, costs

STEPS, LONG_STEPS, FINAL_STEPS = 4, 8, 20
UNFINISHED = 1e-3  # nats a sample: a fit whose last step promised more goes on at the next chance
RENEWED = 0.25  # the share of new frames that is worth a new fit
AUDIBLE, REMEMBERED = 0.1, 1000  # a frame counts as heard at this share of the loudest, among this many
COUPLING_HZ = 0.7, 40  # the corners looked for
COUPLING_EVIDENCE = 0.01  # nats a sample that a coupling, with its offset for each frame, must earn
SUSPECT = 0.02  # nats a sample that the newest frames must promise before a change is looked for
CHANGED = 4e-4  # the worth that proves one: more than a single odd note has
WITNESSES = 24  # the frames on each side of a change that prove it


class Study:
    def __init__(self, rate: float, capacity: int, since: int, recorder: Recorder) -> None:
        self.rate, self.capacity, self.since, self.recorder = rate, capacity, since, recorder
        self.frames: Frames = np.zeros(0, frames.FRAME)
        self.fit: fit.Fit | None = None
        self.verdict: Verdict | None = None
        self._heights = np.empty(0)
        self._fitted_to = -1  # the start of the newest frame that the fit has seen
        self._reviewed = 0  # the study's age when the coupling was last reviewed

    @property
    def heard(self) -> int:
        return int(np.count_nonzero(self._heights > AUDIBLE * self._heights.max(initial=0)))

    def add(self, new: Frames) -> None:
        self.frames = frames.keep(np.concatenate([self.frames, new]), self.capacity)
        self._heights = np.sort(np.append(self._heights, new["merits"][:, :2].sum(1)))[-REMEMBERED:]

    @property
    def stale(self) -> bool:
        """Whether a new fit is worth its cost."""
        if not (self.fit and self.verdict) or self.fit.promise > UNFINISHED or self.fit.recorder != self.recorder:
            return True
        unseen, extremes = self.frames["start"] > self._fitted_to, self.frames["merits"][:, :2].argmax(0)
        return bool(unseen[extremes].any() or unseen.mean() >= RENEWED)

    def conclude(self, now: int, final: bool) -> None:
        """Bring the fit and the verdict up to date."""
        before = self.verdict.kind if self.verdict else Kind.STRAIGHT
        self._refine(FINAL_STEPS if final else LONG_STEPS if self.recorder.coupling else STEPS)
        self.verdict = self.fit and judge(self.frames, self.fit, self.heard, before)
        due = final or now - self.since >= 2 * self._reviewed
        if self.verdict and due and (self.verdict.kind > Kind.STRAIGHT or self.recorder.coupling):
            self._reviewed = now - self.since
            if self._review_coupling():
                self._refine(FINAL_STEPS if final else 1)
                self.verdict = self.fit and judge(self.frames, self.fit, self.heard, before)

    def successor(self, probe: Frames, recent: Frames) -> "Study | None":
        """A new study if the system has changed: another curve suits the `recent` frames, and fails the old ones.

        Signal that is only louder or softer than before passes just one of those tests. `probe` is a few of the
        newest frames, on which a cheap first test is made.
        """
        old = self.frames[self.frames["start"] < recent["start"][0]]
        if not (self.fit and self.verdict) or len(old) < WITNESSES or fit.promise(probe, self.fit) < SUSPECT:
            return None
        latest = frames.keep(recent[len(recent) // 2 :], WITNESSES)
        if not (rival := fit.refine(latest, self.fit.shape, self.recorder, LONG_STEPS)):
            return None
        curve = finish.tamed(rival.shape.curve, np.sort(rival.recorder.undone(latest)[rival.recorder.spared(latest)]))

        def both(witnesses: Frames) -> tuple[Reading, Reading]:
            assert self.fit and self.verdict
            return (
                Reading.of(fit.aligned(witnesses, self.fit), self.verdict.curve, self.recorder),
                Reading.of(fit.aligned(witnesses, rival), curve, rival.recorder),
            )

        ours, theirs = both(latest)
        if theirs.worth(ours, rival.trust) < CHANGED:
            return None
        ours, theirs = both(frames.keep(old, WITNESSES))
        if ours.worth(theirs) < CHANGED:
            return None
        ours, theirs = both(recent)
        leads = np.clip(ours.costs - theirs.costs, -MOST_PER_FRAME, MOST_PER_FRAME)
        after = recent[len(recent) - 1 - np.cumsum(leads[::-1]).argmax() :]
        study = Study(self.rate, self.capacity, int(after["start"][0]), rival.recorder)
        study.add(after)
        study.fit = rival
        return study

    def _refine(self, steps: int) -> None:
        self.fit = fit.refine(self.frames, self.fit and self.fit.shape, self.recorder, steps)
        if self.fit:
            self.recorder, self._fitted_to = self.fit.recorder, int(self.frames["start"].max())

    def _review_coupling(self) -> bool:
        """Fit with a coupling if there is none, or without if there is one, and gives whether that is the better."""
        least, most = (2 * math.pi * hertz / max(self.rate, 4000) for hertz in COUPLING_HZ)
        other = 0 if self.recorder.coupling else fit.guess_coupling(self.frames, least, most)
        if other == self.recorder.coupling or not self.fit:
            return False
        if self.fit.promise > UNFINISHED:  # or the rival would win by its extra steps
            self._refine(LONG_STEPS)
        trial = self.frames.copy()
        trial["offset"] = 0
        rival = fit.refine(trial, self.fit and self.fit.shape, replace(self.recorder, coupling=other), LONG_STEPS)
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
    return float(
        np.mean(costs(kept, Curve.identity(), fitted.recorder) - costs(kept, fitted.shape.curve, fitted.recorder))
    )
