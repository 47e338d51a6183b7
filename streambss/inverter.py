"""The streaming block."""

import sys
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from streambss.blocks import as_floats, flat
from streambss.engine import Engine
from streambss.errors import SettingError
from streambss.learn.background import Background
from streambss.learn.publisher import Finding
from streambss.learn.warm_up import warm_up
from streambss.numerics import Samples
from streambss.path.signal_path import SignalPath
from streambss.settings import Options, Settings
from streambss.stages.base import CHUNK
from streambss.stages.chain import Chain
from streambss.status import Status

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Inverter(Engine):
    """Undoes an unknown distortion block by block, and learns as it goes.

    The output depends on the samples alone, not on how they are cut into blocks. With `background=True` the
    learner runs in a thread instead, so that `process` is safe in an audio callback.
    `bypass`, `frozen` and `reset` may be used from any thread.
    """

    patient: bool = False
    """While true, `process` waits for a background learner: for input that arrives faster than real time."""

    def __init__(
        self,
        model: str = "curve",
        *,
        rate: float,
        channels: int = 1,
        background: bool = False,
        iq: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(Settings(model, rate, channels, iq=iq, **options), offline=False)
        identity = Finding(Chain.identity(self._layout.stages, self._layout.group))
        self._applied = tuple(each if each.chain.is_identity else identity for each in self._learner.findings)
        self._bypassed = tuple(replace(finding, changes=-1) for finding in self._applied)
        self._bypass = False
        self._count = 0
        self._due = 0  # the frame count at which `_attend` next has something to do
        self._last: Samples = np.empty((0, channels) if channels > 1 else 0, complex if iq else float)
        self._background: Background | None = None
        if background:
            self.warm_up()
            self._background = Background(self._path)

    @property
    def latency(self) -> int:
        """The frames by which the output trails the input. It never changes."""
        return self._layout.latency

    def process(self, block: ArrayLike) -> Samples:
        """Restore `block`, of shape `(frames,)` or `(frames, channels)`, and return as many frames."""
        channels, iq, path = self.settings.channels, self.settings.iq, self._path
        # In small blocks the checks cost more than the signal path, so the usual case takes the fewest.
        samples: Samples = block if type(block) is np.ndarray else as_floats(block, channels, iq)
        shape, kind = samples.shape, samples.dtype
        usual = (kind is FLOAT64 or kind is FLOAT32) and samples.flags.carray
        if iq or not (usual and (channels == 1 if len(shape) == 1 else shape[1:] == (channels,))):
            samples = as_floats(samples, channels, iq)
            shape, kind = samples.shape, samples.dtype
        path.in_block, self._last = True, (out := np.empty(shape, kind))
        source, sink = (samples, out) if len(shape) == 1 and not iq else (flat(samples), flat(out))
        end = self._count + shape[0]
        while (due := self._due) < end:
            size = max(0, due - self._count) * path.channels
            path.process(source[:size], sink[:size])
            source, sink, self._count = source[size:], sink[size:], max(due, self._count)
            self._attend()
        path.process(source, sink)
        path.in_block, self._count = False, end
        return out

    def flush(self) -> Samples:
        """The last `latency` frames, in the shape and type of the last block."""
        out = np.empty((self.latency, *self._last.shape[1:]), self._last.dtype)
        self._path.flush(flat(out))
        return out

    @property
    def bypass(self) -> bool:
        """While true, the input passes at the same latency and headroom, and learning goes on. It is faded."""
        return self._bypass

    @bypass.setter
    def bypass(self, on: bool) -> None:
        self._bypass, self._due = on, 0

    def reset(self) -> None:
        """Forget what was learned, and fade back to the identity."""
        self._restart(None)

    @property
    def status(self) -> Status:
        status = super().status
        if self._background and self._background.failure:
            return replace(status, reason=f"the learner failed, so the last inverse stays: {self._background.failure}")
        return status

    def warm_up(self) -> None:
        """Compile, or load from the cache, everything that a stream will need."""
        self._new_path().warm_up()
        warm_up(self._model, self.settings)

    def close(self) -> None:
        """End the background learner, if there is one."""
        if self._background:
            self._background.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __copy__(self) -> Self:
        return deepcopy(self)  # a copy that shared the stream's state would spoil both

    def __getstate__(self) -> dict[str, Any]:
        if self._background:
            raise SettingError("an Inverter with background=True cannot be copied or pickled: use save_state")
        return self.__dict__

    def _restart(self, start: list[Finding] | None) -> None:
        super()._restart(start)
        self._due = 0

    def _new_path(self) -> SignalPath:
        return SignalPath(self.settings, self._layout)

    def _gains_of(self, channel: int) -> tuple[float, float]:
        return self._path.gains(channel)

    def _attend(self) -> None:
        """Between two frames: learn if that is due, install what is new, and set when to look again."""
        self._due = sys.maxsize  # first, so that another thread's request is not overwritten
        learner, soon = self._learner, self._count + (CHUNK if self.frozen else self._layout.fade)
        if learner.due <= self._count and not self.frozen:
            if self._background:
                self._background.ask(learner, wait=self.patient)
            else:
                learner.learn(self._path.window())
        busy = self._background is not None and self._background.busy
        due = learner.due if learner.due > self._count and not busy else soon
        wanted = self._bypassed if self._bypass else learner.findings
        if any(new.chain is not old.chain for old, new in zip(self._applied, wanted, strict=True)):
            if fading := self._path.fading:
                due = min(due, self._count + fading)
            else:
                self._install(wanted)
        else:
            self._applied = wanted
        self._due = min(self._due, due)

    def _install(self, wanted: tuple[Finding, ...]) -> None:
        pairs = list(zip(self._applied, wanted, strict=True))
        changed = [new.chain is not old.chain for old, new in pairs]
        self._path.install(
            [new.chain if change else None for new, change in zip(wanted, changed, strict=True)],
            # A gain found for one system, or on the way to it, says nothing about the next.
            [
                change and (old.state == "learning" or (new.state, new.changes) != (old.state, old.changes))
                for change, (old, new) in zip(changed, pairs, strict=True)
            ],
        )
        self._applied = wanted
