"""Known sources and systems, for trying streambss where the right answer is at hand."""

import io
from collections.abc import Callable

import numpy as np
import soundfile
from numpy.typing import ArrayLike
from scipy import optimize, signal

from streambss.errors import SettingError
from streambss.numerics import Floats
from streambss.score import sdr

Shape = Callable[[Floats], Floats]

PAPER_FILTER = (1.0, 0.5, -0.2)
PAPER_MIXTURE = ((1.0, 0.4), (0.7, 1.0))


def source(kind: str, shape: int | tuple[int, int], seed: int = 0) -> Floats:
    """Independent samples of zero mean and unit variance; `shape` is `frames` or `(frames, channels)`."""
    rng = np.random.default_rng(seed)
    draws: dict[str, Callable[[], Floats]] = {
        "uniform": lambda: rng.random(shape),
        "gaussian": lambda: rng.standard_normal(shape),
        "laplace": lambda: rng.laplace(size=shape),
        "two-laplace": lambda: rng.laplace(size=shape) + rng.choice([-2.0, 2.0], shape),
        "exponential": lambda: rng.exponential(size=shape),
        "pam4": lambda: rng.integers(4, size=shape).astype(float),
    }
    if kind not in draws:
        raise SettingError(f"a source is one of {', '.join(draws)}, not {kind!r}")
    samples = draws[kind]()
    return np.asarray((samples - samples.mean(0)) / samples.std(0))


def wiener(s: Floats, taps: ArrayLike = PAPER_FILTER, curve: Shape = lambda v: np.tanh(3 * v)) -> Floats:
    """`curve(taps * s)`. The defaults are the system of the SFD paper."""
    return curve(np.asarray(signal.lfilter(np.asarray(taps, float), [1.0], s, axis=0)))


def mixture(s: Floats, matrix: ArrayLike = PAPER_MIXTURE, curve: Shape = lambda v: 0.1 * v + np.tanh(10 * v)) -> Floats:
    """`curve(matrix @ s)` in each frame. The defaults are the mixture of the Gaussianization paper."""
    return curve(s @ np.asarray(matrix, float).T)


def saturate(s: Floats, sdr_db: float = 10, curve: Shape = np.tanh, bits: int | None = 16) -> Floats:
    """`s` driven into `curve` just hard enough to leave `sdr_db`, recorded with `bits` at 1 dB under full scale."""
    unit = s / np.abs(s).max()

    def margin(drive_db: float) -> float:
        return sdr(unit, curve(10 ** (drive_db / 20) * unit)) - sdr_db

    enough = next((drive for drive in range(-36, 120, 4) if margin(drive) < 0), None)
    if enough is None or margin(enough - 4) < 0:
        raise SettingError(f"no drive into this curve leaves an SDR of {sdr_db} dB")
    bent = curve(10 ** (optimize.brentq(margin, enough - 4, enough) / 20) * unit)
    return quantise(0.89 * bent / np.abs(bent).max(), bits)


def clip(s: Floats, sdr_db: float = 10, bits: int | None = 16) -> Floats:
    """`s` hard-clipped to `sdr_db`."""
    return saturate(s, sdr_db, lambda v: np.clip(v, -1, 1), bits)


def mp3(x: Floats, rate: int) -> Floats:
    """`x` after an MP3 of a middling bit rate."""
    coded = io.BytesIO()
    soundfile.write(coded, x, rate, format="MP3", compression_level=0.6, bitrate_mode="CONSTANT")
    decoded: Floats = soundfile.read(io.BytesIO(coded.getvalue()))[0]
    return decoded


def quantise(x: Floats, bits: int | None) -> Floats:
    return x if bits is None else np.ldexp(np.rint(np.ldexp(x, bits - 1)), 1 - bits)
