"""Where the damage is, given rails, and one kind alone."""

from pathlib import Path

import numpy as np
import pytest
from streaming import RATE, streamed

from streambss import Inverter, Restorer, SettingError, invert, recordings, simulate
from streambss.path.damage import STREAM_REGIONS
from streambss.score import sdr

SPEECH = recordings.load("speech")[0][: 4 * RATE]
SPEECH = SPEECH / abs(SPEECH).max()
CLIPPED, BENT = SPEECH.clip(-0.2, 0.2), simulate.saturate(SPEECH, 10)
BOTH = np.tanh(3 * SPEECH).clip(-0.8, 0.8)
STATES = Path(__file__).parents[1] / "states"


def whole(x, state=None, **options):
    restorer = Restorer(rate=RATE, channels=x[0].size, ceiling=np.inf, **options)
    if state:
        restorer.load_state(state)
        restorer.frozen = True
    restorer.learn([x])
    return np.concatenate(list(restorer.render([x]))).reshape(x.shape), restorer


def live(x, state=None, **options):
    inverter = Inverter(rate=RATE, channels=x[0].size, ceiling=np.inf, iq=np.iscomplexobj(x), **options)
    if state:
        inverter.load_state(state)
        inverter.frozen = True
    return streamed("curve", x, inverter)


def marked(engine):
    mask = np.zeros(engine.status.frames, bool)
    for start, end, _ in engine.status.damage:
        mask[round(start * engine.settings.rate) : round(end * engine.settings.rate)] = True
    return mask


both_ways = pytest.mark.parametrize("restore", [whole, live])


@both_ways
def test_the_regions_begin_and_end_on_changed_samples_and_hold_them_all(restore):
    quiet = SPEECH / 8
    x = np.stack([np.r_[quiet, CLIPPED, quiet], np.r_[quiet, quiet, CLIPPED]], 1)
    y, engine = restore(x)
    changed, damage = (x != y).any(1), engine.status.damage
    assert {region.kind for region in damage} == {"clipping"} and 4 < damage[0].start < 8 < damage[-1].end
    assert not changed[~marked(engine)].any()
    assert all(changed[round(start * RATE)] and changed[round(end * RATE) - 1] for start, end, _ in damage)


@both_ways
def test_clean_sound_has_no_damage(restore):
    assert restore(SPEECH)[1].status.damage == ()


def test_each_region_has_the_kind_of_its_own_time():
    x = np.r_[CLIPPED, CLIPPED, BENT, BENT]
    y, restorer = whole(x)
    at = {second: [kind for start, end, kind in restorer.status.damage if start <= second < end] for second in (2, 14)}
    assert restorer.status.damage[0].kind == "clipping" and "curve" not in at[2] and at[14] == ["curve"]
    assert np.allclose(x[~marked(restorer)], y[~marked(restorer)], rtol=1e-7, atol=0)


def test_a_filter_is_marked_from_where_it_was_first_undone():
    x = simulate.wiener(simulate.source("uniform", 8000))
    y, inverter = streamed("wiener", x, ceiling=np.inf)
    assert {region.kind for region in inverter.status.damage} == {"curve", "filter"}
    assert marked(inverter).argmax() == (x != y).argmax() > 0 and marked(inverter)[-1]


def test_many_events_keep_the_size_and_lose_no_change_in_any_blocks():
    x = 0.4 * np.sin(np.arange(120_000) / 3)
    x[np.cumsum(np.random.default_rng(0).integers(20, 60, 2500))] = 0.5
    found = []
    for size in len(x) // 4, 61:
        inverter = Inverter(rate=100, rails=(-0.5, 0.5), max_latency_ms=4000, ceiling=np.inf)
        inverter.frozen = True
        blocks = [inverter.process(x[at : at + size]) for at in range(0, len(x), size)]
        y = np.concatenate([*blocks, inverter.flush()])[inverter.latency :]
        found.append(inverter.status.damage)
    assert len(found[0]) == STREAM_REGIONS and found[0] == found[1]
    assert (x != y).sum() > 2 * STREAM_REGIONS and not (x != y)[~marked(inverter)].any()


@both_ways
@pytest.mark.parametrize("rails", [(-0.15, 0.15), (-np.inf, 0.2)])
def test_given_rails_say_which_samples_are_rebuilt(restore, rails):
    y, _ = restore(CLIPPED, rails=rails)
    between = (rails[0] < CLIPPED) & (rails[1] > CLIPPED)
    np.testing.assert_array_equal(y[between], CLIPPED[between])
    assert np.mean(y[~between] != CLIPPED[~between]) > 0.9
    assert np.linalg.norm(y - SPEECH) < np.linalg.norm(CLIPPED - SPEECH)


