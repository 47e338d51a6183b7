"""The programs that interfaces.py and soak.py time beside `streambss run`: `python programs.py NAME ARGUMENT...`.

Each prints its figures, if it has any, as JSON.
"""

import json
import shutil
import sys
import time

CARD = {"samplerate": 48_000, "blocksize": 128, "latency": "low"}


def blocks_of(path, frames, block):
    """The array in `path`, over and over until `frames` have passed."""
    import numpy as np

    loop = np.load(path)
    loop = np.concatenate([loop, np.resize(loop, (block, loop.shape[1]))])
    for at in range(0, frames, block):
        start = at % (len(loop) - block)
        yield loop[start : start + min(block, frames - at)]


def timed(work, blocks):
    cpu, wall = time.process_time(), time.perf_counter()
    for block in blocks:
        work(block)
    return {"seconds": max(time.process_time() - cpu, time.perf_counter() - wall)}


def inverter(path, frames, block, rate, model):
    from streambss import Inverter

    blocks = blocks_of(path, int(frames), int(block))
    ours = Inverter(model, rate=float(rate), channels=next(blocks_of(path, 1, 1)).shape[1])
    ours.warm_up()
    return timed(ours.process, blocks)


def known_inverse(path, frames, block, rate, model):
    """SciPy applying a table of 256 points, then 48 taps or a matrix, and learning nothing."""
    import numpy as np
    from scipy.signal import lfilter

    channels = next(blocks_of(path, 1, 1)).shape[1]
    knots, taps, matrix, state = np.linspace(-1, 1, 256), np.ones(48), np.eye(channels), np.zeros((47, channels))
    values = np.sinh(knots)

    def apply(block):
        nonlocal state
        straight = np.interp(block, knots, values)
        if model == "wiener":
            straight, state = lfilter(taps, [1.0], straight, axis=0, zi=state)
        return straight @ matrix if model == "pnl" else straight

    return timed(apply, blocks_of(path, int(frames), int(block)))


def block_times(path, seconds, model):
    """Each block's time in ms with the learner inline, and in real time with it in the background."""
    import numpy as np

    from streambss import Inverter

    rate, size, figures = CARD["samplerate"], CARD["blocksize"], {}
    for name, background in (("inline", False), ("background", True)):
        with Inverter(model, rate=rate, channels=np.load(path).shape[1], background=background) as ours:
            ours.warm_up()
            times, start = [], time.perf_counter()
            for block in blocks_of(path, int(float(seconds) * rate), size):
                if background:
                    time.sleep(max(0, start + len(times) * size / rate - time.perf_counter()))
                began = time.perf_counter()
                ours.process(block)
                times.append(1e3 * (time.perf_counter() - began))
        figures[name] = np.percentile(times, [50, 99.9, 100]).tolist()
    return figures


def copy_file(source, target):
    import soundfile

    with (
        soundfile.SoundFile(source) as given,
        soundfile.SoundFile(target, "w", given.samplerate, given.channels, "PCM_24") as written,
    ):
        for block in given.blocks(65_536 // given.channels):
            written.write(block)


def copy_pipe():
    shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)


def relay(inward, outward):
    import zmq

    context = zmq.Context()
    pull, push = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    pull.connect(inward)
    push.bind(outward)
    while True:
        push.send(pull.recv())


def pass_through(channels, seconds):
    import sounddevice

    xruns = 0

    def callback(heard, played, frames, times, flags):
        nonlocal xruns
        xruns += bool(flags)
        played[:] = heard

    with sounddevice.Stream(device="PortAudio", channels=int(channels), callback=callback, **CARD):
        time.sleep(float(seconds))
    return {"xruns": xruns}


def play(path):
    """Be the card "PortAudio", and play `path` in a loop for as long as standard input is open."""
    import numpy as np
    import sounddevice

    blocks = blocks_of(path, 1 << 40, CARD["blocksize"])

    def callback(heard, played, *_):
        played[:] = next(blocks)

    channels = np.load(path).shape[1]
    with sounddevice.Stream(device="system", channels=channels, callback=callback, **CARD):
        print("ready", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    if figures := globals()[sys.argv[1]](*sys.argv[2:]):
        print(json.dumps(figures))
