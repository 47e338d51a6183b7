"""Keeping the loudness: it is measured by EBU R 128, as FFmpeg does, and a limiter fits the peaks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain

import numpy as np
lazy import av
lazy from av.filter import Graph

from streambss.blocks import after
from streambss.numerics import Floats, Samples
from streambss.path.level import MAX_NOTICE, hold_under, limiter
from streambss.stages.base import CHUNK, VALUE

RATES = 8000, 768_000  # those of sound. The weighting filter has no meaning much below
SILENT = -70.0  # LUFS: the absolute gate, which is also the reading until 400 ms have passed
TRIES, CLOSE_LU = 10, 0.2  # to find how hard the limiter must be pushed
MOST_GAIN_DB = 3  # with more, quiet passages would make up for what the limiter takes from loud ones
LOOK_AHEAD_SECONDS = 0.002


class Loudness:
    """A meter of integrated loudness."""

    def __init__(self, rate: float, channels: int) -> None:
        self.lufs, self._rate, self._count = SILENT, round(rate), 0
        # The usual layouts say which channels are behind the listener, and which is the subwoofer.
        self._layout = f"{channels}c" if channels <= 8 else f"{channels} channels"
        self._graph = graph = Graph()
        source = graph.add("abuffer", f"sample_rate={self._rate}:sample_fmt=dbl:channel_layout={self._layout}")
        graph.link_nodes(source, graph.add("ebur128", "metadata=1"), graph.add("abuffersink")).configure()

    def add(self, block: Samples) -> None:
        if not len(block):
            return
        frame = av.AudioFrame.from_ndarray(np.array(block, float).reshape(1, -1), "dbl", self._layout)
        frame.rate, frame.time_base, frame.pts = self._rate, Fraction(1, self._rate), self._count
        self._count += len(block)
        self._graph.push(frame)
        with suppress(av.BlockingIOError):
            while True:
                self.lufs = float(self._graph.pull().metadata.get("lavfi.r128.I", self.lufs))


class Limiter:
    """For a whole recording. Up to some decibels `push` is gain, and from there on it makes the limiter faster."""

    def __init__(self, rate: float, ceiling: float, rests: Floats, push: float) -> None:
        self.gain, self._rests = 10 ** (min(push, MOST_GAIN_DB) / 20), rests
        pace = rate * 10 ** (min(0, MOST_GAIN_DB - push) / 10)
        self._notice = min(round(LOOK_AHEAD_SECONDS * pace), MAX_NOTICE)
        self._levels = limiter(len(rests), ceiling, rests, self._notice, pace)

    @classmethod
    def reaching(
        cls, lufs: float, recording: Callable[[], Iterable[Floats]], rate: float, ceiling: float, rests: Floats
    ) -> Limiter:
        """The one that makes `recording` so loud, by the secant method."""
        push = step = short = 0.0
        for _ in range(TRIES if lufs > SILENT else 0):
            result = Loudness(rate, len(rests))
            for block in cls(rate, ceiling, rests, push).process(recording()):
                result.add(block)
            slope, short = np.clip((short - lufs + result.lufs) / step, 0.2, 1) if step else 1, lufs - result.lufs
            if abs(short) < CLOSE_LU:
                break
            push += (step := float(short / slope))
        return cls(rate, ceiling, rests, push)

    @property
    def lowest_gain(self) -> float:
        return float(self.gain * self._levels["lowest"][0])

    def process(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """The result is aligned with `blocks`, which are (frames, channels)."""
        return after(self._notice, self._limited(chain(blocks, [np.tile(self._rests, (self._notice, 1))])))

    def _limited(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        signals = np.zeros((len(self._rests), 2, CHUNK))
        for block in blocks:
            block = block if self.gain == 1 else self._rests + self.gain * (block - self._rests)
            out = np.empty(block.shape)
            for at in range(0, len(block), CHUNK):
                frames = len(part := block[at : at + CHUNK])
                signals[:, VALUE, :frames] = part.T
                hold_under(self._levels, signals, frames)  # type: ignore[arg-type]
                out[at : at + frames] = signals[:, VALUE, :frames].T
            yield out
