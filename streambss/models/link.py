"""A blind receiver for symbols, real or complex: it finds their spacing, opens the eye, and then trusts its decisions.

The exact inverse of a channel with noise or a null is the wrong aim. So the curve and the filter are fitted by least
squares to the symbols that they decide on, as they would be to a training sequence.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streambss.models.alphabets import JUDGED, REAL, Alphabet, likeliest
from streambss.numerics import Floats, Numbers
from streambss.numerics.envelope import Envelope, power
from streambss.settings import MAX_SPACING

CYCLIC = 16  # times the bins beside it, which the line of the symbols' clock must reach: chance does once in 10,000
SPAN, SYMBOLS_SPANNED = 16, 6  # the filter reaches that many samples each way, or that many symbols
STARTS = 0, -1, 1, -3, 3  # the delays, in symbols, from which the eye is opened
OPENING, ROUNDS = 25, 6  # steps for that, and of least squares after it
KNOTS = 10
NOISE = 0.01  # of the input's power: whitening raises no band further, or it would find its distortion instead
SEARCHED, TRAINED = 4096, 8192  # the most symbols that are looked at for each: more gain under 0.1 dB
OFFSET = 5  # standard errors, from which the mean of a complex signal is an offset
RELATED = 0.3  # the correlation of neighbours: with more they are samples of one symbol, of which some look right
SYMBOLS_A_TAP = 8  # with fewer, a filter could make clusters of anything


@dataclass(frozen=True)
class Link:
    """A curve and a filter, whose output is a symbol at every frame that `spacing` divides."""

    spacing: int
    alphabet: Alphabet
    knots: Floats
    """Of a real signal's value, or of a complex one's power."""
    weights: Numbers
    """At the knots: the curve's value, or its complex gain."""
    taps: Numbers
    """The newest sample's last."""
    ahead: int
    centre: complex = 0
    """The offset of a complex signal. That of a real one is in its curve."""
    evm: float = 1.0

    def __str__(self) -> str:
        spacing = f" at {self.spacing} samples a symbol" * (self.spacing > 1)
        return f"{self.alphabet.name}{spacing}, with an EVM of {self.evm:.1%}"

    def bent(self, x: Numbers) -> Numbers:
        if np.iscomplexobj(x):
            return Envelope(self.knots, self.weights, self.centre)(x)
        return np.asarray(np.interp(x, self.knots, self.weights))

    def filtered_whole(self, x: Numbers) -> Numbers:
        """At every frame."""
        return np.convolve(self.bent(x), self.taps[::-1])[self.ahead :][: len(x)]

    def suits(self, x: Numbers, start: int) -> bool:
        """Whether it still shows its alphabet at the end of `x`."""
        x, start = _newest(x, start, self.spacing * JUDGED)
        return are_enough(len(x), self.spacing) and self.alphabet.is_in(self.output(x, start))

    def rows(self, x: Numbers, start: int) -> Numbers:
        """What the filter sees of each symbol in `x`, which begins at the frame `start`."""
        first = (self.ahead + 1 - len(self.taps) - start) % self.spacing
        return sliding_window_view(x, len(self.taps), axis=0)[first :: self.spacing]

    def output(self, x: Numbers, start: int) -> Numbers:
        return self.rows(self.bent(x), start) @ self.taps

    def filtered(self, x: Numbers, start: int, symbols: Numbers) -> Self:
        """With the filter that makes `symbols` of `x`."""
        return replace(self, taps=_least_squares(self.rows(self.bent(x), start), symbols))

    def expanded(self, x: Numbers, start: int, symbols: Numbers) -> Self:
        """Its straight curve with a cubic term, if that undoes some saturation."""
        cubic = self.weights * self.knots if np.iscomplexobj(x) else self.weights**3
        columns = np.stack([self.output(x, start), replace(self, weights=cubic).output(x, start)], 1)
        first, third = _least_squares(columns, symbols)
        return replace(self, weights=first * self.weights + third * cubic) if (third / first).real > 0 else self

    def trained(self, x: Numbers, start: int, rounds: int) -> Self:
        """The filter and the curve in turn, on its own decisions."""
        x, start = _newest(x, start, self.spacing * TRAINED)
        knots = _knots(x - self.centre if self.centre else x)
        link = replace(self, knots=knots, weights=np.interp(knots, self.knots, self.weights))
        hats = np.stack([replace(link, weights=unit).bent(x) for unit in np.eye(len(knots))], 1)
        y = link.output(x, start)
        for _ in range(rounds):
            link = link.filtered(x, start, symbols := self.alphabet.decided(y))
            columns = link.rows(hats, start) @ link.taps
            link = replace(link, weights=_least_squares(columns, symbols))
            y = columns @ link.weights
        return replace(link, evm=self.alphabet.evm(y))


