"""Files as outputs. Each grows as `take.partial.wav`, and takes its name when it is complete."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile

from streambss.endpoints import wav
from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained, write_all
from streambss.endpoints.base import EndpointError, Sink, Stream, bare_encoding
from streambss.endpoints.file_in import BARE_SUFFIXES, for_libsndfile
from streambss.endpoints.pcm import ENCODINGS, Encoding, deepened
from streambss.endpoints.setup import FORMATS, Setup
from streambss.errors import SettingError
from streambss.numerics import Samples

WAV_SUFFIXES = (".wav", ".wave", ".bwf", ".rf64")
ALIASES = {"AIF": "AIFF", "AIFC": "AIFF", "SND": "AU", "OGA": "OGG", "OPUS": "OGG"}
LOSSY = {".ogg": "VORBIS", ".oga": "VORBIS", ".opus": "OPUS", ".mp3": "MPEG_LAYER_III"}
UNLIMITED = ("FLAC", "OGG", "MP3", "CAF", "W64")  # the others keep their length in 32 bits
MAX_LIMITED_BYTES = (1 << 32) - (1 << 20)
# libsndfile accepts any tag, and writes those that it has a place for.
_COMMON = ("title", "copyright", "software", "artist", "comment")
_ALL = (*_COMMON, "date", "album", "license", "tracknumber", "genre")
TAGS = {
    "FLAC": _ALL,
    "OGG": _ALL,
    "CAF": _ALL,
    "AIFF": _COMMON,
    "MP3": ("title", "artist", "comment", "date", "album", "tracknumber", "genre"),
}


def create_file(address: Address, setup: Setup, stream: Stream) -> Sink:
    if address.suffix in WAV_SUFFIXES:
        encoding = wav_encoding(setup, stream)
        return BareFile(address, setup, stream, encoding, wav.header_for(stream, encoding))
    if address.suffix in BARE_SUFFIXES:
        return BareFile(address, setup, stream, bare_encoding(setup, stream), lambda frames: b"")
    if address.suffix == ".npy":
        encoding = ENCODINGS[setup.out_format or f"f{8 * stream.encoding.floats.itemsize}"]
        return BareFile(address, setup, stream, encoding, _array_header(stream, encoding))
    return SoundFile(address, setup, stream)


def wav_encoding(setup: Setup, stream: Stream) -> Encoding:
    return ENCODINGS[setup.out_format] if setup.out_format else deepened(stream.encoding)


def partial_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}.partial{path.suffix}")


def check_free(path: Path, force: bool) -> None:
    """Refuse a path that cannot be written, or that would replace a file without `force`."""
    with explained(f"write {path}"):
        if path.is_dir():
            raise EndpointError(f"{path} is a folder: name a file in it")
        if not path.parent.is_dir():
            raise EndpointError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(path.parent, os.W_OK):
            raise EndpointError(f"cannot write {path}: its folder is read-only")
        if path.exists() and not force:
            raise EndpointError(f"{path} exists: add --force to replace it")


def write_whole(path: Path, text: str) -> None:
    """Replace `path` in one step, so that a reader never sees half of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with explained(f"write {path}"):
        try:
            draft.write_text(text, encoding="utf-8", errors="replace")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def dropped_note(names: list[str]) -> list[str]:
    return [f"not carried over: {', '.join(names)}"] if names else []


class PartialFile(Sink):
    def __init__(self, address: Address, setup: Setup) -> None:
        super().__init__(address)
        self.path, self._force = Path(address.target), setup.force
        check_free(self.path, setup.force)
        self.partial = partial_of(self.path)
        if self.partial.exists() and not setup.force:
            raise EndpointError(f"{self.partial} is left from an unfinished run: move it, or add --force to replace it")
        with explained(f"write {self.name}"):
            self.partial.unlink(missing_ok=True)
            self._file = self.partial.open("x+b", buffering=0)

    def finish(self) -> None:
        with explained(f"write {self.name}"):
            self._file.close()
            if self.path.exists() and not self._force:
                raise EndpointError(f"{self.path} has appeared meanwhile, and was not replaced")
            self.partial.replace(self.path)

    def close(self) -> None:
        self._file.close()

    def discard(self) -> None:
        self.close()
        self.partial.unlink(missing_ok=True)


