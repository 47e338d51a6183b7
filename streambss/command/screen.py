"""The one line that changes on a terminal: a progress bar for a file, the status of a live run."""

from contextlib import suppress
from dataclasses import astuple
from typing import Self

lazy from rich.console import Console
lazy from rich.live import Live

from streambss.command.summary import clock
from streambss.runner import Stats

BAR_WIDTH = 30
PASSES = {"ready": "starting", "running": "writing"}


class Screen:
    def __init__(self, bar: bool) -> None:
        self._draw = progress_line if bar else status_line
        console = Console(stderr=True, markup=False, highlight=False)
        self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        with suppress(OSError):  # the terminal may be gone
            self._live.stop()

    def show(self, stats: Stats) -> None:
        with suppress(OSError):
            self._live.update(self._draw(stats), refresh=True)


def progress_line(stats: Stats) -> str:
    doing = PASSES.get(stats.phase, stats.phase)
    if stats.progress is None:
        return f"{doing:9} {clock(stats.elapsed_s)}"
    filled = round(BAR_WIDTH * stats.progress)
    return f"{doing:9} [{'#' * filled:-<{BAR_WIDTH}}] {stats.progress:4.0%}  {clock(stats.elapsed_s)}"


def status_line(stats: Stats) -> str:
    status, ends = stats.status, stats.ends.values()
    levels = ">".join("-inf" if end.level_db is None else f"{end.level_db:.0f}" for end in ends)
    state = "bypass" if stats.bypass else "frozen" if stats.frozen else status.state
    found = "" if status.distortion_db is None else f" SDR {status.distortion_db:.0f} dB"
    latency = stats.latency_ms + sum(end.device_ms or 0 for end in ends)
    drops = sum(sum(astuple(end.losses)) - end.losses.disconnects for end in ends)
    parts = [clock(stats.seconds), f"{levels} dB", state + found, f"{latency:.1f} ms", f"load {stats.load or 0:.0%}"]
    return " | ".join([*parts, f"drops {drops:,}"])
