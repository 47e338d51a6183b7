"""Reading through FFmpeg's libraries. PyAV is imported only by a run that needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
lazy import av
lazy from av import AudioCodecContext, AudioFrame, AudioStream
lazy from av.container import InputContainer

from streambss.endpoints.base import PLAIN_SPEAKERS, EndpointError, Metadata, Stream
from streambss.endpoints.files import loudness, speakers
from streambss.endpoints.files.format import Part
from streambss.endpoints.files.span import Span
from streambss.endpoints.pcm import ENCODINGS, Encoding, lossy
from streambss.numerics import Samples

TAG_NAMES = {"track": "tracknumber", "encoder": "software"}
# Tags that describe the container, not the recording.
PLUMBING = ("major_brand", "minor_version", "compatible_brands", "handler_name", "vendor_id", "duration", "itunsmpb")
MASK_TAG = "waveformatextensible_channel_mask"
OPUS_RATES = (8000, 12_000, 16_000, 24_000)  # that it codes as they are, besides 48 kHz
MAX_PADDING = 8192  # frames


@contextmanager
def opened(span: Span, demuxer: str) -> Iterator[tuple[InputContainer, AudioStream]]:
    """The main sound track. FFmpeg gets these bytes, one demuxer and no protocol, so it can open nothing else."""
    try:
        with span.open() as file, av.open(file, "r", demuxer, container_options={"protocol_whitelist": "none"}) as box:
            tracks = sorted(box.streams.audio, key=lambda track: not track.disposition & av.stream.Disposition.default)
            if not tracks or tracks[0].codec_context is None:
                raise EndpointError(f"{span.name} holds no sound{' in a known codec' if tracks else ''}")
            yield box, tracks[0]
    except av.FFmpegError as error:
        raise EndpointError(f"cannot read {span.name}: it is damaged or cut short ({error.strerror})") from error


def layout_of(codec: AudioCodecContext) -> tuple[int, list[int] | None]:
    """The channel mask, and the indices that bring the channels into its order if they are in another."""
    mask, order = speakers.sort([channel.name for channel in codec.layout.channels])
    return 0 if mask in PLAIN_SPEAKERS else mask, None if order == sorted(order) else order


class Reader(Part):
    """All of `span`, in a part of `size` bytes, without the delay and padding that the file states.

    Its stated length may be off by `slack` frames: times are rounded, and may include the codec's delay.
    """

    def __init__(self, span: Span, size: int, demuxer: str, slack: int = 4096) -> None:
        self._span, self._demuxer, self._slack = span, demuxer, slack
        self._options: dict[str, str] = {}
        """The decoder's."""
        self._last_packet = 0
        with opened(span, demuxer) as (box, track):
            codec = track.codec_context
            if not (codec.format and codec.rate and codec.channels):
                raise EndpointError(f"{span.name} is damaged: no sound in it can be decoded")
            self._coded = Stream(codec.rate, codec.channels, _encoding(codec))
            tags = {key.lower(): text for key, text in (track.metadata | box.metadata).items()}
            seconds = float((track.duration or 0) * track.time_base)
            self._stated = 0 if box.duration_estimation_method == "bitrate" else round(seconds * codec.rate)
            self._exact = self._exact_length(track, tags)
            mask, self._order = layout_of(codec)
            unplaced = MASK_TAG in tags  # FFmpeg takes out a mask that it can use, so this one names no loudspeakers
            metadata = replace(_metadata(box, tags), speakers=0 if unplaced else mask)
            if codec.layout.name.startswith("ambisonic"):
                metadata = metadata.lacking("the AmbiX layout")
            frames = round((seconds or (box.duration or 0) / 1e6) * _rate(codec))
            super().__init__(replace(self._coded, rate=_rate(codec), frames=frames or None, metadata=metadata), size)
            if len(box.streams.audio) > 1:
                self.faults.append(f"has {len(box.streams.audio)} sound tracks: only the main one was read")

    def blocks(self) -> Iterator[Samples]:
        resampler = av.AudioResampler(rate=int(self.stream.rate))
        for gathered in self._gathered():
            for frame in resampler.resample(gathered):
                block = _samples(frame, self.stream.encoding)
                yield block.take(self._order, 1) if self._order else block

    def _exact_length(self, track: AudioStream, tags: dict[str, str]) -> int | None:
        """The frames before the padding, where the file states them and FFmpeg does not cut there."""
        return None

    def _delay(self, first: AudioFrame) -> int:
        """The frames at the start that are no sound, and that FFmpeg has not cut."""
        return 0

    def _gathered(self) -> Iterator[AudioFrame | None]:
        """The codec's frames in large ones, since each costs a call. `None` is the last."""
        waiting, block, delay = av.AudioFifo(), self._coded.block, None
        for frame in self._decoded():
            if delay is None:
                self._check_shape(frame)  # FFmpeg looks ahead on opening, and reports what it saw last
                delay = self._delay(frame)
            frame.pts = None
            try:
                waiting.write(frame)
            except ValueError:  # it is not like those before
                self._check_shape(frame)
                raise EndpointError(f"{self._span.name} changes its layout or depth: convert it first") from None
            if waiting.samples_read < delay:
                waiting.read(delay - waiting.samples_read, partial=True)
            while waiting.samples >= block + MAX_PADDING:
                yield waiting.read(block)
        padding = 0 if self._exact is None else waiting.samples_written - (delay or 0) - self._exact
        if (rest := waiting.samples - (padding if 0 < padding <= MAX_PADDING else 0)) > 0:
            yield waiting.read(rest)
        yield None

    def _decoded(self) -> Iterator[AudioFrame]:
        """Goes on past a damaged packet, and counts what is missing."""
        coded, name = self._coded, self._span.name
        count = lost = good_bytes = bad_bytes = 0
        first = last = None  # each a time, in the track's ticks, and the count then
        with opened(self._span, self._demuxer) as (box, track):
            for other in box.streams:
                other.discard = av.stream.Discard.default if other.index == track.index else av.stream.Discard.all
            codec, frames_a_tick = track.codec_context, float(track.time_base) * coded.rate
            codec.options.update(self._options)
            for packet in box.demux(track):
                self._last_packet = packet.pos or self._last_packet
                try:
                    frames = codec.decode(packet)
                except av.FFmpegError:
                    lost, bad_bytes = lost + round((packet.duration or 0) * frames_a_tick), bad_bytes + packet.size
                    continue
                good_bytes += packet.size
                for frame in frames:
                    if frame.pts is not None:
                        first, last = first or (frame.pts, count), (frame.pts, count)
                    count += frame.samples
                    yield frame
        if bad_bytes > good_bytes:
            raise EndpointError(f"{name} is damaged: most of it cannot be decoded")
        if bad_bytes:
            self.faults.append(f"has {bad_bytes:,} bytes that could not be decoded, and were left out")
        skipped = round((last[0] - first[0]) * frames_a_tick) - (last[1] - first[1]) if first and last else 0
        short = max(self._stated - count, skipped)
        self.losses.missing_frames = round(max(lost, short * (short > self._slack)) * self.stream.rate / coded.rate)

    def _check_shape(self, frame: AudioFrame) -> None:
        self._coded.check_joins(Stream(frame.rate, frame.layout.nb_channels, self._coded.encoding), self._span.name)


