"""How close a result is to the truth, up to what no blind method can know: gain, delay and channel order."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from streambss.errors import SignalError
from streambss.numerics import Numbers
from streambss.numerics.envelope import power

LIMIT_DB = 150.0  # about where float64 correlations end


def sdr(truth: ArrayLike, estimate: ArrayLike, max_delay: int = 0) -> float:
    """The scale-invariant signal-to-distortion ratio in dB. Gain, sign or phase, and offset do not count.

    A delay of up to `max_delay` frames either way is searched for. With `(frames, channels)` arrays, each
    source is paired with the output channel that suits it best, and the mean is returned.
    """
    sources, outputs = (np.asarray(x, complex if np.iscomplexobj(x) else float) for x in (truth, estimate))
    if sources.shape != outputs.shape or len(sources) <= 2 * max_delay:
        raise SignalError(f"cannot score shape {outputs.shape} against {sources.shape} with max_delay={max_delay}")
    sources, outputs = sources.reshape(len(sources), -1).T, outputs.reshape(len(outputs), -1).T
    table = np.array([[_at_best_delay(s, y, max_delay) for y in outputs] for s in sources])
    return float(table[optimize.linear_sum_assignment(table, maximize=True)].mean())


def _at_best_delay(source: Numbers, output: Numbers, reach: int) -> float:
    output = output[reach : len(output) - reach]
    output = output - output.mean()
    shift = int(np.abs(np.correlate(source, output)).argmax()) if reach else 0
    source = source[shift : shift + len(output)]
    source = source - source.mean()
    wanted = source * (np.vdot(source, output) / (power(source).sum() or 1))
    signal, error = power(wanted).sum(), power(output - wanted).sum()
    if not signal > 0:
        return -LIMIT_DB
    return float(10 * np.log10(signal / max(error, signal * 10 ** (-LIMIT_DB / 10))))
