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
    equaliser, colour = Equaliser(1, corner, until), Colour(1, delay)
    undone, signals = equaliser.segments(Batch.of(X[None], CHUNK))[0], np.zeros((1, len(ROWS), CHUNK))
    signals[0, HEARD], signals[0, UNDONE], signals[0, VALUE, delay:] = X, undone, 3 * undone[: CHUNK - delay]
    colour.load(0, Chain((equaliser, Rails())), 0)
    colour.process(signals, CHUNK)
    np.testing.assert_allclose(signals[0, VALUE, delay:], 3 * X[: CHUNK - delay], atol=1e-9)


@pytest.mark.parametrize(("order", "kind", "until"), [(1, "high", 1e-6), (2, "high", 1e-6), (1, "low", HIGHEST)])
def test_its_response_is_that_of_a_butterworth_filter(order, kind, until):
    frequencies = np.geomspace(1e-3, 0.2, 30)
    _, wanted = signal.freqz(*signal.butter(order, 0.01, kind, fs=1), frequencies, fs=1)
    np.testing.assert_allclose(
        Equaliser(order, np.tan(0.01 * np.pi), until).response(frequencies), abs(wanted), rtol=2e-3
    )
