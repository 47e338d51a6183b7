"""Pure numerics: arrays in, arrays out. Nothing here knows of streams, settings or I/O."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Samples = NDArray[Any]
"""Signal as users hold it: float32, float64 or integer PCM."""
