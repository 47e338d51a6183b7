"""A windowed Fourier transform that a compiled kernel can call, which numpy's and scipy's cannot be.

rocket-fft's can, but a windowed transform and its inverse take it 3 to 4.5 times as long (version 0.4, float32: 1.4
against 0.45 µs for 512 samples, 6.8 against 1.5 for 2,048), and the rebuilder does little else.

This one serves filters that treat every bin alike, and is as quick as it is by what it leaves out. The bins stay in
scrambled order, so that every stage is the same flat loop (Pease's form). And they lie half a bin off the usual
grid, where `2 * bins` real samples fold into `bins` complex ones with nothing to untangle afterwards.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats
from streambss.numerics.compiled import aligned, bare_kernel

Singles = NDArray[np.float32]

RUN = 512  # butterflies whose operands stay in the first-level cache


class Transform(NamedTuple):
    """Complex numbers are stored as a row of real parts and a row of imaginary ones."""

    window: Singles
    """Padded with zeros to twice the number of bins."""
    fold: Singles
    """(2, bins): the turn by half a bin."""
    twiddles: Singles
    """(stages, 2, bins / 2)."""
    work: Singles
    """(2, 2, bins): the stages pass the data back and forth between the two."""


def plan(window: Floats) -> Transform:
    stages = (len(window) - 1).bit_length() - 1
    bins = 1 << stages
    pairs = np.arange(bins // 2)
    turns = np.array([-2 * np.pi * (pairs >> stage << stage) / bins for stage in range(stages)])
    fold = np.pi * np.arange(bins) / (2 * bins)
    padded, folding, twiddles = aligned((2 * bins,)), aligned((2, bins)), aligned((stages, 2, bins // 2))
    padded[: len(window)], folding[:] = window, (np.cos(fold), np.sin(fold))
    twiddles[:, 0], twiddles[:, 1] = np.cos(turns), np.sin(turns)
    return Transform(padded, folding, twiddles, aligned((2, 2, bins)))


def frequencies(bins: int) -> Floats:
    """Of the bins as they are stored, in cycles a sample."""
    order = np.arange(bins).reshape((2,) * (bins.bit_length() - 1)).T.ravel()  # with the bits reversed
    turns = (order - 0.25) / bins
    return np.abs(turns - np.rint(turns))


@bare_kernel
def analyse(transform: Transform, signal: Singles) -> None:
    """Put the spectrum of the start of `signal` in `transform.work[0]`."""
    window, fold, twiddles, work = transform
    bins, stages = fold.shape[1], len(twiddles)
    late, late_window, cos, sin = signal[bins:], window[bins:], fold[0], fold[1]
    re, im = work[stages & 1, 0], work[stages & 1, 1]
    for n in range(bins):
        a, b = signal[n] * window[n], late[n] * late_window[n]
        re[n], im[n] = a * cos[n] - b * sin[n], a * sin[n] + b * cos[n]
    for stage in range(stages, 0, -1):
        _split(work[stage & 1], work[~stage & 1], twiddles[stages - stage])


@bare_kernel
def synthesise(transform: Transform, signal: Singles) -> None:
    """Turn `transform.work[0]` back into samples, `bins` times too large; window them and add them to `signal`."""
    window, fold, twiddles, work = transform
    bins, stages = fold.shape[1], len(twiddles)
    for stage in range(1, stages + 1):
        _merge(work[~stage & 1], work[stage & 1], twiddles[stages - stage])
    late, late_window, cos, sin = signal[bins:], window[bins:], fold[0], fold[1]
    re, im = work[stages & 1, 0], work[stages & 1, 1]
    for n in range(bins):
        signal[n] += (re[n] * cos[n] + im[n] * sin[n]) * window[n]
    for n in range(bins):
        late[n] += (im[n] * cos[n] - re[n] * sin[n]) * late_window[n]


@bare_kernel
def _split(source: Singles, target: Singles, twiddle: Singles) -> None:
    half = twiddle.shape[1]
    for at in range(0, half, RUN):
        ar, ai, br, bi = source[0, at:], source[1, at:], source[0, half + at :], source[1, half + at :]
        cos, sin, re, im = twiddle[0, at:], twiddle[1, at:], target[0, 2 * at :], target[1, 2 * at :]
        for n in range(
            min(half, RUN)
        ):  # joined into one, the two loops are not vectorised, and take five times as long
            re[2 * n], re[2 * n + 1] = ar[n] + br[n], (ar[n] - br[n]) * cos[n] - (ai[n] - bi[n]) * sin[n]
        for n in range(min(half, RUN)):
            im[2 * n], im[2 * n + 1] = ai[n] + bi[n], (ar[n] - br[n]) * sin[n] + (ai[n] - bi[n]) * cos[n]


@bare_kernel
def _merge(source: Singles, target: Singles, twiddle: Singles) -> None:
    half = twiddle.shape[1]
    ar, ai, br, bi = target[0], target[1], target[0, half:], target[1, half:]
    cos, sin, re, im = twiddle[0], twiddle[1], source[0], source[1]
    for n in range(half):
        even_re, even_im = re[2 * n], im[2 * n]
        odd_re = re[2 * n + 1] * cos[n] + im[2 * n + 1] * sin[n]
        odd_im = im[2 * n + 1] * cos[n] - re[2 * n + 1] * sin[n]
        ar[n], br[n], ai[n], bi[n] = even_re + odd_re, even_re - odd_re, even_im + odd_im, even_im - odd_im
