"""The store of excerpts: what it keeps, what it leaves out, and what it forgets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from subjects import SPEECH, UNIFORM, heard, model_of, window_of

from streambss.learn.excerpts import Excerpts
from streambss.models.curve import SoundCurve
from streambss.models.wiener import Wiener
from streambss.sources.sound import Sound
from streambss.stages.coupling import running_sums


@settings(deadline=None, derandomize=True, max_examples=20)
@given(st.lists(st.integers(1, len(SPEECH)), max_size=12), st.sampled_from([16_000, 48_000]))
def test_sound_keeps_true_segments_in_order_with_its_extremes_however_it_is_cut(cuts, rate):
    source, window = Sound.at(rate, 24 * Sound.length), window_of(SPEECH)
    excerpts = Excerpts(source, 1, 0)
    for end in sorted({*cuts, len(SPEECH)}):
        excerpts.take(window.until(end))
    batch = excerpts.batch(window)
    assert len(batch) == 24
    assert (np.diff(batch.starts) > 0).all()
    np.testing.assert_array_equal(batch.segments[0], [SPEECH[start : start + source.span] for start in batch.starts])
    assert (batch.segments.min(), batch.segments.max()) == (SPEECH.min(), SPEECH.max())
    assert np.abs(batch.samples).max() == np.abs(SPEECH).max()


def test_a_white_source_keeps_the_newest_frames_and_their_map():
    _, batch = heard(model_of(Wiener, window=4096), np.exp(UNIFORM))
    np.testing.assert_array_equal(batch.samples[0], np.exp(UNIFORM)[-4096:])
    gaussianized = batch.gaussianizers[0](batch.samples)
    assert (gaussianized.mean(), gaussianized.std()) == pytest.approx((0, 1), abs=0.01)


@pytest.mark.parametrize(("kind", "x"), [(Wiener, UNIFORM), (SoundCurve, SPEECH)])
def test_silence_and_bursts_are_left_out(kind, x):
    e = x.copy()
    e[2000:6000], e[9000:9100] = 0.0, 20 * x.max() * np.sin(np.arange(100))
    _, batch = heard(model_of(kind), e)
    assert np.abs(batch.segments).max() <= np.abs(x).max()
    assert np.ptp(batch.segments, axis=2).all()


def test_clicks_no_louder_than_the_sound_are_left_out():
    e = SPEECH.copy()
    e[::1500] += 0.4
    _, batch = heard(model_of(SoundCurve), e)
    assert np.mean([(start + 270) % 1500 < 269 for start in batch.starts]) < 0.03


@pytest.mark.parametrize(("kind", "x"), [(Wiener, UNIFORM), (SoundCurve, SPEECH)])
def test_nothing_from_before_an_onset_is_left(kind, x):
    e = np.r_[5 + x, x]
    excerpts, _ = heard(model_of(kind), e)
    excerpts.forget(len(x), window_of(e))
    batch = excerpts.batch(window_of(e))
    survey = excerpts.survey(batch, model_of(kind).identity)
    assert max(batch.samples.max(), batch.gaussianizers[0].knots.max(), survey.samples.max()) <= x.max()


def test_the_running_sum_goes_on_from_segment_to_segment():
    e = SPEECH[20_000:40_000]
    _, batch = heard(model_of(SoundCurve), e)
    exact = np.cumsum(e - batch.rest) - (e - batch.rest)
    assert np.ptp(running_sums(batch) - [exact[start : start + batch.length] for start in batch.starts]) < 1e-9
