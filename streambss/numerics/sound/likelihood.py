"""How unlikely each frame is under a curve, with the gradient and the Gauss-Newton Hessian of that cost.

In a frame, x = g(u) is autoregressive with its own filter, and the variance of its residual r drifts:

    cost = Σ ½ log v[n] − Σ log g'(u[n]),   v = the local mean of r²,   u = samples + coupling · sums + offset
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import kernel
from streambss.numerics.curve import MAX_KNOTS, Curve, locate
from streambss.numerics.sound.autoregression import TERMS, mark_usable, regress, track
from streambss.numerics.sound.derivatives import (
    PARAMETERS,
    Singles,
    differentiate_residual,
    differentiate_slope,
    misfit,
    movements,
)
from streambss.numerics.sound.frames import LENGTH, ORDER, PREDICTED, Frames
from streambss.numerics.sound.shape import BASIS, COEFFICIENTS, Shape

MIN_USABLE = 48  # predictions, below which a frame's own filter would fit anything

RESULT = np.dtype(
    [
        ("count", "f8"),  # samples predicted; 0 if the frame is of no use
        ("cost", "f8"),
        ("foresight", "f8"),  # the prediction gain, in nats a sample
        ("misfit", "f8"),  # what a curve of the frame's own would gain
        ("gradient", "f8", PARAMETERS),
        ("hessian", "f8", (PARAMETERS, PARAMETERS)),
    ]
)
Results = NDArray[Any]


@dataclass(frozen=True)
class Recorder:
    """What followed the curve."""

    rails: tuple[float, float] = (-np.inf, np.inf)
    coupling: float = 0.0

    def spared(self, frames: Frames) -> NDArray[np.bool_]:
        """Which of the frames' samples were not clipped."""
        return np.asarray((self.rails[0] < frames["samples"]) & (frames["samples"] < self.rails[1]))

    def undone(self, frames: Frames) -> Floats:
        """The frames' samples before the coupling."""
        if not self.coupling:
            return np.ascontiguousarray(frames["samples"])
        return np.asarray(frames["samples"] + self.coupling * frames["sums"] + frames["offset"][:, None])


def costs(frames: Frames, curve: Curve, recorder: Recorder) -> Floats:
    """Each frame's cost a sample. The frames stay as they are."""
    results = _run(frames.copy(), curve, recorder, np.empty((0, COEFFICIENTS)), np.empty(0))
    return np.asarray(results["cost"] / np.maximum(results["count"], 1))


def examine(frames: Frames, shape: Shape, recorder: Recorder) -> Results:
    """All of `RESULT` for each frame. Its weights are refined in place."""
    results = _run(frames, shape.curve, recorder, shape.derivatives, shape.bends)
    # A frame that is predictable to the last digit has only rounding for derivatives.
    results[~((results["misfit"] < 1e6) & np.isfinite(results["hessian"]).all((1, 2)))] = 0
    return results


def _run(frames: Frames, curve: Curve, recorder: Recorder, derivatives: Floats, bends: Floats) -> Results:
    results, slopes = np.zeros(len(frames), RESULT), curve.slopes
    table = np.full((4, MAX_KNOTS - 1), np.inf)
    table[:, : len(slopes)] = curve.knots[:-1], curve.values[:-1], slopes, np.log(np.maximum(slopes, 1e-300))
    per_input = np.diff(derivatives, axis=0) / np.diff(curve.knots)[: len(bends), None]
    rows = np.stack([derivatives[:-1], per_input], 1).astype(np.float32)
    _examine(frames, recorder.undone(frames), *recorder.rails, table, rows, bends, BASIS, results)
    return results


@kernel
def _examine(
    frames: Frames,
    inputs: Floats,
    low: float,
    high: float,
    table: Floats,
    rows: Singles,
    bends: Floats,
    basis: Floats,
    results: Results,
) -> None:
    knots, values, slopes, log_slopes = table[0], table[1], table[2], table[3]
    segments, x = np.empty(LENGTH, np.uint32), np.empty(LENGTH)
    usable, residual = np.empty(PREDICTED), np.empty(PREDICTED)
    terms, factor, taps = np.empty((TERMS, PREDICTED)), np.empty((TERMS, TERMS)), np.empty(TERMS)
    for k in range(len(frames)):
        frame, result, u = frames[k], results[k], inputs[k]
        order, count = mark_usable(frame.samples, low, high, usable)
        if count < MIN_USABLE:
            continue
        locate(u, knots, segments)
        for i in range(LENGTH):
            at = segments[i]
            x[i] = values[at] + slopes[at] * (u[i] - knots[at])
        level = x[ORDER]  # an offset would only spoil the conditioning
        for i in range(LENGTH):
            x[i] -= level
        weights, unweighted = frame.weights, frame.weights.sum() == 0
        for n in range(PREDICTED):
            weights[n] = usable[n] * (1.0 if unweighted else weights[n])
        for _ in range(2 if unweighted else 1):
            regress(x, weights, order, terms, factor, taps, residual)
            result.cost, variance = track(residual, usable, x, weights)
        result.foresight = 0.5 * np.log(variance) - result.cost / count
        result.count = count
        for n in range(PREDICTED):
            result.cost -= usable[n] * log_slopes[segments[ORDER + n]]
        if len(bends):
            regress(x, weights, order, terms, factor, taps, residual)
            moves = movements(u, frame.sums, segments, knots, slopes, rows)
            differentiate_residual(moves, terms, factor, taps, result)
            differentiate_slope(frame.sums, segments, usable, bends, basis, result)
            result.misfit = misfit(result)
