"""`curve` on I/Q: an amplifier has bent the envelope, or a receiver has clipped I and Q."""

import math

import numpy as np

from streambss.learn.model import Diagnosis
from streambss.learn.rails import RailFinder
from streambss.models import regrowth
from streambss.models.radio import FIRST, Radio
from streambss.numerics import Numbers
from streambss.numerics.batch import Batch
from streambss.numerics.envelope import Envelope, power
from streambss.numerics.window import Window
from streambss.path import rebuild
from streambss.path.layout import Layout
from streambss.settings import Settings
from streambss.stages.chain import Chain
from streambss.stages.envelope import EnvelopeGain
from streambss.stages.rails import Rails

LATENCY_SECONDS, FADE = 0.01, 1024
REBUILT_RATE = 100_000  # no faster stream is rebuilt unless asked for, since the rebuilder could not keep up
EMPTY = 0.7  # nats by which the spectrum must be far from flat, so that there is a band for regrowth to show in
FLOOR = 0.05  # by which undoing must empty it further. On undistorted signals it stays under 0.01
STEADY = 0.1  # of the envelope: one that varies less, as FM's does, passes any amplifier unharmed

_FULL = Diagnosis("unidentifiable", "the signal fills its whole band, so no regrowth can show: sample it faster")
_SHORT = Diagnosis("unidentifiable", f"an amplifier shows only in a burst of {FIRST // 2:,} frames or more")
_STEADY = Diagnosis("unidentifiable", "the envelope is constant, so it shows nothing of an amplifier")
_LINEAR = Diagnosis("clean", "no AM/AM or AM/PM explains the spectrum beside the signal")


class Amplifier(Radio):
    def __init__(self, settings: Settings, layout: Layout, start: Chain) -> None:
        super().__init__(settings, layout, start)
        self._finder = RailFinder(settings.rate * FIRST / self.source.longest_hop, start[Rails])
        self._rebuilds, self._envelope, self._gain = layout.rebuild > 0, Envelope.identity(), 0.0

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        settings.allow("rails", "only")
        allowed = settings.latency_bound(int(LATENCY_SECONDS * settings.rate) * (settings.rate <= REBUILT_RATE))
        ahead = rebuild.lookahead(settings.rate, None if offline else allowed, settings.width)
        settings.check_rebuilds(ahead)
        return Layout((Rails, EnvelopeGain), 2, cls.memory(settings), FADE, partners=2, rebuild=ahead)

    def listen(self, window: Window, probe: Batch, playing: Chain) -> int | None:
        rails = self._finder.rails
        if len(probe) and self._finder.listen(probe.samples.ravel(), keep=False):
            return int(probe.starts[0])
        onset = super().listen(window, probe, playing)
        self._stale |= self._finder.rails is not rails
        return onset

    def loss(self, x: Numbers, start: int) -> float:
        return 0.0 if self._envelope.is_identity else 1.5 * (1 - regrowth.emptying(self._envelope, x) / self._gain)

    def solved(self, x: Numbers, start: int) -> tuple[Chain, Diagnosis]:
        known, self._envelope = not self._envelope.is_identity, Envelope.identity()
        if not (rails := self._finder.rails).is_identity:  # their regrowth would pass for an amplifier's
            if not self._rebuilds:
                return self.identity, Diagnosis(
                    "unidentifiable", "I and Q are clipped, but there is no latency to rebuild them in"
                )
            levels = " and ".join(f"{rail:.3g}" for rail in rails.bounds if math.isfinite(rail))
            return self.identity.using(rails), Diagnosis("settled", f"undoing clipping of I and Q at {levels}")
        if len(x) < FIRST // 2:
            return self.identity, _SHORT
        if regrowth.emptiness(x[-FIRST:]) < EMPTY:
            return self.identity, _FULL
        if (sizes := np.sqrt(power(x - x.mean()))).std() < STEADY * sizes.mean():
            return self.identity, _STEADY
        if not known:  # on a part, since most signals are clean
            seen, unseen = np.array_split(x[-4 * FIRST :], 2)
            if regrowth.emptying(regrowth.fitted(seen), unseen) < FLOOR:
                return self.identity, _LINEAR
        envelope = regrowth.fitted(x)
        if (gain := regrowth.emptying(envelope, x[-2 * FIRST :])) < FLOOR / 2:
            return self.identity, _LINEAR
        self._envelope, self._gain = envelope, gain
        return self.identity.using(EnvelopeGain(envelope)), Diagnosis(
            "settled", "undoing an amplifier's AM/AM and AM/PM"
        )
