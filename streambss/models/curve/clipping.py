"""What the rails mean for the curve: which samples to leave out, and whether the system has changed."""

import math

from streambss.numerics import Floats
from streambss.numerics.knee import Knee
from streambss.numerics.rails import Rails

SLACK = 0.01  # of the range: a rail that moves further belongs to another system


class Clipping:
    def __init__(self, rate: float, rails: tuple[float, float]) -> None:
        self.rails = rails
        self._finder, self._knee = Rails(rate), Knee(rate)
        self._found = (-math.inf, math.inf)

    @property
    def noise(self) -> float:
        return self._finder.noise

    @property
    def sharp(self) -> bool:
        """Whether the signal runs straight up to its rails, so that there is no curve to fit."""
        return self._knee.sharp

    def update(self, fresh: Floats, bent: bool) -> bool:
        """Take in the next stretch, and give whether a rail has moved or gone.

        A rail that is merely untouched stays while the curve is `bent`, as that curve's ends are hard to learn again.
        """
        self._finder.update(fresh)
        rails, moved = list(self._finder.bounds), False
        if any(map(math.isfinite, self.rails)):
            low, high = fresh.min(), fresh.max()
            for side, beyond in enumerate((self.rails[0] - low, high - self.rails[1])):
                known, slack = self.rails[side], SLACK * (high - low) + 6 * self.noise
                lapsed = math.isfinite(self._found[side]) and not bent
                if math.isfinite(known) and math.isfinite(rails[side]):
                    moved |= abs(rails[side] - known) > slack
                elif math.isfinite(known) and (beyond > slack or lapsed):
                    moved = True
                elif math.isfinite(known):
                    rails[side] = known
        self._found, self.rails = self._finder.bounds, (rails[0], rails[1])
        self._knee.update(fresh, self.rails, self.noise)
        return moved
