"""The rebuilding stage on its own, told where the rails are."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, signal

from streambss import invert, recordings, simulate
from streambss.path.rebuild import lookahead, passages, rebuilders, stream
from streambss.path.rebuild.fourier import analyse, frequencies, plan, synthesise
from streambss.score import sdr

SPEECH, RATE = recordings.load("speech")
SPEECH = SPEECH[: 3 * RATE] / np.abs(SPEECH).max()
RAIL = 0.25
CLIPPED = np.clip(SPEECH, -RAIL, RAIL)


def rebuilder(rate=RATE, ms=None):
    return rebuilders(rate, lookahead(rate, ms and int(rate * ms / 1000)), 1)[0]


def intervals(x, rails=(-RAIL, RAIL)):
    """The samples and their spread."""
    return x, np.where(x <= rails[0], -np.inf, np.where(x >= rails[1], np.inf, 0))


def processed(stage, x, spread):
    x = x.copy()
    stage.process(x, spread.copy())
    return x


def through(stage, x, spread):
    padded = np.pad(x, (0, stage.lookahead)), np.pad(spread, (0, stage.lookahead), constant_values=np.nan)
    return processed(stage, *padded)[stage.lookahead :]


@pytest.mark.parametrize("length", [64, 448, 2048, 8192])
def test_the_transform_is_a_fourier_transform_half_a_bin_off_and_can_be_undone(length):
    window = np.hanning(length)
    transform = plan(window)
    size = len(transform.window)
    x, back = np.random.default_rng(0).normal(size=size).astype(np.float32), np.zeros(size, np.float32)
    analyse(transform, x)
    expected = np.fft.fft(x[:length] * window, 2 * size)[1:size:2]
    rising = np.argsort(frequencies(size // 2))
    np.testing.assert_allclose(np.hypot(*transform.work[0])[rising], np.abs(expected), atol=1e-4)
    synthesise(transform, back)
    np.testing.assert_allclose(back / (size / 2), x * transform.window**2, atol=1e-5)


@pytest.mark.parametrize(("name", "gains"), [("speech", (4, 7, 7)), ("guitar", (7, 13, 15)), ("drums", (1, 1.2, 1.2))])
def test_clipped_sound_gains_at_every_latency(name, gains):
    truth, rate = recordings.load(name)
    truth = truth[: 4 * rate]
    rail = 0.3 * np.abs(truth).max()
    clipped = np.clip(truth, -rail, rail)
    for ms, gain in zip((9, 50, None), gains, strict=True):
        out = through(rebuilder(rate, ms), *intervals(clipped, (-rail, rail)))
        assert sdr(truth, out) > sdr(truth, clipped) + gain
        assert np.abs(out).max() < 1.3 * np.abs(truth).max()


@pytest.mark.parametrize("ms", [5, 50, None])
def test_only_clipped_samples_change_and_they_move_outwards_and_are_counted(ms):
    stage = rebuilder(ms=ms)
    out, clipped = through(stage, *intervals(CLIPPED)), np.abs(CLIPPED) == RAIL
    np.testing.assert_array_equal(out[~clipped], CLIPPED[~clipped])
    assert (out[clipped] / CLIPPED[clipped] > 1 - 1e-6).all()
    assert stage.rebuilt == clipped.sum()


@pytest.mark.parametrize("spread", [0.0, 1e-5, 0.1])
def test_with_no_sample_more_doubtful_than_the_rest_it_is_a_pure_delay(spread):
    stage = rebuilder(ms=9)
    out = processed(stage, SPEECH, np.full_like(SPEECH, spread))
    np.testing.assert_array_equal(out, np.pad(SPEECH, (stage.lookahead, 0))[: len(SPEECH)])


@settings(deadline=None, max_examples=20, derandomize=True)
@given(st.lists(st.integers(0, RATE), max_size=30), st.sampled_from([5, 9, 50, 400]))
def test_neither_blocks_nor_pickling_change_the_output(cuts, ms):
    arrays = intervals(CLIPPED[:RATE])
    stage, parts = rebuilder(ms=ms), []
    for block in zip(*(np.split(array, sorted(cuts)) for array in arrays), strict=True):
        parts.append(processed(stage, *block))
        stage = pickle.loads(pickle.dumps(stage))
    np.testing.assert_array_equal(np.concatenate(parts), processed(rebuilder(ms=ms), *arrays))


@settings(deadline=None, max_examples=5, derandomize=True)
@given(st.lists(st.integers(0, 9 * RATE), max_size=30))
def test_neither_blocks_nor_threads_change_a_file(cuts):
    (x, spread), stage = intervals(np.tile(CLIPPED, 3)), rebuilder()
    expected = processed(rebuilder(), x, spread)
    with ThreadPoolExecutor(3) as pool:
        for block in zip(*(np.split(array, sorted(cuts)) for array in (x, spread)), strict=True):
            stage.process(*block, pool.map)
    np.testing.assert_array_equal(x, expected)
    assert np.abs(x).max() > RAIL


def test_held_notes_and_speech_in_one_file_each_gain_what_their_own_window_gives(monkeypatch):
    t = np.arange(round(passages.PASSAGE * RATE)) / RATE
    chord = sum(np.sin(2 * np.pi * hertz * t + hertz) for hertz in np.random.default_rng(0).uniform(80, 500, 24)) / 7
    truth = np.r_[chord, 2 * SPEECH[: len(t)]]

    def scores():
        out = through(rebuilder(), *intervals(np.clip(truth, -RAIL, RAIL)))
        return np.array([sdr(*pair) for pair in zip(np.split(truth, 2), np.split(out, 2), strict=True)])

    chosen, (shortest, longest) = scores(), passages.FRAMES
    monkeypatch.setattr(passages.FileRebuilder, "_sparsest", lambda *_: 2 ** int(np.log2(2 * shortest * RATE)))
    assert chosen[0] > scores()[0] + 3
    monkeypatch.setattr(passages.FileRebuilder, "_sparsest", lambda *_: 2 ** int(np.log2(longest * RATE)))
    assert chosen[1] > scores()[1] + 0.5


@pytest.mark.parametrize(
    ("partner", "least", "most"),
    [
        (-0.2 * SPEECH + 3e-5 * simulate.source("gaussian", len(SPEECH)), 30, 60),
        (np.clip(0.6 * SPEECH, -RAIL, RAIL), 0.3, 10),
        (0.2 * SPEECH[::-1], -0.01, 0.01),
        (0.2 * SPEECH + 0.05 * SPEECH[::-1], -0.1, 10),
        (0.2 * CLIPPED + 0.05 * SPEECH[::-1], -0.1, 0.1),
        (0 * SPEECH, -0.01, 0.01),
    ],
    ids=["a safety track", "panned", "another sound", "bleed", "bleed of the clipped sound", "silence"],
)
def test_another_channel_helps_as_far_as_it_knows_the_truth(partner, least, most):
    alone, beside = (
        sdr(SPEECH, invert(np.stack(channels, 1), rate=RATE, ceiling=np.inf)[:, 0])
        for channels in ([CLIPPED], [CLIPPED, partner])
    )
    assert least < beside - alone < most


@pytest.mark.parametrize("name", ["speech", "guitar", "drums"])
def test_light_clipping_gains_at_the_default_latency(name):
    truth, rate = recordings.load(name)
    rail = optimize.brentq(lambda rail: sdr(truth, np.clip(truth, -rail, rail)) - 20, 0.01, 0.9 * np.abs(truth).max())
    clipped = np.clip(truth, -rail, rail)
    assert sdr(truth, through(rebuilder(rate, 9), *intervals(clipped, (-rail, rail)))) > sdr(truth, clipped) + 2


@pytest.mark.parametrize(("level", "offset"), [(1e-9, 0), (1e9, 0), (1e-3, 5)])
def test_level_and_offset_do_not_matter(level, offset):
    rails = offset - level * RAIL, offset + level * RAIL
    out = through(rebuilder(), *intervals(offset + level * CLIPPED, rails))
    assert sdr(through(rebuilder(), *intervals(CLIPPED)), out) > 50


@pytest.mark.parametrize("rate", [8_000, 96_000, 192_000])
@pytest.mark.parametrize("ms", [9, None])
def test_any_rate_gains(rate, ms):
    truth = signal.resample_poly(SPEECH[: 2 * RATE], rate, RATE)
    clipped = np.clip(truth, -RAIL, RAIL)
    assert sdr(truth, through(rebuilder(rate, ms), *intervals(clipped))) > sdr(truth, clipped) + 3


def test_noise_amplified_by_a_flat_curve_is_reduced():
    truth, noise = 6 * SPEECH, 1e-3
    recorded = np.tanh(truth) + noise * np.random.default_rng(0).normal(size=len(truth))
    recorded = np.clip(recorded, noise - 1, 1 - noise)
    x, doubt = np.arctanh(recorded), noise / (1 - recorded**2)
    assert sdr(truth, through(rebuilder(), x, doubt)) > sdr(truth, x) + 0.8


@pytest.mark.parametrize("ms", [5, 9, 50, None])
@pytest.mark.parametrize("name", ["tone", "rumble", "noise", "stuck", "overdriven"])
def test_hard_cases_come_closer_to_the_truth_and_never_overshoot(name, ms):
    t = np.arange(2 * RATE) / RATE
    truth = {
        "tone": 0.5 * np.sin(2 * np.pi * 440 * t),
        "rumble": 0.5 * np.sin(2 * np.pi * 7 * t),
        "noise": 0.2 * np.random.default_rng(0).normal(size=len(t)),
        "stuck": 0.2 * SPEECH[: len(t)] + 0.4 * ((t > 0.5) & (t < 1.5)),
        "overdriven": 30 * SPEECH[: len(t)],
    }[name]
    clipped = np.clip(truth, -RAIL, RAIL)
    out = through(rebuilder(ms=ms), *intervals(clipped))
    assert np.linalg.norm(out - truth) < np.linalg.norm(clipped - truth)
    assert np.abs(out).max() < 1.3 * np.abs(truth).max()


@given(st.floats(1, 1e9), st.integers(0, 10**7))
def test_the_lookahead_keeps_its_bound(rate, allowed):
    assert 0 <= lookahead(rate, allowed) <= min(allowed, lookahead(rate, None))


def test_a_stream_that_is_never_in_doubt_is_delayed_without_the_repairs(monkeypatch):
    monkeypatch.setattr(stream, "_repair", lambda *_: pytest.fail("this would have been compiled for nothing"))
    np.testing.assert_array_equal(through(rebuilder(ms=10), SPEECH, np.zeros(len(SPEECH))), SPEECH)


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000])
@pytest.mark.parametrize("channels", [1, 4, 5, 8, 9, 16])
def test_the_rings_of_up_to_16_channels_fit_their_room(rate, channels):
    assert (
        sum(each._ring.shape[1] for each in rebuilders(rate, lookahead(rate, None, channels), channels))
        <= passages.ROOM
    )


@pytest.mark.parametrize(("rate", "channels"), [(48_000, 16), (RATE, 32), (RATE, 64)])
def test_many_channels_get_shorter_passages_and_as_good_a_repair(rate, channels):
    many = rebuilders(rate, lookahead(rate, None, channels), channels)[0]
    assert many.lookahead < 0.6 * rebuilder(rate).lookahead
    scores = [sdr(SPEECH, through(stage, *intervals(CLIPPED))) for stage in (many, rebuilder(rate))]
    assert scores[0] > scores[1] - 0.5


@pytest.mark.parametrize("rail", [0.9, 0.97])
def test_a_slow_wave_whose_runs_outlast_the_window_is_not_thrown_past_its_peaks(rail):
    t = np.arange(20_000) / 1000
    breath = np.sin(2 * np.pi * 0.3 * t) * (1 + 0.1 * np.sin(t)) + 0.003 * simulate.source("gaussian", len(t))
    clipped = np.clip(breath, -rail, rail)
    out = through(rebuilder(1000), *intervals(clipped, (-rail, rail)))
    assert np.linalg.norm(out - breath) < np.linalg.norm(clipped - breath)
