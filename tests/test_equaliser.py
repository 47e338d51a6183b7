"""The equaliser is the inverse of the filters that it names, and putting the filter back is its own inverse."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from streambss.numerics.batch import Batch
from streambss.path.colour import Colour
from streambss.stages.base import CHUNK, HEARD, ROWS, UNDONE, VALUE
from streambss.stages.chain import Chain
from streambss.stages.equaliser import HIGHEST, Equaliser
from streambss.stages.rails import Rails

X = np.r_[0, np.random.default_rng(0).normal(size=CHUNK - 1)]


@settings(deadline=None, derandomize=True)
@given(corner=st.floats(0.005, 1), until=st.floats(1.01, HIGHEST), delay=st.integers(0, 300))
def test_what_the_equaliser_undid_is_put_back(corner, until, delay):
    equaliser, colour = Equaliser(1, corner, until), Colour(1, delay, 16)
    undone, signals = equaliser.segments(Batch.of(X[None], CHUNK))[0], np.zeros((1, len(ROWS), CHUNK))
    signals[0, HEARD], signals[0, UNDONE], signals[0, VALUE, delay:] = X, undone, 3 * undone[: CHUNK - delay]
    colour.load(0, Chain((equaliser, Rails())), 0)
    colour.process(signals, CHUNK)
    np.testing.assert_allclose(signals[0, VALUE, delay:], 3 * X[: CHUNK - delay], atol=1e-9)


def test_chains_that_come_faster_than_the_delay_each_put_their_own_filter_back():
    span, delay = CHUNK // 8, CHUNK // 2
    equalisers, colour = [Equaliser(1, corner, 2.0) for corner in (0.9, 0.3, 0.6, 0.1)], Colour(1, delay, span)
    signals = np.zeros((1, len(ROWS), CHUNK))
    signals[0, VALUE, delay + span // 2 :: span] = 1  # a lone correction in each chain's span
    for at, block in enumerate(np.split(signals, 8, axis=2)):
        if at < len(equalisers):
            colour.load(0, Chain((equalisers[at], Rails())), span)
        colour.process(own := block.copy(), span)
        block[:] = own
    expected = [1 / each.segments(Batch.of(np.eye(1, CHUNK, span), CHUNK))[0, span] for each in equalisers]
    np.testing.assert_allclose(signals[0, VALUE, delay + span // 2 :: span], expected, rtol=1e-3)


@pytest.mark.parametrize(("order", "kind", "until"), [(1, "high", 1e-6), (2, "high", 1e-6), (1, "low", HIGHEST)])
def test_its_response_is_that_of_a_butterworth_filter(order, kind, until):
    frequencies = np.geomspace(1e-3, 0.2, 30)
    _, wanted = signal.freqz(*signal.butter(order, 0.01, kind, fs=1), frequencies, fs=1)
    np.testing.assert_allclose(
        Equaliser(order, np.tan(0.01 * np.pi), until).response(frequencies), abs(wanted), rtol=2e-3
    )
