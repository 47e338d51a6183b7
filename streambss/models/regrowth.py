"""The inverse of an amplifier, from the spectral regrowth that it causes: distortion fills the band beside a signal.

    J = mean over the bins of log (the output's power in that bin) − mean log |Jacobian|

The output is linear in the spline's coefficients. So each bin's power is a quadratic form in them, and once those are
summed the solver never looks at a sample again.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.interpolate import BSpline

from streambss.learn.criterion import Preconditioner
from streambss.learn.solver import descend
from streambss.numerics import Floats, Numbers
from streambss.numerics.envelope import Envelope, parted, power

BINS, HOP, KAISER = 256, 96, 12.0  # the window's side lobes are 90 dB down, and so hide no regrowth
KNOTS, COEFFICIENTS = 129, 14
REACH = 3.3  # of the Rayleigh envelope that the knots are spread over, in its RMS: one sample in 50,000 is higher
RARE = 30  # the highest samples, whose knots are spread evenly: two that lay close by chance would stall the solver
SMALL = 0.02  # of the mean power: a small signal, but one that enough samples speak for
PRIOR = 1e-6  # nats a frame for each squared change of slope, which keeps the rarely seen end from soaring
OFFSET = 0.05  # of the RMS: a smaller mean may be chance, and is no better start than 0
CENTRED = 8192  # frames that the offset is fitted to
BIAS = 0.03  # nats that an offset seems to gain where there is none, if the amplifier has memory
ROUNDS, STEPS, TOLERANCE = 6, 30, 1e-5

WINDOW = np.kaiser(BINS, KAISER).astype(np.float32)
RADII = np.linspace(0, REACH, KNOTS)
_EDGES = np.r_[[0] * 3, np.linspace(0, REACH, COEFFICIENTS - 1), [REACH] * 3]
# The first two splines are one, since a gain is flat for small signals, of which QAM has too few to show that.
_BASIS = np.add.reduceat(BSpline.design_matrix(RADII, _EDGES, 3).toarray(), np.r_[0, 2 : COEFFICIENTS + 1], 1)
_BENDS = np.diff(np.eye(COEFFICIENTS), 2, 0)


def emptiness(y: Numbers) -> float:
    """How far the spectrum of `y` is from flat, in nats: the log of its mean less the mean of its log."""
    spectrum = power(_spectra(y.astype(np.complex64))).mean(0) + 1e-30
    return float(np.log(spectrum.mean()) - np.log(spectrum).mean())


def emptying(envelope: Envelope, x: Numbers) -> float:
    """What the gain adds to that. Taking an offset away does not count, since it shows no amplifier."""
    return emptiness(envelope(x)) - emptiness(x - envelope.centre)


def fitted(x: Numbers) -> Envelope:
    """The gain, and the receiver's offset about which it acts, in turn. The mean may be that, or else a carrier."""
    envelope, newest = _about(0, x), x[-CENTRED:]
    if abs(mean := complex(x.mean())) > OFFSET * x.std():
        envelope = max(envelope, _about(mean, x), key=lambda each: emptiness(each(newest)))
    for _ in range(ROUNDS):
        moved = replace(envelope, centre=envelope.centre + _centre_step(envelope, newest))
        if emptiness(moved(newest)) < emptiness(envelope(newest)) + BIAS:
            break
        envelope = _about(moved.centre, x)
    return envelope


def _centre_step(envelope: Envelope, x: Numbers) -> complex:
    """By Gauss and Newton, with finite differences."""
    size = 0.01 * float(x.std())
    here, *moved = (_spectra(envelope(x - step)) for step in (0, size, 1j * size))
    weights = (power(here).mean(0) + 1e-30) ** -0.5
    columns = np.stack([parted((here - each) * weights).ravel() for each in moved], 1)
    return size * complex(*np.linalg.lstsq(columns, parted(here * weights).ravel())[0])


