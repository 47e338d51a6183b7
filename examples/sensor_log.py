"""Restore a sensor that hit the end of its range: as a CSV file, and as a pandas DataFrame."""

import numpy as np
import pandas as pd

import streambss
from streambss import recordings, score, simulate
from streambss.runner import Plan, Runner

vibration, rate = recordings.load("guitar")
vibration = vibration[: 3 * rate]
log = pd.DataFrame({"time_s": np.arange(len(vibration)) / rate, "volts": 24 * simulate.clip(vibration), "rig": "B"})
log.to_csv("log.csv", index=False)

Runner("log.csv", "restored.csv", Plan(force=True)).run()  # as `streambss run log.csv restored.csv --force`
restored = streambss.invert(log, rate=rate)

for name, table in ("logged", log), ("from the file", pd.read_csv("restored.csv")), ("from the DataFrame", restored):
    print(f"SDR {name}: {score.sdr(vibration, table['volts'].to_numpy()):.1f} dB")
