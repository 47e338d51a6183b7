"""Declipping beside the best method of the survey by Záviška, Rajmic, Ozerov and Rencker, scored as it is there."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import soundfile
from scipy import optimize

import streambss

LEVELS = 3, 5, 7, 10, 15, 20  # dB of SDR at the input


def plain_sdr(truth, estimate):
    """With no rescaling."""
    return 10 * np.log10(np.sum(truth**2) / np.sum((truth - estimate) ** 2))


def measure(truth, rate, level):
    """The gain in dB, and the CPU seconds."""
    rail = optimize.brentq(lambda rail: plain_sdr(truth, truth.clip(-rail, rail)) - level, 0, 0.999 * abs(truth).max())
    start = time.process_time()
    restored = streambss.invert(truth.clip(-rail, rail), rate=rate, ceiling=np.inf)
    return plain_sdr(truth, restored) - level, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with NAME.flac, and published.json: {NAME: {input SDR: gain}}")
    folder = parser.parse_args().folder
    published = json.loads((folder / "published.json").read_text())
    sounds = [soundfile.read(folder / f"{name}.flac") for name in published]
    measure(*sounds[0], LEVELS[-1])  # compiles the kernels
    seconds = sum(len(x) / rate for x, rate in sounds)
    print("| Input SDR | Social sparsity | streambss | Times real time |\n|---|---|---|---|")
    for level in LEVELS:
        gains, spent = np.transpose([measure(*sound, level) for sound in sounds])
        theirs = np.mean([scores[str(level)] for scores in published.values()])
        print(f"| {level} dB | {theirs:.1f} | {gains.mean():.1f} | {seconds / spent.sum():.0f} |", flush=True)


if __name__ == "__main__":
    main()
