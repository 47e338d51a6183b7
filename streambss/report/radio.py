"""The pictures of a report on I/Q or on symbols."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy import signal

from streambss.inverse import Inverse
from streambss.numerics import Numbers
from streambss.report.figures import AFTER, BEFORE, NAMED_CHANNELS, WIDTH

NAMES, COLOURS = ("before", "after"), (BEFORE, AFTER)
BINS, DOTS, TRACES = 512, 4000, 300


def amplifier(inverses: Sequence[Inverse]) -> Figure:
    """The AM/AM and AM/PM that each envelope undoes."""
    figure = Figure((WIDTH, 3.1), layout="constrained")
    size, phase = figure.subplots(1, 2, sharex=True)
    for channel, inverse in enumerate(inverses):
        assert inverse.envelope
        radii, gains = np.sqrt(inverse.envelope.powers), inverse.envelope.gains
        gains = gains / gains[0]
        style = {"color": AFTER if len(inverses) == 1 else f"C{channel}", "label": f"channel {channel + 1}"}
        size.plot(radii * np.abs(gains), radii, **style)
        phase.plot(radii * np.abs(gains), -np.degrees(np.unwrap(np.angle(gains))), **style)
    size.set(title="AM/AM", xlabel="amplitude that went in", ylabel="amplitude that was received")
    phase.set(title="AM/PM", xlabel="amplitude that went in", ylabel="degrees")
    if 1 < len(inverses) <= NAMED_CHANNELS:
        size.legend(loc="upper left")
    return figure


def spectra(excerpts: Sequence[Numbers], rate: float) -> Figure:
    figure = Figure((WIDTH, 2.9), layout="constrained")
    axes, iq = figure.subplots(), np.iscomplexobj(excerpts[0])
    for name, colour, x in zip(NAMES, COLOURS, excerpts, strict=False):
        hertz, powers = signal.welch(x, rate, ("kaiser", 12), min(BINS, len(x)), detrend=False, return_onesided=not iq)
        order = hertz.argsort()
        axes.plot(hertz[order], 10 * np.log10(powers[order] / (powers.max() or 1) + 1e-12), color=colour, label=name)
    axes.set(title="Spectrum", xlabel="Hz", ylabel="dB")
    axes.legend(loc="upper right")
    return figure


def symbols(excerpts: Sequence[Numbers], start: int, spacing: int) -> Figure:
    """The constellation or the eye, at the end of excerpts that begin at the frame `start`."""
    figure = Figure((WIDTH, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, name, colour, x in zip(panels, NAMES, COLOURS, excerpts, strict=False):
        instants = np.arange(-start % spacing + spacing, len(x) - spacing, spacing)
        if np.iscomplexobj(x):
            axes.plot(x[instants[-DOTS:]].real, x[instants[-DOTS:]].imag, ".", color=colour, markersize=1.5)
            axes.set(title=f"Constellation {name}", xlabel="I", ylabel="Q", aspect="equal", xmargin=0.05)
        else:
            steps = np.arange(-spacing, spacing + 1)
            axes.plot(steps / spacing, x[instants[-TRACES:] + steps[:, None]], color=colour, alpha=0.15, linewidth=0.8)
            axes.set(title=f"Eye {name}", xlabel="symbols")
    return figure
