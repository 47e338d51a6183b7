"""The parsers give a result or a clear error for any bytes, and undo what the writers do."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streambss import StreambssError
from streambss.endpoints import open_source
from streambss.endpoints.address import Address
from streambss.endpoints.bare import frames_of
from streambss.endpoints.base import Metadata, Stream, Tag
from streambss.endpoints.files import riff
from streambss.endpoints.losses import Losses
from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import FORMATS, Setup
from streambss.endpoints.zeromq import gnuradio

from .tools import noise

fuzzed = settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
encodings = st.sampled_from([ENCODINGS[name] for name in FORMATS])
TAG = Tag(103, b"\x02\x00\x03key" + b"\x0c\0\0\0\x02\x03\0\0\0\x07\x0a\x08\0\0\0\x01\x01\0abcd" + b"\x01")


@st.composite
def damaged(draw, data):
    data = bytearray(data)
    for at, new in draw(
        st.lists(st.tuples(st.integers(0, len(data) - 1), st.binary(min_size=1, max_size=4)), max_size=3)
    ):
        data[at : at + len(new)] = new
    return bytes(data[: draw(st.just(len(data)) | st.integers(0, len(data)))])


def written(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def a_wav():
    stream = Stream(8000, 3, ENCODINGS["f32"], metadata=Metadata(tags={"title": "A"}))
    return riff.header_for(stream, stream.encoding)(4) + noise(4, 3).tobytes() + b"iXML\2\0\0\0<>"


def a_sound(kind):
    def save(file):
        with soundfile.SoundFile(file, "w", 8000, 1, format=kind) as sound:
            sound.write(noise(40))

    return written(save)


@fuzzed
@given(
    st.tuples(st.just("in.wav"), damaged(a_wav()))
    | st.tuples(st.just("in.npy"), damaged(written(lambda file: np.save(file, noise(4, 3)))))
    | st.tuples(
        st.just("in.snd"),
        st.sampled_from(["FLAC", "AIFF", "AU", "W64", "CAF", "MP3"]).map(a_sound).flatmap(damaged),
    )
)
def test_a_damaged_file_gives_the_frames_that_it_promises_or_a_clear_error(case):
    name, data = case
    Path(name).write_bytes(data)
    with suppress(StreambssError):
        source = open_source(Address.parse(name), Setup(rate=8000))
        blocks = list(source.blocks())
        assert all(block.shape[1] == source.stream.channels for block in blocks)
        assert sum(map(len, blocks)) == source.stream.frames


@fuzzed
@given(damaged(gnuradio.header(100, [TAG, TAG]) + bytes(16)))
def test_a_damaged_tag_header_stays_inside_its_message(message):
    with suppress(ValueError):
        header = gnuradio.read_header(message, 4)
        assert header is None or header.start == 19 + sum(8 + len(tag.body) for tag in header.tags) <= len(message)


def test_tags_are_read_as_they_were_written_and_samples_that_look_like_a_header_are_samples():
    message = gnuradio.header(100, [TAG])
    assert gnuradio.read_header(message + bytes(16), 4) == (100, [Tag(3, TAG.body)], len(message))
    assert gnuradio.read_header(gnuradio.MARK + noise(64).tobytes()[3:], 4) is None
    assert gnuradio.read_header(gnuradio.MARK + bytes(253), 2) is None


@fuzzed
@given(
    st.lists(
        st.sampled_from(["device:", "sub+", "tcp://", "?", "&", "=", "%", "-", "C:\\", "\0"]) | st.text(max_size=3)
    )
)
def test_any_text_is_an_address_or_a_clear_error(parts):
    with suppress(StreambssError):
        address = Address.parse("".join(parts))
        assert address.kind != "file" or (address.target, address.options) == ("".join(parts), {})


def test_windows_paths_are_paths():
    assert {Address.parse(path).kind for path in (r"C:\takes\a.wav", "C://a.wav", r"\\?\C:\a.wav")} == {"file"}


@fuzzed
@given(encodings, st.integers(1, 5), st.integers(0, 40), st.lists(st.integers(0, 1600), max_size=6))
def test_samples_survive_any_encoding_and_any_cuts(encoding, channels, frames, cuts):
    stream, samples = Stream(8000, channels, encoding), noise(frames, channels)
    data, edges = encoding.encode(samples), [0, *sorted(cuts), None]
    pieces = [data[start:stop] for start, stop in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    np.testing.assert_array_equal(
        np.concatenate([samples[:0], *frames_of(filter(None, pieces), stream, Losses())]), samples
    )
    file = io.BytesIO(riff.header_for(stream, encoding)(frames) + data)
    np.testing.assert_array_equal(soundfile.read(file, always_2d=True)[0], samples)


def test_full_scale_does_not_wrap():
    for name in ("s16", "s24", "s32"):
        back = ENCODINGS[name].decode(ENCODINGS[name].encode(np.array([[1.0], [-1.0]], np.float32)), 1)
        np.testing.assert_array_equal(back[:, 0], [1 - 2.0 ** (1 - ENCODINGS[name].bits), -1])
