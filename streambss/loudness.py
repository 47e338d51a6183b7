"""Integrated loudness by EBU R 128, as FFmpeg measures it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction

import numpy as np
lazy import av
lazy from av.filter import Graph

from streambss.numerics import Samples

SILENT = -70.0  # LUFS: the absolute gate, which is also the reading until 400 ms have passed
LEAST_RATE = 8000  # the weighting filter has no meaning much below


class Loudness:
    def __init__(self, rate: float, channels: int) -> None:
        self.lufs, self._rate, self._count = SILENT, round(rate), 0
        # The usual layouts say which channels are behind the listener, and which is the subwoofer.
        self._layout = f"{channels}c" if channels <= 8 else f"{channels} channels"
        self._graph = graph = Graph()
        source = graph.add("abuffer", f"sample_rate={self._rate}:sample_fmt=dbl:channel_layout={self._layout}")
        graph.link_nodes(source, graph.add("ebur128", "metadata=1"), graph.add("abuffersink")).configure()

    def measuring(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """Hands `blocks` on. `lufs` is that of all which have passed."""
        for block in blocks:
            if len(block):
                frame = av.AudioFrame.from_ndarray(np.array(block, float).reshape(1, -1), "dbl", self._layout)
                frame.rate, frame.time_base, frame.pts = self._rate, Fraction(1, self._rate), self._count
                self._count += len(block)
                self._graph.push(frame)
                with suppress(av.BlockingIOError):
                    while True:
                        self.lufs = float(self._graph.pull().metadata.get("lavfi.r128.I", self.lufs))
            yield block
