"""Which loudspeaker a channel feeds. Inside streambss they are in WAV's order, and a mask says which there are."""

from collections.abc import Sequence

# FFmpeg's names, in the order of the mask's bits.
NAMES = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR".split()  # noqa: SIM905


def sort(names: Sequence[str]) -> tuple[int, list[int]]:
    """The mask of these loudspeakers, and the indices that bring them into its order. Unknown ones stay as they are."""
    order = list(range(len(names)))
    if len(set(names).intersection(NAMES)) < len(names):
        return 0, order
    return sum(1 << NAMES.index(name) for name in names), sorted(order, key=lambda at: NAMES.index(names[at]))
