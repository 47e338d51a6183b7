"""Limited-memory BFGS from a given first guess at the inverse Hessian. It takes only steps that lower the cost."""

from collections import deque
from collections.abc import Callable

from streambss.numerics import Floats

_MEMORY = 12
_HALVINGS = 5

Step = tuple[Floats, Floats, float]


def descend(
    cost: Callable[[Floats], tuple[float, Floats]],
    precondition: Callable[[Floats], Floats],
    point: Floats,
    tolerance: float,
    steps: int,
    reach: float,
) -> tuple[Floats, float]:
    """The point reached and its cost, once a step promises less than `tolerance`.

    `cost` gives a value and its gradient. No step moves a coordinate further than `reach`.
    """
    value, gradient = cost(point)
    past: deque[Step] = deque(maxlen=_MEMORY)
    scale = 1.0
    for _ in range(steps):
        move = -_solve(gradient, past, precondition, scale)
        if -(move @ gradient) < tolerance and past:
            break
        move *= min(1.0, reach / (abs(move).max() or 1))
        for _ in range(_HALVINGS):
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


def _solve(gradient: Floats, past: deque[Step], precondition: Callable[[Floats], Floats], scale: float) -> Floats:
    shares = []
    for move, change, curvature in reversed(past):
        shares.append(move @ gradient / curvature)
        gradient = gradient - shares[-1] * change
    result = scale * precondition(gradient)
    for move, change, curvature in past:
        result += (shares.pop() - change @ result / curvature) * move
    return result
