"""Many files into one folder, with a ledger there from which a later run resumes."""

import json
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path

from streambss.endpoints.bare import explained
from streambss.endpoints.file_in import BARE_SUFFIXES
from streambss.endpoints.file_out import LOSSY, WAV_SUFFIXES, partial_of
from streambss.errors import SettingError
from streambss.inverter import Inverter
from streambss.runner.plan import Plan
from streambss.runner.workers import Job, Verdict, verdicts
from streambss.settings import Options

LEDGER = "streambss-archive.jsonl"
SOUND_SUFFIXES = (*WAV_SUFFIXES, *LOSSY, ".flac", ".aif", ".aiff", ".aifc", ".caf", ".w64", ".au", ".snd")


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
        self._folder, self._force = folder, plan.force
        state = _stamp(Path(plan.load_state)) if plan.load_state else None
        self._recipe = repr((replace(plan, force=False), sorted(options.items()), analyse, state))
        self.jobs = [
            Job(
                str(name),
                source,
                _target(folder / name) if folder and not analyse else None,
                _fitted(plan, source),
                options,
            )
            for source, name in _found(inputs, folder, plan).items()
        ]
        if not self.jobs:
            raise SettingError(f"there is no sound file in {', '.join(map(str, inputs))}")
        taken = {os.path.realpath(job.source) for job in self.jobs}
        for target in (job.target for job in self.jobs if job.target):
            for path in map(os.path.realpath, (target, partial_of(target))):
                if path in taken:
                    raise SettingError(f"{path} would be written, but is an input or another file's result")
                taken.add(path)

    def run(self, workers: int | None = None) -> Generator[Verdict]:
        """A verdict on each file, as it is reached. Closing the iterator stops the work."""
        ledger, pending = self._read_ledger(), []
        for job in self.jobs:
            known = ledger.get(self._key(job))
            if known and not known.error and not self._force and (job.target is None or job.target.exists()):
                yield replace(known, resumed=True)
            else:
                pending.append(job)
        if pending:
            self._sample.warm_up()  # or each worker would compile the same kernels
        begun = (self._begin(job, self._key(job) in ledger) for job in pending)
        with closing(verdicts(begun, workers or _cores())) as results:
            for job, verdict in results:
                if not verdict.error:
                    self._note(job, verdict)
                yield verdict

    def _begin(self, job: Job, tried_before: bool) -> Job:
        if job.target:
            with suppress(OSError):  # the job will then fail, and name the cause
                job.target.parent.mkdir(parents=True, exist_ok=True)
                if tried_before:
                    partial_of(job.target).unlink(missing_ok=True)
            if not partial_of(job.target).exists():  # so any that is found later is this run's
                self._note(job, Verdict(job.name, error="unfinished"))
        return job

    def _key(self, job: Job) -> str:
        return repr((job.name, _stamp(job.source), self._recipe))

    def _note(self, job: Job, verdict: Verdict) -> None:
        if self._folder:
            with (
                explained(f"write {self._folder / LEDGER}"),
                (self._folder / LEDGER).open("a", encoding="ascii") as file,
            ):
                file.write("\n" + json.dumps({"verdict": asdict(verdict), "key": self._key(job)}))

    def _read_ledger(self) -> dict[str, Verdict]:
        if self._folder is None:
            return {}
        entries = {}
        with explained(f"write in {self._folder}"):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / LEDGER).touch()
            with (self._folder / LEDGER).open("rb") as file:
                for line in file:
                    with suppress(ValueError, TypeError, KeyError):  # a kill may have torn it; that file is done again
                        entry = json.loads(line)
                        entries[entry["key"]] = Verdict(**entry["verdict"])
        return entries


def _found(inputs: Sequence[Path], folder: Path | None, plan: Plan) -> dict[Path, Path]:
    """Each file, and its name below the folder that all inputs share."""
    suffixes = SOUND_SUFFIXES + (".npy",) * bool(plan.rate) + BARE_SUFFIXES * bool(plan.format)
    roots = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (resolving would rename a link)
    results = Path(os.path.abspath(folder)) if folder else None  # noqa: PTH100
    try:
        base = Path(os.path.commonpath([root if root.is_dir() else root.parent for root in roots]))
    except ValueError:
        raise SettingError("the inputs of one archive must be on one drive") from None

    def search(root: Path) -> Iterator[Path]:
        for path in sorted(root.rglob("*")):
            earlier_result = results in path.parents and root in (results.parents if results else ())
            if path.suffix.lower() in suffixes and path.is_file() and not (path.name.startswith(".") or earlier_result):
                yield path

    return {path: path.relative_to(base) for root in roots for path in (search(root) if root.is_dir() else [root])}


def _target(path: Path) -> Path:
    """A lossy file is not coded a second time."""
    return path.with_name(path.name + ".flac") if path.suffix.lower() in LOSSY else path


def _fitted(plan: Plan, source: Path) -> Plan:
    """What describes bare samples does not apply to the sound files among them."""
    suffix = source.suffix.lower()
    if suffix in BARE_SUFFIXES:
        return plan
    return replace(plan, format=None, channels=None, rate=plan.rate if suffix == ".npy" else None)


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return path.stat().st_size, path.stat().st_mtime_ns
    return None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
