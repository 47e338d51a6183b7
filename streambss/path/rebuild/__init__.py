"""The stage that rebuilds clipped samples, and those that a flat part of the curve has left in doubt."""

from streambss.path.rebuild import passages, stream
from streambss.path.rebuild.ring import Rebuilder, paced


def lookahead(rate: float, allowed: int | None, channels: int = 1) -> int:
    """The frames of latency to spend of those `allowed`; `None` is for a file. 0 means too few."""
    if allowed is None:
        return passages.lookahead(rate, channels)
    least, most = (round(seconds * paced(rate)) for seconds in stream.LOOKAHEAD)
    return min(allowed, most) if allowed >= least else 0


def rebuilders(rate: float, ahead: int, channels: int) -> list[Rebuilder]:
    """One for each channel, to be fed in step, a chunk at a time. `ahead` is what `lookahead` gave; 0 gives none."""
    if ahead == passages.lookahead(rate, channels):
        return [*passages.FileRebuilder.partnered(rate, channels)]
    return [stream.StreamRebuilder(rate, ahead) for _ in range(channels) if ahead]