class BareFile(PartialFile):
    """A header, then samples. Nothing is buffered and the header is kept true, so the file opens at any moment."""

    def __init__(
        self, address: Address, setup: Setup, stream: Stream, encoding: Encoding, header: Callable[[int], bytes]
    ) -> None:
        super().__init__(address, setup)
        self.encoding, self._header, self._frames = encoding, header, 0
        self._is_wav, self._end = address.suffix in WAV_SUFFIXES, len(header(0))
        metadata = stream.metadata
        self.notes += dropped_note(wav.dropped(metadata) if self._is_wav else metadata.names())

    def start(self) -> None:
        self.write(np.empty(0))

    def write(self, block: Samples) -> None:
        data = self.encoding.encode(block)
        with explained(f"write {self.name}"):
            self._file.seek(self._end)
            write_all(self._file, data)
            self._end, self._frames = self._end + len(data), self._frames + len(block)
            if self._is_wav and self._end % 2:
                write_all(self._file, b"\0")  # the pad byte, which the next block overwrites
            self._file.seek(0)
            write_all(self._file, self._header(self._frames))


class SoundFile(PartialFile):
    """Whatever else libsndfile writes."""

    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        kind = address.suffix.removeprefix(".").upper()
        kind = ALIASES.get(kind, kind)
        if kind not in soundfile.available_formats():
            raise SettingError(f"{address.name} has no known suffix: use .wav, .flac, .aiff, .ogg, .npy or .raw")
        self.encoding, subtype = _sound_encoding(address, setup, stream, kind)
        self._room = np.inf if kind in UNLIMITED else MAX_LIMITED_BYTES // (stream.channels * self.encoding.size)
        self._lossy, rate = address.suffix in LOSSY, wav.whole_rate(stream)
        super().__init__(address, setup)
        try:
            path = for_libsndfile(self.partial)
            self._sound = soundfile.SoundFile(path, "w", rate, stream.channels, subtype, format=kind)
        except soundfile.LibsndfileError as error:
            self._file.close()
            self.partial.unlink()
            raise SettingError(f"{kind} cannot hold {stream.channels} channels at {rate} Hz: write .wav") from error
        for name, text in stream.metadata.tags.items():
            with suppress(soundfile.LibsndfileError):  # then it is named below
                setattr(self._sound, name, text)
        taken = [name for name in self._sound.copy_metadata() if name in TAGS.get(kind, ())]
        self.notes += dropped_note([name for name in stream.metadata.names() if name not in taken])

    def write(self, block: Samples) -> None:
        self._room -= len(block)
        if self._room < 0:
            raise EndpointError(f"{self.name} cannot pass 4 GiB: write .wav, .flac or .caf")
        exact = not (self._lossy or self.encoding.is_float)  # libsndfile's own rounding is not its reading's inverse
        with explained(f"write {self.name}"):
            try:
                self._sound.write(self.encoding.codes(block) << (32 - self.encoding.bits) if exact else block)
            except AssertionError:  # how soundfile reports a short write
                raise EndpointError(f"cannot write {self.name}: the disk is full") from None

    def finish(self) -> None:
        with explained(f"write {self.name}"):
            self._sound.close()
            # Encoders write their last bytes on closing and report no failure. If they met one, so does this.
            end = self._file.seek(0, io.SEEK_END)
            write_all(self._file, b"\0")
            self._file.truncate(end)
        super().finish()

    def close(self) -> None:
        with suppress(soundfile.LibsndfileError):
            self._sound.close()
        super().close()


def _sound_encoding(address: Address, setup: Setup, stream: Stream, kind: str) -> tuple[Encoding, str]:
    if address.suffix in LOSSY:
        if setup.out_format:
            raise SettingError(f"{address.name} is lossy, and has no --out-format")
        return ENCODINGS["s24"], LOSSY[address.suffix]
    offered = [ENCODINGS[name] for name in FORMATS if soundfile.check_format(kind, ENCODINGS[name].subtype)]
    wanted = wav_encoding(setup, stream)
    if wanted not in offered and stream.encoding.bits <= 16 and not setup.out_format:
        wanted = ENCODINGS["s16"]
    if wanted not in offered:
        accept = f", or accept less depth with --out-format {offered[-1].name}" if offered else ""
        raise SettingError(f"{kind} cannot hold {wanted.name} samples: write .wav{accept}")
    return wanted, wanted.subtype


def _array_header(stream: Stream, encoding: Encoding) -> Callable[[int], bytes]:
    if encoding.size == 3:
        raise SettingError("an array cannot hold s24 samples: use --out-format s32")
    descr = f"<{'f' if encoding.is_float else 'i'}{encoding.size}"

    def header(frames: int) -> bytes:
        """NumPy pads it, so that the first axis can grow in place."""
        shape, text = (frames,) if stream.flat else (frames, stream.channels), io.BytesIO()
        np.lib.format.write_array_header_1_0(text, {"descr": descr, "fortran_order": False, "shape": shape})
        return text.getvalue()

    return header
