"""Files restored side by side, each in a process, so that one that crashes a decoder takes no other along."""

import multiprocessing
import signal
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from threading import Thread

from streambss.endpoints.files.sink import PartialFile
from streambss.errors import StreambssError
from streambss.runner.plan import Plan
from streambss.runner.runner import Runner
from streambss.settings import Options


@dataclass(frozen=True)
class Job:
    name: str
    source: Path
    target: Path | None
    plan: Plan
    options: Options


@dataclass(frozen=True)
class Verdict:
    name: str
    state: str = "failed"
    reason: str = ""
    distortion_db: float | None = None
    gain: float = 1.0
    rebuilt_share: float = 0.0
    notes: Sequence[str] = ()
    error: str | None = None
    resumed: bool = False
    """It was reached by an earlier run."""


def verdicts(jobs: Iterator[Job], processes: int) -> Generator[tuple[Job, Verdict]]:
    """Do `jobs`, at most `processes` at a time. Closing the generator stops those under way."""
    context = multiprocessing.get_context("spawn")
    busy: dict[Connection, Job] = {}
    idle: list[Connection] = []
    started = []
    try:
        while True:
            while len(busy) < processes and (job := next(jobs, None)):
                if not idle:
                    ours, theirs = context.Pipe()
                    started.append(context.Process(target=_serve, args=(theirs,)))
                    started[-1].start()
                    theirs.close()
                    idle.append(ours)
                line = idle.pop()
                busy[line] = job
                with suppress(OSError):  # a dead process shows below
                    line.send(job)
            if not busy:
                return
            ready = wait(list(busy))
            for line in [line for line in busy if line in ready]:
                job = busy.pop(line)
                try:
                    verdict = line.recv()
                    idle.append(line)
                except EOFError, OSError:
                    verdict = Verdict(job.name, error="the process that read it crashed, or was killed")
                yield job, verdict
    finally:
        for line in (*busy, *idle):
            line.close()
        for process in started:
            process.join()


def _serve(line: Connection) -> None:
    """Take jobs until the line closes, as it also does if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    runner, working = None, None
    with suppress(EOFError, OSError):
        while True:
            job = line.recv()
            try:
                runner = Runner(job.source, job.target, job.plan, **job.options)
            except Exception as error:
                line.send(_failed(job, error))
                continue
            working = Thread(target=_work, args=(job, runner, line))
            working.start()
    if runner and working:
        runner.stop()
        working.join()


def _work(job: Job, runner: Runner, line: Connection) -> None:
    try:
        stats = runner.run()
        status, counted = (
            stats.status,
            [f"{name}: {n:,}" for name, n in stats.counted().items() if name != "rebuilt samples"],
        )
        figures = status.distortion_db, status.gain, status.rebuilt_share
        verdict = Verdict(job.name, status.state, status.reason, *figures, notes=(*counted, *stats.notes))
    except Exception as error:
        verdict = _failed(job, error)
        if isinstance(runner.sink, PartialFile):
            with suppress(OSError):  # or the verdict would never be sent
                runner.sink.discard()
    with suppress(OSError):
        line.send(verdict)


def _failed(job: Job, error: Exception) -> Verdict:
    return Verdict(job.name, error=str(error) if isinstance(error, StreambssError) else repr(error))
