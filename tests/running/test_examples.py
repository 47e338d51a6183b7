import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from rig import started

from streambss.runner import Plan, Runner
from streambss.score import sdr

from .tools import RATE, free_port, gnuradio_python, running

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed(name, *words, python=sys.executable, **how):
    return subprocess.check_output([python, EXAMPLES / name, *words], text=True, timeout=60, **how).splitlines()


def decibels(line):
    return float(line.split()[-2])


def test_live_sound_card(card):
    (line,) = printed("live_sound_card.py", "system", "1", env=card.env)
    assert int(line.split()[0]) > 0


def test_zeromq_sender_node_and_receiver():
    inward, outward = (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))
    with (
        started(sys.executable, EXAMPLES / "zeromq_sender.py", inward) as sender,
        started(sys.executable, EXAMPLES / "zeromq_node.py", inward, outward) as node,
    ):
        assert decibels(printed("zeromq_receiver.py", outward)[0]) > 20
        assert sender.wait(20) == node.wait(20) == 0


def test_gnuradio_flowgraph(ipc, speech):
    python = gnuradio_python()
    soundfile.write("clean.wav", 0.9 * speech.clean / abs(speech.clean).max(), RATE)
    runner = Runner(f"pull+{ipc}/in", f"push+{ipc}/out?tags", Plan(rate=RATE, format="f32"))
    with running(runner):
        printed("gnuradio_flowgraph.py", "clean.wav", "restored.wav", f"{ipc}/in", f"{ipc}/out", python=python)
    half = len(speech.clean) // 2
    assert sdr(speech.clean[half:], soundfile.read("restored.wav")[0][half:], max_delay=RATE // 100) > 20


def test_gnuradio_amplifier(ipc):
    python = gnuradio_python()
    runner = Runner(
        f"pull+{ipc}/in", f"push+{ipc}/out?tags", Plan(rate=1e6, format="cf32", learner="inline", record="raw.cf32")
    )
    with running(runner):
        printed("gnuradio_amplifier.py", "sent.cf32", "restored.cf32", f"{ipc}/in", f"{ipc}/out", python=python)
    sent, raw, restored = (
        np.fromfile(f"{name}.cf32", np.complex64)[100_000:190_000] for name in ("sent", "raw", "restored")
    )
    assert sdr(sent, raw) < 30 < 45 < sdr(sent, restored)


def test_offline_replay(take):
    lines = printed("offline_replay.py", take)
    assert lines[4].split()[0] == "5.0" and "settled" in lines[-1]


def test_separate_mixture():
    before, after = map(decibels, printed("separate_mixture.py"))
    assert before < 10 < 25 < after


def test_calibrate_then_freeze():
    before, after = map(decibels, printed("calibrate_then_freeze.py"))
    assert after > before + 10


def test_sensor_log():
    logged, from_file, from_frame = map(decibels, printed("sensor_log.py"))
    assert from_file == from_frame > logged + 5


def test_mend_a_take():
    regions = [line.split() for line in printed("mend_a_take.py")]
    assert regions and all(3 <= float(start) <= float(end) <= 6 for start, _, end, *_ in regions)
