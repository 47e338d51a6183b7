"""What the signal path, the learner and a saved state each ask of a stage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streambss.numerics import Floats, Integers, Samples, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.compiled import Record, Records
lazy from streambss.stages.chain import Chain

CHUNK = 2048  # frames that pass the stages together: many for few calls, few for the cache
ROWS = VALUE, SPREAD, HEARD, UNDONE = range(4)
"""The rows of a channel in the signal path. The spread is a sample's standard deviation: infinite, with a sign, if
the truth lies beyond the value on that side, and NaN if nothing is known of it. The last two are the equaliser's
input and output."""
CHANGE = SPREAD  # once the rebuilder is done with that row: how far each sample has been moved
LARGEST = 1e30  # of a sample or a weight, which leaves room to square and sum

Saved = Mapping[str, Any]
"""One channel's numbers and arrays, by their names in a saved state."""


@dataclass(frozen=True, eq=False)
class Stage(ABC):
    """One step of an inverse, for the channels that are learned together. It never changes."""

    State: ClassVar[type[Record]]
    """What its kernel keeps for one channel."""
    play: ClassVar[Callable[..., None]]
    """Its kernel. It takes `(states, signals, frames)`, and changes `signals`, of (channels, rows, CHUNK), in place."""
    looks_ahead: ClassVar[bool] = False
    for_overload: ClassVar[bool] = False
    """Whether it serves to undo overload, and so leaves the other samples as they are."""
    undoes: ClassVar[str] = ""
    """The kind of damage, as the status names it. A stage that only serves another has none."""

    @classmethod
    @abstractmethod
    def identity(cls, channels: int) -> Self: ...

    @property
    @abstractmethod
    def is_identity(self) -> bool: ...

    @property
    def is_local(self) -> bool:
        """Whether it has parameters that belong to the segments that it was fitted to."""
        return False

    @abstractmethod
    def load(self, states: Records, chain: Chain, latency: int) -> int:
        """Hand it to its kernel, which may look `latency` frames ahead. Gives the frames until that is in effect."""

    @abstractmethod
    def saved(self, channel: int) -> Saved: ...

    @classmethod
    @abstractmethod
    def restored(cls, channels: Sequence[Saved]) -> Self:
        """Raises `ValueError` on values that no learner would have saved."""

    def resampled(self, ratio: float) -> Self:
        """The same in hertz and seconds, for a rate that is `ratio` times lower."""
        return self

    def extended(self) -> Self:
        """Ready for input beyond all that it was fitted to."""
        return self

    def towards(self, other: Self, share: float) -> Self:
        """`share` of the way to `other`."""
        return other

    def apply(self, x: Samples, batch: Batch) -> Samples:
        """What it makes of `x`, which earlier stages have made of `batch`."""
        return x

    def log_jacobian(self, x: Samples) -> Floats | float:
        """The log of the factor by which it stretches each frame of `x`."""
        return 0.0

    def term(self, x: Samples, batch: Batch, usable: Signal, stiffness: Stiffness) -> Term | None:
        """Its parameters, set free for a fit to the `usable` frames of `x`. `None` if it has none."""
        return None


class Stiffness(NamedTuple):
    """How much freedom a source model can afford a curve."""

    coefficients: int
    prior: float
    """In nats, for each squared change of the log slope."""
    tails: float
    """The share of that freedom which reaches where samples are rare."""
    untied: bool
    """Whether the model would reward a curve for steepening where many samples have one value."""


class Tangents(NamedTuple):
    """The derivative of one channel by each parameter that it depends on."""

    values: Signal
    """(frames, parameters)"""
    columns: Integers
    """Which parameters these are."""


class Term(ABC):
    """A stage as a function of its parameters. Costs are in nats, summed over frames that each have a weight."""

    point: Floats
    local = 0
    """How many of them, from the first, each belong to one segment. In pieces, they share one column."""
    reach: Floats | float = 1.0
    """The longest step in each that is worth trying."""

    def move(self, point: Floats) -> None:
        self.point = point

    @abstractmethod
    def forward(self, x: Samples, weights: Signal) -> tuple[Samples, float]:
        """The output at `point`, and the sum of the log Jacobian."""

    @abstractmethod
    def backward(self, score: Signal, pieces: int, further: bool) -> tuple[Signal, Floats]:
        """From the cost's gradient by the output to that by the input, if `further`, and by the parameters.

        The second is (pieces, columns), for equal pieces of the frames, and includes the log Jacobian's part.
        """

    @abstractmethod
    def stage(self) -> Stage: ...

    def prior(self) -> Floats | None:
        """The precision of a Gaussian prior on the parameters."""
        return None

    def tangents(self, before: Sequence[Tangents], first: int, hessians: Floats) -> Iterable[Tangents]:
        """Those of its outputs, from those of its inputs. Its own columns begin at `first`.

        It adds the curvature of its log Jacobian to `hessians`, of which there is one for each segment.
        """
        raise NotImplementedError

    def preconditioner(self, information: Floats, visible: Floats) -> tuple[Floats, Floats]:
        """For a white output: an inverse Hessian for each channel's own parameters, and the input's `information`.

        An error in a channel costs half its information times its mean square, but only the share `visible` counts.
        """
        raise NotImplementedError


def require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def numbers(saved: Saved, name: str, shortest: int = 0, longest: int = 0) -> Floats:
    """A saved array of such a length, or else one number, and of a size that a signal can have."""
    values = np.asarray(saved[name], float)
    require(values.ndim == bool(longest) and shortest <= values.size <= max(1, longest), f"{name} has the wrong length")
    require((np.abs(values) <= LARGEST).all(), f"{name} is not finite, or is absurdly large")
    return values


def interval(saved: Saved, name: str) -> tuple[float, float]:
    low, high = map(float, saved[name])
    require(low < high and low <= LARGEST and high >= -LARGEST, f"the {name} are out of order")
    return low, high
