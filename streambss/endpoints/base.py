"""What every input and output has in common."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from threading import Event, Thread
from typing import NamedTuple

from streambss.endpoints.address import Address
from streambss.endpoints.losses import Losses
from streambss.endpoints.pcm import ENCODINGS, Encoding, deepened
from streambss.endpoints.setup import FORMATS, Setup
from streambss.errors import SettingError, StreambssError
from streambss.numerics import Samples
from streambss.settings import MAX_CHANNELS
lazy from streambss.endpoints.files.tables.table import Table

POLL_SECONDS = 0.1  # the longest that a waiting endpoint takes to notice a stop
GRACE_SECONDS = 1.0  # how long a peer still has, after a stop, to take or give what is under way
PATIENCE = round(GRACE_SECONDS / POLL_SECONDS)  # the same, in waits
BLOCK_SAMPLES = 1 << 16  # what a file gives at a time
PLAIN_SPEAKERS = (0, 0b100, 0b11)  # masks that say nothing: none, mono and stereo
SPEAKERS, AMBISONIC = "the channel mask", "the Ambisonic subformat"
SIGMF = "the SigMF description"
TABLE = "the rest of the table"


class EndpointError(StreambssError):
    """An input or output cannot be opened, or has failed."""


@dataclass(frozen=True)
class Metadata:
    """What a file holds besides its samples."""

    tags: Mapping[str, str] = field(default_factory=dict)
    """Title, artist and so on: by libsndfile's names where it has them, and in lower case."""
    chunks: tuple[tuple[bytes, bytes], ...] = ()
    """A WAV file's other chunks, such as bext and iXML, whole."""
    speakers: int = 0
    """The loudspeakers that the channels feed, as WAV's channel mask."""
    ambisonic: bool = False
    """The channels are B-format."""
    sigmf: str = ""
    """A SigMF recording's description, as JSON."""
    table: Table | None = None
    """The table whose columns the channels are."""
    unread: tuple[str, ...] = ()
    """The names of what no output can take over."""

    def names(self) -> list[str]:
        """Everything, as a user would call it. A list of tags goes by the tags in it."""
        chunks = [chunk_name(key) for key, body in self.chunks if not (self.tags and body.startswith(b"INFO"))]
        layout = [AMBISONIC] if self.ambisonic else [] if self.speakers in PLAIN_SPEAKERS else [SPEAKERS]
        others = [SIGMF] * bool(self.sigmf) + [TABLE] * bool(
            self.table and self.table.layout.width > len(self.table.signals)
        )
        return [*self.tags, *chunks, *layout, *others, *self.unread]

    def lacking(self, *names: str) -> Metadata:
        return replace(self, unread=tuple(dict.fromkeys((*self.unread, *names))))

    def dropped(self, kept: Container[str] = ()) -> list[str]:
        """The note, if one is due, for an output that takes only the names in `kept`."""
        names = [name for name in self.names() if name not in kept]
        return [f"not carried over: {', '.join(names)}"] if names else []


def chunk_name(key: bytes) -> str:
    return f"the {key.decode('ascii', 'replace').strip()} chunk"


@dataclass(frozen=True)
class Stream:
    """What flows from a source, and so what a sink must hold."""

    rate: float
    channels: int
    encoding: Encoding
    frames: int | None = None
    metadata: Metadata = field(default_factory=Metadata)
    flat: bool = False
    """It came as a one-dimensional array, and an array that receives it is one too."""
    measured: bool = False
    """It has units of its own, and no full scale."""

    def __post_init__(self) -> None:
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise SettingError(f"a stream has 1 to {MAX_CHANNELS} channels, not {self.channels}")

    @property
    def block(self) -> int:
        return BLOCK_SAMPLES // self.channels

    @property
    def frame_size(self) -> int:
        return self.channels * self.encoding.size

    @property
    def whole_rate(self) -> int:
        if self.rate != int(self.rate):
            raise SettingError(f"a sound file cannot hold a rate of {self.rate:g} Hz: write .npy or .raw")
        return int(self.rate)

    def check_real(self, sink: str) -> None:
        if self.encoding.iq:
            raise SettingError(f"{sink} cannot hold complex (I/Q) samples: write .sigmf-meta, .cf32 or .npy")

    def check_joins(self, following: Stream, name: str) -> None:
        """Refuse to go on with a stream whose frames mean something else."""
        if (self.channels, self.rate) != (following.channels, following.rate):
            shapes = " and ".join(f"{each.channels} channel(s) at {each.rate:.10g} Hz" for each in (self, following))
            raise EndpointError(f"{name} changes between {shapes}: split it, or convert it first")
        masks = {self.metadata.speakers, following.metadata.speakers}.difference(PLAIN_SPEAKERS)
        if len(masks) > 1 or self.metadata.ambisonic != following.metadata.ambisonic:
            raise EndpointError(f"{name} changes its layout of channels: split it, or convert it first")


