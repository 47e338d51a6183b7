"""Files as inputs. Each can be read again from its start, in constant memory."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import numpy as np
import soundfile

from streambss.blocks import as_floats
from streambss.endpoints import flac, wav
from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained, frames_of
from streambss.endpoints.base import EndpointError, Metadata, Source, Stream, bare_stream
from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError, SignalError
from streambss.numerics import Samples
from streambss.settings import MAX_CHANNELS

BARE_SUFFIXES = (".raw", ".pcm", ".bin", ".dat", ".f32", ".f64", ".s16", ".s24", ".s32")
WAV_FORMATS = ("WAV", "WAVEX", "RF64")
BY_SUBTYPE = {"PCM_24": "s24", "ALAC_20": "s24", "ALAC_24": "s24", "DWVW_24": "s24"}
BY_SUBTYPE |= {"PCM_32": "s32", "ALAC_32": "s32", "FLOAT": "f32", "DOUBLE": "f64"}  # all others fit 16 bits
MP3_TAIL = 2048  # bytes: a last frame and a tag
UNKNOWN_LENGTH = (1 << 63) - 1
# How libsndfile's log shows that it has shortened a length to what an AIFF, AU, CAF or W64 file holds.
SHORTENED = re.compile(r"(?:SSND|data|Data Size|riff) +: (\d+) \(should be (\d+)\)")


def open_file(address: Address, setup: Setup) -> Source:
    with explained(f"read {address.name}"):
        with Path(address.target).open("rb") as file:
            lead = file.read(12)
        if address.suffix in BARE_SUFFIXES:
            if wav.is_wav(lead):
                raise EndpointError(f"{address.name} is WAV, not bare samples: name it .wav")
            return BareFile(address, bare_stream(address.name, setup))
        if not lead:
            raise EndpointError(f"{address.name} is empty")
        if address.suffix == ".npy":
            return ArrayFile(address, setup)
        return _open_wav(address) if wav.is_wav(lead) else SoundFile(address)


def for_libsndfile(path: Path) -> str | bytes:
    """Absolute, since it takes `-` for standard input. As bytes outside Windows, where a name need not be UTF-8."""
    return str(path.absolute()) if os.name == "nt" else bytes(path.absolute())


class BareFile(Source):
    """Samples from `start` to the end of a file."""

    rewindable = True

    def __init__(self, address: Address, stream: Stream, start: int = 0) -> None:
        super().__init__(address)
        self._path, self._start = Path(address.target), start
        self._size, self._frame_size = self._path.stat().st_size - start, stream.channels * stream.encoding.size
        self.stream = replace(stream, frames=self._size // self._frame_size)

    def blocks(self) -> Iterator[Samples]:
        step = self.stream.block * self._frame_size
        with explained(f"read {self.name}"), self._path.open("rb") as file:
            file.seek(self._start)
            pieces = (file.read(min(step, self._size - at)) for at in range(0, self._size, step))
            yield from frames_of(pieces, self.stream, self.losses)


class ArrayFile(Source):
    rewindable = True

    def __init__(self, address: Address, setup: Setup) -> None:
        super().__init__(address)
        self._path = Path(address.target)
        array = self._mapped()
        if array.ndim not in (1, 2) or (array.ndim == 2 and not 1 <= array.shape[1] <= MAX_CHANNELS):
            wanted = f"(frames,) or (frames, channels), with 1 to {MAX_CHANNELS} channels"
            raise SignalError(f"{self.name} has the shape {array.shape}, not {wanted}")
        channels = array.shape[1] if array.ndim == 2 else 1
        as_floats(array[:0], channels)
        if setup.rate is None:
            raise SettingError(f"{self.name} does not hold its sample rate: give --rate")
        encoding = f"f{max(32, min(64, 8 * array.itemsize))}" if array.dtype.kind == "f" else "s16"
        encoding = "s32" if array.dtype.kind != "f" and array.itemsize == 4 else encoding
        self.stream = Stream(setup.rate, channels, ENCODINGS[encoding], len(array), flat=array.ndim == 1)

    def blocks(self) -> Iterator[Samples]:
        stream = self.stream
        for at in range(0, stream.frames or 0, stream.block):
            block = np.array(self._mapped()[at : at + stream.block])  # mapped anew, so that old pages are let go
            if block.dtype.kind != "f" and block.itemsize == 4:
                block = block / 2.0**31 - (block.dtype.kind == "u")  # float32 would lose eight bits
            yield as_floats(block, stream.channels).reshape(-1, stream.channels)

    def _mapped(self) -> np.ndarray[tuple[int, ...], np.dtype[np.generic]]:
        try:
            with explained(f"read {self.name}"):
                return np.lib.format.open_memmap(self._path, mode="r")
        except (ValueError, OverflowError, SyntaxError, TokenError) as error:
            raise EndpointError(f"{self.name} is damaged, or is no array of numbers: {error}") from error


class SoundFile(Source):
    """Whatever libsndfile reads."""

    rewindable = True

    def __init__(self, address: Address, metadata: Metadata | None = None) -> None:
        super().__init__(address)
        self._path = Path(address.target)
        with soundfile.SoundFile(for_libsndfile(self._path)) as file:
            if metadata is None:
                metadata = Metadata(unread=_unread(self._path, file.format))
            self.stream = Stream(
                file.samplerate,
                file.channels,
                ENCODINGS[BY_SUBTYPE.get(file.subtype, "s16")],
                None if file.frames == UNKNOWN_LENGTH else file.frames,
                replace(metadata, tags=file.copy_metadata()),
            )
            self._estimated = file.format == "MP3" and not _mp3_states_length(self._path)
            lengths = [] if file.format in WAV_FORMATS else SHORTENED.findall(file.extra_info)
            if "lacks an end-of-stream bit" in file.extra_info or any(int(said) > int(held) for said, held in lengths):
                self.notes.append(f"{self.name} was cut short: all that it holds was read")

    def blocks(self) -> Iterator[Samples]:
        stream, count = self.stream, 0
        with (
            explained(f"read {self.name}"),
            self._path.open("rb") as raw,
            _Forward(raw if self._estimated else for_libsndfile(self._path)) as file,
        ):
            while len(block := file.read(stream.block, stream.encoding.floats.name, always_2d=True)):
                count += len(block)
                yield block
            if self._estimated and count == stream.frames and len(raw.read(MP3_TAIL + 1)) > MP3_TAIL:
                raise EndpointError(
                    f"{self.name} does not state its length, and would be read short: pipe it from ffmpeg"
                )
        if not self._estimated:
            self.losses.missing_frames = max(0, (stream.frames or 0) - count)


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read if it may: slow in compressed files, and fatal in those of unknown length."""

    def seekable(self) -> bool:
        return False


