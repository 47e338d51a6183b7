"""Many files into one folder, with a ledger there from which a later run resumes."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from streambss.endpoints.base import EndpointError
from streambss.endpoints.files.format import Format
from streambss.endpoints.files.registry import by_name, files_of
from streambss.endpoints.files.sink import partial_of
from streambss.errors import SettingError
from streambss.inverter import Inverter
from streambss.runner.ledger import Ledger
from streambss.runner.plan import Plan
from streambss.runner.search import Search
from streambss.runner.workers import Job, Verdict, verdicts
from streambss.settings import Options


class Archive:
    """`inputs` are files, or folders to search. They keep their layout under `folder`.

    With `analyse` no sound is written, and `folder` may be `None`.
    """

    def __init__(
        self, inputs: Sequence[Path], folder: Path | None, plan: Plan, options: Options, analyse: bool = False
    ) -> None:
        if folder is None and not analyse:
            raise SettingError("say where the results go with --into FOLDER, or add --analyse")
        self._sample = Inverter(plan.model, rate=48_000, channels=2, **options)  # refuses a bad setting, once
        self._ledger = Ledger(folder, plan, options, analyse) if folder else None
        self._force = plan.force
        search = Search(inputs, folder, plan)
        self.passed_over = search.passed_over
        """Files that are not sound, counted by their suffix."""
        self.settled = search.settled
        """The verdicts that need no work."""
        self.jobs = [
            Job(name, source, _target(folder / name) if folder and not analyse else None, _fitted(plan, kind), options)
            for name, (source, kind) in search.sounds.items()
        ]
        if not (self.jobs or self.settled):
            others = f", only {self.passed_over.total():,} other file(s)" if self.passed_over else ""
            raise SettingError(f"there is no sound file in {', '.join(map(str, inputs))}{others}")
        self._drop_collisions()

    def run(self, workers: int | None = None) -> Generator[Verdict]:
        """A verdict on each file, as it is reached. Closing the iterator stops the work."""
        ledger, pending = self._ledger, []
        with ledger.held() if ledger else nullcontext():
            yield from self.settled
            for job in self.jobs:
                if ledger and not self._force and (known := ledger.vouches_for(job)):
                    yield replace(known, resumed=True)
                else:
                    pending.append(job)
            if pending:
                self._sample.warm_up()  # or each worker would compile the same kernels
            with closing(verdicts(map(self._begin, pending), workers or os.process_cpu_count() or 1)) as results:
                for job, verdict in results:
                    try:
                        if ledger and not verdict.error:
                            ledger.note(job, verdict)
                    except EndpointError as error:
                        verdict = replace(verdict, notes=(*verdict.notes, str(error)))
                    yield verdict

    def _drop_collisions(self) -> None:
        """Of two files that need one name, as `a.mp3` and `a.mp3.flac` do, the one with the longer name fails."""
        taken, jobs = {os.path.realpath(path) for job in self.jobs for path in files_of(job.source)}, []
        for job in sorted(self.jobs, key=lambda job: len(job.name)):
            written = files_of(job.target) if job.target else []
            paths = [os.path.realpath(path) for own in written for path in (own, partial_of(own))]
            if job.target and _place(job.target) == _place(job.source):
                raise SettingError(f"{job.target} would be written, but is an input")
            if clash := taken.intersection(paths):
                error = f"{min(clash)} would be written, but is an input or another file's result"
                self.settled.append(Verdict(job.name, error=error))
            else:
                taken.update(paths)
                jobs.append(job)
        self.jobs = sorted(jobs, key=lambda job: job.name)

    def _begin(self, job: Job) -> Job:
        if job.target and self._ledger:
            with suppress(OSError, EndpointError):  # the job will then fail, and name the cause
                job.target.parent.mkdir(parents=True, exist_ok=True)
                partials = [partial_of(path) for path in files_of(job.target)]
                if self._ledger.tried(job):
                    for path in partials:
                        path.unlink(missing_ok=True)
                if not any(map(Path.exists, partials)):  # so any that is found later is this run's
                    self._ledger.note(job, Verdict(job.name, error="unfinished"))
        return job


def _target(path: Path) -> Path:
    """A lossy file is not coded a second time, and FLAC stands in for a format that is not written."""
    named = by_name(path)
    keeps_name = named and not named.lossy and path.suffix.lower() in named.writers
    return path if keeps_name else path.with_name(path.name + ".flac")


def _place(path: Path) -> tuple[str, str]:
    """Where the name is, even if it is a link."""
    return os.path.realpath(path.parent), path.name


def _fitted(plan: Plan, kind: Format | None) -> Plan:
    """What describes bare samples or tables does not apply to the sound files among them."""
    needs = (*kind.needs, *kind.also_takes) if kind else ()
    described = "rate", "format", "channels", "columns", "separator"
    cleared: dict[str, Any] = {name: None for name in described if name not in needs}
    return replace(plan, **cleared)
