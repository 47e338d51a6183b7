"""Runs a whole signal through an Inverter."""

import numpy as np

import streambss

RATE = 16_000


def streamed(model, e, inverter=None, **options):
    """The output, moved back by the latency, and the inverter."""
    inverter = inverter or streambss.Inverter(model, rate=RATE, channels=e[0].size, **options)
    return np.concatenate([inverter.process(e), inverter.flush()])[inverter.latency :], inverter


def saturate(v):
    return 0.1 * v / v.std() + np.tanh(2 * v / v.std())
