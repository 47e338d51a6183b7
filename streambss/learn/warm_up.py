"""Compiles every kernel that a tracker may call, by running one on a little signal of each kind."""

import gc
from dataclasses import replace
from functools import lru_cache

import numpy as np

from streambss.learn.model import Model
from streambss.learn.publisher import Finding
from streambss.learn.tracker import Tracker
from streambss.numerics.window import Window
from streambss.settings import Settings
from streambss.stages.chain import Chain


def warm_up(model: type[Model], settings: Settings) -> None:
    settings = replace(settings, rate=16_000, channels=min(2 - settings.iq, settings.channels), window=None)
    _exercise(model, replace(settings, rails=None, only=None))  # at that rate, the latency might be too short for them


@lru_cache(16)  # so that a second stream does not hold up one that is playing
def _exercise(model: type[Model], settings: Settings) -> None:
    layout, frames = model.layout(settings, offline=False), 4096
    samples = np.random.default_rng(0).uniform(-1, 1, (layout.group, frames))
    tones = np.sin(np.arange(frames) ** 1.2 * [[1], [0.7]])[: layout.group] + samples / 100
    for sources in samples, tones:
        mixture = sources + 0.5 * np.roll(sources, 1, 0 if layout.group > 1 else 1)
        tracker = Tracker(model, settings, layout, Finding(Chain.identity(layout.stages, layout.group)))
        for end in frames * 3 // 4, frames:
            tracker.learn(Window.over(np.tanh(mixture)).until(end), final=end == frames)
    gc.collect()  # now, since all that numba has loaded makes a full collection due, and it takes 60 ms
