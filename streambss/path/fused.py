"""The steps of the signal path, fused into one kernel for each model.

A call into compiled code costs by the number of its arguments, which decides the speed in small blocks. So all that
a channel keeps is one record, with a field for each step. A kernel is compiled for each type of record, and so
for the stages that a model has and no others.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import overload

from streambss.numerics import Floats, Samples
from streambss.numerics.compiled import Record, Records, bare_kernel, inlined
from streambss.path.damage import Watch, compare
from streambss.path.guard import Guard, admit, remember
from streambss.path.level import Level, hold_under
from streambss.stages.base import CHUNK, SPREAD, VALUE, Stage

NEW, OLD = 0, 1  # the banks: the chain in use, and the one that fades out. The other steps live in the first


class Fader(Record):
    length: int
    left: int


@cache  # numba knows an array's type at once only if its dtype is the very object that it has seen before
def lane(stages: tuple[type[Stage], ...]) -> np.dtype[np.void]:
    """What one channel keeps in one bank."""
    steps: list[tuple[str, type[Record]]] = [(kind.__name__, kind.State) for kind in stages]
    steps = [("guard", Guard), *steps, ("fader", Fader), ("watch", Watch), ("level", Level)]
    return np.dtype([(name, record.dtype) for name, record in steps], align=True)


def keep_old(lanes: Records) -> None:
    """Copy the stages in use to the bank that fades out: as bytes, since records are copied field by field."""
    stages = lanes[..., None].view(np.uint8)[..., : lanes.dtype.fields["fader"][1]]  # type: ignore[index]
    stages[OLD] = stages[NEW]


def _stages(lanes: Records, signals: Floats, frames: int, padding: bool) -> None:
    """Play each stage of `lanes`. `padding` is no signal, and enters only those that look ahead."""


@overload(_stages, jit_options={"_nrt": False, "forceinline": True})  # type: ignore[untyped-decorator]
def _unrolled(lanes: Any, signals: Any, frames: Any, padding: Any) -> Callable[..., None]:
    kinds = {kind.__name__: kind for kind in _descendants(Stage)}

    def first_of(names: list[str]) -> Callable[..., None]:
        if not names:
            return lambda lanes, signals, frames, padding: None
        name, play, always, others = names[0], kinds[names[0]].play, kinds[names[0]].looks_ahead, first_of(names[1:])
        later = inlined(others)

        def stages(lanes: Any, signals: Any, frames: Any, padding: Any) -> None:
            if always or not padding:
                play(lanes[name], signals, frames)
            later(lanes, signals, frames, padding)

        return stages

    return first_of([name for name, _ in lanes.dtype.members if name in kinds])


def _descendants(kind: type[Stage]) -> list[type[Stage]]:
    return [kind, *(each for child in kind.__subclasses__() for each in _descendants(child))]


@bare_kernel
def listen(samples: Samples, lanes: Records, signals: Floats, ring: Floats) -> None:
    """Pass interleaved `samples` through the guard into the ring. The last chunk stays in `signals`."""
    channels = len(ring)
    for at in range(0, len(samples), CHUNK * channels):
        frames = min(CHUNK, (len(samples) - at) // channels)
        for channel in range(channels):
            own, x = lanes[NEW, channel], signals[NEW, channel, VALUE, :frames]
            admit(own.guard, samples, at + channel, channels, x, lanes[NEW, 0].level.peaks)
            remember(own.guard, x, ring[channel])


@bare_kernel
def undo(lanes: Records, signals: Floats, frames: int, padding: bool) -> None:
    """Play the chain on a chunk, faded in from the one before."""
    left, length, channels = lanes[NEW, 0].fader.left, lanes[NEW, 0].fader.length, lanes.shape[1]
    rows = signals.shape[2]
    for channel in range(channels if left else 0):
        for i in range(frames):
            signals[OLD, channel, VALUE, i] = signals[NEW, channel, VALUE, i]
    for bank in range(2 if left else 1):
        _stages(lanes[bank], signals[bank], frames, padding)
    for channel in range(channels if left else 0):
        for row in range(rows):
            new, old = signals[NEW, channel, row], signals[OLD, channel, row]
            for i in range(min(frames, left) * (row != SPREAD)):
                new[i] = old[i] + max(0.0, 1 - (left - i) / length) * (new[i] - old[i])
    lanes[NEW, 0].fader.left = max(0, left - frames)


@bare_kernel
def emit(out: Samples, lanes: Records, signals: Floats, ring: Floats, regions: Floats) -> None:
    """Note where a chunk was changed, and pass it through the level into interleaved `out`."""
    channels = lanes.shape[1]
    compare(lanes[NEW]["watch"], signals[NEW], ring, lanes[NEW, 0].guard.count, len(out) // channels, regions)
    hold_under(lanes[NEW]["level"], signals[NEW], len(out) // channels)
    for channel in range(channels):
        x = signals[NEW, channel, VALUE]
        for i in range(len(out) // channels):
            out[np.uint64(channel + i * channels)] = x[i]


@bare_kernel
def through(samples: Samples, out: Samples, lanes: Records, signals: Floats, ring: Floats, regions: Floats) -> None:
    """Every step in one call, for the models that have neither a rebuilder nor an equaliser."""
    size = CHUNK * len(ring)
    for at in range(0, len(samples), size):
        chunk = samples[at : at + size]
        listen(chunk, lanes, signals, ring)
        undo(lanes, signals, len(chunk) // len(ring), len(chunk) == 0)  # a literal False would compile `undo` again
        emit(out[at : at + size], lanes, signals, ring, regions)
