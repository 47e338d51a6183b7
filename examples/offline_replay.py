"""Replay a recording block by block, to see what a live run did with it, and when.

python offline_replay.py [RECORDING]

`streambss run ... --record raw.wav` makes such a recording. Without one, this takes saturated speech.
"""

import sys

import soundfile

import streambss
from streambss import recordings, simulate

if len(sys.argv) > 1:
    samples, rate = soundfile.read(sys.argv[1])
else:
    speech, rate = recordings.load("speech")
    samples = simulate.saturate(speech, sdr_db=10)

inverter = streambss.Inverter(rate=rate, channels=samples[0].size)
for at in range(0, len(samples), rate):
    inverter.process(samples[at : at + rate])  # the blocks' size changes nothing in the output
    status = inverter.status
    print(f"{status.frames / rate:5.1f} s  gain {status.gain:.2f}  {status.state}: {status.reason}")
