"""The stages put together, and the loading of an `Inverse` into them."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from streambss.inverse import Inverse
from streambss.numerics import Floats, Samples
from streambss.numerics.compiled import bare_kernel
from streambss.numerics.window import Window
from streambss.path.guard import admit, remember
from streambss.path.lanes import CHUNK, LANE, MAX_NOTICE, Bank, Lanes
from streambss.path.layout import Layout
from streambss.path.level import emit, gain_for, level, resting_point
from streambss.path.rebuild import NEGLIGIBLE, Rebuilder
from streambss.path.undo import undo
from streambss.settings import Settings
from streambss.status import Counters

NOISE_MARGIN = 2  # standard deviations within which a sample is believed
SILENCE_SECONDS, SILENCE_FRAMES = 0.1, 256  # longer than any clipped peak
RESERVE = 1.8  # a gain that must fall for a new inverse falls 5 dB further, or each louder peak would pump it
RELEASE_FADES = 10  # the gain rises this much more slowly than an inverse fades in

Mapper = Callable[[Callable[[int], None], Iterable[int]], Iterable[None]]
"""`map`, or a thread pool's."""


class SignalPath:
    """Applies the installed inverses to interleaved samples, and keeps the newest input for the learner."""

    def __init__(self, settings: Settings, layout: Layout, linked: bool) -> None:
        self.layout, self.channels = layout, settings.channels
        self.headroom = settings.headroom
        self.partners = 2 if linked and settings.channels == 2 else 1
        self.ring = np.zeros((self.channels, 1 << (layout.memory + CHUNK - 1).bit_length()))
        self.rebuilders = [Rebuilder(settings.rate, layout.rebuild) for _ in range(self.channels) if layout.rebuild]
        self.lanes: Lanes = np.zeros(self.channels, LANE)
        self.lanes["silence"] = max(SILENCE_FRAMES, SILENCE_SECONDS * settings.rate)
        self.lanes["fade"], self.lanes["notice"] = layout.fade, layout.level
        self.lanes["partners"], self.lanes["ceiling"] = self.partners, settings.ceiling or 0
        self.lanes["gain"] = self.lanes["target"] = 1
        self.install([Inverse()] * self.channels, release=[True] * self.channels)

    def process(self, samples: Samples, out: Samples, mapper: Mapper = map) -> None:
        """Fill `out`. Both arrays are flat, contiguous, writable and of one float type."""
        if not self.rebuilders:
            _through(samples, out, self.lanes, self.ring)
            return
        for at in range(0, len(samples), CHUNK * self.channels):
            chunk = slice(at, at + CHUNK * self.channels)
            self.listen(samples[chunk])
            self._restore(out[chunk], False, mapper)

    def listen(self, samples: Samples) -> None:
        """Only fill the window."""
        _listen(samples, self.lanes, self.ring)

    def flush(self, out: Samples) -> None:
        for at in range(0, len(out), CHUNK * self.channels):
            self.lanes["peaks"] = self.lanes["peak"][:, None]
            self._restore(out[at : at + CHUNK * self.channels], True, map)

    def _restore(self, out: Samples, padding: bool, mapper: Mapper) -> None:
        """The stages after the guard, for one chunk."""
        lanes, frames = self.lanes, len(out) // self.channels
        undo(lanes, frames, padding)

        def rebuild(channel: int) -> None:
            rebuilder, x = self.rebuilders[channel], lanes["signal"][channel, MAX_NOTICE : MAX_NOTICE + frames]
            if lanes["bounded"][channel]:
                x[:] = rebuilder.process(x, x - lanes["low"][channel, :frames], x + lanes["high"][channel, :frames])
            else:
                x[:] = rebuilder.process(x, None, None)

        in_doubt = mapper is not map and np.count_nonzero(lanes["bounded"]) > 1
        list((mapper if in_doubt else map)(rebuild, range(len(self.rebuilders))))
        _back(out, lanes)

    def install(self, inverses: Sequence[Inverse | None], release: Sequence[bool]) -> None:
        """Fade to new inverses, once `fading` is 0. `None` keeps a channel's; `release` lets its gain rise again."""
        for first in range(0, self.channels, self.partners):
            group = range(first, first + self.partners)
            if all(inverses[channel] is None for channel in group):
                continue
            leader = self.lanes[first]
            if released := any(release[channel] for channel in group):
                gain = self.headroom
                leader["target"], leader["wait"] = 1, self.layout.fade + self.layout.latency
                leader["ramp"] = (1 - leader["gain"]) / (RELEASE_FADES * self.layout.fade)
            else:
                gain = leader["banks"][leader["active"]]["gain"]
            for channel in group:
                if inverse := inverses[channel]:
                    gain *= self._room(channel, inverse, gain * leader["target"], released)
            for channel in group:
                self._switch(channel, inverses[channel], gain)

    def _room(self, channel: int, inverse: Inverse, gain: float, released: bool) -> float:
        """The further gain that the peaks to expect of `inverse` need."""
        lane = self.lanes[channel]
        ceiling = float(lane["ceiling"] or max(1.0, lane["peak"]))
        if released and inverse.rest:
            lane["rest"] = resting_point(inverse.rest, lane["peak"], ceiling)
        rest, swing = float(lane["rest"]), float(gain * inverse.peak)
        most = gain_for(rest + math.copysign(swing, rest), rest, ceiling)
        return most / RESERVE if most < 1 else 1.0

    def _switch(self, channel: int, inverse: Inverse | None, gain: float) -> None:
        lane = self.lanes[channel]
        old, new = lane["active"], 1 - lane["active"]
        lane["banks"][new] = lane["banks"][old]
        bank = lane["banks"][new]
        if inverse:
            _load(bank, inverse, self.layout.filter)
            lane["bounded"] = bool(self.rebuilders) and _leaves_doubt(inverse)
        bank["gain"], bank["lift"], lane["active"] = gain, (1 - gain) * lane["rest"], new
        refill = bank["delay"] + bank["length"] - 1
        lane["fade_left"] = self.layout.fade + refill if lane["count"] else 0

    @property
    def fading(self) -> int:
        """The frames until every fade has ended."""
        return int(self.lanes["fade_left"].max())

    def window(self) -> Window:
        """A view of the newest input, good until more is processed."""
        count = int(self.lanes["count"][-1])
        return Window(self.ring, count, min(count, self.ring.shape[1]))

    @property
    def input_peaks(self) -> Floats:
        return np.array(self.lanes["peak"])

    def gain(self, channel: int) -> float:
        lane, leader = self.lanes[channel], self.lanes[channel - channel % self.partners]
        return float(lane["banks"][lane["active"]]["gain"] * leader["gain"])

    def counters(self, channel: int) -> Counters:
        faults = {name: int(self.lanes[name][channel]) for name in ("non_finite", "huge", "denormal", "silent")}
        return Counters(**faults, rebuilt=self.rebuilders[channel].rebuilt if self.rebuilders else 0)


