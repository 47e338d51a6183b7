"""The pictures of a report. None holds text from outside, which matplotlib would read as markup."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from streambss.inverse import Inverse
from streambss.learn.learner import Step
from streambss.numerics import Floats
from streambss.report.trace import Trace
from streambss.settings import MAX_TAPS
from streambss.stages.equaliser import Equaliser
from streambss.status import Damage

BEFORE, AFTER, INK, FAINT = "#d9730d", "#1769aa", "#24292f", "#8c959f"
STATES = {"learning": "#fff4d6", "settled": "#e3f5e6", "clean": "#e6f0fb", "unidentifiable": "#fde7e5"}
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.xmargin": 0,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
}
WIDTH = 10  # inches
NAMED_CHANNELS = 8  # a longer legend would cover the plot
CLOSE_UP_SWINGS, CLOSE_UP_FRAMES = 12, (50, 4000)
SPECTRUM_SECONDS, SPECTRUM_FRAMES = 0.03, (64, 4096)
SPECTRUM_DEPTH_DB = 90


def learned(inverses: Sequence[Inverse], matrix: Floats | None, ranges: Sequence[Floats], rate: float) -> Figure:
    """The curves over each channel's range of input, then the filter or the matrix if there is one."""
    filters = any(inverse.taps is not None for inverse in inverses)
    coloured = any(inverse.equaliser[0] or inverse.coupling for inverse in inverses)
    figure = Figure((WIDTH, 5.6 if filters else 3.1), layout="constrained")
    axes = figure.subplots(1 + filters, 2 + (coloured or matrix is not None)).ravel()
    for channel, (inverse, (low, high)) in enumerate(zip(inverses, ranges, strict=True)):
        style: dict[str, Any] = {"color": AFTER if len(inverses) == 1 else f"C{channel}"}
        _curves(axes[0], axes[1], inverse, low, high, style | {"label": f"channel {channel + 1}"})
        if coloured:
            _colour(axes[2], inverse, rate, style)
        if inverse.response is not None and inverse.system is not None:
            _response(axes[-2], inverse.system, "The system's filter", style)
            _response(axes[-1], inverse.response, "The filter that undoes it", style)
    axes[0].set(title="The system's curve", xlabel="what went in", ylabel="what was recorded")
    axes[1].set(title="The curve that undoes it", xlabel="what was recorded", ylabel="restored")
    if 1 < len(inverses) <= NAMED_CHANNELS:
        axes[0].legend(loc="upper left")
    if matrix is not None:
        _matrix(axes[2], matrix)
    return figure


def _curves(forward: Axes, backward: Axes, inverse: Inverse, low: float, high: float, style: dict[str, Any]) -> None:
    rails = np.array(inverse.rails)
    low, high = np.where(np.isfinite(rails), rails, (low, high))
    knots = inverse.curve.knots
    recorded = np.r_[low, knots[(knots > low) & (knots < high)], high]
    source = inverse.curve(recorded)
    beyond = 0.25 * np.ptp(source) * np.isfinite(rails)  # the flat part, which the curve itself cannot hold
    forward.plot(np.r_[source[0] - beyond[0], source, source[-1] + beyond[1]], np.r_[low, recorded, high], **style)
    backward.plot(recorded, source, **style)
    for axes in forward, backward:
        axes.margins(x=0.03)
    for rail in rails[np.isfinite(rails)]:
        backward.axvline(rail, color=FAINT, linestyle=":")


def _colour(axes: Axes, inverse: Inverse, rate: float, style: dict[str, Any]) -> None:
    equaliser = Equaliser(1, inverse.coupling / 2, 0) if inverse.coupling else Equaliser(*inverse.equaliser)
    frequencies = np.geomspace(1e-4, 0.45, 200)
    gains = equaliser.response(frequencies) if equaliser.order else np.ones(len(frequencies))
    axes.semilogx(frequencies * rate, 20 * np.log10(gains), **style)
    axes.set(title="The filter after it", xlabel="Hz", ylabel="dB")


def _response(axes: Axes, response: Floats, title: str, style: dict[str, Any]) -> None:
    visible = np.flatnonzero(np.abs(response) >= 0.005 * np.abs(response).max())
    first, last = int(visible.min(initial=MAX_TAPS)), int(visible.max(initial=MAX_TAPS))
    taps = np.arange(max(0, first - 2), min(2 * MAX_TAPS, last + 3))
    axes.axhline(0, color=FAINT, linewidth=0.6)
    axes.vlines(taps - MAX_TAPS, 0, response[taps], linewidth=1, **style)
    axes.plot(taps - MAX_TAPS, response[taps], "o", markersize=3.5, **style)
    axes.set(title=title, xlabel="delay in samples", xmargin=0.03)
    axes.locator_params("x", integer=True)


def _matrix(axes: Axes, matrix: Floats) -> None:
    largest, numbers = np.abs(matrix).max(), [str(n + 1) for n in range(len(matrix))]
    axes.imshow(matrix, cmap="RdBu", vmin=-1.8 * largest, vmax=1.8 * largest)
    axes.set(title="The separating matrix", xlabel="input", ylabel="output")
    axes.set_xticks(range(len(matrix)), numbers)
    axes.set_yticks(range(len(matrix)), numbers)
    if len(matrix) <= 4:
        for (row, column), weight in np.ndenumerate(matrix):
            axes.text(column, row, f"{weight:.2g}", ha="center", va="center")


