"""An inverse: stages in their order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from streambss.numerics import Floats, Samples
from streambss.numerics.batch import Batch
from streambss.settings import MAX_SPACING
from streambss.stages.base import Saved, Stage, numbers, require


@dataclass(frozen=True, eq=False)
class Chain:
    """It has every stage of its model, each once. Those that it does not need are at their identity."""

    stages: tuple[Stage, ...]
    rest: float = 0.0
    """The level at which the input rests, and the output too."""
    peak: float = 0.0
    """The largest swing of the output about `rest` to expect, for which the level makes room at once."""
    spacing: int = 0
    """If the output is symbols: the samples of each. A symbol is at every frame that this divides."""

    @classmethod
    def identity(cls, kinds: Sequence[type[Stage]], channels: int) -> Self:
        return cls(tuple(kind.identity(channels) for kind in kinds))

    @property
    def is_identity(self) -> bool:
        return all(stage.is_identity for stage in self.stages)

    @property
    def bends(self) -> bool:
        """Whether it undoes more than overload."""
        return not all(stage.is_identity or stage.for_overload for stage in self.stages)

    @property
    def local(self) -> tuple[Stage, ...]:
        return tuple(stage for stage in self.stages if stage.is_local)

    def equals(self, other: Self) -> bool:
        ours, theirs = self.saved(0), other.saved(0)
        return ours.keys() == theirs.keys() and all(np.array_equal(ours[name], theirs[name]) for name in ours)

    def find[S: Stage](self, kind: type[S]) -> S | None:
        for stage in self.stages:
            if isinstance(stage, kind):
                return stage
        return None

    def __getitem__[S: Stage](self, kind: type[S]) -> S:
        stage = self.find(kind)
        assert stage
        return stage

    def using(self, *stages: Stage) -> Self:
        """With `stages` in place of those of their kinds."""
        new = {type(stage): stage for stage in stages}
        return replace(self, stages=tuple(new.get(type(stage), stage) for stage in self.stages))

    def extended(self) -> Self:
        return self.using(*(stage.extended() for stage in self.stages))

    def towards(self, other: Self, share: float) -> Self:
        return other.using(*(old.towards(new, share) for old, new in zip(self.stages, other.stages, strict=True)))

    def apply(self, batch: Batch) -> Samples:
        x = batch.samples
        for stage in self.stages:
            x = stage.apply(x, batch)
        return x

    def log_jacobian(self, batch: Batch) -> Floats | float:
        """Of each frame."""
        x = batch.samples
        total: Floats | float = self.stages[0].log_jacobian(x)
        for before, stage in pairwise(self.stages):
            x = before.apply(x, batch)
            total = total + stage.log_jacobian(x)
        return total

    def saved(self, channel: int) -> Saved:
        parts = (part for stage in self.stages for part in stage.saved(channel).items())
        spacing = {"samples_per_symbol": self.spacing} if self.spacing else {}
        return {"rest": self.rest, "peak": self.peak, **spacing, **dict(parts)}

    @classmethod
    def restored(cls, kinds: Sequence[type[Stage]], channels: Sequence[Saved]) -> Self:
        rest, peak = (float(numbers(channels[0], name)) for name in ("rest", "peak"))
        require(peak >= 0, "the peak is negative")
        require((spacing := channels[0].get("samples_per_symbol", 0)) in range(MAX_SPACING + 1), "no such symbols")
        return cls(tuple(kind.restored(channels) for kind in kinds), rest, peak, int(spacing))
