"""The commands and their arguments."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, cast
lazy from importlib.metadata import version

import typer

from streambss.command import flags
from streambss.command.output import announce_compiling, printable
from streambss.settings import Options
lazy from streambss.endpoints.cards.ports import cards
lazy from streambss.runner import Plan

ENDS = """
\b
INPUT and OUTPUT:
  take.wav  .flac  .mp3  .m4a  .npy  .raw   files
  log.csv  .tsv  .txt  .dat                 tables
  -                                         a pipe: WAV, or bare with --format
  device:  device:USB?channels=3,7          sound cards
  pull+tcp://host:5555  sub+...?topic=a     ZeroMQ in
  push+tcp://host:5556  pub+...?topic=a     ZeroMQ out
"""

app = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)


def _show_version(asked: bool) -> None:
    if asked:
        print("streambss", version("streambss"))
        raise typer.Exit


@app.callback()
def streambss(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Undo an unknown distortion in a running signal, from the distorted signal alone."""


@app.command(short_help="Restore a file, a pipe, a socket or a sound card.", help=f"Restore INPUT into OUTPUT.\n{ENDS}")
def run(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="Where the distorted signal comes from.")],
    sink: Annotated[str, typer.Argument(metavar="OUTPUT", help="Where the restored signal goes.")],
    model: flags.Model = "curve",
    update: flags.Update = None,
    only: flags.Only = None,
    rails: flags.Rails = None,
    causal: flags.Causal = False,
    whole: flags.Whole = False,
    max_latency_ms: flags.MaxLatency = None,
    headroom_db: flags.Headroom = 0.0,
    ceiling: flags.Ceiling = None,
    max_boost_db: flags.MaxBoost = None,
    keep_loudness: flags.KeepLoudness = False,
    rate: flags.Rate = None,
    channels: flags.Channels = None,
    format: flags.Format = None,
    out_format: flags.OutFormat = None,
    columns: flags.Columns = None,
    separator: flags.Separator = None,
    duration: flags.Duration = None,
    block: flags.Block = None,
    backlog_ms: flags.Backlog = None,
    pace: flags.Pace = False,
    bypass: flags.Bypass = False,
    learner: flags.Learner = None,
    record: flags.Record = None,
    save_state: flags.SaveState = None,
    load_state: flags.LoadState = None,
    freeze: flags.Freeze = False,
    report: flags.Report = None,
    labels: flags.Labels = None,
    stats: flags.Stats = None,
    force: flags.Force = False,
    quiet: flags.Quiet = False,
    samples_per_symbol: flags.SamplesPerSymbol = None,
    taps: flags.Taps = None,
    step: flags.Step = None,
    window: flags.Window = None,
    start: flags.Start = None,
) -> int:
    from streambss.command.run import run

    return run(source, sink, *_sorted(locals()), quiet)


@app.command()
def archive(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Files, or folders to search for sound files.")
    ],
    into: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where the results go.")] = None,
    analyse: Annotated[bool, typer.Option("--analyse", help="Only give the verdicts, and write no sound.")] = False,
    jobs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Files at a time (default: one a core).")] = None,
    model: flags.Model = "curve",
    update: flags.Update = None,
    only: flags.Only = None,
    rails: flags.Rails = None,
    causal: flags.Causal = False,
    max_latency_ms: flags.MaxLatency = None,
    headroom_db: flags.Headroom = 0.0,
    ceiling: flags.Ceiling = None,
    max_boost_db: flags.MaxBoost = None,
    keep_loudness: flags.KeepLoudness = False,
    rate: flags.Rate = None,
    channels: flags.Channels = None,
    format: flags.Format = None,
    out_format: flags.OutFormat = None,
    columns: flags.Columns = None,
    separator: flags.Separator = None,
    load_state: flags.LoadState = None,
    freeze: flags.Freeze = False,
    force: flags.Force = False,
    samples_per_symbol: flags.SamplesPerSymbol = None,
    taps: flags.Taps = None,
    step: flags.Step = None,
    window: flags.Window = None,
    start: flags.Start = None,
) -> int:
    """Restore many files into a folder, on all cores. Run it again to resume."""
    from streambss.command.archive import archive

    return archive(inputs, into, *_sorted(locals()), analyse, jobs)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="Where the files to listen to go.")] = Path("streambss-demo"),
) -> None:
    """Distort built-in signals, restore them, and show the scores."""
    from streambss.command.demo import demo

    announce_compiling()
    demo(folder)


@app.command()
def devices() -> None:
    """List the sound cards."""
    found = cards()
    print(f"{'index':>5} {'in':>4} {'out':>4} {'rate':>7}  name (host API)" if found else "There is no sound card.")
    for card in found:
        default = f"  default {' and '.join(card.default_for)}" if card.default_for else ""
        sizes = f"{card.index:5} {card.channels['input']:4} {card.channels['output']:4} {card.rate:7g}"
        print(printable(f"{sizes}  {card.name} ({card.api}){default}"))


def _sorted(given: dict[str, Any]) -> tuple[Plan, Options]:
    """A command's arguments, as the runner's plan and the inverter's options. They go by the same names."""
    plan = Plan(**{field.name: given[field.name] for field in fields(Plan) if field.name in given})
    return plan, cast(Options, {name: given[name] for name in Options.__annotations__})