def spacings(x: Numbers) -> list[int]:
    """The samples a symbol that are worth trying, the least first.

    The clock shows as a line in the power. The edges of the band carry it, which a second difference stresses.
    """
    found, x = [1], x[-SEARCHED:]
    for spacing in range(2, min(MAX_SPACING, len(x) // (4 * SPAN)) + 1):
        powers = power(np.convolve(x, np.repeat([1, -2, 1], spacing // 2), "valid"))
        rows = powers[: len(powers) // spacing * spacing].reshape(-1, spacing)
        bins = np.abs(np.fft.fft(rows @ np.exp(2j * np.pi * np.arange(spacing) / spacing))) ** 2
        found += [spacing] * bool(bins[0] > CYCLIC * bins[1 : 1 + len(bins) // 8].mean())
    return found


def are_enough(frames: int, spacing: int) -> bool:
    """To fit a filter, and to test it."""
    return frames >= 2 * SYMBOLS_A_TAP * (2 * _span(spacing) + 1) * spacing


def acquired(x: Numbers, start: int, spacing: int, latency: int, reference: Numbers) -> Link | None:
    """The link that `x` came through, if its output has an alphabet on symbols that it was not fitted to.

    Its delay and its phase are those that make it most like `reference`, which is as long as `x`.
    """
    (x, start), reference = _newest(x, start, spacing * SEARCHED), reference[-spacing * SEARCHED :]
    offset = np.iscomplexobj(x) and abs(x.mean()) > OFFSET * x.std() * np.sqrt(spacing / len(x))
    span, centre = _span(spacing), complex(x.mean()) if offset else 0
    knots = _knots(x - centre)
    ahead, straight = min(span, latency), np.ones(len(knots), x.dtype) if np.iscomplexobj(x) else knots - x.mean()
    if len(knots) < 2:
        return None
    link = Link(spacing, REAL[0], knots, straight, np.zeros(2 * span + 1, x.dtype), ahead, centre)  # any, so far
    y = _opened(link.rows(link.bent(x), start), len(link.taps) - 1 - ahead, spacing)
    alphabet, turn = likeliest(y)
    link, half = replace(link, alphabet=alphabet), len(x) // 2
    link = link.filtered(x, start, alphabet.decided(turn * y))
    symbols = _aligned(
        alphabet, link.output(x, start), link.rows(reference, start)[:, -1 - ahead], span // spacing // 2
    )
    # A free curve could make clusters of anything, so they must show under one that only expands.
    seen, symbols = x[:half], symbols[: len(link.rows(x[:half], start))]
    link = link.filtered(seen, start, symbols).expanded(seen, start, symbols).filtered(seen, start, symbols)
    y = link.output(x[half:], start + half)
    independent = abs(np.vdot(y[1:], y[:-1])) < RELATED * power(y).sum()
    return link.trained(x, start, ROUNDS) if independent and alphabet.is_in(y) else None


def _opened(rows: Numbers, centre: int, spacing: int) -> Numbers:
    """The output of the filter that leaves the most constant modulus, by Shalvi and Weinstein's iteration.

    A sum of two symbols is a minimum of the entropy, but never of the kurtosis.
    """
    rows = np.array(rows / rows[:, 0].std(), np.complex64 if np.iscomplexobj(rows) else np.float32)
    powers, axes = np.linalg.eigh(rows.conj().T @ rows / len(rows))
    white = rows @ ((axes / np.sqrt(powers.clip(0) + NOISE * powers.mean())) @ axes.conj().T)
    filters = np.eye(len(powers), dtype=white.dtype)[
        :, np.clip(centre + spacing * np.array(STARTS), 0, len(powers) - 1)
    ]
    for _ in range(OPENING):
        y = white @ filters
        y /= np.sqrt(power(y).mean(0))
        excess = y * (power(y) - 2) - y.conj() * np.square(y).mean(0)
        filters = -(white.conj().T @ excess)
        filters /= np.linalg.norm(filters, axis=0)
    return np.asarray(y[:, np.square(power(y)).mean(0).argmin()])


def _aligned(alphabet: Alphabet, y: Numbers, reference: Numbers, reach: int) -> Numbers:
    """The decisions on `y`, delayed and turned to be most like `reference`."""
    symbols, reference = alphabet.decided(y), reference - reference.mean()
    symbols = max((np.roll(symbols, lag) for lag in range(-reach, reach + 1)), key=lambda s: abs(np.vdot(s, reference)))
    return np.asarray(max((turn * symbols for turn in alphabet.symmetries), key=lambda s: np.vdot(s, reference).real))


def _span(spacing: int) -> int:
    return max(SPAN, SYMBOLS_SPANNED * spacing)


def _newest(x: Numbers, start: int, frames: int) -> tuple[Numbers, int]:
    return x[-frames:], start + max(0, len(x) - frames)


def _least_squares(columns: Numbers, wanted: Numbers) -> Numbers:
    columns = np.ascontiguousarray(columns)
    gram = columns.conj().T @ columns
    ridge = 1e-9 * np.diag(gram.diagonal() + 1e-300)
    return np.asarray(np.linalg.solve(gram + ridge, columns.conj().T @ wanted))


def _knots(x: Numbers) -> Floats:
    levels = power(x) if np.iscomplexobj(x) else x
    return np.unique(np.quantile(levels, 0.5 - np.cos(np.linspace(0, np.pi, KNOTS)) / 2))
