"""Files as they are found: every frame comes out where it belongs, or the file is refused by its cause."""

import io
import shutil
import struct
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import soundfile

from streambss import StreambssError
from streambss.endpoints.files.riff import LITTLE
from streambss.runner import EndpointError, Plan, Runner
from streambss.score import sdr

from .tools import decoded, ffmpeg, noise

RATE, FRAMES = 48_000, 24_048  # whole milliseconds, in which MP4 states its length
LOSSLESS = ["wav", "flac", "aiff", "caf", "w64", "au", "voc", "ircam", "-c:a alac m4a", "-c:a flac mka", "oga"]
GAPLESS = ["mp3", "-id3v2_version 0 mp3", "-write_id3v1 1 -metadata title=T mp3", "ogg", "opus", "m4a", "webm"]
PIPED = ["wav", "flac", "au", "webm"]
ID3V1 = b"TAG" + b"Title".ljust(125, b"\0")
ID3V2 = b"ID3\3\0\0\0\0\0\x0cTIT2\0\0\0\2\0\0\0T"
APE = b"".join(b"APETAGEX" + struct.pack("<4I8x", 2000, 32, 0, flags << 29) for flags in (5, 4))


def chord(seed, frames=FRAMES, rate=RATE):
    """Something that any codec keeps well, and that a slip of one frame spoils."""
    pitches = np.random.default_rng(seed).uniform(500, 3000, 4)
    wave = np.sin(2 * np.pi * np.arange(frames)[:, None] * pitches / rate).sum(1) * np.hanning(frames)
    return np.rint(wave * 4096)[:, None] / 32768


@cache
def coded(how, seed=0, piped=False):
    """`how` is ffmpeg's options, and then a suffix."""
    options, _, suffix = how.rpartition(" ")
    with TemporaryDirectory() as folder:
        soundfile.write(f"{folder}/in.wav", chord(seed), RATE)
        out = ffmpeg(f"-i {folder}/in.wav {options} " + (f"-f {suffix} -" if piped else f"{folder}/out.{suffix}"))
        return out if piped else Path(folder, f"out.{suffix}").read_bytes()


def read(*pieces, name="nameless", **setup):
    Path(name).write_bytes(b"".join(pieces))
    return decoded(name, **setup)


def assert_holds(samples, seeds, floor):
    assert len(samples) == FRAMES * len(seeds)
    assert min(sdr(chord(seed), part) for seed, part in zip(seeds, np.split(samples, len(seeds)), strict=True)) > floor


@pytest.mark.parametrize("how", LOSSLESS + GAPLESS)
def test_a_file_is_known_by_its_content_and_comes_out_aligned_alone_or_joined(how):
    floor = 100 if how in LOSSLESS else 18
    samples, source = read(coded(how), name="misnamed.wav")
    assert_holds(samples, [0], floor)
    assert (source.notes, source.losses.missing_frames) == ([], 0)
    samples, source = read(coded(how), coded(how, 1), coded(how))
    assert_holds(samples, [0, 1, 0], floor)
    assert (source.notes, source.losses.missing_frames) == (["nameless is 3 files joined end to end: all were read"], 0)


def test_files_of_every_format_join_with_tags_and_padding_between():
    pieces = [coded(how, at % 2) for at, how in enumerate(LOSSLESS + GAPLESS)]
    for between in (b"", ID3V1, ID3V2, ID3V1 + ID3V2, APE + ID3V1):
        samples, source = read(between.join(pieces), bytes(100))
        assert_holds(samples, [at % 2 for at in range(len(pieces))], 18)
        assert len(source.notes) == 1


@pytest.mark.parametrize("how", PIPED)
def test_files_that_state_no_length_join(how):
    samples, _ = read(coded(how, 0, piped=True), coded(how, 1, piped=True))
    assert_holds(samples, [0, 1], 18 if how == "webm" else 100)


