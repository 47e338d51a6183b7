"""Whole recordings: learn, render, scale. The first sample is already restored, and one gain serves them all."""

import io
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import BinaryIO, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from streambss import dataframes
from streambss.blocks import after, as_array, as_floats, flat
from streambss.engine import Engine
from streambss.errors import SignalError
from streambss.learn.publisher import Finding
from streambss.loudness import Limiter, Loudness
from streambss.numerics import Floats, Mapper, Samples
from streambss.path.damage import FILE_REGIONS
from streambss.path.layout import Layout
from streambss.path.level import ceiling_of, gain_for, resting_point
from streambss.path.signal_path import SignalPath
from streambss.settings import MAX_CHANNELS, Options, Settings
from streambss.stages.curves import Curves

BLOCK_SAMPLES = 1 << 16
STRETCH = 60_000  # frames that the models learn from side by side

Timeline = deque[Finding]
"""One tracker's findings, each in force from its `since`."""


class Restorer(Engine):
    """Restores a recording that can be read twice, in constant memory: first `learn`, then `render`.

    If the system changes, `status`, `inverse` and `save_state` speak of the distortion that lasts the longest.
    """

    def __init__(
        self, model: str = "curve", *, rate: float, channels: int = 1, iq: bool = False, **options: Unpack[Options]
    ) -> None:
        """It sees from the samples whether they are complex, so `iq` is needed only to load a state before that."""
        self._set_up(Settings(model, rate, channels, iq=iq, **options))

    def _set_up(self, settings: Settings) -> None:
        super().__init__(settings, offline=True)
        self._restart(None)
        self._gains, self._lowest = np.ones((2, settings.width))

    def _frames(self, blocks: Iterable[ArrayLike]) -> Iterator[Samples]:
        """As (frames, real channels)."""
        blocks = iter(blocks)
        head = [as_array(block) for block in islice(blocks, 1)]
        if any(map(np.iscomplexobj, head)) and not (self.settings.iq or self._start or self.frozen):
            self._set_up(replace(self.settings, iq=True))
        channels, iq, width = self.settings.channels, self.settings.iq, self.settings.width
        return (flat(as_floats(block, channels, iq)).reshape(-1, width) for block in chain(head, blocks))

    def learn(self, blocks: Iterable[ArrayLike]) -> None:
        """Read the recording through, and note which inverse suits each stretch of it."""
        if self.frozen:
            return
        frames = self._frames(blocks)
        self._restart(self._start)
        channels = self.settings.width
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            mapper = pool.map if len(self._timelines) > 1 else map
            for block in frames:
                samples = block.ravel()
                while len(samples):
                    size = (STRETCH - self._path.window().count % STRETCH) * channels
                    self._path.listen(samples[:size])
                    if len(samples) >= size:
                        self._catch_up(mapper)
                    samples = samples[size:]
            self._catch_up(mapper)
            self._learner.learn(self._path.window(), True, mapper)
            self._note()
            self._lead()
        self._learner.retire()

    def render(self, blocks: Iterable[ArrayLike], spool: BinaryIO | None = None) -> Iterator[Samples]:
        """Apply what was learned, and yield the result as `(frames, channels)`, aligned with the input.

        The gain is known only at the end, so the result waits in `spool`: a temporary file, or else memory.
        """
        for block in self._scaled(self._frames(blocks), io.BytesIO() if spool is None else spool):
            yield block.view(complex) if self.settings.iq else block

    def _scaled(self, floats: Iterable[Samples], spool: BinaryIO) -> Iterator[Floats]:
        channels = self.settings.width
        spool.seek(0)
        spool.truncate()
        lows, highs = np.full(channels, np.inf), np.full(channels, -np.inf)
        heard = Loudness(self.settings.rate, channels) if self.settings.keep_loudness else None
        for block in self._unscaled(self._metered(floats, heard) if heard else floats):
            lows, highs = np.minimum(lows, [c.min() for c in block.T]), np.maximum(highs, [c.max() for c in block.T])
            spool.write(block.data)
        if not spool.tell():
            return
        peaks, headroom, result = self._path.input_peaks, self.settings.headroom, partial(_spooled, spool, channels)
        ceiling = ceiling_of(self.settings, float(peaks.max()))
        chains = [finding.chain for finding in self._findings for _ in range(self._layout.group)]
        rests = np.array([resting_point(each.rest, peak, ceiling) for each, peak in zip(chains, peaks, strict=True)])
        if heard:
            limiter = Limiter.reaching(heard.lufs, result, self.settings.rate, ceiling, rests)
            yield from (headroom * block + (1 - headroom) * rests for block in limiter.process(result()))
            self._gains[:], self._lowest[:] = headroom * limiter.gain, headroom * limiter.lowest_gain
            return
        ends = rests + headroom * (np.array([lows, highs]) - rests) if headroom < 1 else np.array([lows, highs])
        gains = [min(gain_for(end, rest, ceiling) for end in both) for both, rest in zip(ends.T, rests, strict=True)]
        partners = self._layout.partners
        self._gains[:] = self._lowest[:] = headroom * np.reshape(gains, (-1, partners)).min(1).repeat(partners)
        yield from (block * self._gains + (1 - self._gains) * rests for block in result())

    def _metered(self, blocks: Iterable[Samples], meter: Loudness) -> Iterator[Samples]:
        """Hands `blocks` on, and gives `meter` what the guard makes of them."""
        unbounded = Settings(self.settings.model, self.settings.rate, self.settings.channels, ceiling=math.inf)
        guard = SignalPath(unbounded, Layout((Curves,), 1, 0, 1))
        for block in blocks:
            guard.process(block.ravel(), (sane := np.empty_like(block)).ravel())
            meter.add(sane)
            yield block

    @property
    def _findings(self) -> tuple[Finding, ...]:
        return self._leads  # not worked out here, since another thread may ask while the timelines change

    def _restart(self, start: list[Finding] | None) -> None:
        self._start, self._path = start, self._new_path()
        super()._restart(start)
        self._leads = self._learner.findings
        self._timelines: list[Timeline] = [deque([finding]) for finding in self._leads]
        self._earlier: list[Timeline] = [deque(maxlen=8) for _ in self._leads]

    def _new_path(self) -> SignalPath:
        """One that only listens, and lets the learner fall a stretch behind."""
        layout = replace(self._layout, memory=self._layout.memory + STRETCH, rebuild=0)
        return SignalPath(self.settings, layout)

    def _gains_of(self, channel: int) -> tuple[float, float]:
        return float(self._gains[channel]), float(self._lowest[channel])

    def _catch_up(self, mapper: Mapper) -> None:
        for _ in self._learner.catch_up(self._path.window(), mapper):
            self._note()
        self._lead()

    def _note(self) -> None:
        """Each finding replaces what was thought before about the frames that it suits."""
        for timeline, finding, earlier in zip(self._timelines, self._learner.findings, self._earlier, strict=True):
            since, last = finding.since, timeline[-1]
            if last.since < since < last.until:  # a change shows late, so the last fit has seen two systems
                sound = (each for each in reversed(earlier) if (last.since + since) / 2 < each.until <= since)
                timeline[-1] = replace(next(sound, last), since=last.since)
            if finding.state != "learning" and not (earlier and finding.until == earlier[-1].until):
                earlier.append(finding)
            while timeline and (timeline[-1].since >= since or timeline[-1].chain is finding.chain):
                since = min(since, timeline.pop().since)
            timeline.append(replace(finding, since=since if timeline else 0))

    def _lead(self) -> None:
        frames = self._path.window().count
        self._leads = tuple(_leading(timeline, frames) for timeline in self._timelines)

    def _unscaled(self, blocks: Iterable[Samples]) -> Iterator[Floats]:
        unbounded = replace(self.settings, ceiling=math.inf, headroom_db=0, max_boost_db=None)
        layout = replace(self._layout, memory=0)
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            # Made in a worker, since malloc keeps what the learner's threads have freed for threads like them.
            self._path = path = pool.submit(SignalPath, unbounded, layout, FILE_REGIONS).result()
            yield from after(self._layout.latency, _played(path, list(map(deque, self._timelines)), blocks, pool.map))


