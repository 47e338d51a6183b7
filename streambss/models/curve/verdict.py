"""The simplest curve that the evidence allows: the identity, then a symmetric curve, then any.

The likelihood always prefers the freer curve a little, since no sound is quite autoregressive, and that lead does
not shrink with more data. On clean sound the lead is small or the curve is nearly straight; under real distortion
both grow together. So one curve replaces another by their product, its *worth*.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.sound import finish
from streambss.numerics.sound.derivatives import OFFSET
from streambss.numerics.sound.fit import OFFSET_SPREAD, Fit
from streambss.numerics.sound.frames import Frames
from streambss.numerics.sound.likelihood import Recorder, costs


class Kind(IntEnum):
    UNKNOWABLE = 0
    STRAIGHT = 1
    SYMMETRIC = 2
    LOPSIDED = 3


# Clean recordings reach a worth of 2e-6, or 5e-5 by their own lopsidedness. Saturation to 20 dB has 6e-5 or more.
PRICES = {Kind.SYMMETRIC: 1e-5, Kind.LOPSIDED: 1.5e-4}
# A curve can always simplify one steady note, so there is a surcharge until some varied seconds have been heard.
SURCHARGES, SURCHARGED_FRAMES = {Kind.SYMMETRIC: 3e-3, Kind.LOPSIDED: 3e-2}, 32
PINNED = 5  # times the prior's precision at which a frame's offset counts as half known
STAYING = 0.3  # a verdict stands on this share of its price, so that it does not flicker
MOST_PER_FRAME = 0.5  # nats a sample: no single frame proves more
MIN_FORESIGHT = 0.25  # nats a sample: with less to predict, the fit would only make the signal Gaussian
MAX_SKEW = 0.22  # that undoing a curve adds to sound; a fit that adds more has only flattened a synthesiser's cusps
SMALL_SIGNAL = 0.1  # the share of the samples, those nearest the centre, that count as small


class Reading:
    """Frames as one curve restores them."""

    def __init__(self, frames: Frames, curve: Curve, recorder: Recorder) -> None:
        self._subject = frames, curve, recorder
        restored = curve(recorder.undone(frames)[:, ::8])
        self._restored = recorder.spared(frames)[:, ::8] * (restored - restored.mean(1, keepdims=True))

    @cached_property
    def costs(self) -> Floats:
        return costs(*self._subject)

    def leads(self, other: Self) -> Floats:
        """In each frame, in nats a sample."""
        return np.clip(other.costs - self.costs, -MOST_PER_FRAME, MOST_PER_FRAME)

    def differences(self, other: Self) -> Floats:
        """The share of all the energy by which each frame differs, at the best gain."""
        ours, theirs = self._restored, other._restored
        gain = np.vdot(ours, theirs) / (np.vdot(theirs, theirs) + 1e-300)
        return np.asarray(np.sum((ours - gain * theirs) ** 2, 1) / (np.vdot(ours, ours) + 1e-300))

    def beats(self, other: Self, price: float, say: Floats | float = 1.0) -> bool:
        """Whether its worth over `other` is above `price`: its lead where the two differ, times how much they do."""
        differences = self.differences(other)
        if MOST_PER_FRAME * differences.sum() <= price:  # spares the costs
            return False
        weights = say * np.sqrt(differences)
        return bool(weights @ self.leads(other) * differences.sum() > price * weights.sum())


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    curve: Curve
    """In the input's units, with a small-signal gain of 1."""
    centre: float
    """The input at which the source rests."""
    reading: Reading
    freest: Reading
    """The frames under the fitted curve, whether or not that was worth its price."""


def price(kind: Kind, heard: float) -> float:
    """The worth that a curve must show, after `heard` frames' worth of news."""
    return PRICES.get(kind, 0) + SURCHARGES.get(kind, 0) * (SURCHARGED_FRAMES / max(heard, 1)) ** 3


def judge(frames: Frames, fit: Fit, heard: float, before: Kind) -> Verdict:
    recorder, say = fit.recorder, fit.trust * fit.results["count"]
    reading = Reading(frames, Curve.identity(), recorder)
    best = Verdict(Kind.STRAIGHT, Curve.identity(), 0, reading, reading)
    if np.average(fit.results["foresight"], weights=say) < MIN_FORESIGHT:
        return replace(best, kind=Kind.UNKNOWABLE)
    inputs = recorder.undone(frames)
    spared, knots = recorder.spared(frames), fit.shape.knots
    few = np.sort(inputs[spared])
    few = few[:: max(1, len(few) // 256)]
    shares, _ = np.histogram(
        np.clip(inputs, knots[0], knots[-1]), knots, weights=spared * np.minimum(fit.trust, 1)[:, None]
    )
    free = finish.tamed(fit.shape.curve, shares / shares.sum())
    if abs(_skew(free(few))) - abs(_skew(few)) > MAX_SKEW:
        return replace(best, kind=Kind.UNKNOWABLE)
    centre, doubt = _centre(frames, fit, free)
    reach = max(np.sort(np.abs(few - centre))[int(SMALL_SIGNAL * len(few))], 1e-4 * np.ptp(free.knots))
    for kind, shape in ((Kind.SYMMETRIC, finish.symmetric(free, few, centre, doubt)), (Kind.LOPSIDED, free)):
        if (np.diff(shape.values) > 0).all():
            curve = finish.anchored(shape, centre, reach)
            reading = Reading(frames, curve, recorder)
            if reading.beats(best.reading, price(kind, heard) * (STAYING if before >= kind else 1), say):
                best = Verdict(kind, curve, centre, reading, reading)
    return replace(best, freest=reading)


def _skew(ordered: Floats) -> float:
    """From -1 to 1, by quantiles: the outermost samples, where a fit is least sure, would decide a moment alone."""
    low, middle, high = ordered[[len(ordered) // 25, len(ordered) // 2, -1 - len(ordered) // 25]]
    return float((high + low - 2 * middle) / (high - low + 1e-300))


def _centre(frames: Frames, fit: Fit, curve: Curve) -> tuple[float, float]:
    """The input at which the source is at rest, and its standard error. Quiet frames show it best."""
    if coupling := fit.recorder.coupling:
        # Only a loud frame shows its offset, but a loud frame is no fair sample. So it lends it to its surroundings.
        inputs = frames["spread"][:, 0] + coupling * frames["spread"][:, 1] + frames["offset"][:, None]
        firmness = fit.trust * fit.results["hessian"][:, OFFSET, OFFSET] * (OFFSET_SPREAD * np.ptp(curve.knots)) ** 2
        sure = (firmness / (PINNED + firmness)) ** 2 + 1e-6
    else:
        inputs, sure = frames["samples"][:, ::4], 1.0
    restored = np.interp(inputs, curve.knots, curve.values)
    means, weights = restored.mean(1), sure / (restored.var(1) + 1e-6 * restored.var())
    mean = np.average(means, weights=weights)
    if coupling:  # a slight error in an offset throws the outermost samples far
        reach = 2 * restored.std()
        for _ in range(6):
            mean = np.average(np.clip(restored, mean - reach, mean + reach).mean(1), weights=weights)
    error = np.sqrt(np.sum((weights * (means - mean)) ** 2)) / weights.sum()
    centre, beside = np.interp([mean, mean + error], curve.values, curve.knots)
    return float(centre), max(float(beside - centre), 1e-9 * np.ptp(curve.knots))
