"""From a verdict to what the signal path plays and the status says."""

import math
from dataclasses import replace

import numpy as np

from streambss.inverse import Inverse
from streambss.models.curve.verdict import Kind, Verdict
from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.histogram import Histogram
from streambss.numerics.sound import finish
from streambss.numerics.sound.fit import Fit

STOP_SLOPE = 5  # an end of the inverse that is steeper is where the system saturates
OVER_RAILS = 1.3  # how much higher than the rails most rebuilt peaks stand
REST_SLACK = 0.02  # of the signal's range
IMPERCEPTIBLE_DB = 50  # a new curve this close to the last is not worth a fade
GAIN_SLACK = 0.1  # once settled, the small-signal gain may stray this far from 1, so that loud passages hold still


def inverse_of(verdict: Verdict, fit: Fit, mean: float) -> Inverse:
    """`mean` is the input's, at which it rests if it is AC coupled."""
    if verdict.kind <= Kind.STRAIGHT:
        return Inverse()
    rest = mean if fit.recorder.coupling else verdict.centre
    curve = Curve(verdict.curve.knots + (rest - verdict.centre), verdict.curve.values + (rest - verdict.centre))
    low, high = np.where(curve.slopes[[0, -1]] > STOP_SLOPE, curve.knots[[0, -1]], [-math.inf, math.inf])
    return Inverse(
        coupling=fit.recorder.coupling,
        rest=rest,
        stops=(float(low), float(high)),
        curve=finish.extended(curve),
        noise=fit.shape.quantum / math.sqrt(12),
        peak=float(np.abs(curve.values - rest).max()),
    )


def with_rails(inverse: Inverse, rails: tuple[float, float], noise: float, edges: Floats) -> Inverse:
    """`inverse` with the rails. If it has no curve to say where the signal rests and peaks, the histogram does."""
    finite = np.array([rail for rail in rails if math.isfinite(rail)])
    inverse = replace(inverse, rails=rails, noise=max(inverse.noise, noise) if len(finite) else inverse.noise)
    if not inverse.curve.is_identity:
        return inverse
    rest = float(edges[len(edges) // 2])
    return replace(inverse, rest=rest, peak=OVER_RAILS * float(np.abs(finite - rest).max(initial=0)))


def matched(inverse: Inverse, before: Inverse, edges: Floats) -> Inverse:
    """`inverse` at the loudness and the offset of `before`, on the signal whose histogram has `edges`."""
    if inverse.curve.is_identity or before.curve.is_identity:
        return inverse
    both = np.array([before.curve(edges), inverse.curve(edges)])
    (old, _), (_, new) = _covariance(*both)
    scale = float(np.clip(math.sqrt(old / new), 1 - GAIN_SLACK, 1 + GAIN_SLACK)) if new else 1.0
    # The servo holds a coupled output at `rest`. Any other keeps its mean, since a step in that would thump.
    source, target = (inverse.rest, inverse.rest) if inverse.coupling else both[::-1] @ Histogram.masses
    curve = Curve(inverse.curve.knots, target + scale * (inverse.curve.values - source))
    return replace(inverse, curve=curve, peak=scale * inverse.peak)


def alike(old: Inverse, new: Inverse, edges: Floats) -> bool:
    if old.rails != new.rails or abs(old.coupling - new.coupling) > 1e-3 * new.coupling:
        return False
    if old.curve.is_identity or new.curve.is_identity:
        still = abs(old.rest - new.rest) <= REST_SLACK * np.ptp(edges)
        return old.curve.is_identity and new.curve.is_identity and bool(still)
    after = new.curve(edges)
    (signal, _), (_, change) = _covariance(after, after - old.curve(edges))
    return bool(change < signal * 10 ** (-IMPERCEPTIBLE_DB / 10) and new.peak < 1.02 * old.peak)


def distortion_db(curve: Curve, edges: Floats) -> float | None:
    """The SDR of the input against its restoration."""
    if curve.is_identity:
        return None
    (first, shared), (_, second) = _covariance(edges, curve(edges))
    share = shared**2 / max(first * second, 1e-300)
    return float(10 * np.log10(max(share, 1e-12) / max(1 - share, 1e-12)))


def describe(inverse: Inverse, kind: Kind, rate: float) -> str:
    if inverse.is_identity:
        if kind == Kind.UNKNOWABLE:
            return "the signal is too like noise or a synthetic wave to show a curve, so it passes unchanged"
        return "no curve explains the signal better than none: it is clean, or a filter or a room has blurred the curve"
    parts = []
    if not inverse.curve.is_identity:
        parts.append(
            {Kind.SYMMETRIC: "a symmetric curve", Kind.LOPSIDED: "a lopsided curve"}.get(kind, "a saved curve")
        )
    if inverse.coupling:
        parts.append(f"AC coupling at {inverse.coupling * rate / (2 * math.pi):.1f} Hz")
    if rails := [f"{rail:.3g}" for rail in inverse.rails if math.isfinite(rail)]:
        parts.append(f"clipping at {' and '.join(rails)}")
    return f"undoing {', '.join(parts)}"


def _covariance(first: Floats, second: Floats) -> Floats:
    both = np.array([first, second])
    both -= (both @ Histogram.masses)[:, None]
    return np.asarray((both * Histogram.masses) @ both.T)
