"""The sound files among an archive's inputs, and an account of all else that is there."""

import os
import stat
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from streambss.endpoints.files import registry
from streambss.endpoints.files.format import Format
from streambss.endpoints.files.formats.bare import named_encoding
from streambss.errors import SettingError
from streambss.runner.plan import Plan
from streambss.runner.workers import Verdict


class Search:
    """Names count from the folder that all `inputs` share. Earlier results in `folder` are not looked at."""

    def __init__(self, inputs: Sequence[Path], folder: Path | None, plan: Plan) -> None:
        self.sounds: dict[str, tuple[Path, Format | None]] = {}
        self.settled: list[Verdict] = []
        self.passed_over = Counter[str]()
        self._plan, self._seen = plan, set[Path]()
        self._results = os.path.realpath(folder) if folder else None
        roots = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (resolving would rename a link)
        folders = [root for root in roots if os.path.isdir(root)]  # noqa: PTH112 (it never raises)
        try:
            self._base = os.path.commonpath([root if root in folders else root.parent for root in roots])
        except ValueError:
            raise SettingError("the inputs of one archive must be on one drive") from None
        for root in roots:
            if root not in folders:
                self._look_at(root, asked_for=True)
        for root in folders:
            self._walk(root)

    def _walk(self, root: Path) -> None:
        for parent, folders, files in os.walk(root, onerror=self._fail):
            folders[:] = [name for name in folders if os.path.realpath(Path(parent, name)) != self._results]
            links = [name for name in folders if os.path.islink(Path(parent, name))]  # noqa: PTH114
            for name in sorted(files + links):
                self._look_at(Path(parent, name), asked_for=False)

    def _look_at(self, path: Path, asked_for: bool) -> None:
        if path in self._seen:
            return
        self._seen.add(path)
        name = os.path.relpath(path, self._base)
        try:
            mode = path.stat().st_mode
        except OSError as error:
            if asked_for or registry.by_name(path) or not os.path.islink(path):  # noqa: PTH114
                self._fail(error)
            else:
                self.settled.append(Verdict(name, "skipped", "a link that leads nowhere"))
            return
        if not stat.S_ISREG(mode):
            reason = "a link to a folder: name it as an input" if stat.S_ISDIR(mode) else "not a regular file"
            self.settled.append(Verdict(name, error=reason) if asked_for else Verdict(name, "skipped", reason))
        elif path.name.startswith(".") and not asked_for:
            self.passed_over["hidden"] += 1
        else:
            kind = registry.by_name(path)
            with suppress(OSError):  # its job will name the cause
                kind = registry.format_of(registry.whole(path, name)) or kind
            if asked_for or (kind and self._describes(kind, path)):
                self.sounds[name] = path, kind
            else:
                self.passed_over[path.suffix.lower() or "with no suffix"] += 1

    def _describes(self, kind: Format, path: Path) -> bool:
        """Whether the flags say what such a file does not."""
        plan = self._plan
        given = {"rate": plan.rate, "format": plan.format or named_encoding(path), "columns": plan.columns}
        return all(value for name, value in given.items() if name in kind.needs)

    def _fail(self, error: OSError) -> None:
        name = os.path.relpath(error.filename, self._base)
        self.settled.append(Verdict(name, error=f"cannot read {error.filename}: {error.strerror}"))