def _open_wav(address: Address) -> Source:
    """Check the header against the file, since libsndfile would read a wrong one short in silence."""
    path = Path(address.target)
    with path.open("rb") as file:
        header = wav.read_header(file.read, address.name)
        held = path.stat().st_size - header.start
        # A placeholder may also be a true size, which the chunks that follow it then show.
        size = header.size
        if size <= held:
            file.seek(header.start + size)
            pad = wav.trailer_at(header, file.read(wav.LOOK_AHEAD), held - size)
            if pad is not None:
                file.seek(header.start + size + pad)
                trailer, complete = wav.read_trailer(file.read)
                chunks = header.chunks + trailer if header.order == "<" else ()
                whole = complete and len(chunks) == len(header.chunks + trailer)
                unread = () if whole else ("metadata that could not be read",)
                return SoundFile(address, Metadata(chunks=chunks, speakers=header.speakers, unread=unread))
    fault = "was cut short" if size > held else "was not closed by its recorder"
    if header.encoding is None:
        raise EndpointError(f"{address.name} {fault}: its header declares {size:,} bytes of samples, not {held:,}")
    metadata = Metadata(chunks=header.chunks, speakers=header.speakers)
    source = BareFile(address, Stream(header.rate, header.channels, header.encoding, metadata=metadata), header.start)
    if not header.open_ended:
        declared, found = size // header.frame_size, held // header.frame_size
        source.losses.missing_frames = max(0, declared - found)
        source.notes.append(
            f"{address.name} {fault}: its header declares {declared:,} frames, and all {found:,} were read"
        )
    return source


def _mp3_states_length(path: Path) -> bool:
    """Otherwise libsndfile estimates it from the first frame's bit rate, and reads no further."""
    with path.open("rb") as file:
        lead = file.read(10)
        if lead.startswith(b"ID3"):
            file.seek(sum(byte << 7 * place for place, byte in enumerate(lead[:5:-1])), io.SEEK_CUR)
        return re.search(rb"Xing|Info", file.read(64)) is not None


def _unread(path: Path, kind: str) -> tuple[str, ...]:
    """The metadata that libsndfile does not hand over."""
    if kind == "FLAC":
        with path.open("rb") as file:
            return flac.other_metadata(file)
    return ("any cover art, markers and uncommon tags",)
