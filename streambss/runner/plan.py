"""What a run is to do, checked before anything is opened."""

import math
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from streambss.endpoints.address import SOCKETS, Address
from streambss.endpoints.files.formats import bare
from streambss.endpoints.files.registry import by_name, files_of
from streambss.endpoints.files.sink import check_free, partial_of
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError

FilePath = str | os.PathLike[str]
LEARNERS = ("inline", "background")
FILE_BACKLOG_MS = 10_000.0  # nobody is listening to a recording, so it can ride out a slow disk


@dataclass(frozen=True, kw_only=True)
class Plan(Setup):
    """The flags of `streambss run` that are not the inverter's own."""

    model: str = "curve"
    causal: bool = False
    """Treat a file as a live run would, instead of learning ahead."""
    duration: float | None = None
    """Stop after this many seconds of signal."""
    pace: bool = False
    """Play the input at its own rate. A file that goes to PUB always is."""
    learner: str | None = None
    """`inline` or `background`. The default is `background` wherever somebody is waiting for the output."""
    bypass: bool = False
    freeze: bool = False
    load_state: FilePath | None = None
    save_state: FilePath | None = None
    record: FilePath | None = None
    """A file for the input, untouched."""
    report: FilePath | None = None
    stats: FilePath | None = None
    labels: FilePath | None = None
    """A file for `status.damage`, as Audacity labels."""
    whole: bool = False
    """Read a pipe to its end, and treat it as a file."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.duration is not None and not 0 < self.duration < math.inf:
            raise SettingError(f"duration must be a number of seconds above 0, not {self.duration!r}")
        if self.learner not in (None, *LEARNERS):
            raise SettingError(f"learner must be {' or '.join(LEARNERS)}, not {self.learner!r}")
        if self.freeze and self.load_state is None:
            raise SettingError("--freeze needs --load-state, or there is nothing to apply")
        if self.whole and (self.causal or self.bypass or self.learner):
            raise SettingError("--whole learns ahead, which --causal, --bypass and --learner rule out")
        if self.record and not ((named := by_name(self.record)) and named.records):
            raise SettingError(
                f"the raw recording must keep every bit, and open at any moment: name a .wav, .npy or .raw file, "
                f"not {self.record}"
            )

    def between(self, source: Address, sink: Address | None) -> Plan:
        """This plan with the defaults that suit these two ends. Raises if it would harm a file or be ignored."""
        if self.format and not (_is_bare(source) or (sink and _is_bare(sink, self.format))):
            raise SettingError(
                f"there are no bare {self.format} samples here, for --format: for depth, use --out-format"
            )
        if self.pace and source.kind in ("device", "sub"):
            raise SettingError(f"--pace does not apply to {source.name}, which keeps its own time")
        if self.out_format and sink and sink.kind == "device":
            raise SettingError("--out-format does not apply to a sound card")
        if self.whole and source.kind not in ("pipe", "file"):
            raise SettingError(f"--whole is for a pipe, and {source.name} has no end to wait for")
        if self.spools(source) and self.duration:
            raise SettingError("--whole waits for the end of the pipe, whatever --duration is: end the pipe instead")
        self._check_files(source, sink)
        kind = sink.kind if sink else "file"
        return replace(
            self,
            pace=self.pace or (kind == "pub" and (source.kind == "file" or self.whole)),
            backlog_ms=self.backlog_ms or (FILE_BACKLOG_MS if kind == "file" else None),
        )

    def spools(self, source: Address) -> bool:
        return self.whole and source.kind == "pipe"

    def _check_files(self, source: Address, sink: Address | None) -> None:
        names = sink.target if sink and sink.kind == "file" else None, self.record
        sounds = [path for name in names if name for path in files_of(Path(name))]
        others = [Path(path) for path in (self.save_state, self.report, self.stats, self.labels) if path]
        written = [*sounds, *(partial_of(path) for path in sounds if path.name), *others]
        for path in written:
            if _is_input(path, source):
                raise SettingError(f"{path} is the input, which is never replaced")
            if self.load_state and path != Path(self.save_state or "") and _same(path, Path(self.load_state)):
                raise SettingError(f"{path} is the state to load, which only --save-state may replace")
        for one, other in combinations(written, 2):
            if _same(one, other):
                raise SettingError(f"{one} is named for two outputs")
        for path in sounds + others:
            check_free(path, self.force)


def _is_bare(address: Address, encoding: str | None = None) -> bool:
    """Whether it can carry bare samples, in `encoding` if that is given."""
    if address.kind != "file":
        return address.kind in ("pipe", *SOCKETS)
    named = bare.named_encoding(address.target)
    return by_name(address.target) is bare.FORMAT and (not encoding or named in (None, encoding))


def _same(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _is_input(path: Path, source: Address) -> bool:
    if source.target == "-" and source.kind == "pipe":
        with suppress(OSError, AttributeError):  # standard input may be closed
            return os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    return source.kind in ("file", "pipe") and any(_same(path, own) for own in files_of(Path(source.target)))
