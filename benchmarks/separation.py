"""`pnl` beside linear ICA, alone and after rank Gaussianization; then how the cost grows with channels and taps."""

import argparse
import time
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import soundfile
from papers import table
from picard import picard
from scipy import signal, stats
from sklearn.decomposition import FastICA

import streambss
from streambss import recordings, simulate
from streambss.score import sdr

RATE = 16_000


def gaussianized(e):
    return stats.norm.ppf((stats.rankdata(e, axis=0) - 0.5) / len(e))


def by_picard(e):
    return picard(e.T, ortho=False, extended=True, random_state=0)[2].T


def by_fastica(e):
    return FastICA(random_state=0, whiten="unit-variance").fit_transform(e)


METHODS = {
    "pnl": lambda e: streambss.invert(e, rate=RATE, model="pnl"),
    "pnl, sfd": lambda e: streambss.invert(e, rate=RATE, model="pnl", update="sfd"),
    "Picard": by_picard,
    "Gaussianized, Picard": lambda e: by_picard(gaussianized(e)),
    "FastICA": by_fastica,
    "Gaussianized, FastICA": lambda e: by_fastica(gaussianized(e)),
}


def mixed(channels, frames, seed, bent=True):
    """The paper's mixture for two channels, and a random one for more."""
    s = simulate.source("two-laplace", (frames, channels), seed)
    others = np.random.default_rng([seed, 1]).uniform(-1, 1, (channels, channels)) / np.sqrt(channels)
    matrix = simulate.PAPER_MIXTURE if channels == 2 else np.where(np.eye(channels), 1, others)
    return s, simulate.mixture(s, matrix) if bent else simulate.mixture(s, matrix, lambda v: v)


def sounds(folder, bent):
    clips = [signal.resample_poly(x, RATE, rate) for x, rate in map(soundfile.read, sorted(folder.glob("*.flac")))]
    for first, second in list(combinations(clips, 2))[:: 1 + len(clips) ** 2 // 20]:
        s = np.stack([first[: len(second)] / first.std(), second[: len(first)] / second.std()], 1)
        v = simulate.mixture(s, curve=lambda v: v / np.abs(v).max())
        yield s, np.stack([simulate.saturate(x) if bent else simulate.quantise(0.9 * x, 16) for x in v.T], 1)


def timed(method, e):
    start = time.process_time()
    return method(e), time.process_time() - start


def compare(cases):
    for method in METHODS.values():
        results = [(sdr(s, y), seconds) for s, e in cases for y, seconds in [timed(method, e)]]
        score, seconds = np.median(results, axis=0)
        yield f"{score:.1f} ({1e3 * seconds:.0f})"


def learning_ms(e, model, **options):
    restorer = streambss.Restorer(model, rate=RATE, channels=e[0].size, **options)
    return 1e3 * timed(restorer.learn, [e])[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audio", type=Path, help="a folder of clean mono FLAC files, instead of the built-in ones")
    folder = parser.parse_args().audio or Path(recordings.__file__).parent
    warnings.simplefilter("ignore")  # linear ICA often fails to converge on these mixtures, as its score shows
    streambss.Inverter("pnl", rate=RATE, channels=2).warm_up()
    materials = {
        "Paper's mixture, 1,000 samples": [mixed(2, 1000, seed) for seed in range(10)],
        "Paper's mixture, 65,536 samples": [mixed(2, 1 << 16, seed) for seed in range(3)],
        "The same with no curves": [mixed(2, 1 << 16, seed, bent=False) for seed in range(3)],
        "8 channels, 65,536 samples": [mixed(8, 1 << 16, 0)],
        "Two sounds, saturated to 10 dB": list(sounds(folder, bent=True)),
        "Two sounds, no curves": list(sounds(folder, bent=False)),
    }
    rows = ((name, *compare(cases)) for name, cases in materials.items())
    table("Median SDR in dB (CPU time in ms)", ("Mixture", *METHODS), rows)

    sizes = 2, 4, 8, 16
    row = "ms a channel", *(learning_ms(mixed(n, 1 << 16, 0)[1], "pnl") / n for n in sizes)
    table("CPU time to learn 65,536 frames", ("Channels", *map(str, sizes)), [row])
    sizes, e = (16, 64, 256, 512), simulate.wiener(simulate.source("uniform", 1 << 16))
    row = "ms", *(learning_ms(e, "wiener", taps=n) for n in sizes)
    table("The same for wiener", ("Taps", *map(str, sizes)), [row])


if __name__ == "__main__":
    main()