def _leaves_doubt(inverse: Inverse) -> bool:
    """Whether any sample may need rebuilding. A passage 20 dB under the peak is allowed for."""
    worst = inverse.noise * inverse.curve.slopes.max()
    return bool(np.isfinite(inverse.rails).any() or worst > NEGLIGIBLE * np.ptp(inverse.curve.values) / 10)


def _load(bank: Bank, inverse: Inverse, latency: int) -> None:
    curve, slopes = inverse.curve, inverse.curve.slopes
    bank["coupling"], bank["rest"], bank["stops"] = inverse.coupling, inverse.rest, inverse.stops
    if not inverse.coupling:
        bank["offset"] = bank["drift"] = bank["excess"] = bank["error"] = 0
    bank["straight"] = len(slopes) == 1
    bank["edges"] = np.inf
    bank["edges"][: len(slopes)] = curve.knots[:-1]
    bank["slopes"][: len(slopes)] = slopes
    bank["intercepts"][: len(slopes)] = curve.values[:-1] - slopes * curve.knots[:-1]
    bank["rails"], bank["margin"] = inverse.rails, NOISE_MARGIN * inverse.noise
    taps = np.ones(1) if inverse.taps is None else inverse.taps
    bank["delay"], bank["length"] = latency - inverse.lead, 1 + 4 * math.ceil((len(taps) - 1) / 4)
    bank["taps"] = 0
    bank["taps"][: len(taps)] = taps
    bank["mixes"] = inverse.mix is not None
    if inverse.mix is not None:
        bank["mix"][: len(inverse.mix)] = inverse.mix


@bare_kernel
def _listen(samples: Samples, lanes: Lanes, ring: Floats) -> None:
    channels = len(lanes)
    for at in range(0, len(samples), CHUNK * channels):
        frames = min(CHUNK, (len(samples) - at) // channels)
        for channel in range(channels):
            admit(lanes[channel], samples, at + channel, channels, frames)
            remember(lanes[channel], ring, channel, frames)


@bare_kernel
def _back(out: Samples, lanes: Lanes) -> None:
    frames = len(out) // len(lanes)
    level(lanes, frames)
    for channel in range(len(lanes)):
        emit(lanes[channel], out, channel, len(lanes), frames)


@bare_kernel
def _through(samples: Samples, out: Samples, lanes: Lanes, ring: Floats) -> None:
    """Every stage in one call, for the models that rebuild nothing."""
    size = CHUNK * len(lanes)
    for at in range(0, len(samples), size):
        chunk = samples[at : at + size]
        _listen(chunk, lanes, ring)
        undo(lanes, len(chunk) // len(lanes), len(chunk) == 0)  # a literal False would compile `undo` again
        _back(out[at : at + size], lanes)
