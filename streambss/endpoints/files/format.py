"""What a file format has to say about itself, and what it gives when it is read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from streambss.endpoints.address import Address
from streambss.endpoints.bare import frames_of
from streambss.endpoints.base import Sink, Stream
from streambss.endpoints.files.span import Signature, Span
from streambss.endpoints.losses import Losses
from streambss.endpoints.setup import Setup
from streambss.numerics import Samples

CUT_SHORT = "was cut short: all that it holds was read"


class Part(ABC):
    """One recording. A file holds several if files were joined end to end."""

    def __init__(self, stream: Stream, size: int) -> None:
        self.stream = stream
        self.size = size
        """Its bytes, with its header and metadata."""
        self.losses = Losses()
        self.faults: list[str] = []
        """What is wrong with it, as sentences that lack the file's name."""

    @abstractmethod
    def blocks(self) -> Iterator[Samples]:
        """Every frame from the first on, in constant memory, and with loudspeakers in WAV's order."""


class BarePart(Part):
    """One whose `samples` need no decoder."""

    def __init__(self, samples: Span, stream: Stream, size: int) -> None:
        super().__init__(replace(stream, frames=samples.size // stream.frame_size), size)
        self._samples = samples

    def blocks(self) -> Iterator[Samples]:
        step = self.stream.block * self.stream.frame_size
        with self._samples.open() as file:
            yield from frames_of(iter(lambda: file.read(step), b""), self.stream, self.losses)


@dataclass(frozen=True, kw_only=True)
class Format:
    name: str
    read: Callable[[Span, Setup], Part]
    """Opens the recording with which a span begins."""
    signatures: tuple[Signature, ...] = ()
    """How its files begin."""
    lead: bytes | None = None
    """A weaker pattern, which is tried only where a file is known to begin."""
    writers: Mapping[str, Callable[[Address, Setup, Stream], Sink]] = field(default_factory=dict)
    """By suffix."""
    also_named: tuple[str, ...] = ()
    """Suffixes that are not written."""
    needs: tuple[str, ...] = ()
    """The fields of `Setup` that say what its files do not."""
    also_takes: tuple[str, ...] = ()
    """Those that only some of its files need."""
    recognises: Callable[[Span], bool] | None = None
    """Tells its files from others that have one of its suffixes, where no signature can."""
    continues: Callable[[Setup, Stream], bool] = lambda setup, stream: False
    """Whether an output is its own, under a suffix that it shares with another format."""
    companions: Callable[[Path], list[Path]] = lambda path: []
    """The other files that hold the recording of that name, or would if it were written."""
    tagged: bool = False
    """An ID3 tag before it is its own, and is read."""
    lossy: bool = False
    iq: bool = False
    """It can hold complex samples."""
    records: bool = False
    """It holds any input bit for bit, and opens at any moment while it grows."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        return (*self.writers, *self.also_named)

    @property
    def marked(self) -> bool:
        """Otherwise it is known by its suffix alone."""
        return bool(self.signatures or self.lead)
