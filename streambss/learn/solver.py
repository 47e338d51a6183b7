"""`update="newton"`: rounds of limited-memory BFGS on the criterion, each from a new estimate of its Hessian."""

from collections import deque
from collections.abc import Callable, Collection

import numpy as np

from streambss.learn.criterion import Criterion, Fit, Preconditioner, likelihood_of
from streambss.numerics import Floats
from streambss.numerics.batch import Batch
from streambss.sources.base import Source
from streambss.stages.base import Stage

ROUNDS = 8
TOLERANCE = 0.1  # nats for each channel: far less than one parameter's chance gain of 0.5
CLOSE = 40  # tolerances: after a round that gains less, the Hessian is still good, and another would gain nothing

Step = tuple[Floats, Floats, float]


@np.errstate(all="ignore")  # a step too far overflows, and is taken back
def solve(
    batch: Batch,
    fit: Fit,
    source: Source,
    fixed: Collection[type[Stage]] = (),
    rounds: int = ROUNDS,
    resized: Callable[[Fit], Fit] | None = None,
) -> Fit:
    """Go on from `fit` until a round gains no more than chance would. `resized` may change it before each.

    It comes back as it is if too few frames of `batch` are of use.
    """
    likelihood = likelihood_of(fit.chain, batch, source)
    if likelihood.usable.sum() < source.length:
        return fit
    tolerance = TOLERANCE * len(batch.samples) + source.tolerance * batch.frames
    for _ in range(rounds):
        criterion = Criterion(batch, resized(fit) if resized and fit.frames else fit, source, likelihood, fixed)
        if not np.isfinite(criterion.start).all():  # the chain makes a constant of this batch
            break
        first, gradient, precondition = criterion.linearised()
        point, value = descend(
            criterion, criterion.start, first, gradient, precondition, criterion.reach, tolerance, source.steps
        )
        fit = criterion.fit(point, value)
        if criterion.final and first - value < len(point) * source.white + CLOSE * tolerance:
            break
    return fit


def descend(
    cost: Callable[[Floats], tuple[float, Floats]],
    point: Floats,
    value: float,
    gradient: Floats,
    precondition: Preconditioner,
    reach: Floats | float,
    tolerance: float,
    steps: int,
) -> tuple[Floats, float]:
    """The point reached and its cost, once a step promises less than `tolerance`.

    `cost` gives a value and its gradient. Only steps that lower it are taken, and none moves further than `reach`.
    """
    past: deque[Step] = deque(maxlen=12)
    scale = 1.0
    for _ in range(steps):
        move = -_two_loops(gradient, past, precondition, scale)
        if -(move @ gradient) < tolerance and past:
            break
        move /= max(1.0, np.abs(move / reach).max())
        for _ in range(4):
            new_value, new_gradient = cost(point + move)
            if new_value < value:
                break
            move *= 0.3
        else:
            break
        change = new_gradient - gradient
        if (curvature := float(move @ change)) > 0:
            past.append((move, change, curvature))
            scale = curvature / float(change @ precondition(change))
        point, value, gradient = point + move, new_value, new_gradient
    return point, value


def _two_loops(gradient: Floats, past: deque[Step], precondition: Preconditioner, scale: float) -> Floats:
    shares = []
    for move, change, curvature in reversed(past):
        shares.append(move @ gradient / curvature)
        gradient = gradient - shares[-1] * change
    result = scale * precondition(gradient)
    for move, change, curvature in past:
        result += (shares.pop() - change @ result / curvature) * move
    return result
