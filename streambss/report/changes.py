"""What was added to an excerpt of sound: the output less the input, once the gain has been taken out."""

import numpy as np

from streambss.engine import Engine
from streambss.numerics import Floats
from streambss.offline import Restorer

GAIN_SECONDS = 0.02  # over which a gain that moves is taken to stand still


def changes(engine: Engine, channel: int, start: int, before: Floats, after: Floats | None = None) -> Floats:
    """For excerpts from frame `start` on. It is silent outside the damage, and for models that change the scale."""
    status, settings, damaged = engine.status, engine.settings, np.zeros(len(before), bool)
    for region in status.damage:
        first, last = (max(0, round(seconds * settings.rate) - start) for seconds in (region.start, region.end))
        damaged[first:last] = True
    if after is None or settings.model != "curve" or not damaged.any():
        return np.zeros(len(before))
    if isinstance(engine, Restorer) and not settings.keep_loudness:
        change = after / status.channels[channel].gain - before
    else:
        pieces = max(1, round(len(before) / (GAIN_SECONDS * settings.rate)))
        pairs = np.array_split(np.stack([before, after]), pieces, axis=1)
        change = np.concatenate([y / _gain(x, y) - x for x, y in pairs])
    change -= np.median(change)  # the gain scales about the resting point, which need not be zero
    return np.where(damaged & (np.abs(change) > 1e-6 * np.abs(before).max()), change, 0.0)


def _gain(before: Floats, after: Floats) -> float:
    """That of the quietest samples, which damage leaves as they were."""
    sizes = np.abs(before)
    if not sizes.any():
        return 1.0
    quiet = (sizes > 0) & (sizes <= np.quantile(sizes[sizes > 0], 0.25))
    return float(np.median(after[quiet] / before[quiet])) or 1.0
