"""What earlier runs into a folder have done: a line of JSON for each verdict, with the input and the settings."""

import ast
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from streambss.endpoints.bare import explained
from streambss.endpoints.base import EndpointError
from streambss.endpoints.files.registry import files_of
from streambss.runner.plan import Plan
from streambss.runner.workers import Job, Verdict
from streambss.settings import Options

NAME, LOCK = "streambss-archive.jsonl", "streambss-archive-lock"
UNSET = ("None", "False")

Stamp = tuple[int, int] | None
"""A file's size and time, or the sums of those of a recording's files."""
Recipe = frozenset[tuple[str, str]]
"""The settings that were given, so that a flag which a later version adds changes none."""


class Key(NamedTuple):
    name: str
    source: Stamp
    recipe: Recipe


class Ledger:
    def __init__(self, folder: Path, plan: Plan, options: Options, analyse: bool) -> None:
        self._folder, self._path = folder, folder / NAME
        state = _stamp(Path(plan.load_state)) if plan.load_state else None
        self._settings = repr((replace(plan, force=False), sorted(options.items()), analyse, state))
        self._tried: set[Key] = set()
        self._verdicts: dict[Key, Verdict] = {}
        self._results: dict[str, tuple[Key, Stamp]] = {}  # by name: what last wrote its result, and how it left it

    @contextmanager
    def held(self) -> Iterator[None]:
        """Lock the folder and read the ledger. The system lets go of the lock if the process dies."""
        with ExitStack() as stack:
            with explained(f"write in {self._folder}"):
                self._folder.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self._folder / LOCK, timeout=0))
                except Timeout:
                    raise EndpointError(f"another archive run is writing into {self._folder}") from None
                self._read()
            yield

    def tried(self, job: Job) -> bool:
        return self._key(job) in self._tried

    def vouches_for(self, job: Job) -> Verdict | None:
        """The verdict on `job`, if it was done and nothing has touched its result since."""
        key = self._key(job)
        if job.target:
            writer, left = self._results.get(job.name, (None, None))
            found = _stamp(job.target)
            if writer != key or not found or (found != left if left else not found[0]):  # a line may lack the stamp
                return None
        return self._verdicts.get(key)

    def note(self, job: Job, verdict: Verdict) -> None:
        key = repr((job.name, _stamp(job.source), self._settings))
        entry = {"verdict": asdict(verdict), "key": key, "result": job.target and _stamp(job.target)}
        with explained(f"write {self._path}"), self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))

    def _key(self, job: Job) -> Key:
        return Key(job.name, _stamp(job.source), _recipe(self._settings))

    def _read(self) -> None:
        self._path.touch()
        with self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError, KeyError, SyntaxError):  # a kill may have torn it
                    entry = json.loads(line)
                    name, source, settings = ast.literal_eval(entry["key"])
                    key, verdict = Key(name, source, _recipe(settings)), Verdict(**entry["verdict"])
                    self._tried.add(key)
                    if not verdict.error:
                        self._verdicts[key] = verdict
                        if ("analyse", "True") not in key.recipe:
                            self._results[name] = key, entry.get("result") and tuple(entry["result"])


@lru_cache(maxsize=16)
def _recipe(settings: str) -> Recipe:
    """The text is parsed, and never run."""
    match ast.parse(settings, mode="eval").body:
        case ast.Tuple([ast.Call(keywords=flags), ast.List(options), analyse, state]):
            pairs = [(str(flag.arg), flag.value) for flag in flags] + [("analyse", analyse), ("state", state)]
            pairs += [(ast.unparse(pair.elts[0]), pair.elts[1]) for pair in options if isinstance(pair, ast.Tuple)]
            return frozenset((name, text) for name, value in pairs if (text := ast.unparse(value)) not in UNSET)
    raise ValueError(settings)


def _stamp(path: Path) -> Stamp:
    with suppress(OSError):
        stats = [each.stat() for each in files_of(path) if each is path or each.exists()]
        return sum(each.st_size for each in stats), sum(each.st_mtime_ns for each in stats)
    return None
