"""The experiments of the two papers, with their figures beside ours, and the CPU time that 20 dB takes."""

import argparse
import time
from itertools import islice
from pathlib import Path

import batch_sfd
import numpy as np
from matplotlib.figure import Figure

import streambss
from streambss import simulate
from streambss.learn.criterion import Criterion, Fit, likelihood_of
from streambss.learn.solver import descend
from streambss.models import taps
from streambss.numerics.batch import Batch
from streambss.numerics.histogram import gaussianizer
from streambss.score import sdr
from streambss.sources.independent import Independent
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves
from streambss.stages.filter import Filter
from streambss.stages.matrix import Matrix

RATE, SAMPLES, DELAY = 48_000, 1000, 32
TABLE_1 = (
    [1, 0.5],
    [-0.1, -0.6579, -0.1],
    [1, 0.7, -0.5, 0.2],
    [-0.1, 0.9, 0.1],
    [-0.1, 0, 0.9, 0, -0.1],
    [-0.0082, 0, -0.1793, 0, 0.6579, 0, -0.1793, 0, -0.0082],
    [1, -0.8],
    [-0.1, 0.6579, -0.1],
    [-0.1793, 0.6579, -0.1793, 0, -0.0082],
    [1],
)


def table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n" + "|---" * len(header) + "|")
    for row in rows:
        print(f"| {' | '.join(cell if isinstance(cell, str) else f'{cell:.1f}' for cell in row)} |", flush=True)


def two_humps(draw, distance, shape, rng):
    """The papers' STL or STG source, with unit variance."""
    s = draw(size=shape) + distance * rng.choice([-1, 1], shape)
    return (s - s.mean(0)) / s.std(0)


def section_6(folder):
    """Uniform samples through 1 + 0.5 z⁻¹ − 0.2 z⁻² and tanh(3x)."""

    def mean_sdr(update, samples, runs):
        sources = (simulate.source("uniform", samples, seed) for seed in range(runs))
        restored = (
            (s, streambss.invert(simulate.wiener(s), rate=RATE, model="wiener", update=update)) for s in sources
        )
        return np.mean([sdr(s, y, DELAY) for s, y in restored])

    sizes = (1000, 20, "18 to 20"), (10_000, 10, "-"), (100_000, 5, "-")
    rows = ((f"{n:,}", paper, mean_sdr("sfd", n, runs), mean_sdr("newton", n, runs)) for n, runs, paper in sizes)
    table("SFD paper, section 6: mean SDR in dB", ("Samples", "Paper", "sfd", "newton"), rows)

    v = simulate.wiener(simulate.source("uniform", SAMPLES), curve=lambda v: v)
    e, figure = np.tanh(3 * v), Figure(figsize=(11, 3.2), layout="constrained")
    curve, compensated, spike = figure.subplots(1, 3)
    for update, marker in (("sfd", "o"), ("newton", ".")):
        restorer = streambss.Restorer("wiener", rate=RATE, update=update)
        restorer.learn([e])
        (inverse,) = restorer.inverse
        whole = np.convolve(inverse.taps, simulate.PAPER_FILTER)
        curve.plot(np.sort(e), inverse.curve(np.sort(e)), label=update)
        compensated.plot(np.sort(v), inverse.curve(np.sort(e)))
        spike.plot(np.arange(len(whole)) - inverse.lead, whole / np.abs(whole).max(), marker)
    curve.set(title="Fig. 4, left: the curve g", xlabel="e", ylabel="x = g(e)")
    compensated.set(title="Fig. 4, right: g after f", xlabel="v", ylabel="x")
    spike.set(title="Fig. 5: w * h", xlabel="lag")
    curve.legend()
    figure.savefig(folder / "sfd-paper.png", dpi=90)


def kurtosis(folder):
    """How far the Gaussianizing map alone is from the true inverse: the Gaussianization paper's Figs. 6 and 7."""
    rng, figure, rows = np.random.default_rng(0), Figure(figsize=(9, 3.2), layout="constrained"), []
    kinds = ("two Gaussians", rng.normal, "0.06"), ("two Laplacians", rng.laplace, "0.07")
    for axes, (name, draw, paper) in zip(figure.subplots(1, 2), kinds, strict=True):
        points = []
        for distance in np.linspace(0.5, 3, 13):
            for h in TABLE_1:
                x = simulate.wiener(two_humps(draw, distance, 10_000, rng), h, lambda v: v / v.std())
                z = gaussianizer(np.tanh(x))(np.tanh(x))
                points.append((np.mean(x**4) - 3, np.mean((z / z.std() - x) ** 2)))
        kurtoses, errors = np.transpose(points)
        axes.plot(kurtoses, errors, ".")
        axes.set(title=name, xlabel="kurtosis before the curve", ylabel="mean square error")
        rows.append((name, f"{np.median(errors[np.abs(kurtoses) < 0.1]):.4f}", f"{errors.max():.3f}", paper))
    figure.savefig(folder / "kurtosis.png", dpi=90)
    header = "Source", "Kurtosis within ±0.1, median", "Worst", "Top of the paper's axis"
    table("Gaussianization paper, Figs. 6 and 7: mean square error of the map alone", header, rows)


