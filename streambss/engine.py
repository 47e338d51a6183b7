"""What the streaming `Inverter` and the offline `Restorer` have in common."""

from abc import ABC, abstractmethod
from dataclasses import astuple, replace
from os import PathLike

import numpy as np

from streambss import models, state
from streambss.inverse import Inverse
from streambss.learn.learner import Learner, Step
from streambss.learn.publisher import Finding
from streambss.numerics import Floats
from streambss.path.signal_path import SignalPath
from streambss.settings import Settings
from streambss.stages.rails import Rails
from streambss.stages.wraps import Wraps
from streambss.status import ChannelStatus, Counters, Status


class Engine(ABC):
    """A learner and a signal path, with everything that can be asked of them."""

    frozen: bool
    """While true, nothing is learned and the inverse stays as it is."""

    def __init__(self, settings: Settings, offline: bool) -> None:
        self.settings, self.frozen = settings, False
        self._model = models.named(settings.model, settings.iq)
        self._layout = self._model.layout(settings, offline)
        self._learner = Learner(self._model, settings, self._layout, None)
        self._path = self._new_path()

    @property
    def status(self) -> Status:
        size, parts = self._layout.group, 1 + self.settings.iq
        findings = [finding for finding in self._findings for _ in range(size)]
        channels = tuple(
            ChannelStatus(
                finding.state,
                finding.reason,
                self._distortion_db(finding, channel),
                *self._gains_of(channel),
                replace(self._counters(channel), changes=finding.changes),
            )
            for channel, finding in list(enumerate(findings))[::parts]
        )
        return Status.of(channels, self._path.window().count, self._path.damage)

    @property
    def inverse(self) -> tuple[Inverse, ...]:
        """What has been learned, one inverse a channel."""
        return tuple(inverse for finding in self._findings for inverse in Inverse.of(finding.chain))

    @property
    def matrix(self) -> Floats | None:
        """B, the separating matrix of `pnl`, once there is one."""
        rows = [inverse.mix for inverse in self.inverse if inverse.mix is not None]
        return np.array(rows) if rows else None

    @property
    def history(self) -> tuple[Step, ...]:
        """The learning curve. Its older steps thin out, so that it stays short."""
        return self._learner.history

    def save_state(self, path: str | PathLike[str]) -> None:
        """Write what has been learned to `path`, atomically."""
        state.save(path, self.settings, self._findings)

    def load_state(self, path: str | PathLike[str]) -> None:
        """Go on from a saved state. Raises `StateError` if it is damaged or does not fit."""
        self._restart(state.load(path, self.settings, self._layout))

    @property
    def _findings(self) -> tuple[Finding, ...]:
        return self._learner.findings

    def _counters(self, channel: int) -> Counters:
        """I and Q count as half a sample each."""
        own = self._path.counters(channel)
        return (
            Counters(*((n + 1) // 2 for n in astuple(own + self._path.counters(channel + 1))))
            if self.settings.iq
            else own
        )

    def _distortion_db(self, finding: Finding, channel: int) -> float | None:
        """The learner knows what a curve or a filter undoes, but only the path what was rebuilt."""
        rebuilds = any(not stage.is_identity for stage in finding.chain.stages if isinstance(stage, Rails | Wraps))
        if rebuilds and (measured := self._path.distortion_db(channel)) is not None:
            return measured
        return finding.distortion_db[channel % self._layout.group] if finding.distortion_db else None

    def _restart(self, start: list[Finding] | None) -> None:
        self._learner = Learner(self._model, self.settings, self._layout, start, self._path.window().count)

    @abstractmethod
    def _new_path(self) -> SignalPath: ...

    @abstractmethod
    def _gains_of(self, channel: int) -> tuple[float, float]: ...
