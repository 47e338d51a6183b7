"""A rising curve with few parameters: the log of its slope is a quadratic spline."""

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.independence.cells import Cells

_SIZE, _SIZE_GROWTH = 12, 0.27  # coefficients for 1,000 frames, and the power of the frames by which they grow
_PRIOR, _PRIOR_GROWTH = 0.7, 0.3  # it grows because the entropy estimate's pull on the sparse tails does
_GENTLE = 0.01  # the squared change of log slope beyond which the prior gives way, so that a knee stays sharp
_NEIGHBOURS = np.linspace(-0.3, 0.3, 6)[:, None]  # standard deviations over which a density is judged
_SUPPORT = 5  # the freedom of a curve falls where its output has a density below the inverse of this
_TAIL_FREEDOM = 0.05  # and to this in the far tails. After a faint stage nothing would hold them, so they get none
_BLUR = np.hanning(15)[1:-1]  # cells over which a slope is judged


def basis(places: Floats, size: int) -> Floats:
    """`size` quadratic B-splines, evenly spread from 0 to 1, at each of `places`: (places, size)."""
    at = places * (size - 2)
    first = np.minimum(at.astype(int), size - 3)
    part, rows, table = at - first, np.arange(len(at)), np.zeros((len(at), size))
    table[rows, first] = 0.5 * (1 - part) ** 2
    table[rows, first + 1] = 0.5 + part * (1 - part)
    table[rows, first + 2] = 0.5 * part**2
    return table


class Spline:
    """The curves near `table`, for a fit to the `frames` samples in `cells`; only straight ones if `straight`."""

    def __init__(self, cells: Cells, table: Floats, frames: int, faint: bool, straight: bool = False) -> None:
        shares, runs = cells.shares, np.diff(cells.knots)
        self._runs = runs / runs.sum()
        self._masses = np.convolve(shares, [0.5, 0.5])
        rises = np.maximum(np.diff(table), 1e-5 / len(table))
        size = 1 if straight else int(_SIZE * (frames / 1000) ** _SIZE_GROWTH)
        self._basis = np.ones((len(runs), 1)) if straight else basis(_places(shares, self._runs, rises, faint), size)

        weighted = (shares + 0.05 / frames)[:, None] * self._basis
        self._gram = weighted.T @ self._basis
        steps = np.diff(np.eye(size), axis=0)
        self.start = np.linalg.solve(self._gram + 0.1 / frames * steps.T @ steps, np.log(rises / self._runs) @ weighted)
        """The coefficients that come closest to `table`."""
        self.start += np.log(rises.sum()) - np.logaddexp.reduce(np.log(self._runs) + self._basis @ self.start)

        changes = np.concatenate([steps, np.diff(steps, axis=0)])
        stiffness = _PRIOR * (frames / 1000) ** _PRIOR_GROWTH / (_GENTLE + (changes @ self.start) ** 2)
        self._prior = (stiffness / frames * changes.T) @ changes
        self._mean_basis, self._log_span = _rewards(cells, rises) @ self._basis, np.log(runs.sum())

    def rises(self, coefficients: Floats) -> Floats:
        """How far the curve climbs in each cell."""
        return np.asarray(self._runs * np.exp(self._basis @ coefficients))

    def table(self, rises: Floats) -> Floats:
        """The values at the knots, about centred. Each column of `rises` gives a column."""
        values = np.zeros((len(rises) + 1, *rises.shape[1:]))
        np.cumsum(rises, axis=0, out=values[1:])
        return np.asarray(values - self._masses @ values)

    def cost(self, coefficients: Floats, rises: Floats, pull: Floats) -> tuple[float, Floats]:
        """−mean log g' plus the prior. The gradient adds `pull`, that of the other terms in the table."""
        prior = self._prior @ coefficients
        through_table = (np.cumsum(pull[:0:-1])[::-1] * rises) @ self._basis
        return coefficients @ (prior / 2 - self._mean_basis) + self._log_span, through_table + prior - self._mean_basis

    def hessian(self, stiffness: float, visible: float) -> Floats:
        """An estimate at `start`, if an error in the curve's output costs `stiffness / 2` times its mean square.

        The outputs' densities are estimated too and absorb part of any error: only the share `visible` costs.
        """
        moves = self.table(self.rises(self.start)[:, None] * self._basis)
        return np.asarray(visible * (stiffness * (self._masses * moves.T) @ moves + self._gram) + self._prior)


def _rewards(cells: Cells, rises: Floats) -> Floats:
    """Each cell's weight in mean log g': its share of the samples, with ties spread over their surroundings.

    Steepening the curve at a tie would cost no entropy, and so would go on without end.
    """
    x = np.append(0, np.cumsum(rises))

    def spread(masses: Floats) -> Floats:
        below: Floats = np.interp(x + _NEIGHBOURS, x, np.append(0, np.cumsum(masses))).mean(0)
        return np.diff(below)

    tied = np.clip(cells.shares - 2 * spread(cells.shares), 0, cells.ties)
    rewards = cells.shares - tied + spread(tied)
    return np.asarray(rewards / rewards.sum())


def _places(shares: Floats, runs: Floats, rises: Floats, faint: bool) -> Floats:
    """Each cell's place from 0 to 1 on the spline's axis, which stretches where the curve needs freedom.

    That is where it has samples, where it climbs and where its slope changes, but not far out in the tails.
    """
    supported = np.minimum(1, (0 if faint else _TAIL_FREEDOM) + _SUPPORT * shares / rises)
    slopes = np.convolve(rises, _BLUR) / np.convolve(runs, _BLUR)
    bends = supported * np.abs(np.diff(np.log(slopes[len(_BLUR) // 2 :][: len(runs) + 1])))
    lengths = shares + supported * rises / (supported @ rises) + bends / (bends.sum() + 2)
    return np.asarray((np.cumsum(lengths) - lengths / 2) / lengths.sum())
