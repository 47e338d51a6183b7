"""Everything a user can set, checked once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypedDict

from streambss.errors import SettingError

MAX_CHANNELS = 64
MAX_MIXED_CHANNELS = 16
MIN_RATE, MAX_RATE = 0.001, 1e12
MAX_TAPS = 512
MAX_SPACING = 8  # samples a symbol
MIN_WINDOW, MAX_WINDOW = 256, 1 << 20
MAX_HEADROOM_DB = 120
MAX_RAIL = 1e30

UPDATES = ("newton", "sfd")
STARTS = ("gaussian", "identity")
KINDS = ("clipping", "curve")
SPECIFIC = ("update", "taps", "step", "start", "samples_per_symbol", "keep_loudness", "rails", "only")


class Options(TypedDict, total=False):
    """The keywords that `Inverter`, `Restorer` and `invert` share. `Settings` describes each."""

    update: str | None
    max_latency_ms: float | None
    ceiling: float | None
    headroom_db: float
    max_boost_db: float | None
    keep_loudness: bool
    taps: int | None
    step: float | None
    window: int | None
    start: str | None
    samples_per_symbol: int | None
    rails: tuple[float, float] | None
    only: str | None


@dataclass(frozen=True)
class Settings:
    """A stream and how to treat it. `None` leaves the choice to the model."""

    model: str
    rate: float
    channels: int
    update: str | None = None
    """The update rule of `wiener` and `pnl`."""
    max_latency_ms: float | None = None
    """The bound on latency, which the model spends on look-ahead."""
    ceiling: float | None = None
    """No output sample passes this. The default is max(1, the input's peak) for sound, and none for a measurement."""
    headroom_db: float = 0.0
    """Attenuation from the first sample, so that the gain need not fall later."""
    max_boost_db: float | None = None
    """No output sample is further than this above the input's peak so far."""
    keep_loudness: bool = False
    """Hold the input's loudness, and fit the peaks with a limiter."""
    taps: int | None = None
    """The length of the inverse filter of `wiener`."""
    step: float | None = None
    """The step size of `update="sfd"`."""
    window: int | None = None
    """The most samples of a channel that one fit looks at."""
    start: str | None = None
    """The first curve of `wiener` and `pnl`: the Gaussianizing map, or the identity."""
    samples_per_symbol: int | None = None
    """Overrides what `wiener` finds."""
    iq: bool = False
    """The samples are complex."""
    rails: tuple[float, float] | None = None
    """Overrides the search for rails: samples on or beyond these are rebuilt, and no others."""
    only: str | None = None
    """The one kind of damage to undo."""

    def __post_init__(self) -> None:
        within("rate", self.rate, MIN_RATE, MAX_RATE)
        within("channels", self.channels, 1, MAX_CHANNELS, Integral)
        within("headroom_db", self.headroom_db, 0, MAX_HEADROOM_DB)
        for name, low, high, kind in (
            ("max_latency_ms", 0, 1e9, Real),
            ("ceiling", 1e-12, math.inf, Real),
            ("max_boost_db", 0, MAX_HEADROOM_DB, Real),
            ("taps", 1, MAX_TAPS, Integral),
            ("samples_per_symbol", 1, MAX_SPACING, Integral),
            ("step", 1e-6, 10, Real),
            ("window", MIN_WINDOW, MAX_WINDOW, Integral),
        ):
            if getattr(self, name) is not None:
                within(name, getattr(self, name), low, high, kind)
        for name, choices in (("update", UPDATES), ("start", STARTS), ("only", KINDS)):
            if getattr(self, name) not in (None, *choices):
                raise SettingError(f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}")
        if self.rails is not None:
            object.__setattr__(self, "rails", _levels(self.rails))
            if self.only == "curve":
                raise SettingError("rails says what to rebuild, and with only='curve' no clipping is: leave one out")

    @property
    def width(self) -> int:
        """The real numbers in a frame. Inside, I and Q are two channels."""
        return self.channels * (1 + self.iq)

    @property
    def headroom(self) -> float:
        """`headroom_db` as a gain."""
        return float(10 ** (-self.headroom_db / 20))

    @property
    def boost(self) -> float:
        """`max_boost_db` as a gain, or 0."""
        return 0.0 if self.max_boost_db is None else float(10 ** (self.max_boost_db / 20))

    def latency_bound(self, default: int) -> int:
        """The frames of latency that a model may spend: `default`, unless the user set a bound."""
        return default if self.max_latency_ms is None else int(self.rate * self.max_latency_ms / 1000)

    def allow(self, *names: str) -> None:
        """Raise if the user set any other option that only some models take, since this one would ignore it."""
        for name in SPECIFIC:
            if name not in names and getattr(self, name) not in (None, False):
                raise SettingError(f"{name} does not apply to the {self.model} model{' on I/Q' * self.iq}")

    def check_rebuilds(self, lookahead: int) -> None:
        """Raise if the user asked for clipping to be undone, and the latency leaves no `lookahead` for that."""
        if not lookahead and (self.rails or self.only == "clipping"):
            name = "rails" if self.rails else "only='clipping'"
            raise SettingError(f"{name} needs more latency to rebuild samples in: raise max_latency_ms")


def _levels(rails: tuple[float, float]) -> tuple[float, float]:
    pair = list(rails) if isinstance(rails, Iterable) else []
    if len(pair) == 2 and all(isinstance(rail, Real) for rail in pair):
        low, high = map(float, pair)
        finite = [abs(rail) for rail in (low, high) if math.isfinite(rail)]
        if low < high and finite and max(finite) <= MAX_RAIL:
            return low, high
    raise SettingError(f"rails must be two levels, the lower first, of which one may be infinite, not {rails!r}")


def within(name: str, value: float, low: float, high: float, kind: type = Real) -> None:
    if not (isinstance(value, kind) and low <= value <= high):
        number = "a whole number" if kind is Integral else "a number"
        raise SettingError(f"{name} must be {number} from {low:,} to {high:,.0f}, not {value!r}")
