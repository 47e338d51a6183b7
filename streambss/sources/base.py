"""What the learner asks of a source model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats, Signal
from streambss.numerics.batch import Batch
from streambss.stages.base import Stiffness


class Likelihood(ABC):
    """A source model with its own parameters, such as a density or each segment's filter, set for one batch."""

    usable: Signal
    """1 for each frame that the cost counts, and 0 for the others."""

    @abstractmethod
    def __call__(self, y: Signal) -> tuple[Floats, Signal]:
        """The cost of `y` in nats, for each segment or for all in one, and its gradient by `y`: the score."""

    def adapt(self, y: Signal, visible: float, before: Likelihood | None) -> bool:
        """Get ready for a round of steps from `y`, after one with `before`. False if it wants another round anyway."""
        return True

    def information(self) -> Floats:
        """For a white source: the mean square of each output's last score."""
        raise NotImplementedError

    def curvature(self, channel: int, tangents: Signal) -> Floats:
        """For any other: each segment's Gauss-Newton Hessian, by the parameters that move `channel` by `tangents`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Source(ABC):
    """Counts are of frames as the model reads them, one in every `stride`."""

    capacity: int
    """The most frames that one fit looks at."""
    first: int
    """The frames of the first fit, and of each probe for a change."""
    longest_hop: int
    """The frames of the stream between two runs of the learner."""
    stride: int = 1

    length: ClassVar[int]
    """The frames of a segment."""
    white: ClassVar[bool]
    """Whether its samples are independent. Then the newest segments serve as well as any, and the model is exact."""
    firm: ClassVar[int]
    """The frames after which finding nothing means that there is nothing."""
    standard_errors: ClassVar[float]
    """By which held-out evidence must pass its floor."""
    growth: ClassVar[float]
    """The share by which the signal grows from one fit to the next."""
    tolerance: ClassVar[float]
    """In nats a frame: a step that promises less is lost in the model's own bias."""
    steps: ClassVar[int]
    """Of the solver, after which its estimate of the curvature is out of date."""

    @property
    def span(self) -> int:
        """The frames of the stream in a segment."""
        return self.length * self.stride

    @property
    def shortest_hop(self) -> int:
        return 8 * self.span

    @property
    def memory(self) -> int:
        """The frames of the stream to hold, so that the onset of a change is still there when a probe shows it."""
        return max(self.white * self.capacity, self.longest_hop + self.first * self.stride) + 2 * self.span

    def given(self, y: Signal) -> Source:
        """The model for segments that a fit has not seen. It has learned all that it may from the fit's output."""
        return self

    @abstractmethod
    def stiffness(self, frames: int, visible: float) -> Stiffness:
        """For a curve fitted to so many frames, of whose errors the share `visible` shows."""

    @abstractmethod
    def likelihood(self, batch: Batch, spared: NDArray[np.bool_]) -> Likelihood:
        """For outputs made of `batch`, of which only the frames `spared` are known."""
