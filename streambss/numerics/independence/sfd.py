"""`update="sfd"`: gradient steps on the mutual information of one random pair at a time.

This is Fig. 3 of Babaie-Zadeh, Solé-Casals and Jutten, "A gradient based algorithm for blind inversion of Wiener
system using multi-variate score functions", whose equation numbers the comments use.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.independence import Signal
from streambss.numerics.independence.cells import Cells
from streambss.numerics.independence.fit import Batch, Fit, S
from streambss.numerics.independence.scores import score_difference
from streambss.numerics.independence.spline import basis
from streambss.numerics.independence.stages import Filter

STEP = 0.2  # the paper's μ₁ and μ₂
ORDER = 15  # the paper's p
_STEPS = 200  # in one round, for each pair of channels
_STEP_FRAMES = 4096  # one step looks at no more, so that a round costs the same on any batch
_WIDTH = 0.7  # of a bin for 1,000 frames, in standard deviations; narrower bins make the step unstable
_SPLINE_SIZE = 12
_SMOOTHING = 0.015  # less lets the curve chase the estimator's noise


def refine(batch: Batch, fit: Fit[S], step: float = STEP) -> Fit[S]:
    """One round of steps. With a fixed step the iterates wander, so the result is the mean of the later ones."""
    count = _STEPS * max(1, len(fit.curves) // 2)
    later = islice(iterates(batch, fit, step), count // 3, count)
    mean = next(later)
    for taken, iterate in enumerate(later, 2):
        mean = mean.towards(iterate, 1 / taken)
    return mean.normalised(batch)


def iterates(batch: Batch, fit: Fit[S], step: float = STEP) -> Iterator[Fit[S]]:
    """The fit after each step, without end. The draws are seeded."""
    rng = np.random.default_rng(batch.frames)
    parts = np.array_split(batch.samples, -(-batch.frames // _STEP_FRAMES), axis=1)
    pieces = [replace(batch, samples=part) for part in parts]
    width = _WIDTH * (pieces[0].frames / 1000) ** (-1 / 6)
    if fit.frames:
        fit = _carried_over(batch, fit)
    fit = replace(fit.normalised(batch), frames=batch.frames)
    while True:
        piece, stage = pieces[rng.integers(len(pieces))], fit.stage
        tables = [curve.values for curve in fit.curves]
        x = piece.look_up(tables)
        beta = _pair_scores(stage.apply(x), stage.weights.shape[1] if isinstance(stage, Filter) else 0, width, rng)
        alpha = stage.apply_transposed(beta)  # eq. 28
        weights = stage.weights - step * stage.correlate(beta, x)  # eq. 21
        for i, cells in enumerate(piece.cells):
            regression = _regress(tables[i], cells, cells.gather(alpha[i]) / piece.frames)  # eq. 30
            tables[i] = _rising(tables[i] - step * regression, tables[i])
        fit = replace(fit, curves=batch.curves(tables), stage=stage.weighted(weights)).normalised(piece)
        yield fit


def _pair_scores(y: Signal, taps: int, width: float, rng: np.random.Generator) -> Signal:
    """β of eq. 20, for a random lag within a filter of `taps`, or else for a random pair of channels."""
    if taps:
        first, second, lag = 0, 0, rng.integers(1, max(2, taps))
    else:
        (first, second), lag = rng.permutation(len(y))[:2], 0
    difference = score_difference(y[first], np.roll(y[second], lag), width)
    beta = np.zeros_like(y)
    beta[first] += difference[0]
    beta[second] += np.roll(difference[1], -lag)
    return beta


def _regress(x: Floats, cells: Cells, sums: Floats) -> Floats:
    """The smoothing spline in `x` through samples whose mean-weighted `sums` at each knot are given."""
    splines = basis((x - x[0]) / (x[-1] - x[0]), _SPLINE_SIZE)
    bends = np.diff(np.eye(_SPLINE_SIZE), 2, axis=0)
    gram = (np.convolve(cells.shares, [0.5, 0.5]) * splines.T) @ splines
    return np.asarray(
        splines @ np.linalg.solve(gram + _SMOOTHING * bends.T @ bends + 1e-9 * np.eye(_SPLINE_SIZE), sums @ splines)
    )


def _rising(table: Floats, before: Floats) -> Floats:
    """`table`, with no cell flattened by more than half at once. The paper does not keep its curve monotone."""
    return np.cumsum(np.append(table[0], np.maximum(np.diff(table), np.diff(before) / 2)))


def _carried_over(batch: Batch, fit: Fit[S]) -> Fit[S]:
    """`fit` with each curve as a smooth function of the newest Gaussianizing map, which has less noise than its own."""
    tables = []
    for gaussianizer, cells, table in zip(batch.gaussianizers, batch.cells, batch.tables(fit.curves), strict=True):
        sums = np.convolve(cells.shares, [0.5, 0.5]) * table
        tables.append(_rising(_regress(gaussianizer.values, cells, sums), gaussianizer.values / 10))
    return replace(fit, curves=batch.curves(tables))
