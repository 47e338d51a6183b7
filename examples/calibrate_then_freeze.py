"""Learn a device once, on a guitar. Then restore another of its recordings from the first sample."""

import tempfile
from pathlib import Path

import numpy as np

import streambss
from streambss import recordings, score


def device(signal):
    return 0.9 * np.tanh(6 * signal / np.abs(signal).max())


with tempfile.TemporaryDirectory() as folder:
    state = Path(folder, "device.npz")

    guitar, rate = recordings.load("guitar")
    calibration = streambss.Restorer(rate=rate)
    calibration.learn([device(guitar)])
    calibration.save_state(state)

    drums, rate = recordings.load("drums")
    hit = drums[: rate // 2]
    inverter = streambss.Inverter(rate=rate, ceiling=np.inf)
    inverter.load_state(state)
    inverter.frozen = True
    restored = np.concatenate([inverter.process(device(hit)), inverter.flush()])[inverter.latency :]

print(f"SDR as recorded: {score.sdr(hit, device(hit)):.1f} dB")
print(f"SDR restored: {score.sdr(hit, restored):.1f} dB")
