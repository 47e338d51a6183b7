"""One tracker for each channel, or one for all, each run when it is due."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streambss.inverse import Inverse
from streambss.learn.model import Model
from streambss.learn.publisher import Finding
from streambss.learn.scope import Scope
from streambss.learn.tracker import Tracker
from streambss.numerics import Mapper
from streambss.numerics.window import Window
from streambss.path.layout import Layout
from streambss.settings import Settings
from streambss.stages.chain import Chain
from streambss.status import State, least_finished

MAX_STEPS = 512


@dataclass(frozen=True)
class Step:
    """One point of the learning curve."""

    frame: int
    state: State
    distortion_db: float | None
    change_db: float | None
    """How far the inverse moved in this step, relative to its size. `None` if it stood still."""


class Learner:
    """Learns from the frames after `origin`. Its trackers count from there, so they see a stream's start."""

    def __init__(
        self, model: type[Model], settings: Settings, layout: Layout, start: Sequence[Finding] | None, origin: int = 0
    ) -> None:
        self._origin, size = origin, layout.group
        self._groups = [slice(first, first + size) for first in range(0, settings.width, size)]
        start = start or [Finding(Chain.identity(layout.stages, size))] * len(self._groups)
        self._scopes = [Scope(settings, finding.chain) for finding in start]
        self.findings = tuple(map(Scope.narrowed, self._scopes, start, strict=True))
        self.history: tuple[Step, ...] = ()
        self._trackers = [Tracker(model, settings, layout, finding) for finding in self.findings]

    @property
    def due(self) -> int:
        """The frame count at which `learn` next has work."""
        return self._origin + min(tracker.due for tracker in self._trackers)

    def learn(self, window: Window, final: bool = False, mapper: Mapper = map) -> None:
        """Run the trackers that are due, or all if `final`. `mapper` may run them side by side."""
        before, findings, own = self.findings, list(self.findings), window.after(self._origin)

        def run(index: int) -> None:
            found = self._trackers[index].learn(own.select(self._groups[index]), final)
            findings[index] = self._scopes[index].narrowed(found)
            self.findings = tuple(findings)  # so that a live path takes up each as it comes, not all in one block

        list(mapper(run, [index for index, each in enumerate(self._trackers) if final or each.due <= own.count]))
        self._record(window.count, before, findings)

    def catch_up(self, window: Window, mapper: Mapper) -> Iterator[None]:
        """Run each tracker at every frame at which it fell due, as a stream would have. Yields after each finding.

        They keep their own schedules, so only over a long stretch do several have work to share out.
        """
        own, steps = window.after(self._origin), []

        def run(index: int) -> None:
            tracker, channels = self._trackers[index], own.select(self._groups[index])
            while (due := tracker.due) <= own.count:
                steps.append((due, index, self._scopes[index].narrowed(tracker.learn(channels.until(due), False))))

        list(mapper(run, range(len(self._trackers))))
        for due, index, found in sorted(steps, key=lambda step: step[:2]):
            before = self.findings
            self._record(self._origin + due, before, [*before[:index], found, *before[index + 1 :]])
            yield

    def retire(self) -> None:
        """Give up the signal that the trackers hold, some megabytes each. The findings and the history stay."""
        self._trackers.clear()

    def _record(self, frame: int, before: Sequence[Finding], findings: list[Finding]) -> None:
        pairs = [(old.chain, new.chain) for old, new in zip(before, findings, strict=True)]
        moves = [
            each
            for old, new in pairs
            if old is not new
            for each in map(_move, Inverse.of(old), Inverse.of(new), strict=True)
        ]
        distortion = min((figure for each in findings for figure in each.distortion_db or ()), default=None)
        state, move = least_finished(finding.state for finding in findings), max(moves, default=0)
        step = Step(frame, state, distortion, float(20 * np.log10(move)) if move else None)
        self.history = (*self.history[:: 2 if len(self.history) == MAX_STEPS else 1], step)
        self.findings = tuple(findings)


def _move(old: Inverse, new: Inverse) -> float:
    """The larger of the relative changes in the curve and in the linear part; 1 when they cannot be compared."""
    curves, worst = (np.interp(new.curve.knots, old.curve.knots, old.curve.values), new.curve.values), 0.0
    if old.envelope and new.envelope:
        curves = np.interp(new.envelope.powers, old.envelope.powers, old.envelope.gains), new.envelope.gains
    for before, after in (
        curves,
        (old.mix, new.mix),
        (old.response, new.response),
    ):
        if before is not None and after is not None:
            worst = max(worst, float(np.linalg.norm(after - before) / (np.linalg.norm(after) or 1)))
        elif before is not after:
            return 1.0
    return min(worst, 1.0)
