"""From what the user typed for INPUT or OUTPUT to the kind of endpoint, its target and its options."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from streambss.errors import SettingError

# Two letters at least, since one is a Windows drive.
SCHEME = re.compile(r"(?:(?P<kind>[a-z]+)\+)?(?P<transport>[a-z]{2,})://")
SOCKETS = ("pull", "sub", "push", "pub")


@dataclass(frozen=True)
class Address:
    name: str
    """As the user typed it."""
    kind: str
    """`file`, `pipe`, `spool` for a pipe that is taken whole, `device`, or a type of socket."""
    target: str
    options: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str | os.PathLike[str]) -> Address:
        """A `Path` is always a path. A path has no options, so its name may hold a `?`."""
        name = os.fspath(text)
        if not name or "\0" in name:
            raise SettingError(f"{name!r} names no input or output")
        if isinstance(text, str):
            head, _, query = text.partition("?")
            if text == "-":
                return cls(text, "pipe", text)
            if head.startswith("device:"):
                return cls(text, "device", head.removeprefix("device:"), _options(query))
            if scheme := SCHEME.match(head):
                if scheme["kind"] not in SOCKETS or scheme["transport"] not in ("tcp", "ipc"):
                    raise SettingError(f"{text}: a socket is pull, sub, push or pub, then +tcp:// or +ipc://")
                return cls(text, scheme["kind"], head.partition("+")[2], _options(query))
        path = Path(name := re.sub(r"\.sigmf-data$", ".sigmf-meta", name))  # one recording, by one name
        return cls(name, "pipe" if path.is_fifo() or path.is_char_device() else "file", name)

    @property
    def suffix(self) -> str:
        return Path(self.target).suffix.lower()

    def allow(self, *names: str) -> None:
        """Refuse any other option, since a misspelt one would change nothing in silence."""
        for option in self.options:
            if option not in names:
                raise SettingError(f"{self.name}: there is no option {option!r} here, only {', '.join(names)}")

    def flag(self, name: str) -> bool:
        if self.options.get(name):
            raise SettingError(f"{self.name}: the option {name} takes no value")
        return name in self.options


def _options(query: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in query.split("&") if part)
    return {name: unquote(value) for name, _, value in pairs}
