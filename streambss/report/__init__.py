"""One self-contained page on a run: the verdict, what was learned, and the signal before and after."""

from collections.abc import Iterator, Mapping

import matplotlib.style
import numpy as np

from streambss.blocks import as_floats, flat
from streambss.engine import Engine
from streambss.numerics import Floats, Samples
from streambss.numerics.curve import Curve
from streambss.report import figures, radio
from streambss.report.changes import changes
from streambss.report.markup import Markup, page, picture, player, table, tag
from streambss.report.trace import Trace
from streambss.status import ChannelStatus, Status

AUDIBLE_RATES = 8_000, 192_000  # what browsers play
LISTENING_PEAK = 0.7
VERDICTS = {
    "learning": "Still learning",
    "settled": "Restored",
    "clean": "Clean",
    "unidentifiable": "Not identified",
}


class Report:
    """Watches a run in bounded memory. The output is aligned with the input, and never comes ahead of it."""

    def __init__(self, rate: float, channels: int, iq: bool = False) -> None:
        self.rate, self._channels, self._iq = rate, channels, iq
        self._input = Trace(rate, channels * (1 + iq))
        self._output = Trace(rate, channels * (1 + iq), leader=self._input)

    def add_input(self, block: Samples) -> None:
        self._input.add(self._real(block))

    def add_output(self, block: Samples) -> None:
        self._output.add(self._real(block))

    def _real(self, block: Samples) -> Samples:
        return flat(as_floats(block, self._channels, self._iq)).reshape(-1, self._input.channels)

    def html(self, engine: Engine, *, title: str, counters: Mapping[str, object]) -> str:
        """The page. `engine` is the `Inverter` or `Restorer` that made the output; `counters` are listed as given."""
        with matplotlib.style.context(["default", figures.STYLE]):
            body = [*self._verdict(engine, title), *self._damage(engine.status), *self._learned(engine)]
            body += self._signals(engine)
        if counters:
            rows = [(name, f"{count:,}" if isinstance(count, int) else count) for name, count in counters.items()]
            body += [tag("h2", "Counters"), table(("What", "Count"), rows)]
        return page(f"{title} - streambss", body)

    def _verdict(self, engine: Engine, title: str) -> Iterator[Markup]:
        status, channels = engine.status, self._channels
        shape = (
            f"{self._input.frames / self.rate:,.2f} s, {self.rate:,.10g} Hz, {channels} channel{'s' * (channels > 1)}"
        )
        yield tag("h1", title)
        yield tag("p", f"streambss, {engine.settings.model} model: {shape}", class_="note")
        sentence = f" {status.reason.rstrip('.')}."
        yield tag("p", tag("b", f"{VERDICTS[status.state]}:"), sentence, class_=f"verdict {status.state}")
        tiles = (tag("div", tag("b", value), tag("span", name)) for name, value in _figures(status).items())
        yield tag("div", *tiles, class_="figures")
        if channels > 1:
            rows = [
                (number, f"{VERDICTS[channel.state]}: {channel.reason}", _distortion(channel), _gain(channel))
                for number, channel in enumerate(status.channels, 1)
            ]
            yield tag("p", "")
            yield table(("Channel", "Verdict", "Input's SDR", "Gain"), rows)

    def _damage(self, status: Status) -> Iterator[Markup]:
        if damage := status.damage:
            yield tag("h2", "Where the damage is")
            yield picture(figures.timeline(damage, status.frames / self.rate), "A timeline of what was changed")
            span = f"from {damage[0].start:,.2f} to {max(region.end for region in damage):,.2f} s"
            regions = f"{len(damage):,} region{'s' * (len(damage) > 1)}"
            yield tag("p", f"Samples were changed in {regions}, {span}.", class_="note")

    def _learned(self, engine: Engine) -> Iterator[Markup]:
        if any(inverse.envelope and not inverse.envelope.is_identity for inverse in engine.inverse):
            yield tag("h2", "What was learned")
            yield picture(radio.amplifier(engine.inverse), "The amplifier's AM/AM and AM/PM")
        elif not (self._iq or all(inverse.is_identity for inverse in engine.inverse)):
            ranges = [self._range(inverse.curve, channel) for channel, inverse in enumerate(engine.inverse)]
            yield tag("h2", "What was learned")
            learned = figures.learned(engine.inverse, engine.matrix, ranges, self.rate)
            yield picture(learned, "The learned system and its inverse")
        if any(step.distortion_db is not None or step.change_db is not None for step in engine.history):
            yield tag("h2", "Convergence")
            yield picture(figures.convergence(engine.history, self.rate), "The learner's estimates over time")

    def _range(self, curve: Curve, channel: int) -> Floats:
        """The inputs over which to draw a curve: those that came, but not a stray one far past its knots."""
        _, lows, highs = self._input.outline()
        ends = curve.knots[[0, -1]]
        if channel >= self._input.shown or not len(lows):
            return ends
        seen = np.array([lows[:, channel].min(), highs[:, channel].max()])
        return seen if curve.is_identity else np.clip(seen, ends[0], ends[1])

    def _signals(self, engine: Engine) -> Iterator[Markup]:
        traces = [trace for trace in (self._input, self._output) if trace.frames]
        kept = [trace.excerpt for trace in traces if len(trace.excerpt)]
        if not kept:
            return
        frames, start, shown = min(map(len, kept)), self._input.excerpt_start, self._input.shown // (1 + self._iq)
        kept = [np.ascontiguousarray(excerpt).view(complex) for excerpt in kept] if self._iq else kept
        span = f"{start / self.rate:,.1f} to {(start + frames) / self.rate:,.1f} s"
        for channel in range(shown):
            excerpts = _levelled([excerpt[:frames, channel] for excerpt in kept])
            yield tag("h2", "Before and after" if shown == 1 else f"Channel {channel + 1}, before and after")
            spacing = engine.inverse[channel].samples_per_symbol
            if self._iq or spacing:
                yield picture(radio.spectra(excerpts, self.rate), "The spectrum before and after")
                if spacing:
                    yield picture(radio.symbols(excerpts, start, spacing), "The symbols before and after")
                continue
            yield picture(figures.waveforms(traces, excerpts, channel, self.rate), "Waveforms before and after")
            if frames >= figures.SPECTRUM_FRAMES[0]:
                yield picture(figures.spectrograms(excerpts, start, self.rate), "Spectrograms before and after")
            if AUDIBLE_RATES[0] <= self.rate <= AUDIBLE_RATES[1]:
                change = changes(engine, channel, start, *(excerpt[:frames, channel] for excerpt in kept))
                yield tag("div", *self._players(excerpts, change), class_="row")
            yield tag(
                "p", f"The excerpt is a loud passage, {span}, with both versions at one RMS level.", class_="note"
            )
        if shown < self._channels:
            yield tag("p", f"Only the first {shown} channels are drawn.", class_="note")

    def _players(self, excerpts: list[Floats], change: Floats) -> Iterator[Markup]:
        centred = [excerpt - excerpt.mean() for excerpt in excerpts]
        gain = LISTENING_PEAK / (max(np.abs(excerpt).max() for excerpt in centred) or 1)
        for name, excerpt in zip(("Before", "After"), centred, strict=False):
            yield player(gain * excerpt, round(self.rate), name)
        if change.any():
            yield player(min(gain, 1 / np.abs(change).max()) * change, round(self.rate), "Only what was changed")


def _levelled(excerpts: list[Floats]) -> list[Floats]:
    """All at the level and offset of the first, since the louder of two always sounds better."""
    first = excerpts[0]
    return [first, *((x - x.mean()) * (first.std() / (x.std() or 1)) + first.mean() for x in excerpts[1:])]


def _figures(status: Status) -> dict[str, str]:
    found = {} if status.distortion_db is None else {"estimated SDR of the input": _distortion(status)}
    rebuilt = {"of the samples rebuilt": f"{status.rebuilt_share:.2%}"} if status.counters.rebuilt else {}
    return found | rebuilt | {"gain, to stay under the ceiling": _gain(status)}


def _distortion(status: ChannelStatus) -> str:
    return "n/a" if status.distortion_db is None else f"{status.distortion_db:.1f} dB"


def _gain(status: ChannelStatus) -> str:
    return f"{20 * np.log10(status.gain):.1f} dB"
