"""A run's figures at one moment. `--stats` writes them, and the status line and the summary show them."""

import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from streambss.endpoints.base import Endpoint
from streambss.endpoints.losses import Losses
from streambss.status import Status

SCHEMA = 1  # raised when a field changes its meaning or goes; new fields leave it

Phase = Literal["ready", "learning", "rendering", "running", "finished", "interrupted", "failed"]


@dataclass(frozen=True)
class End:
    """The input or the output."""

    name: str
    frames: int
    format: str
    level_db: float | None
    """The peak of the last tenth of a second, in dB of full scale. `None` in silence, or with no meter."""
    peak_db: float | None
    device_ms: float | None
    """The latency that a sound card granted."""
    backlog_ms: float
    losses: Losses

    @classmethod
    def of(cls, endpoint: Endpoint, frames: int, encoding: str, levels: tuple[float, float]) -> End:
        level, peak = (decibels(value) for value in levels)
        losses = Losses(**asdict(endpoint.losses))
        device_ms = None if endpoint.latency is None else 1e3 * endpoint.latency
        return cls(endpoint.name, frames, encoding, level, peak, device_ms, 1e3 * endpoint.backlog, losses)


@dataclass(frozen=True)
class Stats:
    phase: Phase
    error: str | None
    model: str
    rate: float
    channels: int
    causal: bool
    bypass: bool
    frozen: bool
    progress: float | None
    """From 0 to 1, where the length is known."""
    elapsed_s: float
    latency_frames: int
    """The inverter's own. A file that is learned ahead has none."""
    latency_ms: float
    load: float | None
    """The time spent restoring, as a share of the signal's duration."""
    slowest_block_ms: float | None
    status: Status
    input: End
    output: End | None
    notes: tuple[str, ...]

    @property
    def ends(self) -> dict[str, End]:
        return {"input": self.input} | ({"output": self.output} if self.output else {})

    @property
    def seconds(self) -> float:
        """Of signal."""
        return self.input.frames / self.rate

    def counted(self) -> dict[str, int]:
        """Every counter that is not zero, by a name for people."""
        counts = {f"{side} {name}": n for side, end in self.ends.items() for name, n in asdict(end.losses).items()}
        for name, count in asdict(self.status.counters).items():
            counts["changes of the system" if name == "changes" else f"{name.replace('_', '-')} samples"] = count
        return {name.replace("_", " "): count for name, count in counts.items() if count}

    def as_json(self) -> str:
        fields = asdict(replace(self, status=replace(self.status, damage=())))
        del fields["status"]["damage"]  # too long to write each second
        fields["status"]["rebuilt_share"] = self.status.rebuilt_share
        return json.dumps(_plain({"schema": SCHEMA, **fields}), indent=2) + "\n"


def decibels(level: float) -> float | None:
    return 20 * math.log10(level) if level > 0 else None


def _plain(value: Any) -> Any:
    """JSON has no infinity, and no NumPy numbers."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
