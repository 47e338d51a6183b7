"""Full duplex, by default for ten minutes, at 48 kHz stereo in 128-frame blocks, beside a bare pass-through.

The two run at the same time, so that they meet the same machine, but each on a JACK server of its own, because
JACK reports an xrun to all of its clients. Needs jackd2 and libportaudio2.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from rig import CARD_RATE
from trials import Case, on_a_card

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="curve")
parser.add_argument("--seconds", type=float, default=600)
parser.add_argument("--realtime", action="store_true", help="real-time priority for JACK and its callbacks")
asked = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    case, megabytes = Case(Path(folder), asked.model, 2, CARD_RATE, asked.seconds), []
    with (
        on_a_card(case, False, asked.realtime) as (_, bare_figures),
        on_a_card(case, True, asked.realtime) as (process, our_figures),
    ):
        with suppress(psutil.Error):
            for _ in range(10):
                time.sleep(asked.seconds / 10)
                megabytes.append(psutil.Process(process.pid).memory_info().rss / 1e6)
        bare, ours = bare_figures(), our_figures()

print(f"xruns: {ours['xruns']} in streambss, {bare['xruns']} in the pass-through")
print(f"load {ours['load']:.1%}, slowest block {ours['slowest_block_ms']:.2f} ms, {ours['status']['state']}")
print("memory in MB at each tenth:", " ".join(f"{size:.1f}" for size in megabytes))
