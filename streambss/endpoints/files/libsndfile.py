"""Reading and writing through libsndfile."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained, write_all
from streambss.endpoints.base import EndpointError, Metadata, Stream
from streambss.endpoints.files.format import Part
from streambss.endpoints.files.sink import PartialFile, chosen
from streambss.endpoints.files.span import Span
from streambss.endpoints.pcm import ENCODINGS, Encoding
from streambss.endpoints.setup import FORMATS, Setup
from streambss.errors import SettingError
from streambss.numerics import Samples

BY_SUBTYPE = {"PCM_24": "s24", "ALAC_20": "s24", "ALAC_24": "s24", "DWVW_24": "s24"}
BY_SUBTYPE |= {"PCM_32": "s32", "ALAC_32": "s32", "FLOAT": "f32", "DOUBLE": "f64"}  # all others fit 16 bits
MAX_LIMITED_BYTES = (1 << 32) - (1 << 20)
ALL_TAGS = ("title", "copyright", "software", "artist", "comment", "date", "album", "license", "tracknumber", "genre")


class Reader(Part):
    """All of `span`, in a part of `size` bytes. `order` brings the channels into WAV's."""

    def __init__(self, span: Span, size: int, metadata: Metadata, order: Sequence[int] | None = None) -> None:
        self._span, self._order = span, order
        with _opened(span) as file:
            encoding = ENCODINGS[BY_SUBTYPE.get(file.subtype, "s16")]
            metadata = replace(metadata, tags=file.copy_metadata())
            super().__init__(Stream(file.samplerate, file.channels, encoding, file.frames, metadata), size)

    def blocks(self) -> Iterator[Samples]:
        stream, count = self.stream, 0
        with _opened(self._span) as file:
            while len(block := file.read(stream.block, stream.encoding.floats.name, always_2d=True)):
                count += len(block)
                yield block.take(self._order, 1) if self._order else block
        self.losses.missing_frames = max(self.losses.missing_frames, (stream.frames or 0) - count)


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read if it may, which is slow in compressed files."""

    def seekable(self) -> bool:
        return False


@contextmanager
def _opened(span: Span) -> Iterator[soundfile.SoundFile]:
    """By its name if it is a whole file: that is faster, and finds SD2's resource fork."""
    with ExitStack() as stack:
        whole = span.size == span.path.stat().st_size and not span.patch[1]
        yield stack.enter_context(_Forward(_name(span.path) if whole else stack.enter_context(span.open())))


def _name(path: Path) -> str | bytes:
    """Absolute, since it takes `-` for standard input. As bytes outside Windows, where a name need not be UTF-8."""
    return str(path.absolute()) if os.name == "nt" else bytes(path.absolute())


class Writer(PartialFile):
    """A format's own class says what it can hold."""

    kind: str
    """What libsndfile calls the format."""
    codec: Encoding | None = None
    """A lossy one."""
    compression: float | None = None
    """From 0, the best sound, to 1."""
    tags_kept: tuple[str, ...] = ()
    """libsndfile accepts any of its tags, and writes those that it has a place for."""
    depths: tuple[str, ...] = FORMATS
    """Those that may be offered, if libsndfile has them."""
    limited = False
    """It keeps its length in 32 bits."""

    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        if self.codec and setup.out_format:
            raise SettingError(f"{address.name} is lossy, and has no --out-format")
        offered = [name for name in self.depths if soundfile.check_format(self.kind, ENCODINGS[name].subtype)]
        self.encoding = self.codec or chosen(offered, self.kind, setup, stream)
        self._try_out(stream)
        super().__init__(address, setup, stream)
        with explained(f"write {self.name}"), ExitStack() as undo:
            undo.callback(self.partial.unlink)
            undo.callback(self._file.close)
            self._sound = self._create(_name(self.partial), stream)
            undo.pop_all()
        for name in set(stream.metadata.tags).intersection(self.tags_kept):
            with suppress(soundfile.LibsndfileError):  # then it is named below
                setattr(self._sound, name, stream.metadata.tags[name])
        self.notes += stream.metadata.dropped([*self._sound.copy_metadata(), *self._layout_kept()])

    def write(self, block: Samples) -> None:
        encoding = self.encoding
        self._frames += len(block)
        if self.limited and self._frames * self._stream.channels * encoding.size > MAX_LIMITED_BYTES:
            raise EndpointError(f"{self.name} cannot pass 4 GiB: write .wav, .flac or .caf")
        exact = not (self.codec or encoding.is_float)  # libsndfile's own rounding is not its reading's inverse
        with explained(f"write {self.name}"):
            try:
                self._sound.write(encoding.codes(block) << (32 - encoding.bits) if exact else block)
            except AssertionError:  # how soundfile reports a short write
                raise EndpointError(f"cannot write {self.name}: the disk is full") from None

    def finish(self) -> None:
        with explained(f"write {self.name}"):
            self._sound.close()
            # Encoders write their last bytes on closing and report no failure. If they met one, so does this.
            end = self._file.seek(0, io.SEEK_END)
            write_all(self._file, b"\0")
            self._file.truncate(end)
            self._append(end)
        super().finish()
        if self.codec and self._frames:
            self.notes.append(f"{self.name} is lossy, at {8e-3 * end * self._stream.rate / self._frames:,.0f} kb/s")

    def close(self) -> None:
        with suppress(soundfile.LibsndfileError):
            self._sound.close()
        super().close()

    def _layout_kept(self) -> list[str]:
        """The names of what it records about the channels."""
        return []

    def _append(self, end: int) -> None:
        """Add what libsndfile cannot write to the closed file, which has `end` bytes."""

    def _create(self, target: str | bytes | io.BytesIO, stream: Stream) -> soundfile.SoundFile:
        shape = stream.whole_rate, stream.channels, self.encoding.subtype
        return soundfile.SoundFile(target, "w", *shape, format=self.kind, compression_level=self.compression)

    def _try_out(self, stream: Stream) -> None:
        """In memory. libsndfile refuses some rates and channels, and writes others down wrongly."""
        trial = io.BytesIO()
        with suppress(soundfile.LibsndfileError):
            with self._create(trial, stream) as sound:
                sound.write(np.zeros((1024, stream.channels)))
            trial.seek(0)
            if soundfile.info(trial).samplerate == stream.rate:
                return
        raise self._cannot_hold(stream)

    def _cannot_hold(self, stream: Stream) -> SettingError:
        kind = self.codec.name if self.codec else self.kind
        return SettingError(f"{kind} cannot hold {stream.channels} channels at {stream.rate:.0f} Hz: write .wav")
