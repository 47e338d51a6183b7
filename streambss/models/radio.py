"""What the models of amplifiers and of symbols share.

Their criteria boil down to a few sums, so each fits and tests its chain in one go, on frames that follow each other.
And each has one figure of merit, which it watches on every probe in place of the change test.
"""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streambss.learn.criterion import Fit
from streambss.learn.excerpts import Excerpts
from streambss.learn.model import Diagnosis, Hypothesis, Model
from streambss.numerics import Numbers
from streambss.numerics.batch import Batch
from streambss.numerics.envelope import joined, power
from streambss.numerics.likeness import as_sdr
from streambss.numerics.window import Window
from streambss.path.layout import Layout
from streambss.settings import Settings
from streambss.sources.independent import Independent
from streambss.stages.chain import Chain

CAPACITY, FIRST = 1 << 15, 1 << 12  # frames of I/Q
HOP_SECONDS, HOP_FRAMES = 0.1, 1 << 20  # between two probes: the shorter of the two
PAUSE = 0.1  # of a burst's power: less may be the noise between two
STEADIED = 8  # segments, over which the power of a burst never falls so far


class Radio(Model):
    watches = True

    def __init__(self, settings: Settings, layout: Layout, start: Chain) -> None:
        super().__init__(settings, layout, start)
        self.source, self._reason, self._power, self._probed = self.source_for(settings), "", 0.0, 0
        self._stale = self._settled = False

    @staticmethod
    def source_for(settings: Settings) -> Independent:
        if not settings.iq:
            return Independent.at(settings.rate, 1, settings.window)
        capacity = max(settings.window or CAPACITY, FIRST)
        return Independent(capacity, FIRST, int(np.clip(HOP_SECONDS * settings.rate, FIRST, HOP_FRAMES)))

    @classmethod
    def memory(cls, settings: Settings) -> int:
        """Only the newest frames are ever looked at, and so the window can stay in the cache."""
        return cls.source_for(settings).capacity + FIRST

    @abstractmethod
    def solved(self, x: Numbers, start: int) -> tuple[Chain, Diagnosis]:
        """For the frames `x`, of which the first is `start`."""

    @abstractmethod
    def loss(self, x: Numbers, start: int) -> float:
        """How much worse the last chain does on `x` than it did: from 0.5 it is stale, and from 1 another system's."""

    def is_idle(self, x: Numbers) -> bool:
        """Whether frames that are far weaker than those of the fit need no chain of their own."""
        return True

    def listen(self, window: Window, probe: Batch, playing: Chain) -> int | None:
        onset, self._probed = self._probed, window.count
        if not (self._power and len(probe)):
            return None
        x, start = run_of(probe)
        if self._pauses(x):
            return None
        # With no chain there is no figure of merit, but what has half or twice the power is another signal.
        loss = self.loss(x, start) if self._settled else float(not 0.5 < np.var(x) / self._power < 2)
        self._stale = loss >= 0.5
        if loss < 1:
            return None
        self._power = 0.0
        return (onset + start) // 2 if onset < start - self.source.first else start

    def outdated(self, fit: Fit) -> bool:
        return self._stale

    def fit(self, batch: Batch, before: Fit | None, excerpts: Excerpts, final: bool) -> tuple[Fit, Diagnosis | None]:
        (x, start), self._stale = run_of(batch), False
        if before and self._pauses(x):
            return before, Diagnosis("settled", self._reason, holds=True)
        chain, diagnosis = self.solved(x, start)
        settled = diagnosis.state == "settled"
        self._reason, self._power, self._settled = diagnosis.reason, float(np.var(x[-self.source.first :])), settled
        return Fit(chain, batch.frames), None if settled else diagnosis

    def hypotheses(self, batch: Batch, fit: Fit, excerpts: Excerpts) -> Sequence[Hypothesis]:
        return [Hypothesis(Diagnosis("settled", self._reason))]

    def aligned(self, chain: Chain, reference: Chain, batch: Batch, ahead: int) -> Chain:
        return chain

    def rival_floor(self, chain: Chain, frames: int) -> float:
        return 0.0

    def finish(self, chain: Chain, playing: Chain, settled: bool, batch: Batch, survey: Batch) -> Chain:
        return chain

    def distortion_db(self, chain: Chain, survey: Batch) -> tuple[float, ...]:
        if not self.settings.iq:
            return super().distortion_db(chain, survey)
        x, y = joined(survey.samples), joined(chain.apply(survey))
        return (float(as_sdr(abs(np.vdot(x, y)) ** 2 / (power(x).sum() * power(y).sum() + 1e-300))),) * 2

    def _pauses(self, x: Numbers) -> bool:
        """Whether `x` is only the end of a burst, or the noise after it."""
        weak = self._settled and bool(np.var(x) < PAUSE * self._power)
        return len(x) < self.source.first // 2 or (weak and self.is_idle(x))


def run_of(batch: Batch) -> tuple[Numbers, int]:
    """The longest run of frames with no gap or pause, complex if they are a pair, and the first of them."""
    powers = np.square(batch.segments - batch.segments.mean((1, 2), keepdims=True)).mean((0, 2))
    means = sliding_window_view(np.pad(powers, STEADIED - 1, "reflect"), STEADIED).mean(1)
    levels = np.minimum(means[: len(batch)], means[STEADIED - 1 :])  # before and after, so a pause has sharp edges
    loud = np.flatnonzero(levels >= PAUSE * np.sort(levels)[-4 * STEADIED :][0])
    run = max(np.split(loud, 1 + np.flatnonzero(np.diff(batch.starts[loud]) != batch.length)), key=len)
    if 2 < len(run) < len(batch):
        run = run[1:-1]  # a burst ends inside a segment
    samples = batch.samples[:, run[0] * batch.length : (run[-1] + 1) * batch.length]
    return joined(samples) if len(samples) == 2 else samples[0], int(batch.starts[run[0]])
