"""Calibrates the floors of the selection test: the evidence that undamaged recordings give for undoing something.

Each recording is streamed, and every selection on the way counts. A floor should stand above nearly all of them.
"""

import argparse
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile

from streambss import recordings, simulate
from streambss.learn.learner import Learner
from streambss.learn.selection import cross_validation
from streambss.models import curve, pnl
from streambss.numerics.window import Window
from streambss.settings import Settings

SECONDS = 10
SHARES = 0.5, 0.9, 0.98, 1.0


def undamaged(folders):
    """The first channel of each sound of a second or more, unless it sits on a rail."""
    if not folders:
        yield from ((name, *recordings.load(name)) for name in recordings.NAMES)
    for path in sorted(path for folder in folders for path in folder.rglob("*")):
        with suppress(soundfile.LibsndfileError, TypeError):  # no sound file
            rate = soundfile.info(path).samplerate
            x = soundfile.read(path, SECONDS * rate, always_2d=True)[0][:, 0]
            if len(x) >= rate and max(np.mean(side >= 0.97 * side.max()) for side in (x, -x)) <= 1e-3:
                yield path.name, x, rate


def most_evidence(model, x, rate):
    """For each hypothesis of `model` but the first: its highest evidence against that, over the scarcity's factor."""
    highest = np.zeros(2)

    class Observer(model):
        def hypotheses(self, batch, fit, excerpts):
            hypotheses = super().hypotheses(batch, fit, excerpts)
            held_out = cross_validation(self, hypotheses, batch, fit)
            evidence = [held_out(index).evidence(held_out(0)) / excerpts.scarcity() for index in (1, 2)]
            np.maximum(highest, evidence, out=highest)
            return hypotheses[:1]

    settings, window = Settings("any", rate, len(x)), Window.over(x)
    learner = Learner(Observer, settings, model.layout(settings, offline=True), None)
    list(learner.catch_up(window, map))
    learner.learn(window, final=True)
    return highest


def report(name, floor, evidence, names):
    above = [name for name, value in zip(names, evidence, strict=True) if value > floor]
    figures = " | ".join(f"{value:.1e}" for value in np.quantile(evidence, SHARES))
    print(f"| {name} | {figures} | {floor:.1e} | {len(above)} of {len(names)} |")
    return above


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of undamaged sound; by default the built-in recordings")
    sounds = list(undamaged(parser.parse_args().folders))
    names = [name for name, _, _ in sounds]
    symmetric, lopsided = np.transpose([most_evidence(curve.SoundCurve, x[None], rate) for _, x, rate in sounds])
    clipped = [most_evidence(curve.SoundCurve, simulate.clip(x)[None], rate)[0] for _, x, rate in sounds[::4]]
    long = [sound for sound in sounds if len(sound[1]) >= 4 * sound[2]]
    pairs = list(zip(long, long[len(long) // 2 :] + long, strict=False))[:: 1 + len(long) // 40]
    mixed = [
        most_evidence(pnl.SoundMixture, np.array([a[: len(b)], b[: len(a)]]), rate)[0]
        for (_, a, rate), (_, b, _) in pairs
    ]
    print(f"| Hypothesis | {' | '.join(f'{share:.0%}' for share in SHARES)} | Floor | Above it |\n" + "|---" * 7 + "|")
    above = report("a symmetric curve", curve.SYMMETRIC_FLOOR, symmetric, names)
    above += report("a lopsided curve", curve.LOPSIDED_FLOOR, lopsided, names)
    above += report("a symmetric curve, clipped to 10 dB", curve.LOPSIDED_FLOOR, clipped, names[::4])
    above += report("a mixture", pnl.FLOOR, mixed, [f"{a[0]} beside {b[0]}" for a, b in pairs])
    print("\nAbove a floor:", ", ".join(sorted(set(above))) or "none")


if __name__ == "__main__":
    main()
