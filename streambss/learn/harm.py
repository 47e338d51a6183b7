"""Page's test of where a curve does harm, as it does before the saturation began and after it has stopped.

The change test asks whether another fit would be better, which takes varied sound on both sides. This one has both
chains already, and so a few loud segments are enough.
"""

import numpy as np

from streambss.learn.selection import Evaluation
from streambss.numerics import Floats
from streambss.numerics.batch import Batch
from streambss.sources.base import Source
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.equaliser import Equaliser

ALARM = 2  # times the usual lead: the loss, summed over segments, that shows harm
ALARMS = 0.15, 0.35  # its bounds, in nats a frame. Under a right curve the loss seldom passes 0.1
BLURRED = 1.2  # and this under one that is only roughly right, as behind an equaliser
CLEAR = 0.3  # of the usual lead: a segment with less is too quiet to show saturation


class HarmTest:
    def __init__(self, source: Source) -> None:
        self._source, self._loss, self._usual, self._helped = source, 0.0, 0.0, 0
        self._extremes = np.full((2, 1), -np.inf)

    def ended(self, playing: Chain, probe: Batch) -> int | None:
        """Take in the newest segments. On harm, gives the end of the last in which the curve clearly helped."""
        # Sound that is louder than any before shows only that the curve's ends must be fitted again.
        known = (probe.extremes <= self._extremes).all(0)
        self._extremes = np.maximum(self._extremes, probe.extremes.max(1, keepdims=True, initial=-np.inf))
        if not len(probe := probe[known]):
            return None
        if not _testable(playing):
            self._loss, self._usual, self._helped = 0.0, 0.0, int(probe.starts[-1])
            return None
        for start, lead in zip(probe.starts, self._leads(playing, probe), strict=True):
            self._loss = max(0.0, self._loss - lead)
            if not self._loss and lead > CLEAR * self._usual:
                self._usual, self._helped = 0.9 * self._usual + 0.1 * lead, int(start) + self._source.span
        # A curve that has never helped on new sound may be only a poor fit, which the next one would replace.
        if self._loss < (_alarm(playing, self._usual) if self._usual else BLURRED):
            return None
        self._loss = 0.0
        return self._helped

    def placed(self, onset: int) -> int:
        """The onset of a change that another test has found, or earlier if the curve has done harm since then."""
        return min(onset, self._helped) if self._loss > ALARMS[0] / 3 else onset

    def began(self, chain: Chain, batch: Batch) -> int | None:
        """If the curve harms the first segments of `batch`, the start of the first in which it clearly helps."""
        if not _testable(chain):
            return None
        leads = self._leads(chain, batch)
        worst = int(np.argmin(sums := np.cumsum(leads)))
        usual = float(leads[worst:].mean())
        helped = worst + np.flatnonzero(leads[worst:] > max(0, CLEAR * usual))
        return int(batch.starts[helped[0]]) if len(helped) and -sums[worst] >= _alarm(chain, np.inf) else None

    def _leads(self, chain: Chain, batch: Batch) -> Floats:
        bent, straight = (Evaluation.of(each, batch, self._source) for each in (chain, chain.using(Curves.identity(1))))
        return bent.leads(straight)


def _testable(chain: Chain) -> bool:
    """Behind a coupling, new segments lack the offsets that the curve needs."""
    return not (chain[Curves].is_identity or chain.local)


def _alarm(chain: Chain, usual: float) -> float:
    return float(np.clip(ALARM * usual, *ALARMS)) if chain[Equaliser].is_identity else BLURRED