@pytest.mark.parametrize("how", ["wav", "aiff", "flac", "mp3", "-page_duration 1 ogg", "webm"])
def test_a_file_that_follows_one_cut_short_is_whole(how):
    first = coded(how)
    samples, source = read(first[: len(first) * 4 // 5], coded(how, 1))
    assert_holds(samples[-FRAMES:], [1], 18)
    assert len(samples) > 1.3 * FRAMES and len(source.notes) > 1


@pytest.mark.parametrize("how", ["aac", "wma", "-write_xing 0 -id3v2_version 0 -q:a 4 mp3"])
@pytest.mark.parametrize("between", [b"", ID3V1, ID3V2, APE], ids=["nothing", "ID3v1", "ID3v2", "APE"])
def test_streams_that_state_no_delay_lose_nothing_at_a_join(how, between):
    parts = [read(coded(how, seed))[0] for seed in (0, 1)]
    assert abs(len(parts[0]) - FRAMES) < 2500 and parts[0].std() == pytest.approx(chord(0).std(), rel=0.1)
    samples, source = read(coded(how), between, coded(how, 1))
    assert sdr(np.concatenate(parts), samples) > 40 and not source.losses.missing_frames


@pytest.mark.parametrize("how", ["wav", "flac", "ogg", "mp3", "m4a"])
def test_frames_with_no_signature_after_a_file_are_read_or_named(how):
    bare = coded("-write_xing 0 -id3v2_version 0 -q:a 4 mp3", 1)
    alone = read(bare)[0]
    samples, source = read(coded(how), bare)
    assert_holds(samples[:FRAMES], [0], 18)
    assert np.array_equal(samples[FRAMES:], alone) or (how == "flac" and "was not read" in source.notes[0])


@pytest.mark.parametrize("how", ["wav", "flac", "ogg", "mp3", "-write_xing 0 -id3v2_version 0 mp3", "aac"])
@pytest.mark.parametrize("change", ["-ar 32000", "-ac 2"])
def test_a_change_of_rate_or_channels_is_refused_by_name(cli, how, change):
    Path("joined").write_bytes(coded(how) + coded(f"{change} {how}"))
    done = cli("run", "joined", "out.wav")
    assert done.code == 2 and "changes between" in done.err and "1 channel(s) at 48000 Hz" in done.err
    assert not list(Path().glob("out*"))


def test_joined_depths_and_arrays_keep_every_bit():
    deep = np.random.default_rng(0).integers(-(1 << 31), 1 << 31, (100, 1)).astype("i4")
    soundfile.write("deep.wav", deep, RATE, "PCM_32")
    samples, source = read(coded("flac"), Path("deep.wav").read_bytes())
    np.testing.assert_array_equal(samples, np.concatenate([chord(0), deep / 2**31]))
    assert source.stream.encoding.name == "s32"
    with Path("two.npy").open("wb") as file:
        for seed in (0, 1):
            np.save(file, chord(seed))
    assert_holds(decoded("two.npy", rate=RATE)[0], [0, 1], 100)


@pytest.mark.parametrize("kind", ["AVR", "MAT4", "MAT5", "NIST", "PAF", "PVF", "SDS", "SVX", "VOC"])
def test_rare_formats_join(kind):
    parts = [noise(1000), noise(2000, seed=1)]
    for name, part in zip("ab", parts, strict=True):
        soundfile.write(name, part, 8000, format=kind)
    np.testing.assert_array_equal(read(Path("a").read_bytes(), Path("b").read_bytes())[0], np.concatenate(parts))


@pytest.mark.parametrize("suffix", ["ogg", "opus", "mp3"])
@pytest.mark.parametrize("frames", [5001, 16_000, 50_001, 100_000])
@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_a_lossy_file_has_the_rate_and_length_that_went_in(suffix, frames, rate):
    soundfile.write("in.wav", chord(0, frames, rate), rate)
    Runner("in.wav", f"out.{suffix}", Plan(bypass=True)).run()
    samples, source = decoded(f"out.{suffix}")
    assert (source.stream.rate, source.losses.missing_frames) == (rate, 0)
    assert sdr(chord(0, frames, rate), samples) > 18


def test_an_mp3_is_found_behind_padding_or_a_torn_frame():
    headed, bare = coded("-id3v2_version 0 mp3"), coded("-write_xing 0 -id3v2_version 0 -q:a 4 mp3")
    samples, source = read(ID3V2, bytes(1000), headed)
    assert_holds(samples, [0], 18)
    assert not source.notes
    np.testing.assert_array_equal(read(ID3V2, bytes(1000), bare)[0], read(bare)[0])
    assert sdr(read(bare)[0][-15_000:], read(bare[333:], name="torn.mp3")[0][-15_000:]) > 60


def test_a_variable_rate_mp3_with_no_header_comes_out_to_its_end():
    signal = np.concatenate([noise(8000), np.zeros((40_000, 1)), chord(0, 4000, 8000)])
    soundfile.write("in.wav", signal, 8000)
    ffmpeg("-i in.wav -write_xing 0 -q:a 2 in.mp3")
    samples, source = decoded("in.mp3")
    assert sdr(signal[-4000:], samples[1105:][48_000:52_000]) > 18  # LAME's delay, which this file does not state
    assert (source.notes, source.losses.missing_frames) == ([], 0)


def test_the_sound_of_a_video_is_read_and_the_rest_is_named():
    Path("in.wav").write_bytes(coded("wav"))
    ffmpeg("-f lavfi -i color=s=16x16:d=0.5:r=4 -i in.wav -map 0 -map 1 -map 1 -c:v mpeg4 in.mp4 -map 0 mute.mkv")
    notes = " ".join(Runner("in.mp4", "out.wav", Plan(bypass=True)).run().notes)
    assert_holds(decoded("out.wav")[0], [0], 18)
    assert "the video" in notes and "2 sound tracks" in notes
    with pytest.raises(EndpointError, match="holds no sound"):
        decoded("mute.mkv")


@pytest.mark.parametrize("how", ["flac", "m4a", "wav"])
def test_a_tag_in_another_character_set_harms_nothing(how):
    Path("in").write_bytes(coded(f"-metadata title=Caf_x {how}").replace(b"Caf_x", b"Caf\xe9x"))
    for suffix in ("flac", "wav", "ogg"):
        Runner("in", f"out.{suffix}", Plan(bypass=True)).run()
        samples, source = decoded(f"out.{suffix}")
        assert_holds(samples, [0], 18)
        assert source.stream.metadata.tags["title"].startswith("Caf")


def test_the_padding_that_itunes_states_is_cut():
    gapless = f" 00000000 00000400 000000F0 {FRAMES - 300:016X}".encode()

    def box(kind, body):
        return struct.pack(">I", 8 + len(body)) + kind + body

    names = box(b"mean", b"\0\0\0\0com.apple.iTunes") + box(b"name", b"\0\0\0\0iTunSMPB")
    tag = box(b"----", names + box(b"data", b"\0\0\0\1\0\0\0\0" + gapless))
    head, _, moov = coded("-use_editlist 0 m4a").rpartition(b"moov")
    extra = box(b"udta", box(b"meta", bytes(4) + box(b"hdlr", bytes(8) + b"mdirappl" + bytes(9)) + box(b"ilst", tag)))
    samples, _ = read(head[:-4], box(b"moov", moov + extra))
    assert sdr(chord(0)[:-300], samples) > 18


@pytest.mark.parametrize("how", ["flac", "-page_duration 100000 opus", "mp3"])
def test_damage_inside_a_file_is_counted_and_never_played_as_noise(how):
    data = bytearray(coded(how))
    at = len(data) * 3 // 4
    data[at : at + 300] = np.random.default_rng(0).bytes(300)
    samples, source = read(data)
    assert abs(samples).max() < 1.2 * abs(chord(0)).max() or how == "mp3"  # it has no checksum
    assert len(samples) == FRAMES or source.losses.missing_frames >= 0.8 * (FRAMES - len(samples)) > 0


@pytest.mark.parametrize("how", [*LOSSLESS, *GAPLESS, "aac", "wma"])
def test_any_damage_to_a_header_gives_samples_or_a_clear_error(how):
    rng = np.random.default_rng(0)
    for _ in range(60):
        data = np.frombuffer(coded(how), np.uint8).copy()
        data[rng.integers(-200, 300, 3)] = rng.choice([0, 1, 127, 255, rng.integers(256)], 3)
        try:
            samples, source = read(data[: rng.choice([None, rng.integers(300)], p=[0.8, 0.2])].tobytes())
        except StreambssError as error:
            assert "\n" not in str(error)
        else:
            assert samples.shape == (source.stream.frames, source.stream.channels)


@pytest.mark.parametrize("name", ["in.m3u8", "in.mp3", "in.aac", "in.mp4", "in.webm", "in.wav"])
@pytest.mark.parametrize("text", ["ffconcat version 1.0\nfile other.mp3\n", "#EXTM3U\n#EXTINF:1,\nother.mp3\n"])
def test_a_playlist_is_not_followed(name, text):
    Path("other.mp3").write_bytes(coded("mp3"))
    with pytest.raises(EndpointError, match=name):
        read(text.encode(), name=name)


@pytest.mark.parametrize("name", ["in.mp3", "in.aac"])
def test_random_bytes_are_no_sound_whatever_their_name(name):
    with pytest.raises(EndpointError, match=name):
        read(np.random.default_rng(0).bytes(200_000), name=name)


@pytest.mark.parametrize("kind", ["WAV", "RF64", "AIFF", "CAF", "W64", "AU"])
@pytest.mark.parametrize("subtype", ["PCM_24", "FLOAT", "ULAW"])
def test_a_file_that_was_never_closed_is_read_in_full(kind, subtype):
    with soundfile.SoundFile("growing", "w", RATE, 2, subtype, format=kind) as file:
        file.write(noise(5001, 2))
        file.flush()
        shutil.copy("growing", "unclosed")
    np.testing.assert_array_equal(decoded("unclosed")[0], soundfile.read("growing")[0])


def test_unclosed_files_that_need_a_decoder_are_read_in_full():
    for how in ({"subtype": "IMA_ADPCM"}, {"endian": "BIG"}):
        soundfile.write("in.wav", noise(5000), RATE, **how)
        data = Path("in.wav").read_bytes()
        at = data.index(b"data") + 4
        samples, _ = read(data[:4], bytes(4), data[8:at], bytes(4), data[at + 4 :])
        np.testing.assert_array_equal(samples, soundfile.read("in.wav", always_2d=True)[0])


@pytest.mark.parametrize("how", ["-c:a pcm_f32le w64", "-c:a libmp3lame wav", "-rf64 always wav", "-c:a mp2 mp2"])
def test_odd_pairs_of_codec_and_container_are_not_noise(how):
    data = coded(how)
    samples, _ = read(data.replace(b"RF64", b"BW64", 1))
    delay = {"-c:a libmp3lame wav": 1105, "-c:a mp2 mp2": 481}.get(how, 0)
    assert len(samples) >= FRAMES
    assert sdr(chord(0)[: len(samples) - delay], samples[delay : delay + FRAMES]) > 18  # all that the coder put out


CODES = (noise(4000, 2) * 32768).astype("<i2")
TAGS = LITTLE.pack(b"LIST", b"INFO" + LITTLE.pack(b"INAM", b"Take 2\0"))


def wav(data=None, after=b"", frame_size=4, byte_rate=4 * RATE, bits=16, declared=None):
    data = CODES.tobytes() if data is None else data
    layout = LITTLE.pack(b"fmt ", struct.pack("<HHIIHH", 1, 2, RATE, byte_rate, frame_size, bits))
    return LITTLE.pack(b"RIFF", b"WAVE" + layout + b"data" + struct.pack("<I", declared or len(data)) + data + after)


@pytest.mark.parametrize(
    "how",
    [
        {"frame_size": 2},
        {"frame_size": 8},
        {"frame_size": 0},
        {"byte_rate": 1},
        {"after": LITTLE.pack(b"\0a\0b", b"") + TAGS},
        {"after": LITTLE.pack(b"\1\2\3\4", b"\7" * 50_000) + TAGS},
        {"after": b"\x55" * 6 + TAGS},
        {"after": b"\x55" * 20},
        {"after": TAGS, "declared": 0xFFFF_FFFF},
        {"data": (CODES.astype("<i4") << 8).tobytes(), "frame_size": 8, "byte_rate": 8 * RATE, "bits": 24},
    ],
)
def test_a_header_that_contradicts_itself_is_read_rightly_from_a_file_and_a_pipe(how, from_pipe):
    samples, source = read(wav(**how))
    np.testing.assert_array_equal(samples, CODES / 32768)
    assert source.stream.metadata.tags == ({"title": "Take 2"} if TAGS in how.get("after", b"") else {})
    np.testing.assert_array_equal(from_pipe(wav(**how)), CODES / 32768)


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"bits": 8}, "block alignment"),
        ({"frame_size": 2, "byte_rate": 2 * RATE}, "block alignment"),
        ({"data": (CODES.astype("<i4") << 16).tobytes(), "frame_size": 8, "byte_rate": 8 * RATE, "bits": 24}, "24 b"),
        ({"declared": 4000}, "no chunk"),
        ({"after": LITTLE.pack(b"data", CODES.tobytes())}, "second chunk"),
    ],
)
def test_a_contradiction_that_cannot_be_settled_is_refused_by_its_cause(how, cause, from_pipe):
    for reader in (read, from_pipe):
        with pytest.raises(EndpointError, match=cause):
            reader(wav(**how))


