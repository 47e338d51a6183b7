import numpy as np
import pytest
from scipy import signal

from streambss import recordings
from streambss.learn.rails import RailFinder
from streambss.simulate import quantise
from streambss.stages.rails import Rails

SPEECH, RATE = recordings.load("speech")
SPEECH = SPEECH / np.abs(SPEECH).max()
NONE = (-np.inf, np.inf)
TIME = np.arange(4 * RATE) / RATE
NOISE = np.random.default_rng(0).normal(size=len(SPEECH))
UNCLIPPED = {
    **{f"{hertz} Hz": np.sin(2 * np.pi * hertz * TIME + 0.3) for hertz in (5, 50, 997, 1000, 1000.01, 4000)},
    "two tones": np.sin(2 * np.pi * 440 * TIME) / 2 + np.sin(2 * np.pi * 659 * TIME) / 2,
    "sweep": signal.chirp(TIME, 20, TIME[-1], 7000, "logarithmic"),
    "square": signal.square(2 * np.pi * 441 * TIME),
    "sawtooth": signal.sawtooth(2 * np.pi * 100 * TIME),
    "uniform": np.random.default_rng(1).uniform(-1, 1, len(TIME)),
    "four levels": np.random.default_rng(2).integers(4, size=len(TIME)) / 1.5 - 1,
    "clicks": 1.0 * (NOISE > 3),
    "silence": 0 * TIME,
    **{name: recordings.load(name)[0] for name in recordings.NAMES},
}


def follow(x, stretch=RATE // 10):
    """The bounds after each stretch, and the last rails."""
    finder, bounds = RailFinder(RATE, Rails()), []
    for at in range(0, len(x), stretch):
        finder.listen(x[at : at + stretch], keep=False)
        bounds.append(finder.rails.bounds)
    return bounds, finder.rails


@pytest.mark.parametrize("name", UNCLIPPED)
def test_a_signal_that_was_not_clipped_never_has_rails(name):
    x = 0.9 * UNCLIPPED[name]
    for recorded in x, quantise(x, 16), quantise(x, 8), quantise(x + 5e-5 * np.resize(NOISE, len(x)), 16):
        for stretch in RATE // 10, 2 * RATE:
            assert set(follow(recorded, stretch)[0]) == {NONE}


@pytest.mark.parametrize("rails", [(-0.3, 0.3), (-0.2, 0.4), (-np.inf, 0.3), (-0.3, np.inf)])
@pytest.mark.parametrize(("level", "offset"), [(1, 0), (1e-6, 0), (100, 1e4)])
def test_each_rail_is_found_exactly_at_any_level(rails, level, offset):
    _, found = follow(offset + level * np.clip(SPEECH, *rails))
    assert found.bounds == tuple(offset + level * np.array(rails))
    assert found.noise == 0


def test_rails_are_found_within_a_fraction_of_a_second():
    bounds, _ = follow(np.clip(SPEECH, -0.2, 0.2))
    onset = np.argmax(np.abs(SPEECH) > 0.2) // (RATE // 10)
    assert set(bounds[onset + 2 :]) == {(-0.2, 0.2)}


def test_dithered_rails_are_not_taken_for_exact_ones():
    dither = np.random.default_rng(3).triangular(-1, 0, 1, len(SPEECH)) / 32768
    for level in np.linspace(0.2, 0.2 + 1 / 32768, 7):
        recorded = quantise(np.clip(SPEECH, -level, level) + dither, 16)
        assert follow(recorded)[1].bounds == NONE


def test_rails_are_found_after_a_soft_knee():
    _, found = follow(quantise(0.5 * np.sin(np.clip(6 * SPEECH, -np.pi / 2, np.pi / 2)), 16))
    assert found.bounds == (-0.5, 0.5)


@pytest.mark.parametrize("gain", [0.5, 2])
def test_rails_follow_a_change_of_gain(gain):
    clipped = np.clip(SPEECH[: 4 * RATE], -0.2, 0.2)
    bounds, _ = follow(np.r_[clipped, gain * clipped])
    assert bounds[39] == (-0.2, 0.2)
    assert set(bounds[50:]) == {(-0.2 * gain, 0.2 * gain)}


@pytest.mark.parametrize("after", [SPEECH[:RATE], np.tile(0.1 * SPEECH, 4)], ids=["passed", "untouched"])
def test_rails_go_when_the_clipping_stops(after):
    assert follow(np.r_[np.clip(SPEECH, -0.2, 0.2), after])[1].bounds == NONE


def test_a_click_does_not_remove_the_rails():
    x = np.clip(SPEECH, -0.2, 0.2)
    x[RATE::RATE] = 0.9
    assert set(follow(x)[0][10:]) == {(-0.2, 0.2)}


def test_one_flat_peak_at_the_height_of_the_other_rail_is_a_rail():
    x = np.clip(SPEECH[: 2 * RATE] / 2 + 0.1, -1, 0.2)
    x[x < -0.15] = -0.15 + 0.01 * NOISE[: np.sum(x < -0.15)]
    assert follow(x)[1].bounds == (-np.inf, 0.2)
    x[-100:-97] = -0.2
    assert follow(x)[1].bounds == (-0.2, 0.2)
