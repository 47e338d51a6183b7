"""What a user can say about the two ends of a run."""

from dataclasses import dataclass

from streambss.errors import SettingError
from streambss.settings import MAX_CHANNELS, MAX_RATE, MIN_RATE, within

FORMATS = ("s16", "s24", "s32", "f32", "f64")
BARE_FORMATS = (*FORMATS, "s8", "u8", "cf32", "cf64", "cs16", "cs8", "cu8")
"""The others are not for sound files."""
SEPARATORS = {",": ",", ";": ";", "|": "|", "tab": "\t", "space": " "}
MAX_BLOCK = 1 << 16
MAX_BACKLOG_MS = 60_000
BACKLOG_MS = 250.0  # more than one of GNU Radio's messages, which last 170 ms at 48 kHz


@dataclass(frozen=True, kw_only=True)
class Setup:
    """`None` leaves the choice to the input, or to the endpoint."""

    rate: float | None = None
    channels: int | None = None
    format: str | None = None
    """How bare samples are encoded, in and out."""
    out_format: str | None = None
    """How the output is encoded."""
    columns: str | None = None
    """Those of a table that are restored: names, numbers from 1 and ranges, with commas between."""
    separator: str | None = None
    """What stands between a table's cells."""
    block: int | None = None
    """The frames in a sound card's block, or in a message cut from another kind of input."""
    backlog_ms: float | None = None
    """How much may wait at a sound card, SUB or PUB before the oldest is dropped."""
    force: bool = False
    """Replace files that exist."""

    def __post_init__(self) -> None:
        for name, low, high in (
            ("rate", MIN_RATE, MAX_RATE),
            ("channels", 1, MAX_CHANNELS),
            ("block", 1, MAX_BLOCK),
            ("backlog_ms", 1, MAX_BACKLOG_MS),
        ):
            if getattr(self, name) is not None:
                within(name, getattr(self, name), low, high)
        for chosen in (self.format, self.out_format):
            if chosen not in (None, *BARE_FORMATS):
                raise SettingError(f"a format is one of {', '.join(BARE_FORMATS)}, not {chosen!r}")
        if self.separator not in (None, *SEPARATORS):
            raise SettingError(f"a separator is one of {' '.join(SEPARATORS)}, not {self.separator!r}")

    @property
    def backlog(self) -> float:
        """In seconds."""
        return (self.backlog_ms or BACKLOG_MS) / 1000
