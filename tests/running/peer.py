"""A JACK client that others open as the card "PortAudio". It loops played.npy, and at the end saves heard.npy."""

import sys

import numpy as np
import sounddevice

played, heard = np.load("played.npy"), []


def callback(inward, outward, frames, *_):
    outward[:] = played.take(range(len(heard) * frames, (len(heard) + 1) * frames), axis=0, mode="wrap")
    heard.append(inward.copy())


with sounddevice.Stream(device="system", channels=played.shape[1], blocksize=256, latency="low", callback=callback):
    print("ready", flush=True)
    sys.stdin.read()
np.save("heard.npy", np.concatenate(heard))
