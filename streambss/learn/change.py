"""The one change test: a score test that a fit's parameters hold still, by cumulative sums of its gradient."""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streambss.learn.criterion import Criterion, Fit, likelihood_of
from streambss.learn.excerpts import Excerpts
from streambss.learn.model import Model
from streambss.learn.selection import Evaluation
from streambss.learn.solver import solve
from streambss.numerics import Integers, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import kernel
from streambss.numerics.window import Window

FALSE_ALARMS = 3e-3  # at the first probe of a steady white source after a fit, and this over n at the nth
SOUND_ALARM = 3.7  # standard errors. For sound an alarm only decides whether rival fits are worth their cost
ABRUPT = 1.4  # times the threshold: a shift that only just shows may be a drift
LOGGED = 384  # segments. Beyond that, every second one of the older half goes
RUNS = 12  # in which those of a long window are taken
FEWEST = 4  # segments on each side of a change
WITNESSES = 24  # segments on each side that confirm a change in sound
MOST_EVIDENCE = 0.1  # as of the greatest lead between outputs that differ by a fifth of their power


class Change(NamedTuple):
    onset: int
    abrupt: bool = True


class ChangeTest:
    """Logs the gradient of each segment's J at one fit. While the system is the same, they all have one mean."""

    def __init__(self, model: Model, batch: Batch, fit: Fit) -> None:
        source, runs = model.source, np.linspace(0, len(batch) - LOGGED // RUNS, RUNS).astype(int)
        if len(batch) > LOGGED:  # from all over the window, or a slow drift within it would not show
            batch = batch[np.ravel(runs[:, None] + np.arange(LOGGED // RUNS))]
        self._model, self._fit, self._probes = model, fit, 1
        self._criterion = fit.criterion or Criterion(batch, fit, source, likelihood_of(fit.chain, batch, source))
        self._source = source.given(
            self._criterion.output[:, :: max(1, self._criterion.output.shape[1] // batch.frames)]
        )
        self._gradients, self._starts = self._rows(batch)

    def probe(self, probe: Batch, excerpts: Excerpts, window: Window) -> Change | None:
        """Log the newest segments. On an alarm, those that were passed over are logged too, to place the onset."""
        if not len(probe):
            return None
        last, self._probes = int(self._starts.max(initial=0)), self._probes + 1
        self._log(probe)
        if not (change := self.change()):
            return None
        if not self._source.white:
            return self._confirmed(change.onset, excerpts, window)
        if last < probe.starts[0]:
            self._log(excerpts.since_frame(window, last))
        return self.change()

    def change(self) -> Change | None:
        """Where the gradients' mean moves most, if that is beyond chance."""
        rows, columns = self._gradients.shape
        if rows < 2 * FEWEST:
            return None
        shift, first = largest_shift(self._gradients)
        if not self._source.white:
            return Change(int(self._starts[first])) if shift > SOUND_ALARM else None
        tests = 2 * columns * np.log2(rows) * self._probes  # splits close to each other are nearly one test
        threshold = -NormalDist().inv_cdf(FALSE_ALARMS / tests)
        if shift > ABRUPT * threshold:
            return Change(int(self._starts[first]))
        # The frames just before it are still of use, and enough for a fit stay.
        onset = max(min(self._starts[first], self._starts[-1] - self._source.first), self._starts[FEWEST])
        return Change(int(onset), abrupt=False) if shift > threshold else None

    def _log(self, batch: Batch) -> None:
        """In place of all from its start on."""
        gradients, starts = self._rows(batch)
        count = np.searchsorted(self._starts, batch.starts[0] + self._source.white)
        older = count // 2 if count > LOGGED else 0
        self._gradients = np.concatenate([self._gradients[:older:2], self._gradients[older:count], gradients])
        self._starts = np.concatenate([self._starts[:older:2], self._starts[older:count], starts])

    def _rows(self, batch: Batch) -> tuple[Signal, Integers]:
        rows = self._criterion.gradients(batch, self._source).astype(np.float32)
        if self._source.white:  # a filter reaches into both neighbours, which must be the true ones
            inner = 1 + np.flatnonzero(batch.starts[2:] - batch.starts[:-2] == 2 * self._source.span)
            return rows[inner], batch.starts[inner]
        return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9), batch.starts  # their size is the sound's

    def _confirmed(self, onset: int, excerpts: Excerpts, window: Window) -> Change | None:
        """The change, if the segments on each side prefer a fit of their own.

        The gradients of sound also move with what is played. Sound that is only louder or softer passes on one side.
        """
        model, (before, after) = self._model, excerpts.around(onset, window, WITNESSES)
        if min(len(before), len(after)) < FEWEST:
            return None
        floor = model.rival_floor(self._fit.chain, after.frames)
        floors = floor * excerpts.scarcity(onset), floor * excerpts.scarcity(0, onset)
        if len(after) < WITNESSES and max(floors) > MOST_EVIDENCE:
            return None
        new = model.refit(after, self._fit)
        if not (leads := self._contest(after, new, self._fit))(floors[0] / 4):  # one round goes only part of the way
            if len(after) == WITNESSES and not leads(floor):  # the same alarm would come at every probe
                later = self._starts >= onset
                self._gradients, self._starts = self._gradients[later], self._starts[later]
            return None
        old = model.refit(before, self._fit)
        new = model.refit(after, new, 2)
        if not (self._contest(after, new, old)(floors[0]) and self._contest(before, old, new)(floors[1])):
            return None
        around = excerpts.since_frame(window, onset - 2 * WITNESSES * self._source.span)
        if len(around) and around.starts[0] < onset and not new.chain.local:  # every segment places it better
            ours, theirs = (Evaluation.of(each.chain.extended(), around, self._source) for each in (new, old))
            onset = int(around.starts[::-1][np.cumsum(ours.leads(theirs)[::-1]).argmax()])
        return Change(onset)

    def _contest(self, batch: Batch, own: Fit, other: Fit) -> Callable[[float], bool]:
        """Tells whether on `batch` its `own` fit beats the `other` by some floor."""
        if local := own.chain.local:  # parameters that belong to these segments are fitted for the other too
            fixed = [type(stage) for stage in own.chain.stages if stage not in local]
            other = solve(batch, Fit(other.chain.using(*local)), self._source, fixed, 1)
        ours, theirs = (Evaluation.of(each.chain.extended(), batch, self._source) for each in (own, other))
        return partial(ours.beats, theirs)


@kernel
def largest_shift(rows: Signal) -> tuple[float, int]:
    """The largest difference between a column's means before and from a row, in standard errors, and that row.

    Each value counts for no more than three standard deviations, so that no few rows can raise an alarm.
    """
    (count, columns), f32 = rows.shape, np.float32
    means, scales, totals = np.zeros(columns, f32), np.zeros(columns, f32), np.zeros(columns, f32)
    largest, sums = np.zeros(columns, f32), np.empty_like(rows)
    for i in range(count):
        for j in range(columns):
            means[j] += rows[i, j] * f32(1 / count)
    for i in range(count):
        for j in range(columns):
            scales[j] += (rows[i, j] - means[j]) * (rows[i, j] - means[j])
    for j in range(columns):
        scales[j] = 1 / (np.sqrt(scales[j] / count) + 1e-9 + 1e-4 * abs(means[j]))  # rounding is no scatter
    for i in range(count):
        for j in range(columns):
            totals[j] += min(max((rows[i, j] - means[j]) * scales[j], f32(-3)), f32(3))
            sums[i, j] = totals[j]
    first, most = 0, f32(0)
    for i in range(FEWEST, count - FEWEST + 1):
        total, scale, share = f32(0), f32(count / (i * (count - i))), f32(i / count)
        for j in range(columns):
            excess = sums[i - 1, j] - share * totals[j]
            square = scale * excess * excess
            largest[j], total = max(largest[j], square), total + square * square
        if total > most:  # all the columns that move tell the place better than one
            first, most = i, total
    return float(np.sqrt(largest.max())), first
