"""What a model asks of the signal path."""

from dataclasses import dataclass

from streambss.stages.base import Stage


@dataclass(frozen=True)
class Layout:
    stages: tuple[type[Stage], ...]
    group: int
    """The channels that one chain serves."""
    memory: int
    """The frames that the sliding window must hold."""
    fade: int
    """The frames over which a new chain is faded in."""
    partners: int = 1
    """The channels that share one gain."""
    ahead: int = 0
    """The frames by which the stages look ahead. The next two are the rebuilder's and the level's."""
    rebuild: int = 0
    level: int = 0

    @property
    def kinds(self) -> list[str]:
        """Of damage."""
        return [stage.undoes for stage in self.stages if stage.undoes]

    @property
    def latency(self) -> int:
        return self.ahead + self.rebuild + self.level
