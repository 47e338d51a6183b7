"""How alike two signals are, whatever their gains and offsets."""

import numpy as np
from numpy.typing import ArrayLike

from streambss.numerics import Floats, Samples


def likeness(a: Samples, b: Samples) -> Floats:
    """The squared correlation of each channel of `a` with each of `b`; 0 for a constant one."""
    a, b = (x - x.mean(1, dtype=float, keepdims=True) for x in (a, b))
    shared = np.einsum("in,jn->ij", a, b)  # not by BLAS, whose threads would wake for so long a product, and then spin
    return np.asarray(shared**2 / (np.outer(np.square(a).sum(1), np.square(b).sum(1)) + 1e-300))


def as_sdr(likeness: ArrayLike) -> Floats:
    """In dB, from -60 to 120."""
    share = np.clip(likeness, 1e-6, 1 - 1e-12)
    return np.asarray(10 * np.log10(share / (1 - share)))
