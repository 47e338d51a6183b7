"""Time each model through Python, files, pipes, ZeroMQ and a sound card, each beside its baseline.

The ratio is the baseline's time over ours. The sound card needs jackd2 and libportaudio2. So that all of it takes
minutes, each model gets the hour with its fewest channels and a minute with more; `--seconds 3600` gives it to all.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from subprocess import DEVNULL

import soundfile
import trials
from rig import CARD_RATE, STREAMBSS
from trials import PROGRAM, Case

BASELINES = {"python": "SciPy applying", "file": "soundfile copy", "pipe": "Python copy", "zeromq": "pyzmq relay"}
PARTS = (*BASELINES, "node", "blocks", "card", "start", "compile")
LONG_RATE = 16_000  # of signals past ten seconds: the built-in speech's own
NODE_SAMPLES = 15_000_000
LIVE_SECONDS = 3


def table(title: str, *columns: str):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    return lambda *cells: print(f"| {' | '.join(map(str, cells))} |", flush=True)


@cache
def baseline(interface: str, case: Case) -> trials.Cost:
    return getattr(trials, interface)(case, ours=False)


def throughput(interface: str, cases: list[Case]) -> None:
    trial = getattr(trials, interface)
    columns = "model", "channels", "signal", "time, s", "M samples/s", f"{BASELINES[interface]}, s", "ratio", "peak MB"
    row = table(trial.__doc__, *columns)
    for case in cases:
        ours = trial(case, ours=True)
        theirs = baseline(interface, case if interface == "python" else replace(case, model="curve"))
        speed = case.frames * case.channels / ours.seconds / 1e6
        figures = f"{ours.seconds:.3g}", f"{speed:.3g}", f"{theirs.seconds:.3g}", f"{theirs.seconds / ours.seconds:.2g}"
        row(
            case.model,
            case.channels,
            f"{case.seconds:g} s at {case.rate / 1e3:g} kHz",
            *figures,
            f"{ours.megabytes:.0f}",
        )


def node(cases: list[Case]) -> None:
    columns = "model", "samples a message", "node", "relay", "in process", "node over the lower"
    row = table(
        "A ZeroMQ node's throughput in M samples/s. The target is half of the lower of the other two.", *columns
    )
    for case, samples in product(cases, (256, 8192)):
        case = replace(case, seconds=NODE_SAMPLES / case.rate / case.channels)
        costs = (
            trials.zeromq(case, True, samples),
            trials.zeromq(case, False, samples),
            trials.python(case, True, samples),
        )
        ours, *others = (NODE_SAMPLES / cost.seconds / 1e6 for cost in costs)
        row(case.model, samples, *(f"{speed:.1f}" for speed in (ours, *others)), f"{ours / min(others):.2f}")


def blocks(cases: list[Case]) -> None:
    title = (
        f"A block of 128 frames (2.67 ms) in the first {LIVE_SECONDS} s, in ms: median / 99.9th percentile / maximum."
    )
    row = table(title, "model", "channels", "learner inline", "learner in the background")
    for case in cases:
        times = json.loads(subprocess.check_output([*PROGRAM, "block_times", case.path, str(LIVE_SECONDS), case.model]))
        row(case.model, case.channels, *(" / ".join(f"{time:.3f}" for time in each) for each in times.values()))


def card(cases: list[Case]) -> None:
    @cache
    def figures(case: Case, ours: bool) -> dict:
        with trials.on_a_card(case, ours) as (_, result):
            return result()

    title = f"Full duplex on JACK, 48 kHz in blocks of 128 frames, for the first {LIVE_SECONDS} s."
    row = table(title, "model", "channels", "load", "slowest block, ms", "xruns", "pass-through xruns", "peak MB")
    for case in cases:
        ours, bare = figures(case, True), figures(replace(case, model="curve"), False)
        times = f"{ours['load']:.1%}", f"{ours['slowest_block_ms']:.2f}"
        row(case.model, case.channels, *times, ours["xruns"], bare["xruns"], f"{ours['megabytes']:.0f}")


def short_run(case: Case) -> tuple:
    soundfile.write(case.folder / "short.wav", next(case.blocks(CARD_RATE * case.channels)), case.rate)
    return case.run(case.folder / "short.wav", case.folder / "out.wav")


def start(cases: list[Case]) -> None:
    def best(*words: object) -> float:
        return min(trials.whole(*words, stdout=DEVNULL).seconds for _ in range(3))

    row = table("Start-up, the best of three. A warm run's target is 1.5 times the imports.", "command", "s", "ratio")
    imports = best(sys.executable, "-c", "import numba, scipy.signal, soundfile")
    times = {"import numba, scipy.signal, soundfile": imports}
    times |= {f"streambss {word}": best(*STREAMBSS, word) for word in ("--help", "devices")}
    times |= {f"streambss run --model {case.model}, on 1 s": best(*short_run(case)) for case in cases}
    for name, seconds in times.items():
        row(f"`{name}`", f"{seconds:.2f}", f"{seconds / imports:.2f}")


def compile_(cases: list[Case]) -> None:
    def first(case: Case, *flags: str) -> str:
        env = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=case.folder)}
        return f"{trials.whole(*short_run(case), *flags, env=env, stderr=DEVNULL).seconds:.1f}"

    row = table("The first run of all, with an empty cache. The target is 20 s.", "model", "a file, s", "live, s")
    for case in cases:
        row(case.model, first(case), first(case, "--learner", "background"))  # which compiles all that it may need


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=("curve", "wiener", "pnl"), default=("curve", "wiener", "pnl"))
    parser.add_argument("--channels", nargs="+", type=int, default=(1, 2, 16))
    parser.add_argument("--seconds", nargs="+", type=float, help="by default 1, and 3600 or 60")
    parser.add_argument("--rate", type=int, help="by default 48 kHz, and 16 kHz past ten seconds")
    asked = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

    def lengths(model: str, channels: int) -> list[tuple[int, float]]:
        long = 3600 if channels == (2 if model == "pnl" else 1) else 60
        return [(asked.rate or (CARD_RATE if s <= 10 else LONG_RATE), s) for s in asked.seconds or (1, long)]

    with tempfile.TemporaryDirectory() as name:
        shapes = [(model, n) for model, n in product(asked.models, asked.channels) if model != "pnl" or n > 1]
        cases = [Case(Path(name), *shape, *length) for shape in shapes for length in lengths(*shape)]
        live = [Case(Path(name), *shape, CARD_RATE, LIVE_SECONDS) for shape in shapes]
        each_model = list({case.model: case for case in reversed(live)}.values())[::-1]
        for case in each_model:  # so that no time below holds a compilation
            trials.whole(*short_run(case))
            trials.python(replace(case, seconds=0.01), ours=True)
        special = {"node": (node, each_model), "blocks": (blocks, live), "card": (card, live)}
        special |= {"start": (start, each_model), "compile": (compile_, each_model)}
        for part in asked.parts:
            if part in BASELINES:
                throughput(part, cases)
            else:
                measure, on = special[part]
                measure(on)


if __name__ == "__main__":
    main()
