"""Pure numerics: arrays in, arrays out. Nothing here knows of streams, settings or I/O."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Index = NDArray[np.uint32]
"""Unsigned, so that a kernel need not allow for counting from the end."""
Signal = NDArray[np.float32]
"""(channels, frames) after a curve. Single precision halves the cost of a fit's inner loops."""
Samples = NDArray[Any]
"""Signal as users hold it: float32, float64 or integer PCM."""
Numbers = NDArray[Any]
"""Real or complex."""

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""`map`, or a thread pool's."""
