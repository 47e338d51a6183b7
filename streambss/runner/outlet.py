"""From the inverter's output to the sink, and to whoever else looks at the signal."""

import math
import zlib
from typing import Protocol

import numpy as np

from streambss.endpoints.base import Sink, Source, Tag
from streambss.numerics import Samples

METER_SECONDS = 0.1


class Observer(Protocol):
    """Sees the input, and the output aligned with it."""

    def add_input(self, block: Samples) -> None: ...

    def add_output(self, block: Samples) -> None: ...


class Outlet:
    """Drops the first `latency` frames, so that the output is aligned with the input.

    Between two sockets it keeps them instead, so that each message is answered at once with as many frames.
    """

    def __init__(self, source: Source, sink: Sink | None, latency: int) -> None:
        self.observers: list[Observer] = []
        self.frames_in = self.frames_out = 0
        self._source, self._sink, self._early = source, sink, latency
        self._answers = source.messages and sink is not None and sink.messages
        self._latency = latency

    def heard(self, block: Samples) -> None:
        self.frames_in += len(block)
        for observer in self.observers:
            observer.add_input(block)

    def send(self, out: Samples, last: bool = False) -> None:
        aligned, source, sink = out, self._source, self._sink
        if self._early:
            aligned, self._early = out[self._early :], max(0, self._early - len(out))
        if sink and self._answers:
            if source.tags:
                sink.tags.extend(Tag(tag.frame + self._latency, tag.body) for tag in source.tags)
            sink.answered = last
            sink.answer(out, [len(out)] if last else source.cuts)
        elif sink and len(aligned):
            sink.write(self._with_gaps(aligned, sink))
        source.tags.clear()
        self.frames_out += len(out if self._answers else aligned)
        for observer in self.observers:
            observer.add_output(aligned)

    def _with_gaps(self, block: Samples, sink: Sink) -> Samples:
        """A table's gaps and strays come out as they went in, where the sink can hold them."""
        table = self._source.stream.metadata.table
        if not table or sink.clocked or not sink.encoding.is_float:
            return block
        cells, signal = table.cells(self.frames_out, len(block)), table.signal(self.frames_out, len(block))
        return np.where(np.isfinite(signal) | ~(sink.holds_gaps | np.isfinite(cells)), block, cells)


class Recorder:
    """Writes the input, untouched."""

    def __init__(self, sink: Sink) -> None:
        self.add_input = sink.write

    def add_output(self, block: Samples) -> None:
        pass


class Witness:
    """Tells whether the output is the input, by a checksum of each."""

    def __init__(self) -> None:
        self._input = self._output = 0

    @property
    def unchanged(self) -> bool:
        return self._input == self._output

    def add_input(self, block: Samples) -> None:
        self._input = _checksum(block, self._input)

    def add_output(self, block: Samples) -> None:
        self._output = _checksum(block, self._output)


def _checksum(block: Samples, so_far: int) -> int:
    return zlib.crc32(np.add(block, 0.0, dtype=np.float64, order="C").tobytes(), so_far)  # adding turns −0 into 0


class Meter:
    """Peak levels. Small blocks are gathered, since looking at each would cost more than restoring it."""

    def __init__(self, rate: float) -> None:
        self.input, self.output = _Peaks(rate), _Peaks(rate)
        self.add_input, self.add_output = self.input.add, self.output.add


class _Peaks:
    MAX_BLOCKS = 256

    def __init__(self, rate: float) -> None:
        self.recent = self.highest = 0.0
        self._span, self._frames = rate * METER_SECONDS, 0
        self._blocks: list[Samples] = []

    def add(self, block: Samples) -> None:
        self._blocks.append(block)
        self._frames += len(block)
        if (
            self._frames >= self._span
            or self._frames * block.shape[1] > 1 << 16
            or len(self._blocks) >= self.MAX_BLOCKS
        ):
            self.settle()

    def settle(self) -> None:
        if self._frames:
            sizes = np.abs(np.concatenate(self._blocks))
            peak = float(sizes.max())
            self.recent = peak if math.isfinite(peak) else float(sizes.max(initial=0, where=np.isfinite(sizes)))
            self.highest = max(self.highest, self.recent)
        self._blocks, self._frames = [], 0
