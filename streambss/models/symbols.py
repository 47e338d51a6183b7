"""`wiener` on symbols of an alphabet, real or complex, at one sample a symbol or several."""

import numpy as np

from streambss.learn.model import Diagnosis, Model
from streambss.models import link
from streambss.models.alphabets import FINEST, likeliest
from streambss.models.independence import LEVEL
from streambss.models.link import Link
from streambss.models.radio import Radio
from streambss.numerics import Numbers
from streambss.numerics.curve import Curve
from streambss.numerics.envelope import Envelope, power
from streambss.path.layout import Layout
from streambss.settings import MAX_TAPS, Settings
from streambss.stages.base import Stage
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.envelope import EnvelopeGain
from streambss.stages.filter import ComplexFilter, Filter

LATENCY, FADE = 32, 128  # frames
FOLLOWING = 2  # rounds of least squares that keep a link up to date
CLEARER = 0.8  # of the EVM, for a wider spacing to win: every second symbol shows the alphabet as well as all do
NOISY = 0.9  # of a Gaussian's kurtosis: symbols have less, even after their channel
WORSE = 0.8  # the share by which the EVM grows if the link is another

_NO_ALPHABET = Diagnosis(
    "unidentifiable", "no filter shows an alphabet of symbols: are the clock and the carrier locked?"
)


class Symbols(Radio):
    otherwise: type[Model] | None = None
    """The model for a signal that has no alphabet after all."""

    def __init__(self, settings: Settings, layout: Layout, start: Chain) -> None:
        super().__init__(settings, layout, start)
        self._link: Link | None = None
        self._level = LEVEL

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        settings.allow("samples_per_symbol")
        memory = cls.memory(settings)
        return Layout((EnvelopeGain, ComplexFilter), 2, memory, FADE, partners=2, ahead=look_ahead(settings))

    def loss(self, x: Numbers, start: int) -> float:
        assert self._link
        y = self._link.output(x, start)
        return float((self._link.alphabet.evm(y, upright=True) / max(self._link.evm, 0.01) - 1) / WORSE)

    def is_idle(self, x: Numbers) -> bool:
        """They are noise, and no weaker link."""
        powers = power(x - x.mean())
        return bool(np.mean(powers**2) >= NOISY * (2 if self.settings.iq else 3) * powers.mean() ** 2)

    def solved(self, x: Numbers, start: int) -> tuple[Chain, Diagnosis]:
        old, widest = self._link, self.settings.samples_per_symbol or max(link.spacings(x))
        if old and old.spacing >= widest and old.suits(x, start):  # going on from its own decisions, it cannot slip
            self._link = new = old.trained(x, start, FOLLOWING)
        elif found := search(x, start, self.settings, old):
            self._link = new = found
            self._level = float(x.std()) if self.settings.iq else min(LEVEL, float(x.std()))
        elif (alphabet := likeliest(x)[0]).evm(alphabet.turn(x) * x) < FINEST:
            return self.identity, Diagnosis("clean", f"the samples are {alphabet.name} already")
        else:
            return self.identity, _NO_ALPHABET._replace(successor=self.otherwise)
        taps = self._level * new.taps[None, ::-1]
        stages: tuple[Stage, ...]
        if self.settings.iq:
            stages = EnvelopeGain(Envelope(new.knots, new.weights, new.centre)), ComplexFilter(taps[0], new.ahead)
        else:
            stages = Curves((Curve(new.knots, np.maximum.accumulate(new.weights)).extended(),)), Filter(taps, new.ahead)
        return Chain(stages, spacing=new.spacing), Diagnosis("settled", f"equalising {new}")


def search(x: Numbers, start: int, settings: Settings, like: Link | None = None) -> Link | None:
    """The link that `x` came through. Its delay and phase are those of `like`, or else of the strongest path."""
    reference = like.filtered_whole(x) if like else x
    spacings, best = [settings.samples_per_symbol] if settings.samples_per_symbol else link.spacings(x), None
    for spacing in spacings if link.are_enough(len(x), spacings[-1]) else ():
        found = link.acquired(x, start, spacing, look_ahead(settings), reference)
        if found and (not best or found.evm < CLEARER * best.evm):
            best = found
    return best


def look_ahead(settings: Settings) -> int:
    return min(settings.latency_bound(LATENCY), MAX_TAPS // 2)
