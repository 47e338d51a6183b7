"""Separate two sources that were mixed, and then saturated by each sensor."""

import streambss
from streambss import score, simulate

sources = simulate.source("uniform", (50_000, 2))
sensed = simulate.mixture(sources)
separated = streambss.invert(sensed, rate=48_000, model="pnl")

print(f"SDR at the sensors: {score.sdr(sources, sensed):.1f} dB")
print(f"SDR once separated: {score.sdr(sources, separated):.1f} dB")
