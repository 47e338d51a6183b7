"""Saved state: what was learned, as a versioned NumPy archive that holds no pickle."""

import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streambss.errors import StateError
from streambss.inverse import Inverse
from streambss.models.base import Finding
from streambss.numerics.curve import MAX_KNOTS, Curve
from streambss.path.layout import Layout
from streambss.settings import MAX_TAPS, Settings
from streambss.status import STATES

FORMAT, VERSION = "streambss state", 1
MAX_BYTES = 1 << 23  # unpacked; the largest real state takes under 1 MB


def save(path: str | os.PathLike[str], settings: Settings, findings: Sequence[Finding]) -> None:
    header = {"format": FORMAT, "version": VERSION, "model": settings.model, "rate": float(settings.rate)}
    arrays: dict[str, Any] = {}
    channels = []
    for channel, finding in enumerate(findings):
        inverse = finding.inverse
        channels.append(
            {"state": finding.state, "reason": finding.reason, "distortion_db": finding.distortion_db}
            | {name: float(getattr(inverse, name)) for name in ("coupling", "rest", "noise", "peak")}
            | {"lead": int(inverse.lead)}
        )
        parts: dict[str, Any] = {"knots": inverse.curve.knots, "values": inverse.curve.values}
        parts |= {"stops": inverse.stops, "rails": inverse.rails}
        parts |= {name: part for name, part in (("taps", inverse.taps), ("mix", inverse.mix)) if part is not None}
        arrays |= {f"{name}_{channel}": np.asarray(part, "<f8") for name, part in parts.items()}
    target = Path(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            with Path(folder, "state").open("wb") as file:
                np.savez(file, header=json.dumps(header | {"channels": channels}, default=float), **arrays)
                file.flush()
                os.fsync(file.fileno())
            Path(file.name).replace(target)
    except OSError as error:
        raise StateError(f"cannot write the state {target}: {error.strerror}") from error


def load(path: str | os.PathLike[str], settings: Settings, layout: Layout) -> list[Finding]:
    """The saved findings, one a channel of the stream."""
    try:
        header, findings = _read(Path(path))
        model, rate = header["model"], float(header["rate"])
    except StateError:
        raise
    except OSError as error:
        raise StateError(f"cannot read the state {path}: {error.strerror or error}") from error
    except (ValueError, KeyError, TypeError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as e:
        raise StateError(f"{path} is damaged, or is no streambss state: {e}") from e
    if model != settings.model:
        raise StateError(f"{path} holds a state of the {model} model, not of {settings.model}")
    if len(findings) != settings.channels:
        raise StateError(f"{path} holds a state for {len(findings)} channel(s), not for {settings.channels}")
    inverses = [finding.inverse for finding in findings]
    if rate != settings.rate and any(inverse.taps is not None for inverse in inverses):
        raise StateError(f"{path} holds a filter learned at {rate:g} Hz, which does not fit {settings.rate:g} Hz")
    if (lead := max(inverse.lead for inverse in inverses)) > layout.filter:
        needed = np.ceil(1e6 * lead / settings.rate) / 1000
        raise StateError(f"{path} holds a filter that looks {lead} frames ahead: allow a latency of {needed:g} ms")
    ratio = rate / settings.rate  # a coupling keeps its corner in hertz
    return [replace(f, inverse=replace(f.inverse, coupling=min(0.5, f.inverse.coupling * ratio))) for f in findings]


def _read(path: Path) -> tuple[dict[str, Any], list[Finding]]:
    with zipfile.ZipFile(path) as archive:
        _require(sum(member.file_size for member in archive.infolist()) <= MAX_BYTES, "it is too large")
    with np.load(path, allow_pickle=False) as arrays:
        header = json.loads(str(arrays["header"]))
        _require(header["format"] == FORMAT, "its format is another")
        if header["version"] != VERSION:
            raise StateError(f"{path} is a state of version {header['version']}; this release reads version {VERSION}")
        count = len(header["channels"])
        return header, [_finding(entry, arrays, channel, count) for channel, entry in enumerate(header["channels"])]


def _finding(entry: dict[str, Any], arrays: Any, channel: int, channels: int) -> Finding:
    names = ("knots", "values", "stops", "rails")
    knots, values, stops, rails = (arrays[f"{name}_{channel}"].astype(float) for name in names)
    taps, mix = (arrays.get(f"{name}_{channel}") for name in ("taps", "mix"))
    coupling, rest, noise, peak, lead = (entry[name] for name in ("coupling", "rest", "noise", "peak", "lead"))
    numbers = [part for part in (knots, values, taps, mix, [coupling, rest, noise, peak]) if part is not None]
    _require(all(np.ndim(part) == 1 and np.isfinite(part).all() for part in numbers), "a number is not finite")
    _require(2 <= len(knots) == len(values) <= MAX_KNOTS, "a curve has the wrong length")
    _require((np.diff(knots) > 0).all() and (np.diff(values) >= 0).all(), "a curve does not rise")
    _require(all(pair.shape == (2,) and pair[0] < pair[1] for pair in (stops, rails)), "the rails are out of order")
    _require(0 <= coupling < 1 and noise >= 0 and peak >= 0, "a number is out of range")
    _require(taps is None or 1 <= len(taps) <= MAX_TAPS, "a filter has the wrong length")
    _require(isinstance(lead, int) and 0 <= lead <= MAX_TAPS, "a filter's lead is out of range")
    _require(mix is None or len(mix) == channels, "the matrix has the wrong shape")
    _require(entry["state"] in STATES, "a channel's state is unknown")
    inverse = Inverse(coupling, rest, tuple(stops), Curve(knots, values), tuple(rails), noise, taps, lead, mix, peak)
    distortion = entry["distortion_db"]
    return Finding(inverse, entry["state"], str(entry["reason"]), None if distortion is None else float(distortion))


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
