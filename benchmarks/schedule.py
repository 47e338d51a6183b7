"""Finds the rebuilder's schedules, by an evolution strategy that starts from those in use.

Each trial clips a passage of a clean recording, and rebuilds it with all figures nudged one way and then the other.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from scipy import optimize

from streambss.path.rebuild import lookahead, rebuilders, schedule

LEVELS = 3, 5, 7, 10, 10, 15, 20, 20  # dB of SDR at the input
SECONDS = {"AFRESH": 1.4, "ONWARD": 0.4}
LATENCIES = {"AFRESH": [None], "ONWARD": [0.009, 0.009, 0.049]}
NUDGES = {"log": 0.25, "momentum": 0.012, "step": 0.07, "tilt": 0.1, "push": 0.1, "": 0.07}
TRIALS = 12  # a round
PACE = 0.3  # of a nudge, in the first round
TELLING = 2.5  # dB: no trial counts for more, since a repair may tip into another minimum


def unpacked(name, figures):
    start = getattr(schedule, name)
    rows = np.split(figures, np.cumsum([len(row) for row in start])[:-1])
    return schedule.Schedule(*(tuple(row.round(3).tolist()) for row in rows))


def passage(folders, seconds, rng):
    """Clean samples, a rail that clips them, and their rate. Each folder is drawn from as often as the next."""
    paths = sorted(rng.choice(folders).glob("*.flac"))
    x, rate = soundfile.read(rng.choice(paths))
    length = min(int(seconds * rate), len(x) - 1)
    at = rng.integers(len(x) - length)
    around = np.abs(x[max(0, at - length) : at + 2 * length : 3])
    lost = around @ around * 10 ** (-rng.choice(LEVELS) / 10)
    rail = optimize.brentq(lambda rail: np.sum(np.maximum(around - rail, 0) ** 2) - lost, 0, around.max())
    x = x[at : at + length]
    return (x, rail, rate) if np.mean(np.abs(x) > rail) > 0.003 else passage(folders, seconds, rng)


def trial(name, folders, figures, nudges, seed):
    """The direction in which the error fell, weighted by how much."""
    rng = np.random.default_rng(seed)
    truth, rail, rate = passage(folders, SECONDS[name], rng)
    latency, direction = rng.choice(LATENCIES[name]), rng.choice([-1, 1], len(figures))
    ahead, clipped, errors = lookahead(rate, latency and int(latency * rate)), truth.clip(-rail, rail), []
    spread = np.pad(np.where(truth == clipped, 0, np.copysign(np.inf, truth)), (0, ahead), constant_values=np.nan)
    for sign in 1, -1:
        setattr(schedule, name, unpacked(name, figures + sign * direction * nudges))
        x = np.pad(clipped, (0, ahead))
        rebuilders(rate, ahead, 1)[0].process(x, spread)
        errors.append(10 * np.log10(np.sum((x[ahead:] - truth) ** 2)))
    return direction * np.nan_to_num(np.tanh((errors[1] - errors[0]) / TELLING))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SECONDS)
    parser.add_argument("folders", type=Path, nargs="+", help="of clean mono FLAC files")
    parser.add_argument("--rounds", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    start = getattr(schedule, options.name)._asdict()
    figures = np.concatenate([*start.values()])
    sizes = [next(size for prefix, size in NUDGES.items() if name.startswith(prefix)) for name in start]
    nudges = np.repeat(sizes, [len(row) for row in start.values()])
    with ProcessPoolExecutor() as pool:
        for done in range(options.rounds):
            seeds = [(options.seed, done, each) for each in range(TRIALS)]
            slope = np.mean([*pool.map(partial(trial, options.name, options.folders, figures, nudges), seeds)], 0)
            figures = figures + PACE * (1 - done / options.rounds) * np.sqrt(TRIALS) * slope * nudges
            if (done + 1) % 100 == 0 or done + 1 == options.rounds:
                print(unpacked(options.name, figures), flush=True)


if __name__ == "__main__":
    main()
