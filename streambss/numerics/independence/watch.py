"""Notices that a fit has stopped suiting the signal, and when it stopped, at far less than the cost of a new fit."""

from typing import Any

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.independence import Signal
from streambss.numerics.independence.fit import Fit
from streambss.numerics.independence.scores import density

_ALARM = 5.0  # standard errors
_TREND_LOOKS = 8
_LAGS = 4
_RUN = 16  # frames
_CLIP = 3.0  # standard deviations, so that a few outliers raise no alarm
_LEAST_WIDTH = 0.05  # outputs scatter more on frames that the fit has not seen
_RAREST = 0.01  # the least density that counts, for the same reason


class Watch:
    """Remembers the means of a few functions of the outputs: their surprise, level, power and correlations."""

    def __init__(self, fit: Fit[Any], samples: Floats) -> None:
        self._fit = fit
        y = fit.outputs(samples)[:, fit.stage.inner]
        widths = np.full(len(y), 0.3) if fit.widths is None else 2 * fit.widths + _LEAST_WIDTH
        self._surprises = [(first, step, -np.log(np.pad(p, 1) + _RAREST)) for first, step, p in map(density, y, widths)]
        features = self._features(y)
        self._means = features.mean(1, keepdims=True)
        # Means over runs scatter more than single frames suggest when neighbours are alike.
        runs = features[:, : y.shape[1] // _RUN * _RUN].reshape(len(features), -1, _RUN).mean(2)
        self._deviations = np.maximum(features.std(1), np.sqrt(_RUN) * runs.std(1))[:, None] + 1e-3
        self._frames = y.shape[1]
        self._trend = np.zeros_like(self._means)
        self.drifted = False
        """Whether the last few looks together show a shift, though none may alone."""

    def alarmed(self, samples: Floats) -> bool:
        features = self._features(self._fit.outputs(samples)[:, self._fit.stage.inner])
        if not (frames := features.shape[1]):
            return False
        shifts = (features.sum(1, keepdims=True) / frames - self._means) / self._deviations
        self._trend += (shifts - self._trend) / _TREND_LOOKS
        self.drifted = bool(
            np.abs(self._trend).max() > _ALARM * np.sqrt(0.5 / _TREND_LOOKS / frames + 1 / self._frames)
        )
        return bool(np.abs(shifts).max() > _ALARM * np.sqrt(1 / frames + 1 / self._frames))

    def onset(self, samples: Floats, recent: int) -> int:
        """The frame of `samples` from which they look more like their `recent` last ones than like those of the fit."""
        shifts = (self._features(self._fit.outputs(samples)) - self._means) / self._deviations
        now = shifts[:, -recent:].mean(1)
        evidence = np.einsum("f,fn->n", now, shifts) - now @ now / 2
        return int(np.cumsum(evidence).argmin())

    def _features(self, y: Signal) -> Signal:
        surprises = [
            table.take(((row - first) / float(step) + 1.5).astype(int), mode="clip")
            for row, (first, step, table) in zip(y, self._surprises, strict=True)
        ]
        y = y.clip(-_CLIP, _CLIP)
        if len(y) == 1:
            wrapped = np.append(y, y[:, :_LAGS])
            products = [y * wrapped[lag : lag + y.shape[1]] for lag in range(_LAGS + 1)]
        else:
            products = [y[i] * y[i:] for i in range(len(y))]
        return np.concatenate([surprises, y, *products], dtype=np.float32)
