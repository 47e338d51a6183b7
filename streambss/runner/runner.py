"""One run, from opening its ends to writing its last file."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import Unpack

from streambss.endpoints import open_sink, open_source
from streambss.endpoints.address import Address
from streambss.endpoints.base import Sink
from streambss.endpoints.files import loudness
from streambss.endpoints.files.formats import bare, npy
from streambss.endpoints.files.registry import by_name
from streambss.endpoints.files.sink import PartialFile, write_whole
from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import BARE_FORMATS, FORMATS, Setup
from streambss.errors import SettingError, StreambssError
from streambss.inverter import Inverter
from streambss.offline import Restorer
from streambss.runner.flow import Flow, Interrupted
from streambss.runner.outlet import Meter, Recorder, Witness
from streambss.runner.plan import FilePath, Plan
from streambss.runner.stats import End, Stats
from streambss.settings import Options
lazy from streambss.report import Report  # it loads matplotlib

CARD_BOOST_DB = 6  # a quiet input must not reach a loudspeaker much louder


class Runner:
    """What `streambss run` does, for Python programs too.

    Making one checks everything and opens both ends; `run` then moves the samples, once. With no `sink` the input
    is only analysed. `stop`, `stats` and the `engine`'s `bypass`, `frozen` and `reset` work from any thread.
    """

    def __init__(
        self, source: FilePath, sink: FilePath | None, plan: Plan | None = None, **options: Unpack[Options]
    ) -> None:
        inward, outward = Address.parse(source), None if sink is None else Address.parse(sink)
        self.plan = plan = (plan or Plan()).between(inward, outward)
        self._stopping, self._writing_stats = Event(), Lock()
        self._error: str | None = None
        self._began = self._ended = 0.0
        self._report: Report | None = None
        self._meter: Meter | None = None
        self._witness: Witness | None = None
        with ExitStack() as undo:
            self.source = open_source(replace(inward, kind="spool") if plan.spools(inward) else inward, plan)
            undo.callback(self.source.close)
            self._check_stream()
            self.sink = self._open(outward, plan, undo) if outward else None
            self._raw = self._open(Address.parse(Path(plan.record)), self._raw_plan(), undo) if plan.record else None
            self.source.stopping = self._stopping
            self.engine = self._make_engine(options)
            if isinstance(self.engine, Inverter):
                undo.callback(self.engine.close)
            if plan.load_state:
                self.engine.load_state(plan.load_state)
            self.engine.frozen = plan.freeze
            duplex = self.sink is not None and self.source.shares_clock(self.sink)
            self._flow = Flow(self.source, self.sink, self.engine, plan, duplex)
            self._observe()
            undo.pop_all()

    @property
    def live(self) -> bool:
        """It goes at a pace that is not its own."""
        return not self.source.rewindable or self.plan.pace or bool(self.sink and self.sink.clocked)

    @property
    def under_way(self) -> bool:
        """Both ends have started, or samples have been read."""
        return self._flow.opened or self._flow.outlet.frames_in > 0

    def run(self) -> Stats:
        """Go on until the input ends, the duration is over or `stop` is called. Whatever fails, the rest is saved."""
        if self._began:
            raise SettingError("a Runner runs only once")
        self._began = time.perf_counter()
        errors: list[BaseException] = []

        def attempt(step: Callable[[], object]) -> bool:
            try:
                step()
            except BaseException as error:  # raised below, once the other steps have had their turn
                errors.append(error)
                return False
            return True

        moved = attempt(self._move)
        written = moved and (self.sink is None or attempt(self.sink.finish))
        errors[:0] = [self._flow.failure] if self._flow.failure else []
        worth_keeping = written or (not self.source.rewindable and self._flow.outlet.frames_in > 0)
        if self.sink and not written:
            interrupted = isinstance(errors[0], Interrupted)
            attempt(partial(self._give_up, self.sink, worth_keeping or interrupted))
            if not interrupted:
                attempt(partial(self._recount, self.sink))
        if self._raw and not (moved and worth_keeping and attempt(self._raw.finish)):
            attempt(partial(self._give_up, self._raw, worth_keeping))
        attempt(self._close)
        if worth_keeping and self.plan.save_state:
            attempt(partial(self.engine.save_state, self.plan.save_state))
        if worth_keeping and self._report:
            attempt(partial(self._write_report, self._report))
        if worth_keeping and self.plan.labels:
            attempt(self._write_labels)
        self._conclude(errors)
        attempt(self.write_stats)
        if errors:
            raise errors[0]
        return self.stats()

    def stop(self) -> None:
        """Ask `run` to flush, close and return."""
        self._stopping.set()

    def watch_levels(self) -> None:
        """Measure levels for `stats`, which costs a little. A plan with a `stats` file does so by itself."""
        if self._meter is None:
            self._meter = Meter(self.source.stream.rate)
            self._flow.outlet.observers.append(self._meter)

    def stats(self) -> Stats:
        flow, stream, engine, meter = self._flow, self.source.stream, self.engine, self._meter
        outlet, watch = flow.outlet, flow.stopwatch
        levels = [(p.recent, p.highest) for p in (meter.input, meter.output)] if meter else [(0.0, 0.0)] * 2
        elapsed = (self._ended or time.perf_counter()) - self._began if self._began else 0.0
        busy = watch.busy if watch else elapsed
        return Stats(
            phase=flow.phase,
            error=self._error,
            model=self.plan.model,
            rate=stream.rate,
            channels=stream.channels,
            causal=isinstance(engine, Inverter),
            bypass=isinstance(engine, Inverter) and engine.bypass,
            frozen=engine.frozen,
            progress=flow.progress,
            elapsed_s=elapsed,
            latency_frames=flow.latency,
            latency_ms=1e3 * flow.latency / stream.rate,
            load=busy * stream.rate / outlet.frames_in if outlet.frames_in else None,
            slowest_block_ms=1e3 * watch.slowest if watch else None,
            status=engine.status,
            input=End.of(self.source, outlet.frames_in, stream.encoding.name, levels[0]),
            output=End.of(self.sink, outlet.frames_out, self.sink.encoding.name, levels[1]) if self.sink else None,
            notes=tuple(note for end in (self.source, self.sink, self._raw) if end for note in end.notes),
        )

    def write_stats(self) -> None:
        """Replace the plan's `stats` file, if it has one, with the present figures."""
        if self.plan.stats:
            with self._writing_stats:
                write_whole(Path(self.plan.stats), self.stats().as_json())

    def _check_stream(self) -> None:
        for name in ("rate", "channels"):
            said, found = getattr(self.plan, name), getattr(self.source.stream, name)
            if said not in (None, found):
                raise SettingError(f"--{name} is {said:g}, but {self.source.name} has {found:g}, and is not converted")
        for name in ("columns", "separator"):
            if getattr(self.plan, name) is not None and not self.source.stream.metadata.table:
                raise SettingError(f"--{name} is for tables, and {self.source.name} is not one")

    def _open(self, address: Address, plan: Plan, undo: ExitStack) -> Sink:
        sink = open_sink(address, plan, self.source.stream)
        sink.stopping = self._stopping
        undo.callback(self._give_up, sink, keep=False)
        return sink

    def _raw_plan(self) -> Plan:
        """An encoding that keeps every bit: the input's own, where the file can have it."""
        encoding, record = self.source.stream.encoding, Path(self.plan.record or "")
        own = encoding.name if encoding.name in BARE_FORMATS else None
        if named := bare.named_encoding(record):
            if not ENCODINGS[named].holds(encoding):
                raise SettingError(f"the raw recording must keep every bit, which {record} cannot: name it .raw")
            own = named
        elif not (own and by_name(record) is bare.FORMAT):
            own = own if own in FORMATS else None if encoding.size else "f32"
        return replace(self.plan, out_format=None if by_name(record) is npy.FORMAT else own)

    def _make_engine(self, options: Options) -> Inverter | Restorer:
        plan, source, sink, stream = self.plan, self.source, self.sink, self.source.stream
        if sink and (sink.clocked or not sink.encoding.is_float):
            if (options.get("ceiling") or 1) > 1:
                raise SettingError(
                    f"the ceiling cannot pass 1 at {sink.name}, which would clip: write floats to lift it"
                )
            options = options | {"ceiling": 1.0 if options.get("ceiling") is None else options["ceiling"]}
        elif stream.measured and options.get("ceiling") is None:
            options = options | {"ceiling": math.inf}
        if sink and sink.clocked and options.get("max_boost_db") is None:
            options = options | {"max_boost_db": CARD_BOOST_DB}
        rails = options.get("rails") or ()
        if not (stream.encoding.is_float or stream.measured) and any(1 < abs(rail) < math.inf for rail in rails):
            raise SettingError(f"the rails lie past full scale: the samples of {source.name} count from -1 to 1")
        if source.rewindable and not (plan.causal or plan.bypass or plan.learner):
            return Restorer(plan.model, rate=stream.rate, channels=stream.channels, iq=stream.encoding.iq, **options)
        awaited = plan.pace or source.clocked or source.messages or bool(sink and sink.clocked)
        background = plan.learner == "background" if plan.learner else awaited
        inverter = Inverter(
            plan.model,
            rate=stream.rate,
            channels=stream.channels,
            background=background,
            iq=stream.encoding.iq,
            **options,
        )
        if awaited and not background:
            inverter.warm_up()
        inverter.bypass = plan.bypass
        return inverter

    def _observe(self) -> None:
        stream, observers = self.source.stream, self._flow.outlet.observers
        if self._raw:
            observers.append(Recorder(self._raw))
        if loudness.stated(stream.metadata):
            self._witness = Witness()
            observers.append(self._witness)
        if self.plan.report:
            self._report = Report(stream.rate, stream.channels, stream.encoding.iq)
            observers.append(self._report)
        if self.plan.stats:
            self.watch_levels()

    def _move(self) -> None:
        if self._raw:
            self._raw.start()
        self._flow.run()
        if self._witness and self._flow.outlet.frames_in == self.source.stream.frames:
            for sink, unchanged in ((self.sink, self._witness.unchanged), (self._raw, True)):
                if sink:
                    sink.unchanged = unchanged

    def _give_up(self, sink: Sink, keep: bool) -> None:
        """Leave what cannot be made again under its partial name, and remove the rest."""
        sink.close()
        if not (keep and (self._flow.outlet.frames_out or sink is self._raw)):
            sink.discard()
        elif isinstance(sink, PartialFile):
            sink.notes.append(f"what was written is in {sink.partial}")

    def _recount(self, sink: Sink) -> None:
        """Count what a file that failed does hold, since an encoder may have had frames that it could not write."""
        if isinstance(sink, PartialFile):
            stream, self._flow.outlet.frames_out = self.source.stream, 0
            encoding = sink.encoding.name if sink.encoding.name in BARE_FORMATS else None
            setup = Setup(rate=stream.rate, channels=stream.channels, format=encoding)
            with suppress(StreambssError):
                for block in open_source(Address.parse(sink.partial), setup).blocks():
                    self._flow.outlet.frames_out += len(block)

    def _close(self) -> None:
        self._ended = time.perf_counter()
        for end in (self.source, self.sink, self._raw):
            if end:
                end.close()
        if isinstance(self.engine, Inverter):
            self.engine.close()
        if self._meter:
            self._meter.input.settle()
            self._meter.output.settle()

    def _conclude(self, errors: list[BaseException]) -> None:
        self._flow.phase = "finished"
        if errors:
            self._flow.phase = "interrupted" if isinstance(errors[0], Interrupted | KeyboardInterrupt) else "failed"
            self._error = str(errors[0]) or type(errors[0]).__name__

    def _write_labels(self) -> None:
        """As Audacity imports them. The times have digits enough to tell the frames apart."""
        digits = max(6, math.ceil(math.log10(self.source.stream.rate)) + 1)
        lines = (f"{start:.{digits}f}\t{end:.{digits}f}\t{kind}\n" for start, end, kind in self.engine.status.damage)
        write_whole(Path(self.plan.labels or ""), "".join(lines))

    def _write_report(self, report: Report) -> None:
        stats = self.stats()
        counters = {"frames": stats.input.frames, "latency in frames": stats.latency_frames, **stats.counted()}
        write_whole(Path(self.plan.report or ""), report.html(self.engine, title=self.source.name, counters=counters))
