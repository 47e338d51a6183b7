"""The change test: its false alarms, where it puts an onset, and the window that it leaves under drift."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from subjects import RATE, SPEECH, window_of

from streambss import models, simulate
from streambss.learn.change import largest_shift
from streambss.learn.publisher import Finding
from streambss.learn.tracker import Tracker
from streambss.settings import Settings
from streambss.stages.chain import Chain


def onsets(name, e):
    """Where a tracker began its stretches, after the first, and how often it ran."""
    kind, stream, window = models.named(name), Settings(name, RATE, 1), window_of(e)
    layout = kind.layout(stream, offline=False)
    tracker, found = Tracker(kind, stream, layout, Finding(Chain.identity(layout.stages, 1))), []
    while tracker.due <= len(e):
        tracker.learn(window.until(tracker.due), final=False)
        found.append(tracker._excerpts.since)
    return sorted(set(found) - {0}), len(found)


@settings(deadline=None, derandomize=True, max_examples=30)
@given(st.integers(0, 2**32 - 1), st.integers(20, 180), st.floats(1e-6, 1e6))
def test_a_shift_in_one_column_is_placed_at_any_scale(seed, first, scale):
    rows = np.random.default_rng(seed).normal(size=(200, 30))
    assert largest_shift(scale * rows)[0] < 5
    rows[first:, 7] += 4
    shift, row = largest_shift(scale * rows)
    assert shift > 8
    assert abs(row - first) <= 2


def test_one_wild_row_raises_no_alarm():
    rows = np.random.default_rng(0).normal(size=(200, 30))
    rows[-1] = 1e6
    assert largest_shift(rows)[0] < 2


def test_a_steady_system_raises_few_alarms_and_costs_few_runs():
    sources = [simulate.source(kind, 500_000, seed) for kind in ("uniform", "laplace", "pam4") for seed in range(5)]
    found, runs = zip(*(onsets("wiener", simulate.wiener(s / 2)) for s in sources), strict=True)
    assert sum(map(len, found)) < 0.01 * sum(runs)
    assert np.median(runs) < 60


def test_an_onset_between_two_probes_is_found_to_a_few_segments():
    s = simulate.source("uniform", 400_000)
    (onset,), _ = onsets("wiener", np.r_[simulate.wiener(s)[:333_333], simulate.wiener(s, [1, -0.6])[333_333:]])
    assert 0 <= onset - 333_333 + 32 < 128


def test_the_window_is_shorter_the_faster_the_drift():
    s = simulate.source("uniform", 60_000)
    taps = (0.5 * np.cos(2 * np.pi * np.arange(len(s)) / period) for period in (50_000, 400_000))
    fast, slow = (np.diff(onsets("wiener", np.tanh(s + tap * np.roll(s, 1) - 0.2 * np.roll(s, 2)))[0]) for tap in taps)
    assert 2 * np.median(fast) < np.median(slow)


def test_sound_that_is_only_louder_or_softer_is_no_change_but_a_turned_knob_is():
    assert onsets("curve", np.tanh(np.r_[3 * SPEECH, 10 * SPEECH, 3 * SPEECH]))[0] == []
    (onset,), _ = onsets("curve", np.r_[np.tanh(10 * SPEECH), np.tanh(10 * SPEECH) / 2])
    assert abs(onset - len(SPEECH)) < RATE / 2
