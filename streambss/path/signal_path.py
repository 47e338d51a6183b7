"""The steps put together, and the loading of chains into them."""

import math
from collections.abc import Sequence

import numpy as np

from streambss.numerics import Floats, Mapper, Samples
from streambss.numerics.compiled import resident
from streambss.numerics.window import Window
from streambss.path import damage, fused
from streambss.path.colour import Colour
from streambss.path.fused import NEW
from streambss.path.layout import Layout
from streambss.path.level import LIMITING_SECONDS, RETURN_SECONDS, ceiling_of, chosen_ceiling, gain_for, resting_point
from streambss.path.rebuild import rebuilders
from streambss.path.rebuild.ring import SLOWEST_PACE
from streambss.settings import Settings
from streambss.stages.base import CHUNK, ROWS, SPREAD, VALUE
from streambss.stages.chain import Chain
from streambss.stages.equaliser import Equaliser
from streambss.stages.rails import Rails
from streambss.status import Counters, Damage

SILENCE_SECONDS, SILENCE_FRAMES = 0.1, 256  # longer than any clipped peak
RESERVE = 1.8  # a gain that must fall falls 5 dB further, or each louder peak would pump it
RELEASE_FADES = 4  # the gain rises this much more slowly than a chain fades in


class SignalPath:
    """Applies the installed chains to interleaved samples, and keeps the newest input for the learner."""

    in_block = False
    """Set by the caller while a block is under way, so that a background learner keeps off the GIL."""

    def __init__(self, settings: Settings, layout: Layout, regions: int = damage.STREAM_REGIONS) -> None:
        self.layout, self.channels, self._settings = layout, settings.width, settings
        delay = layout.ahead + layout.rebuild
        self._ring = resident((self.channels, 1 << (max(layout.memory, delay) + CHUNK - 1).bit_length()))
        self._regions = np.zeros((len(layout.kinds), regions + 1, 2))
        self._rebuilders = rebuilders(settings.rate, layout.rebuild, self.channels)
        self._lanes = np.zeros((2, self.channels), fused.lane(layout.stages))
        self._colour = Colour(self.channels, layout.rebuild, layout.fade) if Equaliser in layout.stages else None
        self._signals = resident((2, self.channels, len(ROWS) if self._colour else 2, CHUNK))
        guard, fader, watch, level = (self._lanes[NEW][name] for name in ("guard", "fader", "watch", "level"))
        watch["delay"], watch["gap"] = delay, np.clip(damage.GAP_SECONDS * settings.rate, *damage.GAP_FRAMES)
        guard["silence"] = max(SILENCE_FRAMES, SILENCE_SECONDS * settings.rate)
        fader["length"] = layout.fade
        level["notice"], level["partners"], level["ceiling"] = layout.level, layout.partners, chosen_ceiling(settings)
        level["top"], level["boost"] = settings.headroom, settings.boost
        # In a slow signal the gain holds for as many frames as at that pace, or it would follow each peak.
        seconds = LIMITING_SECONDS if settings.keep_loudness else RETURN_SECONDS
        level["patience"], level["rise"] = np.ceil(np.multiply(seconds, max(settings.rate, SLOWEST_PACE)))
        level["heeds"] = heeds = self._colour is not None and not settings.keep_loudness
        level["reserve"] = RESERVE if heeds else 1
        groups = self.channels // layout.group
        self.install([Chain.identity(layout.stages, layout.group)] * groups, release=[True] * groups)

    def process(self, samples: Samples, out: Samples, mapper: Mapper = map) -> None:
        """Fill `out`. Both arrays are flat, contiguous, writable and of one float type."""
        if not (self._colour or self._rebuilders):
            fused.through(samples, out, self._lanes, self._signals, self._ring, self._regions)
            return
        size = CHUNK * self.channels
        while len(samples) > size:  # a small block is not sliced, since that would show in its time
            self.process(samples[:size], out[:size], mapper)
            samples, out = samples[size:], out[size:]
        if len(samples):
            self.listen(samples)
            self._restore(out, False, mapper)

    def warm_up(self) -> None:
        """Run every kernel once. That leaves the path unfit for a signal."""
        for kind in np.float32, np.float64:
            self.process(samples := np.zeros(self.channels, kind), samples)
            self.flush(samples)
        for rebuilder in self._rebuilders[:1]:
            rebuilder.process(np.ones(rebuilder.lookahead), np.full(rebuilder.lookahead, np.inf))

    def listen(self, samples: Samples) -> None:
        """Only fill the window."""
        fused.listen(samples, self._lanes, self._signals, self._ring)

    def flush(self, out: Samples, mapper: Mapper = map) -> None:
        self._lanes[NEW]["level"]["peaks"] = self.input_peaks.max()
        watch = self._lanes[NEW]["watch"]
        for at in range(0, len(out), CHUNK * self.channels):
            self._signals[:], self._signals[:, :, SPREAD] = 0, np.nan
            watch["padded"] = min(at // self.channels + CHUNK, len(out) // self.channels)
            self._restore(out[at : at + CHUNK * self.channels], True, mapper)
        watch["padded"] = 0

    def _restore(self, out: Samples, padding: bool, mapper: Mapper) -> None:
        """The steps after the guard, for one chunk."""
        frames = len(out) // self.channels
        fused.undo(self._lanes, self._signals, frames, padding)
        for channel, rebuilder in enumerate(self._rebuilders):
            rows = self._signals[NEW, channel]
            rebuilder.process(rows[VALUE, :frames], rows[SPREAD, :frames], mapper)
        if self._colour:
            self._colour.process(self._signals[NEW], frames)
        fused.emit(out, self._lanes, self._signals, self._ring, self._regions)

    def install(self, chains: Sequence[Chain | None], release: Sequence[bool]) -> None:
        """Fade to a new chain a group, once `fading` is 0. `None` keeps a group's; `release` lets its gain rise."""
        if not any(chains):
            return
        layout, lanes, refill = self.layout, self._lanes[NEW], 0
        fused.keep_old(self._lanes)
        fade = layout.fade if lanes["guard"]["count"][0] else 0
        for channel, chain in enumerate(chains):
            if self._colour and chain:
                self._colour.load(channel, chain, fade, anew=release[channel])
        for group, chain in zip(lanes.reshape(-1, layout.group), chains, strict=True):
            if chain:
                stages = (chain if layout.rebuild else chain.using(Rails())).stages  # a smeared rail would only clip
                refill = max(refill, *(each.load(group[type(each).__name__], chain, layout.ahead) for each in stages))
        for first in range(0, self.channels, layout.partners):
            groups = {channel: channel // layout.group for channel in range(first, first + layout.partners)}
            if new := {channel: chain for channel, index in groups.items() if (chain := chains[index])}:
                self._set_gain(first, new, any(release[index] for index in groups.values()), fade)
        if (lanes["level"]["target"] < lanes["level"]["gain"])[:: layout.partners].any():
            refill += fade  # room is made first
        lanes["fader"]["left"] = fade and fade + refill
        now = int(lanes["guard"]["count"][0]) - layout.ahead
        for watch, chain in zip(lanes["watch"].reshape(-1, layout.group), chains, strict=True):
            if chain:
                damage.watch(watch, layout.kinds, chain, now, now + self.fading)

    def _set_gain(self, first: int, chains: dict[int, Chain], release: bool, fade: int) -> None:
        """Give the partners from `first` on the room that the peaks to expect of their new `chains` need."""
        levels, layout = self._lanes[NEW]["level"], self.layout
        leader, peaks = levels[first], self.input_peaks
        if not release and leader["held"] < leader["target"]:
            return  # it has come back, since the damage is over
        target, leader["held"] = float(leader["top" if release else "target"]), leader["top"]
        # Before any input there is no peak to boost, and a loaded chain must do with full scale.
        ceiling = ceiling_of(self._settings, float(peaks.max())) or self._settings.ceiling or 1.0
        for channel, chain in chains.items():
            level = levels[channel]
            if release and chain.rest:
                level["rest"] = resting_point(chain.rest, peaks[channel], ceiling)
            rest = float(level["rest"])
            most = gain_for(rest + math.copysign(target * chain.peak, rest), rest, ceiling)
            target *= most / RESERVE if most < 1 and leader["reserve"] > 1 else 1.0
        if not fade:  # the zeros that come before the first sample stay as they are
            leader["gain"], leader["ramp"], leader["wait"] = 1 if leader["rest"] else target, 1, layout.latency
            leader["target"] = leader["lowest"] = target
        elif target != leader["target"]:
            rises = target > leader["gain"]
            leader["target"], leader["wait"], leader["calm"] = target, rises * (fade + layout.latency), 0
            leader["ramp"] = abs(target - leader["gain"]) / (RELEASE_FADES * fade if rises else fade)

    @property
    def fading(self) -> int:
        """The frames until the fade has ended."""
        return int(self._lanes["fader"]["left"][NEW, 0])

    def window(self) -> Window:
        """A view of the newest input, good until more is processed."""
        count = int(self._lanes["guard"]["count"][NEW, -1])
        return Window(self._ring, count, min(count, self._ring.shape[1]))

    @property
    def input_peaks(self) -> Floats:
        return np.array(self._lanes["guard"]["peak"][NEW])

    def gains(self, channel: int) -> tuple[float, float]:
        """The present one, and the lowest so far."""
        leader = self._lanes["level"][NEW, channel - channel % self.layout.partners]
        return float(leader["gain"]), float(leader["lowest"])

    def distortion_db(self, channel: int) -> float | None:
        return self._colour.distortion_db(channel) if self._colour else None

    @property
    def damage(self) -> tuple[Damage, ...]:
        return damage.regions(self._lanes["watch"][NEW, 0], self._regions, self.layout.kinds, self._settings.rate)

    def counters(self, channel: int) -> Counters:
        guard = self._lanes["guard"][NEW, channel]
        faults = {name: int(guard[name]) for name in ("non_finite", "huge", "denormal", "silent")}
        return Counters(**faults, rebuilt=self._rebuilders[channel].rebuilt if self._rebuilders else 0)
