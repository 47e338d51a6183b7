"""Whether a clipped signal ran straight up to its rails, or through a curve first.

A curve scales a sound's fine detail by its slope. So the roughness of the samples just inside a rail, over that of
their neighbours in the middle of the range, is the slope there. That costs far less than fitting a curve, and it is
not misled by the gaps that heavy clipping leaves.
"""

import math

import numpy as np

from streambss.numerics import Floats

BLOCK = 256  # samples, over which a sound's own roughness is taken as steady
MOST_BLOCKS = 64  # of a stretch
OUTER, MIDDLE = 0.125, 0.25  # of the range, from its ends
SHARP = 0.75, 1.5  # hard-clipped recordings measure 0.8 to 1.4; tanh cut off at 1 measures about 0.6
ABOVE_NOISE = 8  # noise and rounding are equally rough everywhere, so a block counts only this far above them
PRIOR = 10  # samples' worth of belief in a slope of 1, against chance in the first few
MEMORY = 20_000  # samples' worth
LAPSE_SECONDS, LAPSE_SAMPLES = (
    4,
    4000,
)  # the longer of the two: rails untouched for this long say nothing of the present


class Knee:
    def __init__(self, rate: float) -> None:
        self._sum = self._weight = 0.0
        self._untouched, self._lapse = 0, max(LAPSE_SECONDS * rate, LAPSE_SAMPLES)

    @property
    def sharp(self) -> bool:
        current = self._weight > 0 and self._untouched < self._lapse
        return current and SHARP[0] < math.exp(self._sum / (self._weight + PRIOR)) < SHARP[1]

    def update(self, samples: Floats, rails: tuple[float, float], noise: float) -> None:
        """Take in the next stretch. `noise` is the standard deviation on the rails."""
        if not np.isfinite(rails).any():
            self._sum = self._weight = 0.0
            return
        blocks = samples[: len(samples) // BLOCK * BLOCK].reshape(-1, BLOCK)
        clipped = (blocks <= rails[0]) | (blocks >= rails[1])
        touching = np.flatnonzero(clipped.any(1))
        chosen = touching[:: 1 + len(touching) // MOST_BLOCKS]
        self._untouched = 0 if len(chosen) else self._untouched + len(samples)
        if not len(chosen):
            return
        blocks, clipped = blocks[chosen], clipped[chosen]
        rough = np.abs(np.diff(blocks, 3))
        spared = ~(clipped[:, :-3] | clipped[:, 1:-2] | clipped[:, 2:-1] | clipped[:, 3:])
        level = (blocks[:, 1:-2] + blocks[:, 2:-1]) / 2
        low, high = np.where(np.isfinite(rails), rails, (blocks.min(), blocks.max()))
        near, far = OUTER * (high - low), MIDDLE * (high - low)
        outer = spared & ((level < rails[0] + near) | (level > rails[1] - near))
        middle = spared & (level > low + far) & (level < high - far)
        counts = np.stack([outer.sum(1), middle.sum(1)])
        means = np.stack([(rough * outer).sum(1), (rough * middle).sum(1)]) / np.maximum(counts, 1)
        step = rough[rough > 1e-9 * (high - low)].min(initial=np.inf)  # of the rounding, if there was any
        told = (means[0] > 0) & (means[1] > ABOVE_NOISE * max(step, math.sqrt(12) * noise))
        weights = counts.prod(0)[told] / counts.sum(0)[told]
        kept = math.exp(-weights.sum() / MEMORY)
        self._sum = kept * self._sum + float(np.sum(weights * np.log(means[0, told] / means[1, told])))
        self._weight = kept * self._weight + float(weights.sum())
