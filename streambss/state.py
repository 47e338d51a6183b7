"""Saved state: what was learned, as a versioned NumPy archive that holds no pickle."""

import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streambss.errors import StateError
from streambss.learn.publisher import Finding
from streambss.path.layout import Layout
from streambss.settings import MAX_RATE, MIN_RATE, Settings
from streambss.stages.base import LARGEST, Saved, numbers, require
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.filter import ComplexFilter, Filter
from streambss.stages.matrix import Matrix
from streambss.stages.rails import NO_RAILS
from streambss.status import STATES

FORMAT, VERSION = "streambss state", 2
MAX_BYTES = 1 << 23  # unpacked; the largest real state takes under 1 MB
# The format has these for every model, in this order.
_ABSENT = dict.fromkeys(("coupling", "rest", "noise", "peak"), 0.0) | {"lead": 0, "stops": NO_RAILS, "rails": NO_RAILS}
_SINCE_VERSION_2 = {"share": 0, "release": 0, "wrapped": False, "equaliser": (0, 1, 1), "equaliser_stops": NO_RAILS}


def save(path: str | os.PathLike[str], settings: Settings, findings: Sequence[Finding]) -> None:
    header = {"format": FORMAT, "version": VERSION, "model": settings.model, "rate": float(settings.rate)} | (
        {"iq": True} if settings.iq else {}
    )
    arrays: dict[str, Any] = {}
    channels: list[dict[str, Any]] = []
    for finding in findings:
        for own in range(settings.width // len(findings)):
            parts = {**_ABSENT, **finding.chain.saved(own)}
            arrays |= {
                f"{name}_{len(channels)}": np.asarray(part, "<f8") for name, part in parts.items() if np.ndim(part)
            }
            distortion = finding.distortion_db[own] if finding.distortion_db else None
            status = {"state": finding.state, "reason": finding.reason, "distortion_db": distortion}
            channels.append(status | {name: part for name, part in parts.items() if not np.ndim(part)})
    target = Path(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".state.") as folder:
            with Path(folder, "state").open("wb") as file:
                np.savez(file, header=json.dumps(header | {"channels": channels}, default=float), **arrays)
                file.flush()
                os.fsync(file.fileno())
            Path(file.name).replace(target)
    except OSError as error:
        raise StateError(f"cannot write the state {target}: {error.strerror}") from error


def load(path: str | os.PathLike[str], settings: Settings, layout: Layout) -> list[Finding]:
    """The saved findings, one for each group of the stream's channels."""
    try:
        header, channels = _read(Path(path))
        if (model := header["model"]) != settings.model:
            raise StateError(f"{path} holds a state of the {model} model, not of {settings.model}")
        if (iq := bool(header.get("iq"))) != settings.iq:
            raise StateError(f"{path} holds a state for {'complex (I/Q)' if iq else 'real'} samples, and these are not")
        if len(channels) != settings.width:
            raise StateError(
                f"{path} holds a state for {len(channels) // (1 + iq)} channel(s), not for {settings.channels}"
            )
        rate = float(header["rate"])
        require(MIN_RATE <= rate <= MAX_RATE, "its rate is out of range")
        groups = [channels[first : first + layout.group] for first in range(0, len(channels), layout.group)]
        findings = [_finding(group, layout, rate / settings.rate) for group in groups]
    except StateError:
        raise
    except OSError as error:
        raise StateError(f"cannot read the state {path}: {error.strerror or error}") from error
    except (ValueError, KeyError, TypeError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as e:
        raise StateError(f"{path} is damaged, or is no streambss state: {e}") from e
    if rate != settings.rate and any("taps" in channel for channel in channels):
        raise StateError(f"{path} holds a filter learned at {rate:g} Hz, which does not fit {settings.rate:g} Hz")
    if (lead := max((channel["lead"] for channel in channels if "taps" in channel), default=0)) > layout.ahead:
        needed = np.ceil(1e6 * lead / settings.rate) / 1000
        raise StateError(f"{path} holds a filter that looks {lead} frames ahead: allow a latency of {needed:g} ms")
    return findings


def _read(path: Path) -> tuple[dict[str, Any], list[Saved]]:
    with zipfile.ZipFile(path) as archive:
        require(sum(member.file_size for member in archive.infolist()) <= MAX_BYTES, "it is too large")
    with np.load(path, allow_pickle=False) as arrays:
        header = json.loads(str(arrays["header"]))
        require(header["format"] == FORMAT, "its format is another")
        if header["version"] not in range(1, VERSION + 1):
            raise StateError(f"{path} is a state of version {header['version']}; this release reads up to {VERSION}")
        absent = _SINCE_VERSION_2 if header["version"] == 1 else {}
        members = [member.rpartition("_") for member in arrays]
        return header, [
            {**absent, **entry, **{name: arrays[f"{name}_{own}"] for name, _, own in members if own == str(channel)}}
            for channel, entry in enumerate(header["channels"])
        ]


def _finding(channels: Sequence[Saved], layout: Layout, ratio: float) -> Finding:
    """`ratio` is that of the saved rate to the stream's."""
    chain, first = Chain.restored(layout.stages, channels), channels[0]
    chain = chain.using(*(stage.resampled(ratio) for stage in chain.stages if ratio != 1))
    for name, kinds in ("taps", {Filter, ComplexFilter}), ("mix", {Matrix}):
        require(
            name not in first or not kinds.isdisjoint(layout.stages), f"it has {name}, for which its model has no stage"
        )
    if curves := chain.find(Curves):  # each may be of a possible size, and their product not
        weight = max(np.abs(channel.get(name, 0)).sum() for channel in channels for name in ("taps", "mix"))
        require(weight * max(np.abs(each.values).max() for each in curves.curves) <= LARGEST, "its gain is absurd")
    require(first["state"] in STATES, "a channel's state is unknown")
    known = all(channel["distortion_db"] is not None for channel in channels)
    distortion = tuple(float(numbers(channel, "distortion_db")) for channel in channels) if known else None
    return Finding(chain, first["state"], str(first["reason"]), distortion)
