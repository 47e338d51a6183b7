"""Finding a filter that followed the damage: undoing it levels the tops that saturation had left flat.

Any filter that leaves one slow wave in a segment makes its top rather flat too. But only the right one makes a peak
in the flatness, which falls off to either side of its corner.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import bare_kernel
from streambss.stages.equaliser import HIGHEST, LEAK, Equaliser

LOUDEST = 24  # segments that are looked at
STEP, FINEST = 1.4, 1.01  # between the corners that are tried first, and last
COARSE, FINE = 0.04, 0.01  # of a segment's height: how near its top a sample counts half, at first and then
# By which the flatness stands out a step to either side. Undamaged sound seldom reaches these.
PROMINENT, PROMINENT_ROLL_OFF = 1.07, 1.015
BEYOND = 0.3  # of the usual range of those segments: how far outside it the stops lie
HIGH_PASS_HZ = {1: (3, 200), 2: (12, 200)}  # by order
ROLL_OFF_HZ, SHELF_HZ = (330, 7000), (120, 1500)  # where they may begin
SHELVES = 2.6, 5.2  # how far the shelves that are tried first go on
DEEPEST = 12  # any further, and undoing it only differentiates, which makes a triangle wave square


def levelling(batch: Batch, rate: float) -> list[Equaliser]:
    """Of each kind of equaliser, the one that makes the tops of `batch` flattest, if it stands out."""
    batch, found = batch[np.sort(np.argsort(-batch.extremes.sum(0))[:LOUDEST])], []
    batch = replace(batch, segments=np.asfortranarray(batch.segments))  # as each equaliser reads them
    for family, prominence in _families(rate, batch.stride):
        if not (start := max(family, key=lambda each: _flatness(each, batch, COARSE), default=None)):
            continue
        best, flatness = _refined(start, batch)
        beside = (replace(best, corner=best.corner * factor) for factor in (STEP, 1 / STEP))
        stands_out = all(flatness > prominence * _flatness(each, batch, FINE) for each in beside)
        if stands_out and not DEEPEST * best.corner < best.until < HIGHEST:
            undone = best.segments(batch)
            low, high = float(np.median(undone.min(1))), float(np.median(undone.max(1)))
            stops = low - BEYOND * (high - low), high + BEYOND * (high - low)
            found.append(replace(best, stops=stops) if best.is_high_pass else best)
    return found


def _families(rate: float, stride: int) -> Iterator[tuple[list[Equaliser], float]]:
    def corners(low: float, high: float) -> list[float]:
        steps = math.ceil(math.log(min(high, rate / 6) / low, STEP))
        return [math.tan(math.pi * low * STEP**step / rate) for step in range(steps)]

    leak = LEAK / stride
    for order, span in HIGH_PASS_HZ.items():
        yield [Equaliser(order, corner, leak) for corner in corners(*span)], PROMINENT
    yield [Equaliser(1, corner, HIGHEST) for corner in corners(*ROLL_OFF_HZ)], PROMINENT_ROLL_OFF
    yield [Equaliser(1, corner, far * corner) for corner in corners(*SHELF_HZ) for far in SHELVES], PROMINENT


def _refined(best: Equaliser, batch: Batch) -> tuple[Equaliser, float]:
    """By a pattern search, with its flatness."""
    flatness, step = _flatness(best, batch, FINE), STEP**0.5
    moves = [(1, 0), (-1, 0)]
    if best.corner < best.until < HIGHEST:  # a shelf's optimum lies in a valley, which takes more steps
        moves += 2 * [(1, 1), (-1, -1), (0, 1), (0, -1)]
    while step > FINEST:
        for up, on in moves:
            trial = replace(best, corner=best.corner * step**up, until=min(best.until * step**on, HIGHEST))
            flatter = _flatness(trial, batch, FINE) if trial.is_high_pass == best.is_high_pass else 0
            if flatter > flatness:
                best, flatness = trial, flatter
        step **= 0.5
    return best, flatness


def _flatness(equaliser: Equaliser, batch: Batch, nearness: float) -> float:
    """About the share of the samples that `equaliser` leaves at the top or the bottom of their segment."""
    x = equaliser.columns(batch)
    _add_near(x, x[0].copy(), x[0].copy(), nearness / 2, sums := np.zeros(len(batch)))
    return float(sums.sum()) / x.size


@bare_kernel
def _add_near(x: Floats, high: Floats, low: Floats, share: float, sums: Floats) -> None:
    for i in range(len(x)):
        for k in range(len(sums)):
            high[k], low[k] = max(high[k], x[i, k]), min(low[k], x[i, k])
    for i in range(len(x)):
        for k in range(len(sums)):
            reach = share * (high[k] - low[k]) + 1e-300
            sums[k] += reach / (reach + min(high[k] - x[i, k], x[i, k] - low[k]))
