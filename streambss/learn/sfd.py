"""`update="sfd"`: stochastic steps on the mutual information of one random pair at a time.

This is Fig. 3 of Babaie-Zadeh, Solé-Casals and Jutten, "A gradient based algorithm for blind inversion of Wiener
system using multi-variate score functions", whose equation numbers the comments use. Each curve is the Gaussianizing
map of the running histogram, which needs no steps to stay current, plus a smooth correction, which they learn.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from streambss.learn.criterion import Fit
from streambss.numerics import Floats, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.cells import Cells
from streambss.numerics.curve import Curve
from streambss.numerics.density import moments, score_difference
from streambss.stages.curves import Curves
from streambss.stages.filter import Filter
from streambss.stages.linear import Linear
from streambss.stages.spline import basis

STEP = 0.2  # the paper's μ₁ and μ₂
ORDER = 15  # the paper's p
FIRST_STEPS, STEPS = 200, 48  # from a start, and at each later hop
LEAK = 0.85  # what a hop keeps of a correction, which would otherwise gather the estimator's bias, and outlast a drift
PIECE = 4096  # frames that one step looks at, so that a hop costs the same on any window
WIDTH = 0.7  # of a bin for 1,000 frames, in standard deviations; narrower bins make the step unstable
SPLINES, SMOOTHING = 12, 0.015  # of a correction. Less smoothing lets it chase the estimator's noise


def refine(batch: Batch, fit: Fit, step: float = STEP) -> Fit:
    """One hop's steps. With a fixed step the iterates wander, so the later ones are averaged."""
    count = STEPS if fit.frames else FIRST_STEPS
    tables, weights = zip(*islice(iterates(batch, fit, step), count // 3, count), strict=True)
    means = (np.mean(each, 0) for each in zip(*tables, strict=True))
    curves = Curves(tuple(Curve(grid.knots, mean) for grid, mean in zip(batch.gaussianizers, means, strict=True)))
    chain = fit.chain.using(curves, fit.chain[Linear].weighted(np.mean(weights, 0)))
    return Fit(chain, batch.frames, maps=batch.gaussianizers)


def iterates(batch: Batch, fit: Fit, step: float = STEP) -> Iterator[tuple[list[Floats], Floats]]:
    """After each step, without end: the curves on the knots of the batch's maps, and the weights. It is seeded."""
    rng, maps, stage = np.random.default_rng(batch.starts[-1]), batch.gaussianizers, fit.chain[Linear]
    parts = np.array_split(batch.samples, -(-batch.frames // PIECE), axis=1)
    pieces: dict[int, list[Cells]] = {}
    width, tables = WIDTH * (parts[0].shape[1] / 1000) ** (-1 / 6), _carried_over(fit, maps)
    smoothers = [_smoother(table, Cells(row, grid)) for table, row, grid in zip(tables, parts[-1], maps, strict=True)]
    while True:
        drawn = int(rng.integers(len(parts)))
        piece = pieces[drawn] = pieces.get(drawn) or list(map(Cells, parts[drawn], maps, strict=True))
        tables, stage, x, y = _normalised(tables, stage, piece)
        yield tables, stage.weights
        beta = _pair_scores(y, stage, width, rng)
        alpha = stage.transposed().apply(beta)  # eq. 28
        stage = stage.weighted(stage.weights - step * stage.correlate(beta, x))  # eq. 21
        tables = [
            _rising(table - step * splines @ (projection @ _at_knots(cells, pull)), table)  # eq. 30
            for table, (splines, projection), cells, pull in zip(tables, smoothers, piece, alpha, strict=True)
        ]


def _normalised(tables: list[Floats], stage: Linear, piece: list[Cells]) -> tuple[list[Floats], Linear, Signal, Signal]:
    """Steps 5 to 7: no mean and unit variance, after the curves and at the outputs. Gives both signals too."""
    x = np.empty((len(piece), len(piece[0].index)), np.float32)
    for cells, table, row in zip(piece, tables, x, strict=True):
        cells.look_up(table, row)
    means, deviations = np.array([moments(row) for row in x]).T
    x -= means[:, None].astype(np.float32)
    y = stage.apply(x)
    scales = np.array([[1 / moments(row)[1]] for row in y])
    tables = [(table - mean) / deviation for table, mean, deviation in zip(tables, means, deviations, strict=True)]
    x /= deviations[:, None].astype(np.float32)
    return tables, stage.weighted(scales * stage.weights * deviations), x, y * scales.astype(np.float32)


def _pair_scores(y: Signal, stage: Linear, width: float, rng: np.random.Generator) -> Signal:
    """β of eq. 20: for a random lag within a filter, or for the channels of a matrix paired at random."""
    if isinstance(stage, Filter):
        lag = int(rng.integers(1, max(2, len(stage.taps))))
        now, past = score_difference(y[0], np.concatenate([y[0, -lag:], y[0, :-lag]]), width)
        return np.asarray(now + np.concatenate([past[lag:], past[:lag]]))[None]
    beta, order = np.zeros_like(y), rng.permutation(len(y))
    for first, second in zip(order[::2], order[1::2], strict=True):
        beta[[first, second]] = score_difference(y[first], y[second], width)
    return beta


def _smoother(table: Floats, cells: Cells) -> tuple[Floats, Floats]:
    """Splines in a curve's output, and the matrix that regresses on them what `_at_knots` gives."""
    splines, bends = basis((table - table[0]) / np.ptp(table), SPLINES)[0], np.diff(np.eye(SPLINES), 2, axis=0)
    gram = (_at_knots(cells, np.ones(len(cells.index), np.float32)) * splines.T) @ splines
    return splines, np.asarray(
        np.linalg.solve(gram + SMOOTHING * bends.T @ bends + 1e-9 * np.eye(SPLINES), splines.T), float
    )


def _at_knots(cells: Cells, signal: Signal) -> Floats:
    """The mean of `signal`, with each sample shared between the two knots beside it."""
    plain, placed = cells.sums(signal) / len(signal)
    return np.asarray(np.append(plain - placed, 0) + np.append(0, placed))


def _rising(table: Floats, before: Floats) -> Floats:
    """`table`, with no cell flattened by more than half at once. The paper does not keep its curve monotone."""
    return np.cumsum(np.append(table[0], np.maximum(np.diff(table), np.diff(before) / 2)))


def _carried_over(fit: Fit, maps: tuple[Curve, ...]) -> list[Floats]:
    """The fit's corrections, laid on the newest maps."""
    curves = fit.chain[Curves].curves
    if not fit.maps:
        return [curve(new.knots) for curve, new in zip(curves, maps, strict=True)]
    triples = zip(fit.maps, curves, maps, strict=True)
    tables = [
        LEAK * np.interp(new.values, old.values, curve.values - old.values) + new.values for old, curve, new in triples
    ]
    return [np.maximum.accumulate(table) for table in tables]
