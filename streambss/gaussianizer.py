"""The Gaussianizing map as a streaming block."""

import numpy as np
from numpy.typing import ArrayLike

from streambss.errors import SettingError, SignalError
from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.histogram import Histogram

_FIRST_UPDATE = 16  # samples
_UPDATES_PER_MEMORY = 16
_MAX_MEMORY = 1 << 26


class Gaussianizer:
    """Maps each sample through Φ⁻¹ ∘ F, where F is the CDF of roughly the `memory` samples before it.

    Whatever rising curve a signal has passed, it comes out the same: standard Gaussian, with no latency. That undoes
    the curve if the signal was Gaussian before it, and so it is no way to restore sound. The first 16 samples give 0.
    NaN passes through, and neither it nor infinity is learned from.
    """

    def __init__(self, memory: int = 65_536) -> None:
        if not _FIRST_UPDATE * _UPDATES_PER_MEMORY <= memory <= _MAX_MEMORY:
            raise SettingError(f"memory must be from 256 to {_MAX_MEMORY:,} samples, not {memory!r}")
        self._histogram = Histogram(memory)
        self._curve = self._histogram.gaussianizer()
        self._pending: Floats = np.empty(_FIRST_UPDATE)
        self._filled = 0

    @property
    def curve(self) -> Curve:
        """The map as it stands."""
        return self._curve

    def process(self, block: ArrayLike) -> Floats:
        """Map one channel's next samples. The result does not depend on how they were cut into blocks."""
        samples = np.asarray(block)
        if samples.ndim != 1 or samples.dtype.kind not in "fiu":
            raise SignalError(f"a block is one channel of real samples, not {samples.dtype} of shape {samples.shape}")
        out, at = np.empty(len(samples)), 0
        while at < len(samples):
            part = samples[at : at + len(self._pending) - self._filled]
            out[at : at + len(part)] = np.interp(part, self._curve.knots, self._curve.values)
            self._pending[self._filled : self._filled + len(part)] = part
            at, self._filled = at + len(part), self._filled + len(part)
            if self._filled == len(self._pending):
                self._update()
        return out

    def _update(self) -> None:
        self._histogram.add(self._pending[np.isfinite(self._pending)])
        self._curve = self._histogram.gaussianizer()
        longest = int(self._histogram.memory) // _UPDATES_PER_MEMORY
        self._pending, self._filled = np.empty(min(2 * len(self._pending), longest)), 0
