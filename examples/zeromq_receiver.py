"""Receive what the node has restored, and score it against the speech that the sender began with.

python zeromq_receiver.py [ADDRESS]
"""

import sys

import numpy as np
import zmq

from streambss import recordings, score

speech, rate = recordings.load("speech")
speech, received = speech[: 10 * rate], bytearray()

with zmq.Context() as context, context.socket(zmq.PULL) as pull:
    pull.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5556")
    while len(received) < 4 * len(speech):
        received += pull.recv()

restored, late = np.frombuffer(received, "<f4"), slice(len(speech) // 2, len(speech))
print(f"SDR of the second half: {score.sdr(speech[late], restored[late], max_delay=rate // 100):.1f} dB")
