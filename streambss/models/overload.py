"""What overload left in one channel, as far as that shows without a curve: wraps, exact rails or smeared ones."""

import math

import numpy as np

from streambss.learn.criterion import Fit
from streambss.learn.plateaus import Plateaus, plateaus
from streambss.learn.rails import MEMORY_SECONDS, PATIENCE, RailFinder
from streambss.learn.selection import curve_gain
from streambss.learn.solver import solve
from streambss.learn.wraps import WrapFinder
from streambss.numerics.batch import Batch
from streambss.numerics.curve import Curve
from streambss.numerics.window import Window
from streambss.sources.base import Source
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.equaliser import Equaliser
from streambss.stages.rails import Rails
from streambss.stages.wraps import Wraps

# The evidence that plateaus need: alone, and at the least, when a curve finds that the signal was squeezed too.
ALONE, LEAST = 0.3, 0.075
PATIENT = 1 / 6  # the power of the scarcity of varied sound by which that least grows
PLAIN = 0.45  # evidence that is enough at once
SQUEEZED = 0.008  # nats a sample: a curve that gains so much halves the evidence needed
MISFIT = 0.04  # of its height: the least width of a rail behind an equaliser, which is never quite right
SIMPLER = 1.15  # the factor on the merit of plateaus that need no equaliser
KNEE = np.array([0, 0.4, 0.65, 0.9])  # of a smeared rail's height: the first and last span show whether a curve bends
# By which the last is steeper: under 0.1 for clipping, and over 0.3 where a soft curve makes plain plateaus. A mild
# curve makes faint ones of a limited master's peaks, so this shrinks with the evidence.
SOFT = 0.2
EXPLAINED = 3  # exact rails stand unless the plateaus hold this many times their frames, as behind a leveller
SURE = 0.05  # of the frames: with so many on exact rails, no others are looked for
TOUCHED = 0.015  # of the loud frames: fewer on plateaus show no smeared rails, and fewer beyond them refute none
WITNESSES = 24  # loud segments, over which smeared rails are checked
MOVED, GONE = 1.4, 0.15  # the factor on a rail's height, and on the evidence for it, that make a change


class Overload:
    def __init__(self, rate: float, source: Source, identity: Chain, start: Chain) -> None:
        self._rate, self._source, self._identity, smeared = rate, source, identity, start[Rails].share > 0
        self._wraps, self._exact = WrapFinder(start[Wraps].on), RailFinder(rate, Rails() if smeared else start[Rails])
        self._smeared = (
            identity.using(start[Equaliser], start[Rails]) if smeared and start[Curves].is_identity else None
        )
        self._evidence, self._seen, self._touched, self._last = LEAST, 0, 0, self.rails.bounds
        self._recent: Batch | None = None

    @property
    def rails(self) -> Rails:
        """The exact ones, between which there may still be a curve."""
        return self._exact.rails

    @property
    def explanation(self) -> Chain | None:
        """The chain that leaves nothing for a curve to explain, if there is one."""
        return self._identity.using(Wraps(True)) if self._wraps.found else self._smeared

    def listen(self, window: Window, probe: Batch, keep: bool) -> int | None:
        """Gives the onset of a change. With `keep`, exact rails that are merely untouched stay."""
        samples, self._seen = window.latest(window.count - self._seen)[0], window.count
        if self.rails.given:
            return None
        self._wraps.listen(samples)
        moved = self._exact.listen(samples, keep)
        self._last = self._last if self.rails.is_identity else self.rails.bounds
        if self._smeared:
            return self._watch(self._smeared, probe)
        self._recent, self._touched = None, window.count
        return window.count - len(samples) if moved else None

    def review(self, batch: Batch, equalisers: list[Equaliser], scarcity: float) -> None:
        """Look for smeared rails, behind no filter or one of `equalisers`. Known ones stay while they are untouched."""
        if self._smeared and _beyond(self._smeared, batch) >= TOUCHED:
            self._smeared = None
        found = {each: self._plateaus(each, batch) for each in (Equaliser(), *equalisers)}
        equaliser = max(found, key=lambda each: found[each].merit * (SIMPLER if each.is_identity else 1))
        evidence, mass, rails = found[equaliser]
        hinted = evidence >= LEAST * scarcity**PATIENT and mass >= TOUCHED
        if rails.is_identity or not (hinted or evidence >= PLAIN) or mass < EXPLAINED * self.clipped(batch):
            return
        # A filter blurs the knee of a soft curve, so that is also looked for wherever the plateaus are flatter.
        for each in (
            *(other for other in equalisers if other is not equaliser and found[other].evidence > evidence),
            equaliser,
        ):
            chain = solve(batch, Fit(self._identity.using(each)), self._source, rounds=3).chain
            if _bends(chain[Curves].curves[0], found[each], batch.rest):
                return
        if evidence >= ALONE or evidence * (1 + curve_gain(chain, batch, self._source) / SQUEEZED) >= ALONE:
            self._smeared, self._evidence = self._identity.using(equaliser, rails), evidence

    def forget(self) -> None:
        """Drop smeared rails."""
        self._smeared = None

    def clipped(self, batch: Batch) -> float:
        """The share of the frames that lie on the last exact rails, even if louder sound has passed them since."""
        return float(np.isin(batch.samples, self._last).mean())

    def _plateaus(self, equaliser: Equaliser, batch: Batch) -> Plateaus:
        return plateaus(equaliser.segments(batch), batch.rest, self._rate, MISFIT * bool(equaliser.order))

    def _watch(self, chain: Chain, probe: Batch) -> int | None:
        """The onset, if the newest loud segments have their plateaus elsewhere, or pass the rails and have none."""
        self._recent = recent = self._recent + probe if self._recent else probe
        if len(recent) < WITNESSES:
            return None
        found, touched = self._plateaus(chain[Equaliser], recent), _beyond(chain, recent) >= TOUCHED
        ratios = [
            (new - recent.rest) / (old - recent.rest)
            for new, old in zip(found.rails.bounds, chain[Rails].bounds, strict=True)
        ]
        moved = (
            found.evidence >= ALONE and found.mass >= TOUCHED and not any(1 / MOVED < ratio < MOVED for ratio in ratios)
        )
        self._recent, self._touched = None, self._seen if touched else self._touched
        forgotten = self._seen - self._touched > PATIENCE * MEMORY_SECONDS * self._rate
        if not (moved or forgotten or (touched and found.evidence < GONE * self._evidence)):
            return None
        self._smeared = None
        return int(recent.starts[0])


def _bends(curve: Curve, found: Plateaus, rest: float) -> bool:
    """Whether `curve` steepens well before the plateaus, so that it is a soft curve that has made them."""
    rises = (np.diff(curve(rest + (bound - rest) * KNEE)) for bound in found.rails.bounds if math.isfinite(bound))
    most = 1 + SOFT * min(1, found.evidence / PLAIN)
    return any(outer > most * inner for inner, _, outer in (np.abs(rise) / np.diff(KNEE) for rise in rises))


def _beyond(chain: Chain, batch: Batch) -> float:
    """The share of the frames that lie on or beyond its rails."""
    return 1 - float(chain[Rails].spared(chain[Equaliser].apply(batch.samples, batch)).mean())
