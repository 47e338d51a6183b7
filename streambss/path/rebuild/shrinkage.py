"""Estimating doubtful samples from their neighbours, on the belief that short-time spectra are sparse.

Each sweep takes a step with momentum down the sum over bins of log(power + floor), which shrinks weak bins and
spares strong ones, and then holds every sample to what is known of it. The floor falls from sweep to sweep, so the
strong partials are settled first. All values are in units of the doubtful samples' own size.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streambss.numerics.compiled import inlined
from streambss.path.rebuild.fourier import LINE, Singles, Transform, aligned, analyse, plan, synthesise

# Pairs hold for the first and the last sweep. All come from a search on speech and music clipped to 3 to 20 dB.
FLOOR = 9.0, 1e-5  # power per bin at 44.1 kHz; it falls geometrically
MOMENTUM = 0.89, 0.82
PUSH = 0.065, 0.45  # of a clipped sample off its rail, in roots of the floor: the truth lies beyond it, not on it
STEP = 1.45
TAPER = 1.33  # the window is this power of a sine
AVERAGED = 0.35  # the share of the sweeps, from the end, whose mean is the result: no one floor suits all sounds
TYPICAL_RUN = 22  # clipped samples in a row, at 44.1 kHz

HOPS = 4  # in a frame. A sweep takes every other frame, and the next sweep takes those between
POOLED = 2  # frames on each side that share in a bin's power, at half weight
UNKNOWN = 1e9  # the variance of a sample of which nothing is known

f32 = np.float32


class Stretch(NamedTuple):
    """A stretch of signal under repair. The caller fills the first four arrays, up to `length`."""

    value: Singles
    """The present estimate."""
    anchor: Singles
    """What was observed: the sample, or the rail beyond which it lies."""
    side: Singles
    """1 above the anchor, -1 below it, 0 around it."""
    variance: Singles
    """Of a sample around its anchor; 0 pins it. `start` puts the weight of its push here for a clipped one."""
    result: Singles
    ahead: Singles
    """The estimate, moved on by its momentum."""
    slope: Singles
    power: Singles
    """(frames, bins), with `POOLED` empty frames at each end."""
    doubtful: NDArray[np.bool_]
    """Whether each hop holds a sample that may move."""
    transform: Transform
    hop: int
    density: float
    """Samples per second, over 44,100."""

    @property
    def length(self) -> int:
        return self.hop * len(self.doubtful)


def stretch(rate: float, frame: float, length: int) -> Stretch:
    """Room for at least `length` samples, to be seen through windows of about `frame` samples."""
    hop = LINE * round(frame / HOPS / LINE)
    hops = -(-length // hop)
    window = np.sin(np.pi * (np.arange(HOPS * hop) + 0.5) / (HOPS * hop)) ** TAPER
    window /= np.hypot(window, np.roll(window, len(window) // 2))  # the squares of overlapping windows add up to 1
    transform = plan(window / np.linalg.norm(window))
    bins = transform.fold.shape[1]
    value, anchor, side, variance, result, ahead, slope = aligned(np.zeros((7, hops * hop + 2 * bins)))
    power = aligned(np.zeros((hops - HOPS + 1 + 2 * POOLED, bins)))
    doubtful = np.zeros(hops, bool)
    return Stretch(value, anchor, side, variance, result, ahead, slope, power, doubtful, transform, hop, rate / 44_100)


@inlined
def start(s: Stretch) -> None:
    """Get ready for the first sweep."""
    run = 0
    for n in range(s.hop * len(s.doubtful) + 1):
        s.ahead[n] = s.value[n]
        if s.side[n]:
            run += 1
        elif run:
            weight = (
                1 + run / (TYPICAL_RUN * s.density)
            ) ** -0.5  # a run's samples say much the same, so each counts less
            for clipped in range(n - run, n):
                s.variance[clipped] = weight
            run = 0
    for hop in range(len(s.doubtful)):
        found = False
        for n in range(hop * s.hop, (hop + 1) * s.hop):
            found |= s.variance[n] > 0
        s.doubtful[hop] = found
    for frame in range(len(s.power) - 2 * POOLED):
        if _any(s.doubtful, frame - POOLED, frame + HOPS + POOLED):
            _measure(s, frame)


@inlined
def sweep(s: Stretch, index: int, sweeps: int) -> None:
    """Make sweep number `index`. After the last, `s.result` holds the doubtful samples."""
    progress = index / (sweeps - 1)
    floor = s.density * FLOOR[0] * (FLOOR[1] / FLOOR[0]) ** progress
    frames = len(s.power) - 2 * POOLED
    for frame in range((frames + sweeps + index) & 1, frames, 2):  # the last sweep ends on the last frame
        if _any(s.doubtful, frame, frame + HOPS):
            _measure(s, frame)
            _keep_weak_bins(s, frame, f32(floor))
            synthesise(s.transform, s.slope[frame * s.hop :])
    momentum = MOMENTUM[0] + (MOMENTUM[1] - MOMENTUM[0]) * progress
    push = floor * (PUSH[0] + (PUSH[1] - PUSH[0]) * progress) ** 2
    share = 1 / max(1, index + 1 - int((1 - AVERAGED) * sweeps))
    for hop in range(len(s.doubtful)):
        if s.doubtful[hop]:
            _move(s, hop * s.hop, f32(floor), f32(momentum), f32(push), f32(share))
    for n in range(len(s.slope)):
        s.slope[n] = 0


@inlined
def _any(flags: NDArray[np.bool_], first: int, stop: int) -> bool:
    found = False
    for n in range(max(0, first), min(stop, len(flags))):
        found |= flags[n]
    return found


@inlined
def _measure(s: Stretch, frame: int) -> None:
    analyse(s.transform, s.ahead[frame * s.hop :])
    re, im, power = s.transform.work[0, 0], s.transform.work[0, 1], s.power[frame + POOLED]
    for k in range(len(re)):
        power[k] = re[k] * re[k] + im[k] * im[k]


@inlined
def _keep_weak_bins(s: Stretch, frame: int, floor: np.float32) -> None:
    """Leave in the spectrum what this step takes out of the signal."""
    re, im = s.transform.work[0, 0], s.transform.work[0, 1]
    a, b, own, c, d = s.power[frame], s.power[frame + 1], s.power[frame + 2], s.power[frame + 3], s.power[frame + 4]
    step = f32(STEP * (HOPS * s.hop / 2) / len(re))  # this also undoes the scale of the window and of the transform
    for k in range(len(re)):
        weak = floor / (floor + f32(1 / 3) * own[k] + f32(1 / 6) * (a[k] + b[k] + c[k] + d[k]))
        weak *= step * np.sqrt(np.sqrt(weak))  # a power of 1.25 shrinks rebuilt peaks less than Wiener's 1
        re[k] *= weak
        im[k] *= weak


@inlined
def _move(s: Stretch, at: int, floor: np.float32, momentum: np.float32, push: np.float32, share: np.float32) -> None:
    """Step one hop's samples, then weigh each against its anchor: by a log barrier if clipped, else by variance."""
    value, anchor, side, variance = s.value[at:], s.anchor[at:], s.side[at:], s.variance[at:]
    result, ahead, slope = s.result[at:], s.ahead[at:], s.slope[at:]
    for n in range(s.hop):
        offset = ahead[n] - slope[n] - anchor[n]
        beyond = f32(0.5) * (offset + side[n] * np.sqrt(offset * offset + push * variance[n]))
        around = offset * variance[n] / (variance[n] + floor)
        new = anchor[n] + (beyond if side[n] else around)
        ahead[n] = new + momentum * (new - value[n])
        value[n] = new
        result[n] += share * (new - result[n])
