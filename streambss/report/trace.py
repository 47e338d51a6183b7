"""What a report keeps of a signal of any length: its outline, and one excerpt."""

import numpy as np

from streambss.blocks import as_floats
from streambss.numerics import Floats, Samples
from streambss.stages.base import LARGEST

SHOWN = 4  # channels
EXCERPT_SECONDS = 4
EXCERPT_FRAMES = 1 << 14, 1 << 19  # the least and the most
SLICES = 512  # that a passage adds to the outline
COLUMNS = 2048  # of the outline; when they are full, neighbours merge
OPENING_WEIGHT = 0.7  # a stream's first passage is still being learned, so it is a poor example


class Trace:
    """Cuts a signal into passages, outlines each and keeps the loudest, or the one that its `leader` kept."""

    def __init__(self, rate: float, channels: int, leader: Trace | None = None) -> None:
        self.channels, self.shown, self._leader = channels, min(channels, SHOWN), leader
        self._slice = int(np.clip(EXCERPT_SECONDS * rate, *EXCERPT_FRAMES)) // SLICES
        self._passage = np.empty((self._slice * SLICES, self.shown))
        self._outline = np.full((2, COLUMNS, self.shown), np.nan)  # lows and highs
        self._slices_per_column = 1
        self._kept: Floats | None = None
        self._loudness = -1.0
        self.frames = self.excerpt_start = 0

    def add(self, block: Samples) -> None:
        samples = as_floats(block, self.channels).reshape(-1, self.channels)[:, : self.shown]
        while len(samples):
            filled = self.frames % len(self._passage)
            part, samples = np.split(samples, [len(self._passage) - filled])
            self._passage[filled : filled + len(part)] = part
            self.frames += len(part)
            if filled + len(part) == len(self._passage):
                self._close_passage()

    @property
    def excerpt(self) -> Floats:
        """(frames, channels), from `excerpt_start` on. It is empty if the leader's passage has not come yet."""
        start = self._leader.excerpt_start if self._leader else self.excerpt_start
        if self._kept is not None and start == self.excerpt_start:
            return self._kept
        unfinished = self._unfinished()
        return unfinished if start == self.frames - len(unfinished) else unfinished[:0]

    def outline(self) -> tuple[Floats, Floats, Floats]:
        """Each column's first frame, and its (columns, channels) lows and highs."""
        unfinished = self._unfinished()
        if len(unfinished) == self.frames <= COLUMNS:
            return np.arange(self.frames, dtype=float), unfinished, unfinished
        self._sketch(unfinished, self.frames - len(unfinished))
        starts = np.arange(0, self.frames, self._slice * self._slices_per_column, dtype=float)
        return starts, self._outline[0, : len(starts)], self._outline[1, : len(starts)]

    def _unfinished(self) -> Floats:
        return _finite(self._passage[: self.frames % len(self._passage)])

    def _close_passage(self) -> None:
        passage, start = _finite(self._passage), self.frames - len(self._passage)
        spans = self._sketch(passage, start)
        loudness = np.quantile(spans, [0.5, 0.7, 0.9]).sum() * (1 if start else OPENING_WEIGHT)  # deaf to clicks
        if start == self._leader.excerpt_start if self._leader else loudness > self._loudness:
            self._kept, self._loudness, self.excerpt_start = passage, loudness, start

    def _sketch(self, passage: Floats, start: int) -> Floats:
        """Draw `passage` into the outline, which it may already be in. Returns the span of each slice."""
        cuts = np.arange(0, len(passage), self._slice)
        lows, highs = np.minimum.reduceat(passage, cuts), np.maximum.reduceat(passage, cuts)
        outline, slices = self._outline, (start + cuts) // self._slice
        if len(slices) and slices[-1] >= COLUMNS * self._slices_per_column:
            merged = np.fmin(outline[0, ::2], outline[0, 1::2]), np.fmax(outline[1, ::2], outline[1, 1::2])
            outline[:, : COLUMNS // 2], outline[:, COLUMNS // 2 :] = merged, np.nan
            self._slices_per_column *= 2
        np.fmin.at(outline[0], slices // self._slices_per_column, lows)
        np.fmax.at(outline[1], slices // self._slices_per_column, highs)
        return np.asarray(highs - lows)


def _finite(samples: Floats) -> Floats:
    return np.where(np.abs(samples) < LARGEST, samples, 0.0)
