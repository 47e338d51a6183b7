"""What the learner asks of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from streambss.inverse import Inverse
from streambss.numerics.window import Window
from streambss.path.layout import Layout
from streambss.settings import Settings
from streambss.status import State


@dataclass(frozen=True)
class Finding:
    """What a model believes of one channel."""

    inverse: Inverse = field(default_factory=Inverse)
    """The same object as before when nothing changed, which spares the signal path a fade."""
    state: State = "learning"
    reason: str = "too little signal so far"
    distortion_db: float | None = None
    since: int = 0
    """The first frame that the inverse suits. Offline, it replaces earlier inverses from there on."""
    changes: int = 0
    """How often the system has changed."""


class Model(ABC):
    """Learns the inverse of one channel, or of all together. It is deterministic and can be pickled."""

    joint: ClassVar[bool] = False
    """Whether one instance learns all channels."""
    linked: ClassVar[bool] = False
    """Whether the two channels of a stereo pair share one gain."""

    due: int
    """The frame count at which `learn` next wants to run."""

    @abstractmethod
    def __init__(self, settings: Settings, start: tuple[Inverse, ...]) -> None:
        """Begin from `start`, one inverse a channel: the identity, or a saved state to hold until it is bettered."""

    @classmethod
    @abstractmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        """Spend the latency that `settings` allow, or any if `offline`. Raise `SettingError` on unfit settings."""

    @classmethod
    @abstractmethod
    def warm_up(cls, settings: Settings) -> None:
        """Compile every kernel that `learn` may call, by running each on a few samples."""

    @abstractmethod
    def learn(self, window: Window, final: bool) -> tuple[Finding, ...]:
        """Take in the newest frames, move `due` past `window.count`, and give one finding a channel.

        `window.count` is past `due` when a background learner is late. It may be anything, 0 included, when
        `final` says that a recording ends here and deserves the best fit.
        """
