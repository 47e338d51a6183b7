"""Where the inverse filter starts, and how long it is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.numerics import Floats, Signal
from streambss.numerics.density import entropy
from streambss.settings import MAX_TAPS
from streambss.stages.filter import Filter

_MAX_ORDER = 32
_SPECTRUM = 2048  # points: twice the longest filter and its inverse
_REFLECTED = 5  # real zeros or conjugate pairs; the work doubles with each
_PHASES = 3  # the whitening filters that serve as starts
_FRAMES_PER_TAP = 8  # a fit to fewer would mostly fit chance
_WORTH = 5.0  # a tap earns its place with this many times the power that chance gives it


@dataclass(frozen=True)
class Reach:
    """The most taps that a filter may have before and after zero delay, and their number if it is fixed."""

    ahead: int
    behind: int
    length: int | None = None

    @classmethod
    def of(cls, frames: int, ahead: int, length: int | None) -> Self:
        """For a fit to so many frames. Of a long fixed `length`, most taps wait at zero for more."""
        most = frames // _FRAMES_PER_TAP
        if length:
            length = min(length, max(_MAX_ORDER, most // 16))
            return cls(min(ahead, length - 1), length - 1, length)
        return cls(min(ahead, most), min(MAX_TAPS // 2 - 1, most))

    def start(self, stage: Filter) -> Filter:
        """The main taps of `stage`, with two to spare at each end."""
        short = self.trim(stage, 1e-3 * float(stage.taps @ stage.taps))
        padded = min(short.lead + 2, self.ahead), min(short.behind + 2, self.behind)
        return short if self.length else stage.spanning(*padded)

    def trim(self, stage: Filter, price: float) -> Filter:
        """The span of `stage` that holds the most power, when each tap costs `price`."""
        power = stage.spanning(self.ahead, self.behind).taps ** 2
        if self.length:
            held = np.convolve(power, np.ones(self.length), "valid")[: self.ahead + 1]
            earliest = max(0, self.ahead + 1 - self.length)
            ahead = self.ahead - earliest - int(held[earliest:].argmax())
            return stage.spanning(ahead, self.length - 1 - ahead)
        sides = power[: self.ahead][::-1], power[self.ahead + 1 :]
        return stage.spanning(*(int(np.cumsum(np.append(0, side - price)).argmax()) for side in sides))


def predictor(x: Signal, order: int | None = None) -> Filter:
    """The LPC filter that whitens `x`, by Levinson's recursion. Akaike's criterion picks the order if none is given."""
    most = min(_MAX_ORDER if order is None else order, x.shape[1] // 4)
    lags = Filter(np.zeros((1, most + 1))).correlate(x, x)[0]
    taps, error = np.eye(1, most + 1)[0], lags[0] * (1 + 1e-5) + 1e-30
    best, least = taps[:1].copy(), np.log(error)
    for k in range(1, most + 1):
        reflection = np.clip(-(taps[:k] @ lags[k:0:-1]) / error, -0.9999, 0.9999)
        taps[: k + 1] += reflection * taps[k::-1]
        error *= 1 - reflection**2
        if order or np.log(error) + 3 * k / x.shape[1] < least:
            best, least = taps[: k + 1].copy(), np.log(error) + 3 * k / x.shape[1]
    return Filter(best[None])


def phases(x: Signal) -> list[Filter]:
    """The filters that whiten `x` and leave it least Gaussian, and the LPC filter if it is not among them.

    LPC takes every zero of the system to lie inside the unit circle. Reflecting any of them leaves the spectrum
    as it is, so each choice is tried for those nearest the circle.
    """
    minimum = _spectrum(predictor(x))
    system = _centred(1 / minimum)
    short = Reach(0, _MAX_ORDER // 2).trim(system, 2 * _WORTH / x.shape[1] * float(system.taps @ system.taps))
    zeros = sorted((zero for zero in np.roots(short.taps) if zero.imag >= 0), key=abs)[-_REFLECTED:]
    delay, spectra = np.exp(-1j * np.linspace(0, np.pi, len(minimum))), [minimum]
    for zero in zeros:
        factor = (1 - zero * delay) * (1 - zero.conjugate() * delay if zero.imag else 1)
        spectra += [spectrum * factor / factor.conj() for spectrum in spectra]
    filters = [_centred(spectrum) for spectrum in spectra]
    filters = [Reach(_MAX_ORDER, _MAX_ORDER).trim(each, 1e-4 * float(each.taps @ each.taps)) for each in filters]
    score = np.empty_like(x[0])
    best = sorted(filters, key=lambda each: entropy(each.apply(x)[0], 0.3, score))[:_PHASES]
    return best if filters[0] in best else [*best, filters[0]]


def resized(stage: Filter, x: Signal, known: float, reach: Reach) -> Filter:
    """`stage` after one Newton step at every lag within reach, cut to the taps that are worth their noise.

    `known` is the information of its output.
    """
    y = stage.apply(x)
    y /= y.std()
    score = np.empty_like(y)
    entropy(y[0], 0.3 / np.sqrt(known), score[0])
    lags = min(max(_MAX_ORDER, 2 * len(stage.taps)), x.shape[1] // 4)
    gradient = Filter(np.zeros((1, 2 * lags + 1)), lags).correlate(score, y)[0]
    information = max(1.0, float(np.square(score).mean())) + 0.5
    step = -(information * gradient - gradient[::-1]) / (information**2 - 1)
    step[lags] = 1
    wide = Filter(np.convolve(stage.taps, step)[None], stage.lead + lags)
    span = reach.trim(wide, _WORTH / (x.shape[1] * known) * float(stage.taps @ stage.taps))
    return stage.spanning(span.lead, span.behind)


def simplified(stage: Filter, noise: float, reach: Reach) -> Filter:
    """The inverse of a short system, if that explains `stage` to within its `noise`, and otherwise `stage`.

    A short filter has a long inverse. Its few taps carry far less error than the many that were fitted.
    """
    system = _centred(1 / _spectrum(stage))
    span = Reach(_SPECTRUM // 4, _SPECTRUM // 4).trim(system, 2 * _WORTH * noise * float(system.taps @ system.taps))
    spared = len(stage.taps) - len(span.taps)
    if spared < 2 or reach.length:
        return stage
    # The least-squares system: its convolution with `stage` comes closest to one spike.
    shifts = np.arange(len(span.taps))
    lags = np.correlate(stage.taps, stage.taps, "full")[len(stage.taps) - 1 :]
    wanted = stage.spanning(span.behind, span.lead).taps[::-1]
    system = Filter(np.linalg.solve(lags[np.abs(shifts[:, None] - shifts)], wanted)[None], span.lead)
    simple = reach.trim(_centred(1 / _spectrum(system)), noise / _WORTH)
    distance = np.mean(np.abs(_spectrum(simple) / _spectrum(stage) - 1) ** 2)
    return simple if distance < _WORTH * noise * spared else stage


def _spectrum(stage: Filter) -> Floats:
    spectrum = np.fft.rfft(np.fft.ifftshift(stage.spanning(_SPECTRUM // 2, _SPECTRUM // 2 - 1).taps))
    return np.where(spectrum == 0, 1e-30, spectrum)


def _centred(spectrum: Floats) -> Filter:
    return Filter(np.fft.fftshift(np.fft.irfft(spectrum))[None], _SPECTRUM // 2)
