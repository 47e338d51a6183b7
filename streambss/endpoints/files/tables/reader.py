"""A table as a recording: the columns that are its channels, and the rate that its times give."""

import math
from collections.abc import Iterator
from textwrap import shorten

import numpy as np

from streambss.columns import names_time
from streambss.endpoints.base import EndpointError, Metadata, Stream
from streambss.endpoints.files.format import Part
from streambss.endpoints.files.span import Span
from streambss.endpoints.files.tables.clock import Clock, lacking_rows, unit_of
from streambss.endpoints.files.tables.layout import Layout
from streambss.endpoints.files.tables.table import Table
from streambss.endpoints.files.tables.text import Text
from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import SEPARATORS, Setup
from streambss.errors import SettingError
from streambss.numerics import Samples
from streambss.settings import MAX_CHANNELS, MAX_RATE, MIN_RATE, within

ESCAPE = "or give the --rate at which the rows were meant to come"


class Reader(Part):
    def __init__(self, span: Span, setup: Setup) -> None:
        text = Text(span.path, span.name, SEPARATORS.get(setup.separator or ""))
        if not text.is_text:
            cause = "no table: it has only one line, or holds control characters" if span.size else "empty"
            raise EndpointError(f"{span.name} is {cause}")
        if setup.format and text.suffix == ".dat":
            raise SettingError(f"{span.name} is a table, not bare samples: leave out --format, or name it .raw")
        self._name, self._notes = span.name, list[str]()
        self._layout = layout = Layout(text, separator_given=bool(setup.separator))
        chosen = [] if setup.columns is None else layout.chosen(setup.columns)
        self._table = table = Table(text, layout)
        # A lone number in a column is a remark, such as the rate.
        numeric = [column for column in layout.numeric if table.trends.numbers[column] >= min(2, table.frames)]
        times = [at for at in numeric if at not in chosen and any(map(names_time, layout.labels(at)))] + layout.stamps
        table.signals = chosen or table.trends.signals([column for column in numeric if column not in times])
        self._check_signals()
        leading = [column for column in numeric if column < min(table.signals) and table.trends.rises(column)]
        times += [column for column in leading if not table.trends.counts(column)]
        rate = self._rate(times[0], setup.rate) if times and table.frames > 1 else setup.rate
        if rate is None:
            raise SettingError(f"{span.name} has no column of times: give --rate")
        within(f"the rate of {span.name}", rate, MIN_RATE, MAX_RATE)
        channels, metadata = len(table.signals), Metadata(table=table)
        stream = Stream(rate, channels, ENCODINGS["f64"], table.frames, metadata, flat=channels == 1, measured=True)
        super().__init__(stream, span.size)
        self.faults += self._notes
        if strays := sorted({value for column in table.signals for value in table.strays[column]}):
            listed = shorten(", ".join(f"{value:.10g}" for value in strays), 100)
            self.faults.append(f"holds {listed}, far from its other values: taken as missing, and not restored")
        if table.summaries:
            self.faults.append(f"has a summary from line {table.summaries[0].line} on: it was not brought up to date")
        left = [layout.title(at) for at in sorted(numeric + layout.texts) if at not in (*table.signals, *times)]
        if left and not chosen:
            self.faults.append(
                f"has no signal to restore in {shorten(', '.join(left), 200)}: only text, counts or totals"
            )

    def blocks(self) -> Iterator[Samples]:
        table = self._table
        return (table.signal(at, table.block) for at in range(0, table.frames, table.block))

    def _check_signals(self) -> None:
        table = self._table
        if not table.signals:
            raise EndpointError(f"{self._name} has no column of numbers other than times: give --columns")
        if len(table.signals) > MAX_CHANNELS:
            many = f"{len(table.signals):,} columns to restore, and a run takes {MAX_CHANNELS}"
            raise SettingError(f"{self._name} has {many}: choose with --columns")
        for column in table.signals:
            if row := table.unreadable.get(column):
                cell = f"{row.cells[column][:40]!r} in {self._layout.title(column)}"
                form = f"1234{self._layout.numbers.mark}5"
                raise table.text.fault(row.line, f"{cell} is no plain number: write it as {form}, or leave it empty")
            if not table.trends.numbers[column]:
                raise SettingError(f"{self._layout.title(column)} of {self._name} does not hold numbers")

    def _rate(self, column: int, given: float | None) -> float:
        """A rate that is `given` stands only where the times leave room for it."""
        table, title = self._table, self._layout.title(column)
        first = table.values(0, 1)[0, column]
        unit = 1.0 if column in self._layout.stamps else unit_of(self._layout.labels(column), first)
        try:
            clock = self._clock(column)
        except EndpointError:
            if given is None:
                raise
            self._space_rows(column, 1 / (given * (unit or 1.0)))
            return given
        found = clock.rate(unit or 1.0)
        if given and math.isclose(given, found, rel_tol=max(1e-3, 2 * clock.doubt)):
            return given
        if unit is None:
            taken = "so --rate was used" if given else f"so they were taken as seconds, for {found:,.10g} Hz"
            self._notes.append(f"states no unit for the times in {title}, {taken}")
        return found if unit else given or found

    def _space_rows(self, column: int, step: float) -> None:
        """Rows that a logger dropped become gaps, so that all later ones keep their time."""
        table, title = self._table, self._layout.title(column)
        lacking = lacking_rows((block[:, column] for block in table.blocks()), step)
        if lacking and lacking <= table.frames:
            table.spread(column, step)
            self._notes.append(f"lacks {lacking:,} row(s), by the times in {title}: they were taken as gaps")
        else:
            self._notes.append(f"has uneven times in {title}: its rows were taken as evenly spaced")

    def _clock(self, column: int) -> Clock:
        table, title = self._table, self._layout.title(column)
        if table.trends.numbers[column] < table.frames:
            gaps = (np.flatnonzero(~np.isfinite(block[:, column])) for block in table.blocks())
            gap = next(n * table.block + at for n, found in enumerate(gaps) for at in found)
            raise table.text.fault(
                table.lines(int(gap), 1)[0], f"{title} has no time that can be read: mend it, {ESCAPE}"
            )
        clock = Clock.of(lambda first, count: table.values(first, count)[:, column], table.frames, table.block)
        if not clock.is_even:
            frame, step = clock.oddest
            steps = f"the step is {step:.6g} here, and {clock.step:.6g} on average"
            cause = f"the times in {title} {'are uneven' if clock.step > 0 else 'do not rise'} ({steps})"
            raise table.text.fault(table.lines(frame, 1)[0], f"{cause}: sort or resample the table, {ESCAPE}")
        return clock
