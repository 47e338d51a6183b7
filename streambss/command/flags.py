"""The flags of `run` and `archive`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

MODEL, SAMPLES, LIVE, FILES, TUNING = "Model", "Samples", "Live", "State and reports", "Overrides"


def flag(name: str, value: str | None, panel: str, text: str, parser: Callable[[str], object] | None = None) -> Any:
    return typer.Option(name, metavar=value or " ", help=text, rich_help_panel=panel, show_default=False, parser=parser)


def _pair(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise typer.BadParameter(f"give two numbers, as in -0.9,0.9, not {text!r}") from None
    return low, high


Model = Annotated[
    str,
    flag(
        "--model",
        "NAME",
        MODEL,
        "curve (default): saturation, clipping. wiener: filter, then curve. pnl: mixture, then curves.",
    ),
]
Update = Annotated[str | None, flag("--update", "RULE", MODEL, "newton (default) or sfd, for wiener and pnl.")]
Causal = Annotated[bool, flag("--causal", None, MODEL, "Treat a file as a live run would, instead of learning ahead.")]
Whole = Annotated[bool, flag("--whole", None, MODEL, "Read a pipe to its end, and treat it as a file.")]
Only = Annotated[str | None, flag("--only", "KIND", MODEL, "clipping or curve: touch nothing else.")]
Rails = Annotated[  # as a tuple, it would take two words
    Any, flag("--rails", "LOW,HIGH", MODEL, "Rebuild the samples on or beyond these levels, and no others.", _pair)
]
MaxLatency = Annotated[float | None, flag("--max-latency", "MS", MODEL, "The look-ahead that the model may spend.")]
Headroom = Annotated[
    float, flag("--headroom", "DB", MODEL, "Attenuate from the start, so the gain need not fall later.")
]
Ceiling = Annotated[
    float | None, flag("--ceiling", "PEAK", MODEL, "No sample passes this. inf lifts it, for float output.")
]
SamplesPerSymbol = Annotated[
    int | None, flag("--samples-per-symbol", "N", MODEL, "For wiener, in place of the number that it finds.")
]
MaxBoost = Annotated[
    float | None, flag("--max-boost", "DB", MODEL, "The most over the input's peak so far (default: 6 for a card).")
]
KeepLoudness = Annotated[
    bool, flag("--keep-loudness", None, MODEL, "Hold the input's loudness, and fit the peaks with a limiter.")
]

Rate = Annotated[
    float | None, flag("--rate", "HZ", SAMPLES, "Of bare samples, an array, a table with no times or a sound card.")
]
Channels = Annotated[
    int | None, flag("--channels", "N", SAMPLES, "Of bare samples (default 1) or a sound card (up to 2).")
]
Format = Annotated[
    str | None,
    flag(
        "--format",
        "TYPE",
        SAMPLES,
        "Of bare samples: f32, f64, s8, u8, s16, s24, s32; for I/Q cf32, cf64, cs16, cs8, cu8.",
    ),
]
OutFormat = Annotated[
    str | None, flag("--out-format", "TYPE", SAMPLES, "Of the output. By default it never has less depth.")
]
Columns = Annotated[
    str | None, flag("--columns", "LIST", SAMPLES, "Of a table, such as volts or 2-9 (default: all but the times).")
]
Separator = Annotated[
    str | None, flag("--separator", "MARK", SAMPLES, "Of a table, in place of the one found: , ; | tab or space.")
]
Duration = Annotated[float | None, flag("--duration", "SECONDS", SAMPLES, "Stop after this much signal.")]

Block = Annotated[int | None, flag("--block", "FRAMES", LIVE, "A sound card's block, or a replay's message.")]
Backlog = Annotated[
    float | None, flag("--backlog", "MS", LIVE, "Cards, SUB and PUB drop the oldest past this (default 250).")
]
Pace = Annotated[bool, flag("--pace", None, LIVE, "Replay the input at its own rate.")]
Bypass = Annotated[bool, flag("--bypass", None, LIVE, "Pass the input unchanged, while learning goes on.")]
Learner = Annotated[
    str | None, flag("--learner", "WHERE", LIVE, "inline: the signal waits for it. background: it does not.")
]
Record = Annotated[Path | None, flag("--record", "FILE", LIVE, "Also write the input, untouched.")]

SaveState = Annotated[Path | None, flag("--save-state", "FILE", FILES, "Write what was learned.")]
LoadState = Annotated[Path | None, flag("--load-state", "FILE", FILES, "Start from what was learned before.")]
Freeze = Annotated[bool, flag("--freeze", None, FILES, "Apply the loaded state, and learn nothing.")]
Report = Annotated[Path | None, flag("--report", "FILE.html", FILES, "Write a page with plots and excerpts.")]
Labels = Annotated[Path | None, flag("--labels", "FILE.txt", FILES, "Write where the damage is, as Audacity labels.")]
Stats = Annotated[
    Path | None, flag("--stats", "FILE.json", FILES, "Write the run's figures, each second and at the end.")
]
Force = Annotated[bool, flag("--force", None, FILES, "Replace files that exist. The input never is.")]
Quiet = Annotated[bool, flag("--quiet", None, FILES, "Print only errors, warnings and losses.")]

Taps = Annotated[int | None, flag("--taps", "N", TUNING, "The length of wiener's inverse filter.")]
Step = Annotated[float | None, flag("--step", "SIZE", TUNING, "The step size of --update sfd.")]
Window = Annotated[int | None, flag("--window", "FRAMES", TUNING, "The most frames that one fit looks at.")]
Start = Annotated[str | None, flag("--start", "CURVE", TUNING, "gaussian or identity, for wiener and pnl.")]