@pytest.fixture
def from_pipe(monkeypatch):
    def through(data):
        Path("piped").write_bytes(data)
        with Path("piped").open("rb") as file:
            monkeypatch.setattr("sys.stdin", file)
            return decoded("-")[0]

    return through


def tones(channels):
    return (
        np.sin(2 * np.pi * np.arange(RATE // 4)[:, None] * [300, 500, 700, 60, 1100, 1300, 1500, 1700] / RATE)[
            :, :channels
        ]
        / 8
    )


def pitches(samples):
    return np.argmax(abs(np.fft.rfft(samples, RATE // 20, axis=0)), 0).tolist()


@pytest.mark.parametrize("suffix", ["flac", "ogg", "opus", "caf", "aiff"])
@pytest.mark.parametrize(("layout", "channels", "mask"), [("3.0", 3, 7), ("5.1", 6, 0x3F), ("7.1", 8, 0x63F)])
def test_each_loudspeaker_keeps_its_sound_in_and_out(suffix, layout, channels, mask):
    tones(channels).tofile("tones")
    ffmpeg(f"-f f64le -ar {RATE} -ac {channels} -channel_layout {layout} -i tones in.wav in.{suffix}")
    Runner(f"in.{suffix}", "theirs.wav", Plan(bypass=True)).run()
    assert not [note for note in Runner("in.wav", f"out.{suffix}", Plan(bypass=True)).run().notes if "mask" in note]
    ffmpeg(f"-i out.{suffix} ours.wav")
    Runner(f"out.{suffix}", "back.wav", Plan(bypass=True)).run()
    apples_names = suffix in ("caf", "aiff") and channels > 3  # versions of ffmpeg disagree about its surrounds
    for name in ["ours.wav", "back.wav"] + ["theirs.wav"] * (not apples_names):
        samples, source = decoded(name)
        assert (pitches(samples), source.stream.metadata.speakers) == (pitches(tones(channels)), mask)


def test_channels_in_another_order_are_sorted():
    soundfile.write("in.caf", tones(6)[:, [0, 2, 1, 4, 5, 3]], RATE)
    data = Path("in.caf").read_bytes()
    left_centre_right = b"chan" + struct.pack(">qIII", 12, 123 << 16 | 6, 0, 0)  # MPEG 5.1 C
    assert pitches(read(data[:52], left_centre_right, data[52:])[0]) == pitches(tones(6))


@pytest.mark.parametrize("suffix", ["wav", "caf", "aiff", "flac", "ogg", "w64"])
@pytest.mark.parametrize("ambisonic", [False, True])
def test_an_unusual_mask_and_b_format_survive_or_are_named(suffix, ambisonic):
    file = io.BytesIO()
    soundfile.write(file, noise(1001, 4), RATE, format="WAVEX")
    guid = "010000002107d3118644c8c1ca000000" if ambisonic else "0100000000001000800000aa00389b71"
    mask = 0 if ambisonic else 0x107
    Path("in.wav").write_bytes(
        file.getvalue()[:40] + struct.pack("<I", mask) + bytes.fromhex(guid) + file.getvalue()[60:]
    )
    notes = " ".join(Runner("in.wav", f"out.{suffix}", Plan(bypass=True)).run().notes)
    if suffix in ("ogg", "w64") or (suffix == "flac" and ambisonic):
        assert ("the Ambisonic subformat" if ambisonic else "the channel mask") in notes
    else:
        assert not notes + " ".join(Runner(f"out.{suffix}", "back.wav", Plan(bypass=True)).run().notes)
        assert struct.pack("<I", mask) + bytes.fromhex(guid) in Path("back.wav").read_bytes()
        np.testing.assert_array_equal(decoded("back.wav")[0], noise(1001, 4))
