"""How well `curve` restores real recordings: the SDR in dB before, on the whole file, and in a stream's second half."""

import argparse
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

import streambss
from streambss import recordings, simulate
from streambss.score import sdr


def lopsided(x):
    return np.where(x > 0, np.tanh(x), 3 * np.tanh(x / 3))


def recorded(x):
    return simulate.quantise(0.89 * x / np.abs(x).max(), 16)


def through_converter(s, rate):
    """Saturated at four times the rate, as in a circuit, and then band-limited."""
    return recorded(signal.resample_poly(simulate.saturate(signal.resample_poly(s, 4, 1), 10, bits=None), 1, 4))


SYSTEMS = {
    "mild tanh": lambda s, rate: simulate.saturate(s, 20),
    "tanh": lambda s, rate: simulate.saturate(s, 10),
    "deep arctan": lambda s, rate: simulate.saturate(s, 6, np.arctan),
    "lopsided": lambda s, rate: simulate.saturate(s, 10, lopsided),
    "expander": lambda s, rate: simulate.saturate(s, 12, lambda x: x + x**3),
    "µ-law": lambda s, rate: recorded(np.sign(s) * np.log1p(255 * np.abs(s) / np.abs(s).max())),
    "crossover": lambda s, rate: recorded(s - 0.4 * s.std() * np.tanh(2 * s / s.std())),
    "tanh, noise at −60 dB": lambda s, rate: recorded(
        simulate.saturate(s) + 9e-4 * simulate.source("gaussian", len(s))
    ),
    "tanh, anti-alias filter": through_converter,
    "lopsided, AC coupled at 7 Hz": lambda s, rate: recorded(
        signal.lfilter(*signal.butter(1, 7, "high", fs=rate), simulate.saturate(s, 10, lopsided, None))
    ),
}


def streamed(e, rate):
    inverter = streambss.Inverter(rate=rate)
    return np.concatenate([inverter.process(e), inverter.flush()])[inverter.latency :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audio", type=Path, help="a folder of clean mono FLAC files, in place of the built-in three")
    folder = parser.parse_args().audio
    clips = list(
        map(soundfile.read, sorted(folder.glob("*.flac"))) if folder else map(recordings.load, recordings.NAMES)
    )
    print("| System | Input | File, median | File, least gain | Stream, median |\n|---|---|---|---|---|")
    for name, system in SYSTEMS.items():
        scores = []
        for s, rate in clips:
            e, half = system(s, rate), len(s) // 2
            scores.append([sdr(s, e), sdr(s, streambss.invert(e, rate=rate)), sdr(s[half:], streamed(e, rate)[half:])])
        before, whole, late = np.transpose(scores)
        figures = np.median(before), np.median(whole), np.min(whole - before), np.median(late)
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)
    kept = [
        np.array_equal(s, streambss.invert(s, rate=rate)) and np.array_equal(s, streamed(s, rate)) for s, rate in clips
    ]
    print(f"\n{sum(kept)} of {len(clips)} clean recordings keep every sample, as a file and as a stream.")


if __name__ == "__main__":
    main()
