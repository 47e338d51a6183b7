"""Sound clipped to 10 dB and then sent through ffmpeg or sox: the SDR gained, for each thing that users do next.

The truth is the unclipped sound through the same linear filters. Where the gain moves, it is the unclipped sound
under the gain that the clipped one got.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy import ndimage, signal

import streambss
from streambss import recordings
from streambss.score import sdr
from streambss.simulate import clip

RATE, SECONDS = 48_000, 6
RAW = f"-f f32le -ar {RATE} -ac 1"


def run(command, x):
    done = subprocess.run(command.split(), input=np.float32(x).tobytes(), stdout=subprocess.PIPE, check=True)
    return np.frombuffer(done.stdout, np.float32).astype(float)


def ffmpeg(filters):
    return lambda x: run(f"ffmpeg -v error {RAW} -i - -af {filters} {RAW} -", x)[: len(x)]


def sox(effects):
    raw = f"-t f32 -r {RATE} -c 1 -"
    return lambda x: 16 * run(f"sox -V1 {raw} {raw} {effects}", x / 16)[: len(x)]  # sox itself would clip


def filtered(change):
    return lambda loud, clipped: (change(loud), change(clipped))


def coded(name, options):
    def through(loud, clipped):
        with tempfile.TemporaryDirectory() as folder:
            run(f"ffmpeg -v error {RAW} -i - {options} {folder}/{name}", clipped)
            return loud, run(f"ffmpeg -v error -i {folder}/{name} {RAW} -", [])[: len(loud)]

    return through


def ridden(change):
    def through(loud, clipped):
        recorded = change(clipped)
        shared, own = (ndimage.uniform_filter1d(x * clipped, RATE // 200) for x in (recorded, clipped))
        return loud * shared / (own + 1e-12), recorded

    return through


def telephone(loud, clipped):
    band = sox("highpass 300 lowpass 3400")
    return band(loud), coded("line.wav", "-ar 8000 -c:a pcm_mulaw")(loud, band(clipped))[1]


def downmix(loud, clipped):
    """The other channel has the same sound 4 dB lower and 0.3 ms later."""
    other, rail = 0.63 * np.roll(loud, 14), np.abs(clipped).max()
    return (loud + other) / 2, (clipped + other.clip(-rail, rail)) / 2


CHAINS = {
    "nothing": filtered(lambda x: x),
    "MP3 at 128k": coded("a.mp3", "-b:a 128k"),
    "AAC at 128k": coded("a.m4a", "-b:a 128k"),
    "Opus at 32k": coded("a.opus", "-b:a 32k"),
    "sox rate 44100": filtered(sox(f"rate 44100 rate {RATE}")),
    "sox highpass -1 10": filtered(sox("highpass -1 10")),
    "sox highpass 80": filtered(sox("highpass 80")),
    "sox bass +6": filtered(sox("bass +6")),
    "ffmpeg loudnorm": ridden(ffmpeg("loudnorm")),
    "ffmpeg acompressor": ridden(ffmpeg("acompressor")),
    "a telephone line": telephone,
    "a stereo downmix": downmix,
}


def gain(chain, sound):
    clipped = clip(sound, 10, None)
    kept = np.abs(clipped) < np.abs(clipped).max()
    loud = sound * (clipped[kept] @ sound[kept]) / (sound[kept] @ sound[kept])
    truth, recorded = chain(loud / 2, clipped / 2)
    return sdr(truth, streambss.invert(recorded, rate=RATE)) - sdr(truth, recorded)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audio", type=Path, help="a folder of clean FLAC files, in place of the built-in ones")
    folder = parser.parse_args().audio
    clips = map(soundfile.read, sorted(folder.glob("*.flac"))) if folder else map(recordings.load, recordings.NAMES)
    sounds = [signal.resample_poly(x[: SECONDS * rate], RATE, rate) for x, rate in clips]
    print("| After the clipping | Median | Least |\n|---|---|---|")
    for name, chain in CHAINS.items():
        gains = [gain(chain, sound) for sound in sounds]
        print(f"| {name} | {np.median(gains):.1f} | {min(gains):.1f} |", flush=True)


if __name__ == "__main__":
    main()
