"""Known sources and systems, for trying streambss where the right answer is at hand."""

import io
from collections.abc import Callable

import numpy as np
import soundfile
from numpy.typing import ArrayLike
from scipy import optimize, signal

from streambss.errors import SettingError
from streambss.models.alphabets import COMPLEX, REAL
from streambss.numerics import Floats, Numbers
from streambss.numerics.envelope import joined, power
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


def symbols(alphabet: str, count: int, seed: int = 0) -> Numbers:
    """Of unit power, from an alphabet such as "4-PAM", "QPSK" or "16-QAM"."""
    known = {each.name: each.points for each in (*REAL, *COMPLEX)}
    if alphabet not in known:
        raise SettingError(f"an alphabet is one of {', '.join(known)}, not {alphabet!r}")
    return np.random.default_rng(seed).choice(known[alphabet], count)


def ofdm(frames: int, seed: int = 0) -> Numbers:
    """Complex and of unit power: one long symbol, whose carriers fill a quarter of the band."""
    carriers = symbols("64-QAM", frames, seed) * (np.abs(np.fft.fftfreq(frames)) < 1 / 8)
    return np.asarray(np.fft.ifft(2 * carriers, norm="ortho"))


def link(s: Numbers, channel: ArrayLike, samples_per_symbol: int = 1, roll_off: float = 0.3) -> Numbers:
    """Symbols after echoes that are a symbol apart, in pulses of a root raised cosine if there is room for those."""
    x = np.convolve(s, np.asarray(channel))[: len(s)]
    if samples_per_symbol > 1:
        edges = np.abs(np.fft.fftfreq(len(x) * samples_per_symbol, 1 / samples_per_symbol)) - (1 - roll_off) / 2
        x = np.fft.ifft(
            np.tile(np.fft.fft(x), samples_per_symbol) * np.cos(np.pi / 2 * np.clip(edges / roll_off, 0, 1))
        )
    return np.asarray((x if np.iscomplexobj(s) else x.real) / x.std())


def amplify(x: Numbers, back_off_db: float) -> Numbers:
    """Through an amplifier that saturates so far above the RMS of `x`, and turns I/Q by up to half a radian."""
    drive = power(x) / (power(x).mean() * 10 ** (back_off_db / 10))
    turn = np.exp(0.5j * drive / (1 + drive)) if np.iscomplexobj(x) else 1
    return np.asarray(x * turn / (1 + drive**1.5) ** (1 / 3))


def noisy(x: Numbers, snr_db: float, seed: int = 1) -> Numbers:
    noise = np.random.default_rng(seed).standard_normal((2, *x.shape))
    return np.asarray(x + x.std() * 10 ** (-snr_db / 20) * (joined(noise) / 2**0.5 if np.iscomplexobj(x) else noise[0]))
