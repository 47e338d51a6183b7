"""Restore a sound card's input onto its output, from a callback of your own.

python live_sound_card.py [DEVICE [SECONDS]]

Wear headphones: a microphone near a loudspeaker will howl.
"""

import sys
import time

import sounddevice

import streambss

RATE = 48_000
device = sys.argv[1] if len(sys.argv) > 1 else None
seconds = int(sys.argv[2]) if len(sys.argv) > 2 else 30

# `background=True` compiles everything now and learns in a thread, which gives way to `process`.
with streambss.Inverter(rate=RATE, background=True, ceiling=1.0) as inverter:

    def callback(heard, played, frames, times, flags):
        played[:] = inverter.process(heard)

    with sounddevice.Stream(RATE, blocksize=256, device=device, channels=1, latency="low", callback=callback):
        for _ in range(seconds):
            time.sleep(1)
            status = inverter.status
            print(f"{status.frames} frames, {status.state}: {status.reason}")
