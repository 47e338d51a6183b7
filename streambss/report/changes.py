"""What was added to an excerpt of sound: the output less the input, once the gain has been taken out."""

import numpy as np
from scipy import ndimage

from streambss.engine import Engine
from streambss.numerics import Floats
from streambss.offline import Restorer

QUIET_SECONDS = 0.02  # longer than a clipped peak, so that the quietest quarter of it is undamaged
VOTES = 15  # quiet samples, whose median keeps a fall of the gain sharp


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
        change = after / _gains(before, after, round(QUIET_SECONDS * settings.rate)) - before
    change -= np.median(change)  # the gain scales about the resting point, which need not be zero
    return np.where(damaged & (np.abs(change) > 1e-6 * np.abs(before).max()), change, 0.0)


def _gains(before: Floats, after: Floats, span: int) -> Floats:
    """At each frame. The quietest samples nearby show it, since damage leaves them as they were."""
    sizes = np.abs(before)
    quiet = np.flatnonzero((sizes > 0) & (sizes <= ndimage.percentile_filter(sizes, 25, span)) & (after != 0))
    if not len(quiet):
        return np.ones(len(before))
    gains = ndimage.median_filter(np.abs(after[quiet] / before[quiet]), VOTES)
    return np.asarray(np.interp(np.arange(len(before)), quiet, gains))
