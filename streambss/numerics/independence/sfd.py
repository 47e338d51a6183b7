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
from streambss.numerics.independence.stages import Filter, Stage

STEP = 0.2  # the paper's μ₁ and μ₂
ORDER = 15  # the paper's p
_STEPS = 200  # in one round
_MOST_DECAY = 3  # by which the step shrinks as the fit gains frames, and its outputs sharper densities
_STEP_FRAMES = 4096  # one step looks at no more, so that a round costs the same on any batch
_WIDTH = 0.7  # of a bin for 1,000 frames, in standard deviations; narrower bins make the step unstable
_SPLINE_SIZE = 12
_SMOOTHING = 0.015  # less lets the curve chase the estimator's noise


def refine(batch: Batch, fit: Fit[S], step: float = STEP) -> Fit[S]:
    """One round of steps. With a fixed step the iterates wander, so it decays, and the later ones are averaged."""
    step /= min(np.sqrt(1 + fit.frames / 500), _MOST_DECAY)
    later = islice(iterates(batch, fit, step), _STEPS // 3, _STEPS)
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
    if fit.gaussianizers:
        fit = _carried_over(batch, fit)
    fit = replace(fit.normalised(batch), frames=batch.frames, gaussianizers=batch.gaussianizers)
    while True:
        piece, stage = pieces[rng.integers(len(pieces))], fit.stage
        tables = [curve.values for curve in fit.curves]
        x = piece.look_up(tables)
        beta = _pair_scores(stage.apply(x), stage, width, rng)
        alpha = stage.apply_transposed(beta)  # eq. 28
        weights = stage.weights - step * stage.correlate(beta, x)  # eq. 21
        for i, cells in enumerate(piece.cells):
            regression = _regress(tables[i], cells, cells.gather(alpha[i]) / piece.frames)  # eq. 30
            tables[i] = _rising(tables[i] - step * regression, tables[i])
        fit = replace(fit, curves=batch.curves(tables), stage=stage.weighted(weights)).normalised(piece)
        yield fit


def _pair_scores(y: Signal, stage: Stage, width: float, rng: np.random.Generator) -> Signal:
    """β of eq. 20: for a random lag within a filter, or for the channels of a matrix paired at random."""
    if isinstance(stage, Filter):
        pairs = [(0, 0, int(rng.integers(1, max(2, len(stage.taps)))))]
    else:
        order = rng.permutation(len(y))
        pairs = [(first, second, 0) for first, second in zip(order[::2], order[1::2], strict=False)]
    beta = np.zeros_like(y)
    for first, second, lag in pairs:
        difference = score_difference(y[first], np.roll(y[second], lag), width)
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
    """`fit` with its corrections laid on the newest Gaussianizing maps, which have less noise than its own."""
    triples = zip(fit.gaussianizers, fit.curves, batch.gaussianizers, strict=True)
    tables = [np.interp(new.values, old.values, curve.values - old.values) + new.values for old, curve, new in triples]
    return replace(fit, curves=batch.curves(tables))
