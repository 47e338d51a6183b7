"""`streambss run`. The runner works in a thread, and this one minds signals, keys and the screen."""

import signal
import sys
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress

from streambss.command import summary
from streambss.command.keys import keyboard
from streambss.command.output import Exit, announce_compiling, complain, on_signals, say
from streambss.command.screen import Screen
from streambss.endpoints.base import in_thread
from streambss.errors import StreambssError
from streambss.gil import giving_way
from streambss.inverter import Inverter
from streambss.runner import Interrupted, Plan, Runner, Stats
from streambss.settings import Options

TICK_SECONDS = 0.2
STATS_SECONDS = 1.0


def run(source: str, sink: str, plan: Plan, options: Options, quiet: bool) -> Exit:
    on_signals(signal.default_int_handler)
    announce_compiling()
    runner = Runner(source, sink, plan, **options)
    error = _Attendant(runner, quiet).attend()
    stats = runner.stats()
    if error is None or (stats.input.frames and not runner.source.rewindable):
        say(*([] if quiet else summary.result(stats, runner.live)))
    if error is None or stats.input.frames:
        say(*summary.warnings(stats))
    if error is None:
        return Exit.DONE
    if not isinstance(error, StreambssError):
        raise error
    complain(str(error))
    return Exit.INTERRUPTED if isinstance(error, Interrupted) else Exit.FAILED if runner.under_way else Exit.REFUSED


class _Attendant:
    def __init__(self, runner: Runner, quiet: bool) -> None:
        self._runner, self._quiet = runner, quiet
        self._stopped_at: float | None = None
        self._greeted, self._stats_due = quiet, 0.0

    def attend(self) -> BaseException | None:
        """Run to the end, and return what went wrong."""
        runner, done = self._runner, Future[Stats]()

        def work() -> None:
            try:
                done.set_result(runner.run())
            except BaseException as error:
                done.set_exception(error)

        on_signals(self._signalled)
        with ExitStack() as stack:
            screen = None
            if sys.stderr.isatty() and not self._quiet:
                runner.watch_levels()
                screen = stack.enter_context(Screen(bar=not runner.live))
            steerable = isinstance(runner.engine, Inverter) and sys.stdin is not None and sys.stdin.isatty()
            keys = stack.enter_context(keyboard()) if steerable else str
            in_thread(work, "runner")
            stack.enter_context(giving_way())
            while not wait([done], TICK_SECONDS).done:
                for key in keys():
                    self._obey(key)
                if screen or not self._greeted:
                    stats = runner.stats()
                    self._greet(stats, steerable)
                    if screen:
                        screen.show(stats)
                self._write_stats()
        return done.exception()

    def _signalled(self, *_: object) -> None:
        """The first signal asks. A later one insists; `timeout` and shells send one signal twice at once."""
        if self._stopped_at is None:
            self._stopped_at = time.monotonic()
            self._runner.stop()
        elif time.monotonic() - self._stopped_at > 1:
            raise KeyboardInterrupt

    def _obey(self, key: str) -> None:
        engine = self._runner.engine
        assert isinstance(engine, Inverter)
        match key.lower():
            case "b":
                engine.bypass = not engine.bypass
            case "f":
                engine.frozen = not engine.frozen
            case "r":
                engine.reset()
            case "q":
                self._signalled()

    def _greet(self, stats: Stats, steerable: bool) -> None:
        """Once a live run has its ends open, say what it was granted."""
        if not self._greeted and stats.phase == "running":
            self._greeted = True
            if self._runner.live:
                say(*summary.opening(stats), *(["Keys: b bypass, f freeze, r reset, q quit"] if steerable else []))

    def _write_stats(self) -> None:
        if time.monotonic() > self._stats_due:
            self._stats_due = time.monotonic() + STATS_SECONDS
            with suppress(StreambssError):  # the last write will report it
                self._runner.write_stats()