def _spooled(spool: BinaryIO, channels: int) -> Iterator[Floats]:
    spool.seek(0)
    while data := spool.read(8 * channels * (BLOCK_SAMPLES // channels)):
        yield np.frombuffer(data).reshape(-1, channels)


def _leading(timeline: Timeline, frames: int) -> Finding:
    """The finding that speaks for a recording. One that ends clean is not clean."""
    last, ends = timeline[-1], [*(finding.since for finding in timeline), frames][1:]
    undone = [(end - each.since, each) for each, end in zip(timeline, ends, strict=True) if not each.chain.is_identity]
    if len(timeline) == 1 or not undone:
        return last
    lead, share = max(undone, key=lambda pair: pair[0])[1], sum(length for length, _ in undone) / frames
    everywhere = share > 0.995 or not lead.chain.bends  # rails act on few of the frames that they watch
    reason = lead.reason if everywhere else f"{lead.reason}, in {max(share, 0.01):.0%} of the recording"
    return replace(lead, state="settled", reason=reason, changes=last.changes)


def _played(path: SignalPath, timelines: list[Timeline], blocks: Iterable[Samples], mapper: Mapper) -> Iterator[Floats]:
    """The path's output, flushed at the end, with each inverse installed at its frame."""
    count = 0
    for block in blocks:
        while len(block):
            if not path.fading:
                due = [line.popleft().chain if line and line[0].since <= count else None for line in timelines]
                path.install(due, release=[False] * len(due))
            upcoming = min((line[0].since for line in timelines if line), default=count + len(block))
            frames = min(len(block), BLOCK_SAMPLES, max(upcoming - count, path.fading, 1))
            out = np.empty((frames, path.channels))
            path.process(block[:frames].astype(float).ravel(), out.ravel(), mapper)
            block, count = block[frames:], count + frames
            yield out
    out = np.empty((path.layout.latency, path.channels))
    path.flush(out.ravel(), mapper)
    yield out


@overload
def invert[Table: dataframes.Table](
    samples: Table, *, rate: float, model: str = ..., **options: Unpack[Options]
) -> Table: ...
@overload
def invert(samples: ArrayLike, *, rate: float, model: str = ..., **options: Unpack[Options]) -> Samples: ...
def invert(samples: ArrayLike, *, rate: float, model: str = "curve", **options: Unpack[Options]) -> ArrayLike:
    """Restore a whole array of shape `(frames,)` or `(frames, channels)`. The result is aligned with it.

    A pandas Series or DataFrame comes back as one, with its units, index, gaps and other columns.
    """
    measured = options | {"ceiling": math.inf} if options.get("ceiling") is None else options
    if dataframes.is_table(samples):
        return dataframes.restored(samples, partial(invert, rate=rate, model=model, **measured))
    samples = as_array(samples)
    options = measured if samples.dtype.kind in "iu" and samples.itemsize > 4 else options
    shape = samples.shape
    if len(shape) not in (1, 2) or not 1 <= math.prod(shape[1:]) <= MAX_CHANNELS:
        raise SignalError(f"samples must be (frames,) or (frames, channels), 1 to {MAX_CHANNELS} of them, not {shape}")
    iq = np.iscomplexobj(samples)
    restorer = Restorer(model, rate=rate, channels=math.prod(shape[1:]), iq=iq, **options)
    signal = as_floats(samples, restorer.settings.channels, iq)
    restorer.learn([signal])
    out, at = np.empty(signal.size, signal.dtype), 0
    for block in restorer.render([signal]):
        out[at : at + block.size], at = block.ravel(), at + block.size
    return out.reshape(shape)
