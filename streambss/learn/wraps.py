"""Finding overload that wrapped round: unwrapped, the signal is as smooth at each jump as beside it."""

import numpy as np

from streambss.numerics import Floats
from streambss.stages.wraps import Lattice, unwrap

SMOOTH = 3  # times the larger of the steps beside it, which the step at a mended jump may be
STEEPEST = 0.5  # a signal that takes such steps anyway is too rough to tell
CALMER = 0.6  # of the power of all steps, which unwrapping may leave: saturated sound has many steep ones besides
RETURNS = 2  # mended jumps that it takes each way, since a sawtooth jumps only one way
MOST = 0.7  # of all jumps, the share that must be mended
MEMORY = 200  # jumps


class WrapFinder:
    def __init__(self, found: bool) -> None:
        self.found, self._lattice = found, np.zeros(1, Lattice.dtype)
        self._lattice["on"], self._jumps = 1, np.tile([-1.0, 1.0], RETURNS * found)  # the way of each; 0 if not mended

    def listen(self, samples: Floats) -> None:
        """Take in the newest frames."""
        if np.abs(np.diff(samples)).max(initial=0) <= 1 or np.abs(samples).max() > 1:
            self._lattice["errors"] = 0
            return
        unwrap(self._lattice, 0, y := samples.copy())  # type: ignore[arg-type]
        turns, steps = np.diff(np.rint(y - samples)), np.abs(np.diff(y))
        at = 1 + np.flatnonzero(turns[1:-1])
        beside = np.maximum(steps[at - 1], steps[at + 1])
        mended = (steps[at] <= SMOOTH * beside) & (np.maximum(steps[at], beside) < STEEPEST)
        mended &= np.sum(steps**2) < CALMER * np.sum(np.diff(samples) ** 2)
        self._jumps = jumps = np.append(self._jumps, np.sign(turns[at]) * mended)[-MEMORY:]
        both_ways = min(np.sum(jumps > 0), np.sum(jumps < 0)) >= RETURNS
        self.found = bool(both_ways and np.mean(jumps != 0) >= MOST / (1 + self.found))
