"""Has the system changed? Frames that doubt the curve form a rival study, until it wins or is taken back in."""

from copy import copy
from dataclasses import replace

import numpy as np

from streambss.models.curve.study import Study
from streambss.models.curve.verdict import Kind, Reading, price
from streambss.numerics.sound import fit, frames
from streambss.numerics.sound.frames import Frames

PROBED, WITNESSES = 8, 24  # the frames that raise a doubt, and those on each side that settle it
PATIENCE = 20 * WITNESSES  # frames after which an undecided rival is taken back in
CHANGED = 6e-5  # the worth by which each side's curve must suit its own frames better
COUPLED_CHANGED = 6e-2  # the same with AC coupling, whose offsets blur both
SUSPECT = 4e-5  # the worth of one step on the newest frames; a step goes only part of the way
DISCOUNT = 0.45  # of the news heard: a change is less likely than a distortion


class Challenge:
    @staticmethod
    def is_raised(study: Study, new: Frames) -> bool:
        if not (study.fit and study.verdict and len(new)) or len(study.frames) < WITNESSES:
            return False
        newest = fit.aligned(frames.keep(new, PROBED), study.fit)
        if not (step := fit.probe(newest, study.fit)):
            return False
        before, after = (Reading(newest, each.shape.curve, study.recorder) for each in (study.fit, step))
        return bool(step.promise * after.differences(before).sum() > SUSPECT)

    def __init__(self, study: Study, previous: Frames, new: Frames) -> None:
        self.study, self._merged = study, copy(study)  # the second takes in the rival's frames too
        self.rival = Study(study.rate, 3 * WITNESSES // 2, int(new["start"][0]), study.recorder)
        self.rival.fit = study.fit
        self._around = np.concatenate([previous[previous["start"] >= study.since], new])

    def hear(self, new: Frames, now: int, final: bool) -> Study | None:
        """Take in more frames. Gives the study to go on with, once that is known."""
        study, rival = self.study, self.rival
        rival.recorder = replace(rival.recorder, rails=study.recorder.rails)
        rival.add(new)
        self._merged.add(new)
        rival.conclude(now, final=False, review=False)
        if not (study.fit and rival.fit and rival.verdict):
            return self._give_up()
        least, say = COUPLED_CHANGED if study.recorder.coupling else CHANGED, rival.fit.trust
        held, old = study.read(rival.frames), frames.keep(study.frames, WITNESSES)
        ours, theirs = study.read(old), rival.read(old)
        # Signal that is only louder or softer than before passes just one of these two tests.
        doubted = rival.verdict.freest.beats(held, least, say)
        if not (doubted and ours.beats(theirs, least + price(Kind.SYMMETRIC, study.heard))):
            return self._give_up()
        kind = max(rival.verdict.kind, Kind.SYMMETRIC)  # an odd note can also straighten a curve
        if rival.verdict.reading.beats(held, least + price(kind, DISCOUNT * rival.heard), say):
            return self._succeed()
        return self._give_up() if final or len(rival.notes) > PATIENCE else None

    def _give_up(self) -> Study:
        self.study.frames, self.study.notes = self._merged.frames, self._merged.notes
        return self.study

    def _succeed(self) -> Study:
        """The rival takes over from the frame after which it has led the most."""
        rival = self.rival
        around = np.concatenate([self._around, rival.frames[rival.frames["start"] > self._around["start"][-1]]])
        leads = rival.read(around).leads(self.study.read(around))
        rival.since = int(around["start"][::-1][np.cumsum(leads[::-1]).argmax()])
        rival.frames, rival.capacity, rival.verdict = around[around["start"] >= rival.since], self.study.capacity, None
        return rival
