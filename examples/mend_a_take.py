"""Rebuild only the clipping in a take whose rails are known, and list where it was."""

import numpy as np

import streambss
from streambss import recordings

speech, rate = recordings.load("speech")
take = speech / abs(speech).max() / 4
take[3 * rate : 6 * rate] = np.clip(8 * take[3 * rate : 6 * rate], -0.5, 0.5)  # somebody shouts

restorer = streambss.Restorer(rate=rate, rails=(-0.5, 0.5), only="clipping")
restorer.learn([take])
restored = np.concatenate(list(restorer.render([take])))

for start, end, kind in restorer.status.damage:
    print(f"{start:.2f} to {end:.2f} s: {kind}")
