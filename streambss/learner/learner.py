"""One model for each channel, or one for all, each run when it is due."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streambss import models
from streambss.inverse import Inverse
from streambss.models.base import Finding, Model
from streambss.numerics.window import Window
from streambss.path.signal_path import Mapper
from streambss.settings import Settings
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
    """Learns from the frames after `origin`. Its models count from there, so they see a stream's start."""

    def __init__(self, settings: Settings, start: Sequence[Finding] | None = None, origin: int = 0) -> None:
        self._origin = origin
        kind = models.named(settings.model)
        self.findings = tuple(start or [Finding()] * settings.channels)
        self.history: tuple[Step, ...] = ()
        size = settings.channels if kind.joint else 1
        self._groups = [slice(first, first + size) for first in range(0, settings.channels, size)]
        self._models: list[Model] = [
            kind(settings, tuple(finding.inverse for finding in self.findings[group])) for group in self._groups
        ]

    @property
    def due(self) -> int:
        """The frame count at which `learn` next has work."""
        return self._origin + min(model.due for model in self._models)

    def learn(self, window: Window, final: bool = False, mapper: Mapper = map) -> None:
        """Run the models that are due, or all if `final`. `mapper` may run them side by side."""
        findings, own = list(self.findings), window.after(self._origin)

        def run(index: int) -> None:
            findings[self._groups[index]] = self._models[index].learn(own.select(self._groups[index]), final)

        list(mapper(run, [index for index, model in enumerate(self._models) if final or model.due <= own.count]))
        self._record(window.count, findings)

    def catch_up(self, window: Window, mapper: Mapper) -> Iterator[None]:
        """Run each model at every frame at which it fell due, as a stream would have. Yields after each finding.

        The models keep their own schedules, so only over a long stretch do several have work to share out.
        """
        own, steps = window.after(self._origin), []

        def run(index: int) -> None:
            model, group = self._models[index], self._groups[index]
            while (due := model.due) <= own.count:
                steps.append((due, index, model.learn(own.select(group).until(due), False)))

        list(mapper(run, range(len(self._models))))
        for due, index, found in sorted(steps, key=lambda step: step[:2]):
            findings = list(self.findings)
            findings[self._groups[index]] = found
            self._record(self._origin + due, findings)
            yield

    def _record(self, frame: int, findings: list[Finding]) -> None:
        pairs = [(old.inverse, new.inverse) for old, new in zip(self.findings, findings, strict=True)]
        change = max((_change(old, new) for old, new in pairs if old is not new), default=0)
        distortion = min((f.distortion_db for f in findings if f.distortion_db is not None), default=None)
        state = least_finished(finding.state for finding in findings)
        step = Step(frame, state, distortion, float(20 * np.log10(change)) if change else None)
        self.history = (*self.history[:: 2 if len(self.history) == MAX_STEPS else 1], step)
        self.findings = tuple(findings)


def _change(old: Inverse, new: Inverse) -> float:
    """The larger of the relative changes in the curve and in the linear part; 1 when they cannot be compared."""
    knots, worst = new.curve.knots, 0.0
    for before, after in (
        (np.interp(knots, old.curve.knots, old.curve.values), new.curve.values),
        (old.mix, new.mix),
        (old.response, new.response),
    ):
        if before is not None and after is not None:
            worst = max(worst, float(np.linalg.norm(after - before) / (np.linalg.norm(after) or 1)))
        elif before is not after:
            return 1.0
    return min(worst, 1.0)
