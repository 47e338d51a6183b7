"""Gauss-Newton steps on the curve, and on the AC coupling after it."""

from dataclasses import dataclass, replace

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.sound.derivatives import COUPLING, OFFSET
from streambss.numerics.sound.frames import Frames
from streambss.numerics.sound.likelihood import Recorder, Results, examine
from streambss.numerics.sound.shape import COEFFICIENTS, Shape

BENDING, TILTING = 5.0, 1.0  # the prior's weight on second and first differences of the log slope
DISTRUST = 1.5  # how fast a frame loses its say as it disagrees with the rest: attacks fit no stationary model
MAX_STEP = 1.5  # in a coefficient
ENOUGH = 2e-4  # nats a sample that a step must promise
OFFSET_SPREAD = 0.005  # of the curve's range: the prior's standard deviation for a frame's offset
ALIGNING_STEPS = 4
MAX_LOG_SLOPE = 14  # either way from the middle: a million times

_FIRST, _SECOND = (np.diff(np.eye(COEFFICIENTS), order, axis=0) for order in (1, 2))
PRIOR = BENDING * _SECOND.T @ _SECOND + TILTING * _FIRST.T @ _FIRST


@dataclass(frozen=True)
class Fit:
    shape: Shape
    recorder: Recorder
    results: Results
    """Of each frame, before the last step."""
    trust: Floats
    """The say of each frame, 1 on average."""
    promise: float
    """What the last step was to gain, in nats a sample."""


def refine(frames: Frames, shape: Shape | None, recorder: Recorder, steps: int) -> Fit | None:
    """Up to `steps` from `shape`, or from a straight line. `None` if no frame is of use."""
    for taken in range(steps):
        if not shape or not taken or recorder.coupling:  # a coupling moves the samples, and the knots follow
            inputs = recorder.undone(frames)[recorder.spared(frames)]
            if len(inputs) < 100 or inputs.min() == inputs.max():
                return None
            shape = Shape.over(inputs, shape)
        results = examine(frames, shape, recorder)
        if not results["count"].any():
            return None
        fit = _step(frames, shape, recorder, results)
        shape, recorder = fit.shape, fit.recorder
        if fit.promise < ENOUGH:
            break
    return fit


def _step(frames: Frames, shape: Shape, recorder: Recorder, results: Results) -> Fit:
    used = results["count"] > 0
    trust = used * (1 + results["misfit"] / (np.sort(results["misfit"][used])[used.sum() // 2] + 1e-9)) ** -DISTRUST
    trust /= trust[used].mean()
    gradients, hessians = results["gradient"], results["hessian"]
    if recorder.coupling:
        # Each offset belongs to one frame, so it is eliminated there.
        pull, firmness = _offset_forces(frames, shape, results)
        follow = hessians[:, OFFSET] / firmness[:, None]
        gradients = gradients - follow * pull[:, None]
        hessians = hessians - follow[:, :, None] * hessians[:, None, OFFSET]
    gradient, hessian = (trust @ gradients)[:OFFSET], np.einsum("f,fij->ij", trust, hessians)[:OFFSET, :OFFSET]
    gradient[:COUPLING] += PRIOR @ shape.coefficients
    hessian[:COUPLING, :COUPLING] += PRIOR + 1  # the 1 pins the scale, which the cost leaves free
    count = trust @ results["count"]
    step = np.append(-np.linalg.solve(hessian[:COUPLING, :COUPLING], gradient[:COUPLING]), 0)
    if recorder.coupling and np.abs(step).max() < MAX_STEP:  # the coupling shows only through a curve that is near
        step = -np.linalg.solve(hessian, gradient)
    promise = -gradient @ step / 2 / count
    share = 1 / max(1, np.abs(step[:COUPLING]).max() / MAX_STEP, abs(step[COUPLING]) / (0.2 * recorder.coupling or 1))
    if recorder.coupling:
        _shift(frames, shape, share * (pull / firmness + follow[:, :OFFSET] @ step))
    coupling = float(recorder.coupling + share * step[COUPLING])
    coefficients = shape.coefficients + share * step[:COUPLING]
    coefficients = np.clip(coefficients - coefficients[COEFFICIENTS // 2], -MAX_LOG_SLOPE, MAX_LOG_SLOPE)
    return Fit(replace(shape, coefficients=coefficients), replace(recorder, coupling=coupling), results, trust, promise)


def _offset_forces(frames: Frames, shape: Shape, results: Results) -> tuple[Floats, Floats]:
    """The first and second derivative of each frame's cost by its offset, with the prior's."""
    precision = (OFFSET_SPREAD * np.ptp(shape.knots)) ** -2
    pull = results["gradient"][:, OFFSET] + precision * frames["offset"]
    return pull, results["hessian"][:, OFFSET, OFFSET] + precision


def _shift(frames: Frames, shape: Shape, steps: Floats) -> None:
    reach = OFFSET_SPREAD * np.ptp(shape.knots)
    frames["offset"] -= np.clip(steps, -reach, reach)


def aligned(frames: Frames, fit: Fit) -> Frames:
    """A copy of `frames` whose offsets suit `fit`."""
    frames = frames.copy()
    if not fit.recorder.coupling:
        return frames
    undone = fit.recorder.undone(frames)  # first, out of the steep run-on past the ends
    low, high = fit.shape.knots[[0, -1]]
    frames["offset"] -= np.maximum(undone.max(1) - high, 0) + np.minimum(undone.min(1) - low, 0)
    for _ in range(ALIGNING_STEPS):
        pull, firmness = _offset_forces(frames, fit.shape, examine(frames, fit.shape, fit.recorder))
        _shift(frames, fit.shape, pull / firmness)
    return frames


def guess_coupling(frames: Frames, fit: Fit, least: float, most: float) -> float:
    """The coupling, or 0, whose undoing narrows the frames most: it levels the tilted tops that saturation left.

    The likelihood's own minimum lies in a funnel, which Newton steps from afar do not find.
    """
    samples, sums = frames["samples"], frames["sums"]
    outer = max(1, len(frames) // 12)

    def width(coupling: float) -> float:
        undone = samples + coupling * sums
        return float(np.sort(undone.max(1))[-outer:].sum() - np.sort(undone.min(1))[:outer].sum())

    best, narrowest, trial = 0.0, width(0), least
    while trial <= most and (narrower := width(trial)) < narrowest:  # the width is convex
        best, narrowest, trial = trial, narrower, 1.25 * trial
    if best:
        return best
    # Errors in a few frames' sums can hide the narrowing. The tilt within each frame still shows a low corner.
    gradients, hessians = fit.results["gradient"], fit.results["hessian"][:, OFFSET]
    within = gradients[:, COUPLING] - gradients[:, OFFSET] * hessians[:, COUPLING] / (hessians[:, OFFSET] + 1e-300)
    return 4 * least if -fit.trust @ within > 2 * np.linalg.norm(fit.trust * within) else 0.0


def probe(frames: Frames, fit: Fit) -> Fit | None:
    """One step from `fit` on other frames, which stay as they are."""
    results = examine(frames := frames.copy(), fit.shape, fit.recorder)
    return _step(frames, fit.shape, fit.recorder, results) if results["count"].any() else None
