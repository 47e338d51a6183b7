"""What can go missing at an input or an output."""

from dataclasses import dataclass


@dataclass
class Losses:
    """Everything that went missing at one end."""

    dropped_frames: int = 0
    """Discarded, because they had waited longer than the backlog allows or nobody took them."""
    late_frames: int = 0
    """Played as silence, because the samples were not there in time or the card was being reopened."""
    missing_frames: int = 0
    """Announced by a file's header or a sender's offsets and never seen, or missed while a card was reopened."""
    xruns: int = 0
    """Blocks in which the sound card reported an overflow or an underflow."""
    torn: int = 0
    """Messages that could not be read, or ends of a file or pipe that held a part of a frame."""
    oversize: int = 0
    """Messages refused for their size."""
    disconnects: int = 0
    """Times that a socket's peer went away, or that a card was reopened."""
