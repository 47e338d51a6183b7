"""What another channel knows of clipped samples: all of it, if it is a safety track or the same sound panned."""

import numpy as np

from streambss.numerics import Floats
from streambss.path.rebuild.ring import ANCHOR, ESTIMATE, SPREAD

FEWEST = 8  # known samples beside the clipped ones, on which a partner's prediction is tested
CAUTION = 2  # its error is taken as this many times what those show, since it grows with the peak
SHARED = 0.3  # of the rebuilt excess. A partner that rises less than this beyond the rails was clipped along with them


def consult(own: Floats, partner: Floats) -> None:
    """Move the estimates in `own` towards what `partner` predicts. Both are the same span of a ring.

    The two err independently, so their mean squared difference is the sum of their errors. The prediction's own shows
    where the truth is known, which gives the least-squares weight.
    """
    clipped, heard = np.isinf(own[SPREAD]), partner[SPREAD] == 0
    known, told = (own[SPREAD] == 0) & heard, clipped & heard
    edges = known & (np.roll(clipped, 1) | np.roll(clipped, -1))
    if edges.sum() < FEWEST or not told.any() or not np.ptp(x := partner[ANCHOR, known]):
        return
    y, centred = own[ANCHOR, known], x - x.mean()
    predicted = y.mean() + (partner[ANCHOR] - x.mean()) * np.sum(centred * y) / np.sum(centred**2)
    error = max(np.mean((predicted - own[ANCHOR])[among] ** 2) for among in (edges, known))
    rails, sides = own[ANCHOR, told], np.sign(own[SPREAD, told])
    ours, theirs = sides * (own[ESTIMATE, told] - rails), sides * (predicted[told] - rails)
    difference = np.mean((theirs - ours) ** 2)
    if CAUTION * error < difference and theirs.sum() > SHARED * ours.sum():
        own[ESTIMATE, told] = rails + sides * np.maximum(0, theirs + CAUTION * error / difference * (ours - theirs))