def _encoding(codec: AudioCodecContext) -> Encoding:
    if codec.codec.lossy or not codec.format:
        return lossy(codec.codec.canonical_name)
    name = {"flt": "f32", "dbl": "f64", "s32": "s32", "s64": "f64"}.get(codec.format.packed.name, "s16")
    return ENCODINGS["s24" if name == "s32" and 0 < codec.bits_per_raw_sample <= 24 else name]


def _rate(codec: AudioCodecContext) -> int:
    """FFmpeg decodes all Opus at 48 kHz. Its header has the rate that went in (RFC 7845, 5.1)."""
    original = int.from_bytes((codec.extradata or b"")[12:16], "little")
    return original if codec.codec.canonical_name == "opus" and original in OPUS_RATES else codec.rate


def _metadata(box: InputContainer, tags: dict[str, str]) -> Metadata:
    pictures = [track.disposition & av.stream.Disposition.attached_pic for track in box.streams.video]
    others = {
        "cover art": any(pictures),
        "the video": not all(pictures),
        "subtitles": bool(box.streams.subtitles),
        "chapters": bool(box.chapters()),
        loudness.NAME: any(map(loudness.TAG.match, tags)),
    }
    kept = {
        TAG_NAMES.get(key, key): text.encode(errors="surrogateescape").decode(errors="replace")
        for key, text in tags.items()
        if not (key in (*PLUMBING, MASK_TAG) or loudness.TAG.match(key) or (key, text) == ("language", "und"))
    }
    return Metadata(kept, unread=tuple(name for name, present in others.items() if present))


def _samples(frame: AudioFrame, encoding: Encoding) -> Samples:
    array = frame.to_ndarray()
    block = array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
    if array.dtype.kind == "f":
        return np.stack(list(array), axis=1) if frame.format.is_planar else block.copy()
    scaled: Samples = np.multiply(block, 2.0 ** (1 - 8 * array.itemsize), dtype=encoding.floats, order="C")
    return scaled - 1 if array.dtype.kind == "u" else scaled
