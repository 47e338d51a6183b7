"""Where the output differs from the input, before the level: a bounded table of regions for each kind of damage."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.compiled import Record, Records, inlined
from streambss.path.guard import SMALLEST
from streambss.stages.base import VALUE
from streambss.stages.chain import Chain
from streambss.stages.rails import Rails
from streambss.status import Damage

STREAM_REGIONS, FILE_REGIONS = 1 << 10, 1 << 14  # of each kind. A stream's status is read often, and must be quick
KINDS = 3  # the most that one model undoes
GAP_SECONDS, GAP_FRAMES = 0.1, (16, 1 << 15)  # closer changes are one region, as the clipped peaks of a vowel are
ROUNDING = 2.0**-24  # of a sample: the tail of a filter that was put back never quite ends


class Watch(Record):
    """One channel's. The first keeps what all share."""

    since: Annotated[Floats, KINDS]
    until: Annotated[Floats, KINDS]  # the frames of the input in which each kind is being undone
    delay: int  # of the output that is compared
    padded: int  # frames of a flush so far
    seen: int
    gap: int
    filled: Annotated[Floats, KINDS]  # the rows of each table


def watch(state: Records, kinds: Sequence[str], chain: Chain, now: int, faded: int) -> None:
    """Look for what `chain` undoes from `now` on, and for any other kind until that has `faded`."""
    undone = {stage.undoes for stage in chain.stages if stage.undoes and not stage.is_identity}
    if len(undone) > 1:
        undone.discard(Rails.undoes)  # a curve moves every sample, and its rails are only its flat ends
    for index, kind in enumerate(kinds):
        since, until = state["since"][:, index], state["until"][:, index]
        if kind in undone:
            since[until <= now - state["delay"]], until[:] = now, np.inf  # unless the last span is still on its way out
        else:
            until[:] = np.minimum(until, faded)


@inlined
def compare(watches: Sequence[Watch], signals: Floats, ring: Floats, count: int, frames: int, tables: Floats) -> None:
    """Enter the changes in a chunk. `ring` ends with frame `count` of the input."""
    shared = watches[0]
    origin = count + shared.padded - shared.delay - frames
    start, stop = max(origin, shared.seen), min(origin + frames, count)
    shared.seen = max(shared.seen, stop)
    for kind in range(len(tables)):
        for at in range(start, stop, shared.gap):  # so short a piece holds one region at most
            first, last = stop, at
            for channel in range(len(watches)):
                own, x, y = watches[channel], ring[channel], signals[channel, VALUE]
                low, high = int(max(own.since[kind], at)), int(min(own.until[kind], at + shared.gap, stop))
                while low < high and not _differ(x[low & (len(x) - 1)], y[low - origin]):
                    low += 1
                while low < high and not _differ(x[(high - 1) & (len(x) - 1)], y[high - 1 - origin]):
                    high -= 1
                if low < high:
                    first, last = min(first, low), max(last, high)
            if first < last:
                shared.filled[kind] = _enter(tables[kind], int(shared.filled[kind]), first, last, shared.gap)


@inlined
def _differ(before: float, after: float) -> bool:
    return abs(after - before) > ROUNDING * abs(before) + SMALLEST


@inlined
def _enter(table: Floats, filled: int, start: int, end: int, gap: int) -> int:
    """Gives the rows that are then filled. To free the last row, the two closest regions become one."""
    if filled and start - table[filled - 1, 1] < gap:
        table[filled - 1, 1] = end
        return filled
    table[filled, 0], table[filled, 1] = start, end
    if filled + 1 < len(table):
        return filled + 1
    closest = 0
    for row in range(filled):
        if table[row + 1, 0] - table[row, 1] < table[closest + 1, 0] - table[closest, 1]:
            closest = row
    table[closest, 1] = table[closest + 1, 1]
    for row in range(closest + 1, filled):
        table[row, 0], table[row, 1] = table[row + 1, 0], table[row + 1, 1]
    return filled


def regions(shared: np.void, tables: Floats, kinds: Sequence[str], rate: float) -> tuple[Damage, ...]:
    rows = {kind: tables[index, : int(shared["filled"][index])] / rate for index, kind in enumerate(kinds)}
    return tuple(sorted(Damage(start, end, kind) for kind in kinds for start, end in rows[kind].tolist()))
