"""What a model asks of the signal path."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """The stages of the signal path that a model uses, as the frames by which each looks ahead."""

    memory: int
    """The frames that the sliding window must hold."""
    fade: int
    """The frames over which a new inverse is faded in."""
    filter: int = 0
    rebuild: int = 0
    level: int = 0

    @property
    def latency(self) -> int:
        return self.filter + self.rebuild + self.level
