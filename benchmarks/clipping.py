"""Declipping beside ffmpeg's adeclip, on 5 s of each recording: the SDR gained, and the CPU time it took."""

import argparse
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import soundfile

import streambss
from streambss import recordings, simulate
from streambss.score import sdr

SECONDS = 5
LEARNING_SECONDS = 2  # of a stream, which are not scored
STREAMS = {"50 ms": {"max_latency_ms": 50}, "10 ms": {}, "10 ms, no ceiling": {"ceiling": np.inf}}


def adeclip(clipped, rate):
    """Its output, and its CPU time less that of ffmpeg passing the samples on."""

    def ffmpeg(name):
        words = f"ffmpeg -v error -f f64le -ar {rate} -ac 1 -i - -af {name} -f f64le -"
        before = os.times()
        done = subprocess.run(words.split(), input=full_scale.tobytes(), stdout=subprocess.PIPE, check=True)
        return np.frombuffer(done.stdout), sum(os.times()[2:4]) - sum(before[2:4])

    full_scale = clipped / np.abs(clipped).max()  # where adeclip looks for the rails
    out, seconds = ffmpeg("adeclip")
    return out, seconds - ffmpeg("anull")[1]


def streamed(clipped, rate, options):
    inverter = streambss.Inverter(rate=rate, **options)
    return np.concatenate([inverter.process(clipped), inverter.flush()])[inverter.latency :]


def measure(truth, rate, input_db):
    """The gains of adeclip, a file and each of `STREAMS`; then the first two's CPU times."""
    clipped, late = simulate.clip(truth, input_db), slice(LEARNING_SECONDS * rate, None)
    theirs, their_seconds = adeclip(clipped, rate)
    start = time.process_time()
    ours = streambss.invert(clipped, rate=rate)
    our_seconds = time.process_time() - start
    whole = [sdr(truth, out) - sdr(truth, clipped) for out in (theirs, ours)]
    live = [sdr(truth[late], streamed(clipped, rate, each)[late]) for each in STREAMS.values()]
    live = np.subtract(live, sdr(truth[late], clipped[late]))
    if np.abs(clipped[late]).max() < np.abs(clipped).max():  # nothing to gain there
        live[:] = np.nan
    return *whole, *live, their_seconds, our_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audio", type=Path, help="a folder of clean mono FLAC files, instead of the built-in ones")
    parser.add_argument("--sdr", type=float, nargs="+", default=[3, 7, 10, 15, 20], help="of the clipped input, in dB")
    options = parser.parse_args()
    paths = sorted((options.audio or Path(recordings.__file__).parent).glob("*.flac"))
    clips = [(x[rate : (1 + SECONDS) * rate], rate) for x, rate in map(soundfile.read, paths)]
    streambss.Inverter(rate=48_000).warm_up()
    streambss.invert(simulate.clip(clips[0][0]), rate=clips[0][1])

    print("Median gains in dB. Lead and speed are those of a file against adeclip.\n")
    print("| Input SDR | Clips | adeclip | File | Median lead | Worst lead | Speed |", " | ".join(STREAMS), "|")
    print("|---" * 10 + "|")
    for input_db in options.sdr:
        # Some sounds keep more than 3 dB even as a square wave.
        rows = np.array([measure(x, rate, input_db) for x, rate in clips if sdr(x, np.sign(x)) < input_db - 0.1])
        if not len(rows):
            continue
        theirs, ours, *live = np.nanmedian(rows[:, :-2], axis=0)
        leads, speed = rows[:, 1] - rows[:, 0], rows[:, -2].sum() / rows[:, -1].sum()
        print(
            f"| {input_db:g} dB | {len(rows)} | {theirs:.1f} | {ours:.1f} | {np.median(leads):.1f} | {leads.min():.1f}"
            f" | {speed:.1f}× |",
            *(f"{gain:.1f} |" for gain in live),
            flush=True,
        )


if __name__ == "__main__":
    main()
