"""A run in a few plain lines."""

from streambss.runner import Stats
from streambss.runner.stats import decibels
from streambss.status import ChannelStatus


def opening(stats: Stats) -> list[str]:
    ends = " -> ".join(end.name for end in stats.ends.values())
    return [f"{ends}: {_shape(stats)}", _latency(stats)]


def result(stats: Stats, live: bool) -> list[str]:
    status = stats.status
    if len({(channel.state, _strength(channel)) for channel in status.channels}) == 1:
        lines = [_line("Found", f"{status.state}: {status.reason}"), _line("Distortion", _strength(status))]
    else:
        lines = [
            _line(f"Channel {number}", f"{channel.state}: {channel.reason} Distortion: {_strength(channel)}")
            for number, channel in enumerate(status.channels, 1)
        ]
    if status.counters.rebuilt:
        lines.append(_line("Rebuilt", f"{status.rebuilt_share:.2%} of the samples, which were clipped"))
    lines.append(_latency(stats))
    if stats.load:
        whole = f"{stats.seconds / stats.elapsed_s:,.1f} times real time"
        slowest = f", slowest block {stats.slowest_block_ms:.2f} ms" if stats.slowest_block_ms else ""
        lines.append(_line("Speed", f"load {stats.load:.1%}{slowest}" if live and stats.causal else whole))
    if stats.output:
        seconds = max(0, stats.output.frames - stats.output.losses.dropped_frames) / stats.rate
        lines.append(_line("Wrote", f"{stats.output.name}: {seconds:,.2f} s, {_shape(stats)}, {stats.output.format}"))
    return lines


def warnings(stats: Stats) -> list[str]:
    """What is worth saying even when asked to be quiet."""
    counted = [f"{name}: {count:,}" for name, count in stats.counted().items() if name != "rebuilt samples"]
    return [
        *([_line("Counted", "; ".join(counted))] if counted else []),
        *(_line("Note", note) for note in stats.notes),
    ]


def clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def _line(label: str, text: str) -> str:
    return f"{label:<11} {text}"


def _shape(stats: Stats) -> str:
    return f"{stats.rate:,.10g} Hz, {stats.channels} channel{'s' * (stats.channels > 1)}"


def _strength(status: ChannelStatus) -> str:
    if status.distortion_db is None:
        found = "clipping only" if status.counters.rebuilt else "none undone"
    else:
        found = f"the input's SDR was about {status.distortion_db:.1f} dB"
    now, lowest = (f"{decibels(gain) or 0:+.1f} dB" for gain in (status.gain, status.lowest_gain))
    gains = [f"the gain is {now}"] * (status.gain != 1) + [f"the gain fell as far as {lowest}"] * (lowest != now)
    return "; ".join([found, *gains])


def _latency(stats: Stats) -> str:
    ours = f"{stats.latency_ms:.2f} ms ({stats.latency_frames} frames) in streambss"
    parts = [ours if stats.causal else "none: the file was learned ahead"]
    for side, end in stats.ends.items():
        parts += [f"{end.device_ms:.2f} ms in the card's {side}"] if end.device_ms is not None else []
        parts += [f"up to {end.backlog_ms:,.0f} ms of {side} backlog"] if end.backlog_ms else []
    return _line("Latency", " + ".join(parts))
