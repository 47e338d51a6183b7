"""Curves followed by a linear stage, fitted so that the output samples are independent.

Signals are (channels, frames). Those that a fit works on are float32, which halves the cost of its inner loops.
"""

import numpy as np
from numpy.typing import NDArray

Signal = NDArray[np.float32]