def progress(s, e, initialised):
    """The SDR at each evaluation of the gradient, from one start. `s` and `e` are (frames, channels)."""
    batch, single = Batch.of(e.T.copy(), len(e)), e.shape[1] == 1
    curves, source = Curves(batch.gaussianizers), Independent.at(RATE, e.shape[1], None)
    x = curves.apply(batch.samples)
    if initialised:
        fit = Fit(Chain((curves, taps.predictor(x, 10) if single else Matrix.whitening(x))))
    else:
        fit = Fit(Chain((Curves.identity(len(x)), Filter(np.eye(1, 11)) if single else Matrix.identity(len(x)))))
    scores = []
    for _ in range(4):
        criterion = Criterion(batch, fit, source, likelihood_of(fit.chain, batch, source))

        def watched(point, criterion=criterion):
            value = criterion(point)
            scores.append(sdr(s, criterion.output.T, DELAY * single))
            return value

        scores.append(sdr(s, criterion.output.T, DELAY * single))
        fit = criterion.fit(*descend(watched, criterion.start, *criterion.linearised(), 1.0, 0.1, 60))
    return np.array(scores)


def with_and_without(title, cases, paper):
    rows = []
    for initialised, (their_sdr, their_steps) in zip((True, False), paper, strict=True):
        runs = [progress(s, e, initialised) for s, e in cases]
        finals = np.array([run[-1] for run in runs])
        steps = np.array([np.flatnonzero(run < run[-1] - 0.1 * abs(run[-1])).max(initial=-1) + 1 for run in runs])
        ours = (f"{values.mean():.1f} ± {values.std():.1f}" for values in (finals, steps))
        rows.append(("Gaussianized" if initialised else "identity", their_sdr, next(ours), their_steps, next(ours)))
    table(title, ("Start", "SDR, paper", "SDR, newton", "Steps to 90%, paper", "Steps to 90%, newton"), rows)


def tables_2_and_3():
    rng = np.random.default_rng(0)
    sources = [two_humps(rng.laplace, rng.uniform(1.1, 5), (SAMPLES, 1), rng) for _ in range(25)]
    paper = ("17.5 ± 3.3", "12.3 ± 15.6"), ("15.4 ± 3.5", "89.7 ± 37.1")
    with_and_without("Gaussianization paper, Table 3", [(s, simulate.wiener(s, [1, 0.5])) for s in sources], paper)
    sources = [two_humps(rng.laplace, rng.uniform(0, 5, 2), (SAMPLES, 2), rng) for _ in range(10)]
    paper = ("16.1 ± 3.2", "12.0 ± 9.4"), ("15.6 ± 3.6", "35.5 ± 18.2")
    with_and_without("Gaussianization paper, Table 2", [(s, simulate.mixture(s)) for s in sources], paper)


def time_to_20_db():
    """The baseline is stopped by an oracle the moment it gets there. A run that does not counts as infinite."""

    def baseline(s):
        spent, steps = 0.0, islice(batch_sfd.outputs(simulate.wiener(s)), 1000)
        while True:
            start = time.process_time()
            y = next(steps, None)
            spent += time.process_time() - start
            if y is None or sdr(s, y) >= 20:
                return np.inf if y is None else spent

    def ours(s):
        e, inverter, spent = simulate.wiener(s), streambss.Inverter("wiener", rate=RATE), 0.0
        for block in np.split(e, np.arange(1025, len(e), 1024)):
            start = time.process_time()
            inverter.process(block)
            spent += time.process_time() - start
            (inverse,) = inverter.inverse
            if inverse.taps is not None and sdr(s, np.convolve(inverse.curve(e), inverse.taps)[: len(e)], 64) >= 20:
                return spent
        return np.inf

    runs = [(f"Batch SFD in NumPy, {n:,} samples", baseline, n) for n in (1000, 2000, 4000, 10_000)]
    rows = (
        (name, 1e3 * np.median([method(simulate.source("uniform", n, seed)) for seed in range(15)]))
        for name, method, n in [*runs, ("streambss, streamed", ours, 8192)]
    )
    table("CPU time to reach 20 dB on the SFD paper's system, median of 15", ("Method", "ms"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plots", type=Path, default=Path("streambss-papers"), help="the folder for the figures")
    folder = parser.parse_args().plots
    folder.mkdir(parents=True, exist_ok=True)
    section_6(folder)
    kurtosis(folder)
    tables_2_and_3()
    time_to_20_db()
    print(f"\nThe figures are in {folder}")


if __name__ == "__main__":
    main()
