"""The radio models: their speed on a long stream, and `wiener` beside GNU Radio's blind equaliser."""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from pathlib import Path

import numpy as np
import zmq
from rig import started
from scipy import signal

import streambss
from streambss import simulate
from streambss.score import sdr

RATE, BLOCK, FRAMES = 10e6, 1 << 16, 200_000_000
SYMBOLS, TAPS, STEPS = 100_000, 33, (1e-4, 3e-4, 1e-3, 3e-3)
LINKS = {  # the alphabet, the samples a symbol, the channel, and the SNR in dB
    "QPSK": ("QPSK", 1, [1, 0.5j, -0.2], 25),
    "QPSK, 4 samples a symbol": ("QPSK", 4, [0.3, 1, 0.4j], 20),
    "8-PSK": ("8-PSK", 1, [1, -0.3 + 0.4j], 25),
    "16-QAM": ("16-QAM", 1, [0.3j, 1, 0.4], 30),
    "16-QAM, 2 samples a symbol": ("16-QAM", 2, [1, 0.4j], 30),
    "64-QAM": ("64-QAM", 1, [1, 0.25], 35),
}
CMA = """
import sys
from gnuradio import blocks, digital, gr
source, sink, taps, spacing, step = sys.argv[1:]
rule = digital.adaptive_algorithm_cma(digital.constellation_qpsk().base(), float(step), 1)
graph, size = gr.top_block(), gr.sizeof_gr_complex
equaliser = digital.linear_equalizer(int(taps), int(spacing), rule)
graph.connect(blocks.file_source(size, source), equaliser, blocks.file_sink(size, sink))
graph.run()
"""


def received(alphabet, spacing, channel, snr, count=SYMBOLS):
    s = simulate.symbols(alphabet, count)
    return s, simulate.noisy(simulate.amplify(simulate.link(s, channel, spacing), 8), snr).astype(np.complex64)


def late_sdr(s, y):
    return sdr(s[len(s) // 2 : len(y)], y[len(s) // 2 : len(s)], max_delay=40)


def constant_modulus(e, spacing, step, python):
    with tempfile.TemporaryDirectory() as folder:
        (e / e.std()).tofile(source := Path(folder, "in"))
        subprocess.run(
            [python, "-c", CMA, source, sink := Path(folder, "out"), *map(str, (TAPS, spacing, step))], check=True
        )
        return np.nan_to_num(np.fromfile(sink, np.complex64))


def accuracy(python):
    print("| Link | As received | GNU Radio's CMA | streambss |\n|---|---|---|---|")
    for name, (alphabet, spacing, *rest) in LINKS.items():
        s, e = received(alphabet, spacing, *rest)
        inverter = streambss.Inverter("wiener", rate=RATE, iq=True)
        ours = np.r_[inverter.process(e), inverter.flush()][inverter.latency :: spacing]
        theirs = max(late_sdr(s, constant_modulus(e, spacing, step, python)) for step in STEPS)
        print(f"| {name} | {late_sdr(s, e[::spacing]):.1f} | {theirs:.1f} | {late_sdr(s, ours):.1f} |", flush=True)


def in_python(model, blocks):
    """Its samples a second, and those of SciPy applying what it learned."""
    streambss.Inverter(model, rate=RATE, iq=True).process(blocks[0])  # compiles
    inverter, start = streambss.Inverter(model, rate=RATE, iq=True), time.perf_counter()
    for index in range(FRAMES // BLOCK):
        inverter.process(blocks[index % len(blocks)])
    ours, (inverse,) = FRAMES / (time.perf_counter() - start), inverter.inverse

    def apply(x=blocks[0]):
        y = x * np.interp(x.real**2 + x.imag**2, inverse.envelope.powers, inverse.envelope.gains)
        return y if inverse.taps is None else signal.lfilter(inverse.taps, 1, y)

    return ours, BLOCK / min(timeit.repeat(apply, number=1, repeat=50))


def through_zeromq(model, blocks):
    """The samples a second through `streambss run`. This process sends and receives on the same cores."""
    context, count = zmq.Context(), FRAMES // BLOCK
    with tempfile.TemporaryDirectory() as folder, context.socket(zmq.PUSH) as push, context.socket(zmq.PULL) as pull:
        push.sndhwm = 8
        push.bind(f"ipc://{folder}/in")
        pull.connect(f"ipc://{folder}/out")
        ends = f"pull+ipc://{folder}/in", f"push+ipc://{folder}/out"
        with started(
            sys.executable,
            "-m",
            "streambss",
            "run",
            *ends,
            "--model",
            model,
            "--rate",
            RATE,
            "--format",
            "cf32",
            "--quiet",
        ):
            push.send(blocks[-1])
            pull.recv()
            sender = threading.Thread(
                target=lambda: [push.send(blocks[n % len(blocks)], copy=False) for n in range(count)]
            )
            start = time.perf_counter()
            sender.start()
            for _ in range(count):
                pull.recv(copy=False)
            return FRAMES / (time.perf_counter() - start)


def speed():
    signals = {
        "curve": simulate.noisy(simulate.amplify(simulate.ofdm(16 * BLOCK), 3), 50).astype(np.complex64),
        "wiener": received(*LINKS["16-QAM, 2 samples a symbol"], 8 * BLOCK)[1],
    }
    print("| Model | In Python | SciPy, applying only | Ratio | Through ZeroMQ |\n|---|---|---|---|---|")
    for model, e in signals.items():
        ours, theirs = in_python(model, blocks := e.reshape(-1, BLOCK))
        wired = through_zeromq(model, blocks)
        print(
            f"| `{model}` | {ours / 1e6:.0f} | {theirs / 1e6:.0f} | {ours / theirs:.1f} | {wired / 1e6:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="/usr/bin/python3", help="the Python that has GNU Radio")
    accuracy(parser.parse_args().python)
    speed()
