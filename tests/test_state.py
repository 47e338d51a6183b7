"""Saved state: it round-trips, files of every version keep opening, and anything else is refused by name."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streambss import Inverter, Restorer, StateError, recordings, simulate
from streambss.score import sdr

STATES = Path(__file__).with_name("states")
RATE = 16_000


@cache
def system(model):
    if model == "curve":
        s = recordings.load("speech")[0]
        return s, simulate.saturate(s)
    s = simulate.source("uniform", 20_000 if model == "wiener" else (20_000, 2))
    return s, simulate.wiener(s) if model == "wiener" else simulate.mixture(s)


def loaded(path, model="curve", **options):
    inverter = Inverter(model, **{"rate": RATE, "channels": system(model)[0][0].size} | options)
    inverter.load_state(path)
    return inverter


def run(inverter, x):
    return np.concatenate([inverter.process(x), inverter.flush()])[inverter.latency :]


@pytest.mark.parametrize("model", ["curve", "wiener", "pnl"])
@pytest.mark.parametrize("frozen", [True, False])
def test_a_state_of_version_1_restores_from_the_first_sample(model, frozen):
    (s, e), inverter = system(model), loaded(STATES / f"1-{model}.npz", model)
    inverter.frozen = frozen
    assert inverter.status.state == "settled"
    y = run(inverter, e)
    assert min(sdr(s[part], y[part], max_delay=32) for part in (slice(8000), slice(None))) > 25


@pytest.mark.parametrize("model", ["curve", "wiener", "pnl"])
def test_saving_what_was_loaded_loses_nothing(model, tmp_path):
    loaded(STATES / f"1-{model}.npz", model).save_state(tmp_path / "again")
    with np.load(STATES / f"1-{model}.npz") as old, np.load(tmp_path / "again") as new:
        before, after = (json.loads(str(each["header"])) for each in (old, new))
        assert all(was.items() <= now.items() for was, now in zip(before["channels"], after["channels"], strict=True))
        assert after | {"version": 1, "channels": before["channels"]} == before
        for name in set(old) - {"header"}:
            np.testing.assert_array_equal(new[name], old[name])
    assert [path.name for path in tmp_path.iterdir()] == ["again"]


def test_a_frozen_restorer_applies_the_state_whatever_the_input():
    restorer, ramp = Restorer(rate=RATE, ceiling=np.inf), np.linspace(-0.8, 0.8, 1000)
    restorer.load_state(STATES / "1-curve.npz")
    restorer.frozen = True
    restorer.learn([ramp])
    np.testing.assert_allclose(np.concatenate(list(restorer.render([ramp])))[:, 0], restorer.inverse[0].curve(ramp))


def test_a_saved_curve_gives_way_when_the_system_is_another():
    s = system("curve")[0]
    clean = 0.89 * s / np.abs(s).max()
    np.testing.assert_array_equal(run(loaded(STATES / "1-curve.npz"), clean)[-RATE:], clean[-RATE:])


@pytest.mark.parametrize(
    ("name", "model", "options", "cause"),
    [
        ("1-wiener.npz", "curve", {}, "wiener model, not of curve"),
        ("1-curve.npz", "curve", {"channels": 2}, "1 channel"),
        ("1-wiener.npz", "wiener", {"rate": 8000}, "16000 Hz"),
        ("none.npz", "curve", {}, "cannot read"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(name, model, options, cause):
    with pytest.raises(StateError, match=cause):
        loaded(STATES / name, model, **options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: {"header": json.dumps(json.loads(str(a["header"])) | {"version": 99})}, "version 99"),
        (lambda a: {"knots_0": a["knots_0"][::-1]}, "does not rise"),
        (lambda a: {"values_0": a["values_0"] * np.nan}, "not finite"),
        (lambda a: {"values_0": a["values_0"][1:]}, "wrong length"),
        (lambda a: {"taps_0": np.ones(10_000)}, "no stage"),
        (lambda a: {"values_0": a["values_0"] * 1e300}, "absurdly large"),
        (lambda a: {"knots_0": np.array([object()])}, "pickle"),
        (lambda a: {"padding": np.zeros(10**7)}, "too large"),
    ],
)
def test_an_altered_state_is_refused(change, cause, tmp_path):
    with np.load(STATES / "1-curve.npz") as arrays:
        np.savez_compressed(tmp_path / "altered.npz", **dict(arrays) | change(arrays))
    with pytest.raises(StateError, match=cause):
        loaded(tmp_path / "altered.npz")


@settings(
    max_examples=300, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(place=st.floats(0, 1, exclude_max=True), patch=st.binary(max_size=8), cut=st.booleans())
def test_a_damaged_state_is_refused_or_unharmed(place, patch, cut, tmp_path):
    data = (STATES / "1-curve.npz").read_bytes()
    at = int(place * len(data))
    (tmp_path / "damaged").write_bytes(data[:at] + patch + (b"" if cut else data[at + len(patch) :]))
    try:
        inverse = loaded(tmp_path / "damaged").inverse[0]
    except StateError as error:
        assert "damaged" in str(error)
    else:
        np.testing.assert_array_equal(inverse.curve.values, loaded(STATES / "1-curve.npz").inverse[0].curve.values)


def test_a_state_that_cannot_be_written_is_reported(tmp_path):
    with pytest.raises(StateError, match="cannot write"):
        Inverter(rate=RATE).save_state(tmp_path / "missing" / "state.npz")


@settings(
    max_examples=150, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(model=st.sampled_from(["curve", "wiener", "pnl"]), data=st.data())
def test_a_state_with_absurd_values_is_refused_or_plays_finite_samples(model, data, tmp_path):
    with np.load(STATES / f"1-{model}.npz") as saved:
        arrays, header = dict(saved), json.loads(str(saved["header"]))
    factors = st.sampled_from([1e-320, 1e-200, 1e-40, 1e20, 1e29, 1e200, 1e308])
    for name in data.draw(
        st.sets(st.sampled_from([*sorted(arrays.keys() - {"header"}), "rest", "noise", "peak"]), min_size=1, max_size=3)
    ):
        if name in arrays:
            with np.errstate(over="ignore"):
                arrays[name] = arrays[name] * data.draw(factors)
        else:
            header["channels"][0][name] = data.draw(factors)
    np.savez(tmp_path / "absurd.npz", **arrays | {"header": json.dumps(header)})
    try:
        inverter = loaded(tmp_path / "absurd.npz", model)
    except StateError as error:
        assert "damaged" in str(error)
    else:
        assert np.isfinite(run(inverter, system(model)[1][:6000].astype(np.float32))).all()


@pytest.mark.parametrize("name", ["curve", "coupled", "clipped", "wiener", "pnl"])
def test_a_state_of_version_1_plays_the_samples_that_it_did_in_the_release_that_wrote_it(name):
    model, t = name if name in ("wiener", "pnl") else "curve", np.arange(2000)[:, None]
    x = (0.95 * np.sin(t**1.3 * [0.01, 0.013]) * np.sin(t / 300)).clip(-0.89, 0.89)[:, : 1 + (model == "pnl")]
    inverter = loaded(STATES / f"1-{name}.npz", model)
    inverter.frozen = True
    with np.load(STATES / "1-played.npz") as played:
        np.testing.assert_allclose(inverter.process(x), played[name], atol=1e-4)


@pytest.mark.parametrize("name", ["low-cut", "shelf", "wrapped"])
def test_a_state_of_version_2_plays_the_samples_that_it_did_when_it_was_written(name):
    inverter = loaded(STATES / f"2-{name}.npz")
    inverter.frozen = True
    with np.load(STATES / "2-played.npz") as played:
        np.testing.assert_allclose(inverter.process(played[f"{name} input"]), played[name], atol=1e-4)


def test_saved_rails_give_way_to_those_that_are_found():
    inverter, s = loaded(STATES / "1-clipped.npz"), system("curve")[0]
    inverter.process(0.5 * simulate.clip(s))
    assert inverter.inverse[0].rails == pytest.approx((-0.445, 0.445), abs=0.001)
    assert "0.445" in inverter.status.reason


def test_a_saved_curve_stays_when_rails_appear_behind_it():
    inverter = loaded(STATES / "1-curve.npz")
    (saved,) = inverter.inverse
    inverter.process(np.maximum(system("curve")[1], -0.885))
    assert inverter.inverse[0].rails[0] == -0.885
    np.testing.assert_array_equal(inverter.inverse[0].curve.values, saved.curve.values)
