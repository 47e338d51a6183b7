"""Models, and batches for them."""

import numpy as np

from streambss import recordings, simulate
from streambss.learn.excerpts import Excerpts
from streambss.numerics.window import Window
from streambss.settings import Settings
from streambss.stages.chain import Chain

SPEECH, RATE = recordings.load("speech")
UNIFORM = simulate.source("uniform", 20_000)


def model_of(kind, channels=1, **options):
    settings = Settings("any", RATE, channels, **options)
    layout = kind.layout(settings, offline=True)
    return kind(settings, layout, Chain.identity(layout.stages, layout.group))


def window_of(e):
    return Window.over(np.ascontiguousarray(np.atleast_2d(e.T)))


def heard(model, e):
    """The store that has taken in `e`, which is (frames,) or (frames, channels), and its batch."""
    window = window_of(e)
    excerpts = Excerpts(model.source, len(window.ring), 0)
    excerpts.take(window)
    return excerpts, excerpts.batch(window)
