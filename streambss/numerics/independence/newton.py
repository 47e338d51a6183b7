"""`update="newton"`: quasi-Newton steps on the mutual information, with its joint term in closed form.

J = Σ H(output) − Σ mean log g'(input) − log gain of the linear stage
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.independence import Signal, scores
from streambss.numerics.independence.descent import descend
from streambss.numerics.independence.fit import FAINT, Batch, Fit, S
from streambss.numerics.independence.spline import Spline

Entropy = Callable[[Signal, float, Signal], float]
"""The model of a source: from an output and a kernel width to its entropy, with its score written to the third."""

# Kernel widths are in standard deviations. The first smooths over most local minima. The last is that for a Gaussian
# and 1,000 frames. A faint stage is outweighed by the bias of a wide kernel, and by the noise of a narrow one.
_WIDTHS, _FAINT_WIDTHS = (0.5, 0.24), (0.2, 0.3)
_WIDEST_FOR_MATRIX = 0.33  # a wider kernel blurs flat sources so far that their curves lead away from a good start
_WIDTH_DECAY = 1 / 7  # the best width for a score falls as this power of the frames
_LEAST_WIDTH = 0.03  # a discrete source would narrow it without end, and turn the curve into a staircase
_OVERFIT = 0.6  # weights can move outputs by the root of their number a frame, so finer detail would be their own work
_NARROWING = 2.5  # the most by which one round narrows a kernel
_TOLERANCE = 0.1  # nats over the whole batch, for each channel: far less than one parameter's chance gain of 0.5
_MAX_STEPS = 60
_MAX_MOVE = 1.0  # in a log slope or a weight


def refine(batch: Batch, fit: Fit[S], straight: bool = False, entropy: Entropy = scores.entropy) -> Fit[S]:
    """One round: choose the splines and the kernel widths for `fit`, and descend. `straight` keeps the curves so."""
    criterion = Criterion(batch, fit, straight, entropy)
    tolerance = _TOLERANCE * len(fit.curves) / batch.frames
    point, least = descend(criterion, criterion.precondition, criterion.start, tolerance, _MAX_STEPS, _MAX_MOVE)
    return replace(criterion.fit(point), cost=least)


def cost(batch: Batch, fit: Fit[S]) -> float:
    """J, for the splines nearest to the curves of `fit`."""
    criterion = Criterion(batch, fit)
    return criterion(criterion.start)[0]


class Criterion(Generic[S]):
    """J and its exact gradient, as a function of one vector: each channel's spline coefficients, then the weights."""

    def __init__(self, batch: Batch, fit: Fit[S], straight: bool = False, entropy: Entropy = scores.entropy) -> None:
        self._batch, self._entropy = batch, entropy
        pairs = zip(batch.cells, batch.tables(fit.curves), strict=True)
        self._splines = [Spline(cells, table, batch.frames, fit.visible < FAINT, straight) for cells, table in pairs]
        coefficients = np.array([spline.start for spline in self._splines])
        self._split = coefficients.size

        x = batch.look_up([spline.table(spline.rises(spline.start)) for spline in self._splines])
        covariance = fit.stage.covariance(x)
        covariance += 1e-6 * np.diag(np.diag(covariance))
        weights = fit.stage.weights
        weights = weights / np.sqrt(np.sum(weights @ covariance * weights, axis=1, keepdims=True))
        self._stage = fit.stage.weighted(weights)
        self.start = np.concatenate([coefficients.ravel(), weights.ravel()])

        explained = ((weights @ covariance) ** 2 / np.diag(covariance)).max(0).reshape(len(x), -1).max(1)
        self._visible = visible = np.minimum(1, 2 * (1 - explained) + 0.02)

        y = self._stage.apply(x)
        first, last = _FAINT_WIDTHS if visible.min() < FAINT else _WIDTHS
        first = min(first, _WIDEST_FOR_MATRIX) if len(y) > 1 else first
        self._widths = np.full(len(y), first) if fit.widths is None else fit.widths
        self._information = self._measure(y)
        if fit.widths is not None:
            # The sharper a density, the finer the detail that is worth resolving.
            suited = last * (batch.frames / 1000) ** -_WIDTH_DECAY / np.sqrt(self._information)
            least = max(_LEAST_WIDTH, _OVERFIT * np.sqrt(weights.shape[1] / batch.frames))
            self._widths = np.maximum(suited, self._widths / _NARROWING).clip(least)
            self._information = self._measure(y)

        # By Bussgang's theorem the curves and the weights hardly interact, so the Hessian is taken block by block.
        stiffness = (self._information @ weights**2).reshape(len(x), -1).sum(1)
        hessians = [spline.hessian(*each) for spline, *each in zip(self._splines, stiffness, visible, strict=True)]
        self._curve_steps, self._weight_steps = np.linalg.inv(hessians), np.linalg.inv(covariance)

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        coefficients, stage = self._unpack(point)
        rises = [spline.rises(row) for spline, row in zip(self._splines, coefficients, strict=True)]
        x = self._batch.look_up([spline.table(row) for spline, row in zip(self._splines, rises, strict=True)])
        y = stage.apply(x)
        psi = np.empty_like(y)
        log_gain, gain_gradient = stage.log_gain()
        total = sum(map(self._entropy, y, self._widths, psi)) - log_gain

        gradients, pulls = [], stage.apply_transposed(psi)
        for i, (spline, cells) in enumerate(zip(self._splines, self._batch.cells, strict=True)):
            own, gradient = spline.cost(coefficients[i], rises[i], cells.gather(pulls[i]) / self._batch.frames)
            total += own
            gradients.append(gradient)
        return total, np.concatenate([*gradients, (stage.correlate(psi, x) - gain_gradient).ravel()])

    def precondition(self, gradient: Floats) -> Floats:
        channels = len(self._splines)
        curves = self._curve_steps @ gradient[: self._split].reshape(channels, -1, 1)
        weights = (
            gradient[self._split :].reshape(channels, -1) @ self._weight_steps / (self._information[:, None] + 0.5)
        )
        return np.concatenate([curves.ravel(), weights.ravel()])

    def fit(self, point: Floats) -> Fit[S]:
        coefficients, stage = self._unpack(point)
        tables = [spline.table(spline.rises(row)) for spline, row in zip(self._splines, coefficients, strict=True)]
        curves, frames = self._batch.curves(tables), self._batch.frames
        fit = Fit(curves, stage, frames, self._information.mean(), self._visible.min(), self._widths)
        return fit.normalised(self._batch)

    def _unpack(self, point: Floats) -> tuple[Floats, S]:
        return point[: self._split].reshape(len(self._splines), -1), self._stage.weighted(point[self._split :])

    def _measure(self, y: Signal) -> Floats:
        """Each output's information."""
        psi = np.empty_like(y)
        for output, width, score in zip(y, self._widths, psi, strict=True):
            self._entropy(output, width, score)
        return np.array(np.square(psi, out=psi).mean(1).clip(1), float)