def timeline(damage: Sequence[Damage], seconds: float) -> Figure:
    """A row for each kind. The edge keeps a region in sight that is narrower than a pixel."""
    kinds = sorted({region.kind for region in damage})
    figure = Figure((WIDTH, 0.7 + 0.35 * len(kinds)), layout="constrained")
    axes = figure.subplots()
    for row, wanted in enumerate(kinds):
        spans = [(start, end - start) for start, end, kind in damage if kind == wanted]
        axes.broken_barh(spans, (row - 0.35, 0.7), color=BEFORE, linewidth=0.6)
    axes.set(xlim=(0, seconds), xlabel="seconds")
    axes.set_yticks(range(len(kinds)), kinds)
    return figure


def convergence(history: Sequence[Step], rate: float) -> Figure:
    figure = Figure((WIDTH, 2.5), layout="constrained")
    distortion, change = figure.subplots(1, 2, sharex=True)
    seconds = np.array([step.frame for step in history]) / rate
    turns = [n for n, step in enumerate(history) if n == 0 or step.state != history[n - 1].state]
    for axes, title, values in (
        (distortion, "Estimated SDR of the input", [step.distortion_db for step in history]),
        (change, "Change of the inverse in each step", [step.change_db for step in history]),
    ):
        spans = {
            history[turn].state: axes.axvspan(
                seconds[turn] if turn else 0, seconds[end], color=STATES[history[turn].state], linewidth=0
            )
            for turn, end in zip(turns, [*turns[1:], -1], strict=True)
        }
        axes.margins(x=0.01)
        known = [value is not None for value in values]
        axes.plot(seconds[known], np.array(values, float)[known], ".-", color=AFTER, markersize=4)
        axes.set(title=title, xlabel="seconds", ylabel="dB")
        if not any(known):
            axes.set(yticks=[], ylabel="")
            axes.text(0.5, 0.5, "none", color=FAINT, ha="center", transform=axes.transAxes)
    figure.legend(spans.values(), spans.keys(), loc="outside lower center", ncols=len(spans))
    return figure


def waveforms(traces: Sequence[Trace], excerpts: Sequence[Floats], channel: int, rate: float) -> Figure:
    """The whole of each trace, and the excerpts in close-up where they differ most."""
    figure = Figure((WIDTH, 3.3), layout="constrained")
    axes = figure.subplot_mosaic([["Before", "close"], ["After", "close"]], width_ratios=(3, 2))
    start = traces[0].excerpt_start
    for name, colour, trace in zip(("Before", "After"), (BEFORE, AFTER), traces, strict=False):
        frames, lows, highs = trace.outline()
        axes[name].fill_between(frames / rate, lows[:, channel], highs[:, channel], color=colour, linewidth=0.5)
        if len(excerpts[0]) < trace.frames:
            axes[name].axvspan(start / rate, (start + len(excerpts[0])) / rate, color="#eef1f4", zorder=0)
        axes[name].set(title=name, xlim=(0, traces[0].frames / rate))
    axes["After"].set(xlabel="seconds")
    near = _close_up(excerpts, skip=0 if start else len(excerpts[0]) // 4)  # a stream starts unrestored
    for name, colour, excerpt in zip(("before", "after"), (BEFORE, AFTER), excerpts, strict=False):
        axes["close"].plot(excerpt[near], color=colour, label=name, linewidth=1.1)
    axes["close"].set(title=f"Close-up at {(start + near.start) / rate:,.2f} s", xlabel="samples")
    axes["close"].legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, handlelength=1, columnspacing=1)
    return figure


def _close_up(excerpts: Sequence[Floats], skip: int) -> slice:
    """A few swings of the signal around the largest difference."""
    difference = excerpts[-1] - excerpts[0] if len(excerpts) > 1 else excerpts[0]
    middle = skip + int(np.abs(difference[skip:]).argmax())
    around = excerpts[0][max(0, middle - CLOSE_UP_FRAMES[1] // 2) :][: CLOSE_UP_FRAMES[1]]
    swings = 1 + np.count_nonzero(np.diff(around > around.mean()))
    width = int(np.clip(CLOSE_UP_SWINGS * len(around) / swings, *CLOSE_UP_FRAMES))
    start = max(0, middle - width // 2)
    return slice(start, start + width)


def spectrograms(excerpts: Sequence[Floats], start: int, rate: float) -> Figure:
    """On one colour scale. The excerpts are at least `SPECTRUM_FRAMES[0]` long."""
    figure = Figure((WIDTH, 2.9), layout="constrained")
    size = min(int(np.clip(SPECTRUM_SECONDS * rate, *SPECTRUM_FRAMES)), len(excerpts[0]))
    frames = [sliding_window_view(x - x.mean(), size)[:: size // 4] * np.blackman(size) for x in excerpts]
    spectra = [np.abs(np.fft.rfft(frame)).T for frame in frames]
    top = max(spectrum.max() for spectrum in spectra) or 1
    unit, hertz = ("kHz", 1000) if rate >= 4000 else ("Hz", 1)
    extent = (start / rate, (start + len(excerpts[0])) / rate, 0, rate / 2 / hertz)
    panels = figure.subplots(1, len(spectra), sharey=True, squeeze=False)[0]
    for axes, name, spectrum in zip(panels, ("Before", "After"), spectra, strict=False):
        decibels = 20 * np.log10(np.maximum(spectrum / top, 1e-9))
        image = axes.imshow(decibels, "magma", aspect="auto", vmin=-SPECTRUM_DEPTH_DB, vmax=0, origin="lower")
        image.set_extent(extent)
        axes.set(title=name, xlabel="seconds")
    panels[0].set(ylabel=unit)
    figure.colorbar(image, label="dB", pad=0.015)
    return figure
