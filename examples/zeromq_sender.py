"""Send ten seconds of saturated speech as bare float32.

python zeromq_sender.py [ADDRESS]
"""

import sys

import numpy as np
import zmq

from streambss import recordings, simulate

speech, rate = recordings.load("speech")
distorted = simulate.saturate(speech[: 10 * rate], sdr_db=10).astype("<f4")

with zmq.Context() as context, context.socket(zmq.PUSH) as push:
    push.bind(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5555")
    for block in np.array_split(distorted, 500):
        push.send(block.tobytes())
