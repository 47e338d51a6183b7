"""What an inverter has found and counted so far."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from typing import Literal, NamedTuple, Self, get_args

State = Literal["learning", "settled", "unidentifiable", "clean"]
STATES: tuple[State, ...] = get_args(State)


def least_finished(states: Iterable[State]) -> State:
    """The state that speaks for several channels: one that is clean says nothing of one that is not."""
    return min(states, key=STATES.index)


class Damage(NamedTuple):
    """A region in which samples were changed, in any channel. Its ends are in seconds of the input."""

    start: float
    end: float
    kind: str
    """What was undone: "clipping", "wrap-around", "curve", "filter" or "mixture"."""


@dataclass(frozen=True)
class Counters:
    """Samples that needed care, since the stream began."""

    non_finite: int = 0
    """NaN or infinite, and replaced by the sample before."""
    huge: int = 0
    """Far beyond anything seen before, and replaced likewise."""
    denormal: int = 0
    """Too small to compute with at full speed, and taken as zero."""
    silent: int = 0
    """Part of a long run of one value, from which nothing is learned."""
    rebuilt: int = 0
    """Clipped, and rebuilt from their neighbours."""
    changes: int = 0
    """Not samples but times that the system changed, a jump in gain included."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class ChannelStatus:
    state: State
    reason: str
    """One sentence, for people."""
    distortion_db: float | None
    """The estimated SDR of the input: lower is more distorted. `None` while no distortion is being undone."""
    gain: float
    """The factor that keeps the output under the ceiling."""
    lowest_gain: float
    """The lowest that it has been."""
    counters: Counters


@dataclass(frozen=True)
class Status(ChannelStatus):
    """The whole stream: the least finished state, the worst distortion, the lowest gain and the summed counters."""

    frames: int
    channels: tuple[ChannelStatus, ...]
    damage: tuple[Damage, ...] = field(default=(), repr=False)
    """In order of time. When there are too many regions, the closest become one."""

    @classmethod
    def of(cls, channels: tuple[ChannelStatus, ...], frames: int, damage: tuple[Damage, ...]) -> Self:
        state = least_finished(channel.state for channel in channels)
        return cls(
            state=state,
            reason=next(channel.reason for channel in channels if channel.state == state),
            distortion_db=min((c.distortion_db for c in channels if c.distortion_db is not None), default=None),
            gain=min(channel.gain for channel in channels),
            lowest_gain=min(channel.lowest_gain for channel in channels),
            counters=sum((channel.counters for channel in channels), Counters()),
            frames=frames,
            channels=channels,
            damage=damage,
        )

    @property
    def rebuilt_share(self) -> float:
        """The share of all samples that was rebuilt, from 0 to 1."""
        return self.counters.rebuilt / max(1, self.frames * len(self.channels))
