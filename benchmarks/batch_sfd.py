"""The SFD paper's batch algorithm (its Fig. 3) in plain NumPy, sharing no code with streambss: a baseline."""

from statistics import NormalDist

import numpy as np

ORDER, STEP = 15, 0.2
_SPLINES, _SMOOTHING = 12, 0.015


def outputs(e, seed=0):
    """y at the start and after every step, without end."""
    rng, count = np.random.default_rng(seed), len(e)
    levels = np.array([NormalDist().inv_cdf(p) for p in (np.arange(count) + 0.5) / count])
    x = levels[e.argsort().argsort()]
    lags = np.array([x[k:] @ x[: count - k] for k in range(ORDER + 1)])
    index = np.arange(ORDER)
    w = np.append(1, -np.linalg.solve(lags[np.abs(index[:, None] - index)], lags[1:]))
    while True:
        x = (x - x.mean()) / x.std()
        y = np.convolve(x, w)[:count]
        w, y = w / y.std(), y / y.std()
        yield y
        lag, beta = rng.integers(1, ORDER + 1), np.zeros(count)
        first, second = _score_difference(y[lag:], y[:-lag], 0.7 * (count / 1000) ** (-1 / 6))
        beta[lag:] += first
        beta[:-lag] += second
        alpha = np.convolve(beta, w[::-1])[ORDER:]
        w = w - STEP * np.array([beta[k:] @ x[: count - k] for k in range(ORDER + 1)]) / count
        x = x - STEP * _regression(x, alpha)


def _spline(places):
    """The three bins of each place, and a quadratic spline's weight and slope in them."""
    first, part = places.astype(int), places % 1
    weights = np.array([(1 - part) ** 2 / 2, 0.5 + part * (1 - part), part**2 / 2])
    return first + np.arange(3)[:, None], weights, np.array([part - 1, 1 - 2 * part, part])


def _score_difference(a, b, width):
    (rows, down, down_slope), (columns, across, across_slope) = (_spline((y - y.min()) / width) for y in (a, b))
    shape = rows.max() + 1, columns.max() + 1
    cells = rows[:, None] * shape[1] + columns
    joint = np.bincount(cells.ravel(), (down[:, None] * across).ravel(), shape[0] * shape[1]).reshape(shape) + 1e-12
    information = np.log(joint / np.outer(joint.sum(1), joint.sum(0))).ravel()[cells]
    scores = [
        np.einsum("ijn,in,jn->n", information, *pair) / width for pair in ((down_slope, across), (down, across_slope))
    ]
    return [score - y * (score @ y) / (y @ y) for score, y in zip(scores, (a, b), strict=True)]


def _regression(x, alpha):
    bins, weights, _ = _spline((x - x.min()) / np.ptp(x) * (_SPLINES - 2.001))
    design = np.zeros((len(x), _SPLINES))
    design[np.arange(len(x)), bins] = weights
    bends = np.diff(np.eye(_SPLINES), 2, axis=0)
    return design @ np.linalg.solve(design.T @ design + _SMOOTHING * len(x) * bends.T @ bends, alpha @ design)
