"""Puts back the filter that the equaliser undid, so that the sound keeps its colour.

Only what the stages and the rebuilder have added passes that filter, and is then added to the input as it was heard.
So whatever rumble or hiss the equaliser raised never reaches the output. Since input and output meet
here, this is also where it is measured how far they differ.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from streambss.numerics import Floats
from streambss.numerics.compiled import Record, bare_kernel, inlined, resident
from streambss.numerics.likeness import as_sdr
from streambss.stages.base import CHANGE, HEARD, UNDONE, VALUE
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.equaliser import Equaliser, Section, redone
from streambss.stages.rails import Rails


class _Turn(Record):
    section: Section
    rest: float  # the level towards which no sample may move, or NaN
    due: int  # the frame from which it serves


class _State(Record):
    section: Section
    rest: float
    given: int  # turns so far
    taken: int
    delay: int
    count: int
    sums: Annotated[Floats, 6]  # of 1, x, y, x², y² and xy, for input x and output y


class Colour:
    def __init__(self, channels: int, delay: int, fade: int) -> None:
        """The rebuilder hands its result on `delay` frames late, so chains, a `fade` apart, wait their turn."""
        self._states, self._rings = np.zeros(channels, _State.dtype), resident((channels, 2, 1 << delay.bit_length()))
        self._states["delay"], self._states["rest"] = delay, np.nan
        self._turns = np.zeros((channels, delay // fade + 3), _Turn.dtype)

    def load(self, channel: int, chain: Chain, fade: int, anew: bool = False) -> None:
        """It serves from the start of the `fade` to `chain`. The one before serves to the end if none follows."""
        state, turns, equaliser = self._states[channel], self._turns[channel], chain[Equaliser]
        due = state["count"] + fade * equaliser.is_identity + state["delay"]
        if state["taken"] == state["given"] or due > turns["due"][(state["given"] - 1) % len(turns)]:
            state["given"] += 1  # or else it overtakes the last
        turn = turns[(state["given"] - 1) % len(turns) :][:1]
        # Smeared rails clip the signal again, further in. A sample that is rebuilt to less than it was is better kept.
        turn["rest"], turn["due"] = chain.rest if chain[Rails].share and chain[Curves].is_identity else np.nan, due
        equaliser.fill(turn["section"])
        state["sums"] *= not anew

    def distortion_db(self, channel: int) -> float | None:
        """The SDR of the input against the output, since it last began `anew`. `None` while they are the same."""
        n, x, y, xx, yy, xy = self._states["sums"][channel]
        share = (n * xy - x * y) ** 2 / ((n * xx - x * x) * (n * yy - y * y) + 1e-300)
        return float(as_sdr(share)) if 0 < share < 1 - 1e-12 else None

    def process(self, signals: Floats, frames: int) -> None:
        _run(self._states, self._turns, self._rings, signals, frames)  # type: ignore[arg-type]


@bare_kernel
def _run(
    states: Sequence[_State], turns: Sequence[Sequence[_Turn]], rings: Floats, signals: Floats, frames: int
) -> None:
    for channel in range(len(states)):
        state, ring, queue, done = states[channel], rings[channel], turns[channel], 0
        v, mask, x, change = state.section, ring.shape[1] - 1, signals[channel, VALUE], signals[channel, CHANGE]
        while done < frames:
            turn, count = queue[state.taken % len(queue)], state.count + done
            if turn.due <= count and state.taken < state.given:
                _take(state, turn)
                turn = queue[state.taken % len(queue)]
            # Up to the next turn, and with no wrap inside, so that the loops vectorise.
            now, then = count & mask, (count - state.delay) & mask
            size = min(frames - done, mask + 1 - max(now, then), mask + 1 - state.delay)
            size = min(size, max(1, turn.due - count)) if state.taken < state.given else size
            for row, source in enumerate((HEARD, UNDONE)):
                new, kept = signals[channel, source, done:], ring[row, now:]
                for i in range(size):
                    kept[i] = new[i]
            y, moved, heard, undone, rest = x[done:], change[done:], ring[0, then:], ring[1, then:], state.rest
            for i in range(size):
                y[i] = undone[i] if (y[i] - undone[i]) * (undone[i] - rest) < 0 else y[i]
            for i in range(size if v.first else 0):
                y[i] = heard[i] + redone(v, y[i] - undone[i])
            for i in range(0 if v.first else size):
                y[i] = y[i] + (heard[i] - undone[i]) if heard[i] != undone[i] else y[i]
            for i in range(size):
                moved[i] = y[i] - heard[i]
            done += size
        a = b = aa = bb = ab = 0.0
        for i in range(frames):
            old, out = x[i] - change[i], x[i]
            a, b, aa, bb, ab = a + old, b + out, aa + old * old, bb + out * out, ab + old * out
        for k, total in enumerate((float(frames), a, b, aa, bb, ab)):
            state.sums[k] += total
        state.count += frames


@inlined
def _take(state: _State, turn: _Turn) -> None:
    v, new = state.section, turn.section
    if v.until != new.until:
        v.inner = v.outer = 0.0
    v.until = v.leak = new.until
    v.first, v.second, v.gain = new.first, new.second, new.gain
    state.rest, state.taken = turn.rest, state.taken + 1