def _about(centre: complex, x: Numbers) -> Envelope:
    """From the identity, or from the map that makes the envelope Rayleigh, as a Gaussian's is, if that is better.

    Its small-signal gain is 1.
    """
    scale = float(power(x - centre).mean())
    criterion = _Criterion(((x - centre) / np.sqrt(scale)).astype(np.complex64))
    rayleigh = np.linalg.lstsq(_BASIS[1:], RADII[1:] / np.sqrt(criterion.knots[1:]))[0]
    point = min((np.r_[start, 0 * start] for start in (np.ones(COEFFICIENTS), rayleigh)), key=lambda p: criterion(p)[0])
    for _ in range(ROUNDS):
        first, gradient = criterion(point)
        point, value = descend(criterion, point, first, gradient, criterion.steps(), 1.0, TOLERANCE, STEPS)
        if first - value < 10 * TOLERANCE:
            break
    gains = _BASIS @ _complex(point)
    return Envelope(scale * criterion.knots, gains / np.interp(SMALL, criterion.knots, gains), centre)


class _Criterion:
    """J and its gradient, by the real and then the imaginary parts of the coefficients."""

    def __init__(self, x: Numbers) -> None:
        powers, below = power(x), 1 - np.exp(-(RADII**2))
        # Knots at the quantiles crowd where an amplifier saturates. Ties are pushed apart.
        self.knots, rare = np.quantile(np.sort(powers), below), np.searchsorted(below, 1 - RARE / len(x))
        self.knots[rare:] = np.linspace(self.knots[rare], self.knots[-1], KNOTS - rare)
        self.knots += 1e-9 * np.arange(KNOTS)
        places = np.interp(powers, self.knots, np.arange(KNOTS))
        cells = np.minimum(places.astype(int), KNOTS - 2)
        shares, basis = (places - cells).astype(np.float32), _BASIS.T.astype(np.float32)
        spectra = (
            _spectra(x * (basis[:, cells] + shares * np.diff(basis)[:, cells]))
            .transpose(2, 0, 1)
            .astype(complex, order="C")
        )
        self._grams = spectra.conj() @ spectra.swapaxes(1, 2)
        # No cell is quite empty, so that none can fold over unseen.
        self._counts = np.bincount(cells, minlength=KNOTS - 1).clip(0.3) / len(x)
        # In each cell the Jacobian is Re(conj(G) · H), where H = G + r G'.
        self._gain = (_BASIS[1:] + _BASIS[:-1]) / 2
        self._swell = (
            self._gain + np.diff(_BASIS, axis=0) * ((self.knots[1:] + self.knots[:-1]) / np.diff(self.knots))[:, None]
        )

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        c = _complex(point)
        pulls, gain, swell = self._grams @ c, self._gain @ c, self._swell @ c
        self._bins, self._jacobians = (pulls @ c.conj()).real + 1e-30, (gain.conj() * swell).real
        if (self._jacobians <= 0).any():
            return np.inf, np.zeros(len(point))
        weights, bends = self._counts / self._jacobians, _BENDS @ c
        value = np.log(self._bins).mean() - self._counts @ np.log(self._jacobians) + PRIOR * power(bends).sum()
        gradient = 2 * (pulls / self._bins[:, None]).mean(0) + 2 * PRIOR * bends @ _BENDS
        gradient -= (weights * swell) @ self._gain + (weights * gain) @ self._swell
        return float(value), np.r_[gradient.real, gradient.imag]

    def steps(self) -> Preconditioner:
        """What stands for the inverse Hessian at the last point."""
        hessian = 2 * (self._grams / self._bins[:, None, None]).mean(0) + 2 * PRIOR * _BENDS.T @ _BENDS
        hessian += self._swell.T * (self._counts / self._jacobians.clip(1e-9) / 4) @ self._swell
        return np.linalg.inv(np.block([[hessian.real, -hessian.imag], [hessian.imag, hessian.real]])).__matmul__


def _complex(point: Floats) -> Numbers:
    return point[:COEFFICIENTS] + 1j * point[COEFFICIENTS:]


def _spectra(x: Numbers) -> Numbers:
    return np.asarray(fft.fft(sliding_window_view(x, BINS, axis=-1)[..., ::HOP, :] * WINDOW))