@pytest.mark.parametrize(
    ("x", "rail"),
    [(SPEECH.clip(-0.7, 0.7).astype(np.float32), 0.7), ((2**16 * SPEECH).clip(-(2**15), 2**15 - 1).astype("i2"), 1)],
    ids=["float32", "16 bits"],
)
def test_a_rail_holds_the_samples_that_their_format_has_rounded_inwards(x, rail):
    y = invert(x, rate=RATE, rails=(-rail, rail), only="clipping", ceiling=np.inf)
    assert np.mean(y[x == x.max()] > rail) > 0.9 and np.mean(y[x == x.min()] < -rail) > 0.9


def test_a_curve_between_given_rails_is_still_undone():
    y, restorer = whole(BOTH, rails=(-0.8, 0.8))
    between = abs(BOTH) < 0.8
    assert sdr(SPEECH[between], y[between]) > sdr(SPEECH[between], BOTH[between]) + 5
    assert restorer.inverse[0].rails_given


@both_ways
@pytest.mark.parametrize(("x", "only", "named"), [(BENT, "clipping", "a curve"), (CLIPPED, "curve", "clipping")])
def test_the_other_kind_is_left_alone_and_named(restore, x, only, named):
    y, engine = restore(x, only=only)
    np.testing.assert_array_equal(y, x)
    assert (engine.status.state, engine.status.damage) == ("unidentifiable", ())
    assert engine.status.reason.startswith(f"{named} was found")


@both_ways
@pytest.mark.parametrize(("x", "only"), [(BENT, "curve"), (CLIPPED, "clipping")])
def test_the_kind_that_is_asked_for_is_undone(restore, x, only):
    late = slice(2 * RATE, None)
    assert sdr(SPEECH[late], restore(x, only=only)[0][late]) > sdr(SPEECH[late], x[late]) + 3


@pytest.mark.parametrize("saved", [False, True], ids=["learned", "from a state"])
def test_of_a_clipped_curve_each_part_can_be_undone_alone(saved, tmp_path):
    state, between = tmp_path / "both.npz" if saved else None, abs(BOTH) < 0.8
    if state:
        whole(BOTH)[1].save_state(state)
    y, _ = whole(BOTH, state, only="clipping")
    assert np.array_equal(y[between], BOTH[between]) and np.mean(abs(y[~between]) > 0.8) > 0.9
    y, _ = whole(BOTH, state, only="curve")
    assert np.ptp(y[BOTH == 0.8]) < 1e-3 and sdr(SPEECH[between], y[between]) > sdr(SPEECH[between], BOTH[between]) + 5


def test_given_rails_stay_given_in_a_state(tmp_path):
    y, restorer = whole(CLIPPED, rails=(-0.15, 0.15))
    restorer.save_state(state := tmp_path / "given.npz")
    np.testing.assert_array_equal(whole(CLIPPED, state)[0], y)
    inverter = Inverter(rate=RATE)
    inverter.load_state(state)
    inverter.process(CLIPPED)
    assert inverter.inverse[0].rails == pytest.approx((-0.15, 0.15))
    np.testing.assert_array_equal(whole(CLIPPED, state, only="curve")[0], CLIPPED)


@pytest.mark.parametrize("name", ["1-clipped", "1-coupled", "2-low-cut", "2-wrapped"])
def test_given_rails_replace_those_of_an_older_state(name):
    y, _ = whole(CLIPPED, STATES / f"{name}.npz", rails=(-0.15, 0.15), only="clipping")
    np.testing.assert_array_equal(y != CLIPPED, whole(CLIPPED, rails=(-0.15, 0.15))[0] != CLIPPED)


def test_bypass_passes_what_lies_beyond_given_rails():
    inverter = Inverter(rate=RATE, rails=(-0.1, 0.1))
    inverter.bypass = True
    np.testing.assert_array_equal(streamed("curve", CLIPPED, inverter)[0], CLIPPED)


@both_ways
def test_on_iq_too(restore):
    clean = SPEECH[: 2 * RATE] + 1j * SPEECH[2 * RATE :]
    x = CLIPPED[: 2 * RATE] + 1j * CLIPPED[2 * RATE :]
    y, _ = restore(x, rails=(-0.15, 0.15))
    between = abs(x.view(float)) < 0.15
    assert np.array_equal(y.view(float)[between], x.view(float)[between]) and sdr(clean, y) > sdr(clean, x)
    np.testing.assert_array_equal(restore(x, only="curve")[0], x)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"rails": bad}, "rails must be") for bad in (0.5, (1, -1), (0, np.nan), (-np.inf, np.inf), "01", (0, 1, 2))),
        ({"only": "noise"}, "only must be clipping or curve"),
        ({"only": "curve", "rails": (-1, 1)}, "rails .* only"),
        ({"model": "wiener", "only": "curve"}, "only does not apply"),
        ({"model": "wiener", "iq": True, "rails": (-1, 1)}, "rails does not apply"),
        ({"model": "pnl", "channels": 2, "rails": (-1, 1)}, "rails does not apply"),
        ({"rails": (-1, 1), "max_latency_ms": 1}, "rails needs more latency"),
        ({"only": "clipping", "max_latency_ms": 1}, "clipping' needs more latency"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(options, cause):
    with pytest.raises(SettingError, match=cause):
        Inverter(rate=RATE, **options)