class Tag(NamedTuple):
    """A GNU Radio stream tag: the frame that it marks, and its key, value and source as they were serialised."""

    frame: int
    body: bytes


class Endpoint:
    messages = False
    """Its blocks are messages, whose edges mean something."""
    clocked = False
    """It keeps its own time, and cannot be made to wait or to hurry."""
    latency: float | None = None
    """The seconds that a sound card adds, as it granted them."""
    backlog = 0.0
    """The most seconds that wait in a queue at this end."""

    def __init__(self, address: Address) -> None:
        self.name = address.name
        self.losses = Losses()
        self.notes: list[str] = []  # what the user should know, a sentence each
        self.tags: deque[Tag] = deque()  # received and not yet passed on, or to be sent with their frames
        self.stopping = Event()  # shared by the ends of a run: once it is set, they wait for nothing more

    def start(self) -> None:
        """Begin whatever runs on a clock. Everything is compiled by now."""

    def close(self) -> None:
        """Let go of everything. It may be called again."""


class Source(Endpoint, ABC):
    """An input. It is made from `(address, setup)`, and then knows its `stream`."""

    stream: Stream
    rewindable = False
    """`blocks` can be called again, and starts over."""
    cuts: Sequence[int] = ()
    """The frames of each message in the block that was last given."""

    def shares_clock(self, sink: Sink) -> bool:
        """Whether one callback can serve both ends."""
        return False

    @abstractmethod
    def blocks(self) -> Iterator[Samples]:
        """Yield `(frames, channels)` floats until the input ends, or is stopped and has given what it holds."""


class Sink(Endpoint, ABC):
    """An output. It is made from `(address, setup, stream)`. If it is closed unfinished, the run has failed."""

    encoding: Encoding
    pushes_back = True
    """A sound card makes `write` wait for room. That is turned off for an input that cannot wait."""
    answered = False
    """Each message has had its answer. A peer may well leave before the rest, so that is not waited for."""
    holds_gaps = False
    """It takes NaN where a table has no value."""
    unchanged = False
    """Set before `finish`: it was given the whole input as it came, so figures about the input are true of it."""

    @abstractmethod
    def write(self, block: Samples) -> None: ...

    def answer(self, block: Samples, cuts: Sequence[int]) -> None:
        """Write `block` as one message for each of `cuts`, if this is a sink of messages."""
        self.write(block)

    def finish(self) -> None:
        """Everything is written: deliver what still waits."""

    def discard(self) -> None:
        """Take back what was written, where that can be done."""


def bare_stream(name: str, setup: Setup) -> Stream:
    """The stream that the user says bare samples form."""
    if setup.rate is None or setup.format is None:
        missing = " and ".join(f"--{flag}" for flag in ("rate", "format") if getattr(setup, flag) is None)
        raise SettingError(f"{name} carries bare samples, which need {missing}")
    return Stream(setup.rate, setup.channels or 1, ENCODINGS[setup.format])


def bare_encoding(setup: Setup, stream: Stream) -> Encoding:
    """How to write bare samples: as the user says, or else as the smallest float that holds the input."""
    iq = stream.encoding.iq
    encoding = ENCODINGS[setup.out_format or setup.format or f"{'c' * iq}f{8 * stream.encoding.floats.itemsize}"]
    if encoding.iq != iq:
        raise SettingError(f"the input is {'complex (I/Q)' if iq else 'real'}, and {encoding.name} is not")
    return encoding


def file_encoding(setup: Setup, stream: Stream) -> Encoding:
    """How to write a sound file: as the user says, or else with no less depth than the input."""
    if setup.out_format not in (None, *FORMATS):
        raise SettingError(f"a sound file is not written as {setup.out_format}: use one of {', '.join(FORMATS)}")
    return ENCODINGS[setup.out_format] if setup.out_format else deepened(stream.encoding)


def in_thread(work: Callable[[], object], name: str) -> Thread:
    """Start `work` in a thread that cannot keep the program from ending."""
    thread = Thread(target=work, name=f"streambss {name}", daemon=True)
    thread.start()
    return thread
