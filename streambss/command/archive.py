"""`streambss archive`: progress on standard error, and the table of verdicts on standard output."""

import signal
import sys
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from streambss.command.output import Exit, announce_compiling, on_signals, printable, say
from streambss.runner import Plan
from streambss.runner.archive import Archive
from streambss.runner.stats import decibels
from streambss.runner.workers import Verdict
from streambss.settings import Options


def archive(
    inputs: list[Path], into: Path | None, plan: Plan, options: Options, analyse: bool, jobs: int | None
) -> Exit:
    on_signals(signal.default_int_handler)
    announce_compiling()
    work, code = Archive(inputs, into, plan, options, analyse), Exit.DONE
    reached: list[Verdict] = []
    total = len(work.jobs) + len(work.settled)
    try:
        with closing(work.run(jobs)) as verdicts:
            for verdict in verdicts:
                reached.append(verdict)
                if sys.stderr.isatty() and not verdict.resumed:
                    say(f"[{len(reached)}/{total}] {verdict.name}: {verdict.state}")
    except KeyboardInterrupt:
        code = Exit.INTERRUPTED
    for line in _table(sorted(reached, key=lambda verdict: verdict.name)):
        print(printable(line))
    tally = [f"{count} {state}" for state, count in Counter(verdict.state for verdict in reached).most_common()]
    if resumed := sum(verdict.resumed for verdict in reached):
        tally.append(f"{resumed} of them from an earlier run")
    if left := total - len(reached):
        tally.append(f"{left} not reached{': run it again to resume' if into else ''}")
    print(", ".join(tally))
    if work.passed_over:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in work.passed_over.most_common())
        print(printable(f"Passed over, as not sound: {kinds}"))
    return code or (Exit.FAILED if any(verdict.error for verdict in reached) else Exit.DONE)


def _table(verdicts: list[Verdict]) -> Generator[str]:
    width = max((len(verdict.name) for verdict in verdicts), default=0)

    def row(name: str, state: str, sdr: str, gain: str, rebuilt: str, remarks: str) -> str:
        return f"{name:{max(width, 4)}}  {state:14} {sdr:>7} {gain:>7} {rebuilt:>7}  {remarks}"

    yield row("file", "verdict", "SDR dB", "gain dB", "rebuilt", "remarks")
    for verdict in verdicts:
        sdr = "" if verdict.distortion_db is None else f"{verdict.distortion_db:.1f}"
        gain = "" if verdict.gain == 1 else f"{decibels(verdict.gain) or 0:+.1f}"
        rebuilt = f"{verdict.rebuilt_share:.1%}" if verdict.rebuilt_share else ""
        yield row(
            verdict.name,
            verdict.state,
            sdr,
            gain,
            rebuilt,
            "; ".join([verdict.error or verdict.reason, *verdict.notes]),
        )
