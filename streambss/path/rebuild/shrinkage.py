"""Estimating doubtful samples from their neighbours, on the belief that short-time spectra are sparse.

Each sweep takes a step with momentum down the sum over bins of log(power + floor), which shrinks weak bins and
spares strong ones, and then holds every sample to what is known of it. The floor falls from sweep to sweep, so the
strong partials are settled first. All values are in units of the doubtful samples' own size.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from streambss.numerics.compiled import CACHE_LINE, aligned, bare_kernel, inlined
from streambss.path.rebuild.fourier import Singles, Transform, analyse, frequencies, plan, synthesise
from streambss.path.rebuild.schedule import USUAL_RATE, Schedule, Sweep, sweeps

LINE = CACHE_LINE // 4  # samples
HOPS = 4  # in a frame. A sweep takes every other frame, and the next sweep takes those between
TAPER = 1.45  # the window is this power of a sine
OWN = 0.3  # a frame's share in the power of its bins. The frames on each side give the rest
PIVOT, CORNER = 1000, 50  # Hz: a tilted floor falls by 1.5 dB an octave through the first, from the second up
TYPICAL_RUN = 22 / USUAL_RATE  # seconds. A longer run's samples say much the same, so each is pushed less
BY_RUN = -0.28
LONG_RUN = 0.12  # of the window. Little holds a longer run back, so its push falls by the cube of its length
LEAST_SHARE, LEAST_REST, LEAST_POWER, LEAST_WIDTH, LEAST_EXCESS = 0.01, 0.05, 0.1, 0.01, 0.05  # to keep logs finite
MOST_POWER = 100  # as at 3 dB of SDR. Beyond, a push that grows with the estimate would run away
MOST_SHARE = 0.88  # likewise in a frame that lies within one run, where no known sample holds the push back
USUAL_WIDTH = 0.05  # of the bins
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
    """(frames, bins), with an empty frame at each end."""
    share: Singles
    """Of each frame's samples that are clipped."""
    width: Singles
    """The log of the share of each frame's bins that its last sweep spared, over the usual share."""
    floor: Singles
    """Of each hop, in this sweep."""
    push: Singles
    doubtful: NDArray[np.bool_]
    """Whether each hop holds a sample that may move."""
    lean: Singles
    """By how much a fully tilted floor is higher in each bin."""
    sweeps: Sequence[Sweep]
    transform: Transform
    hop: int
    rate: float

    @property
    def length(self) -> int:
        return self.hop * len(self.doubtful)


def stretch(rate: float, frame: float, length: int, schedule: Schedule, count: int) -> Stretch:
    """Room for at least `length` samples, to be swept `count` times through windows of about `frame` samples."""
    hop = LINE * round(frame / HOPS / LINE)
    hops, transform = -(-length // hop), windowed(HOPS * hop)
    bins = transform.fold.shape[1]
    value, anchor, side, variance, result, ahead, slope = aligned((7, hops * hop + 2 * bins))
    share, width, floor, push = aligned((4, hops))
    return Stretch(
        *(value, anchor, side, variance, result, ahead, slope),
        power=aligned((hops - HOPS + 3, bins)),
        share=share,
        width=width,
        floor=floor,
        push=push,
        doubtful=np.zeros(hops, bool),
        lean=(((rate * frequencies(bins) + CORNER) / PIVOT) ** -0.5 - 1).astype(f32),
        sweeps=cast(Sequence[Sweep], sweeps(schedule, count, rate, HOPS * hop)),
        transform=transform,
        hop=hop,
        rate=float(rate),
    )


def windowed(frame: int) -> Transform:
    """With room of its own to work in, so that threads may share the rest."""
    transform = _planned(frame)
    return transform._replace(work=aligned(transform.work.shape))


@lru_cache(16)
def _planned(frame: int) -> Transform:
    window = np.sin(np.pi * (np.arange(frame) + 0.5) / frame) ** TAPER
    window /= np.hypot(window, np.roll(window, frame // 2))  # the squares of overlapping windows add up to 1
    return plan(window / np.linalg.norm(window))


@bare_kernel
def start(s: Stretch) -> None:
    """Get ready for the first sweep."""
    run = 0
    for n in range(s.hop * len(s.doubtful) + 1):
        s.ahead[n] = s.result[n] = s.value[n]
        if s.side[n]:
            run += 1
        elif run:
            weight = (1 + run / (TYPICAL_RUN * s.rate)) ** BY_RUN / (1 + (run / (LONG_RUN * HOPS * s.hop)) ** 3)
            for clipped in range(n - run, n):
                s.variance[clipped] = weight
            run = 0
    for hop in range(len(s.doubtful)):
        found, variance = False, s.variance[hop * s.hop :]
        for n in range(s.hop):
            found |= variance[n] > 0
        s.doubtful[hop] = found
    for frame in range(len(s.power) - 2):
        if _any(s.doubtful, frame - 1, frame + HOPS + 1):
            _measure(s, frame)
            share, side, window = f32(0), s.side[frame * s.hop :], s.transform.window
            for n in range(HOPS * s.hop):
                share += (side[n] * window[n]) ** 2
            s.share[frame], s.width[frame] = share, 0


@bare_kernel
def sweep(s: Stretch, index: int) -> None:
    """Make sweep number `index`. After the last, `s.result` holds the doubtful samples."""
    rule, frames = s.sweeps[index], len(s.power) - 2
    for frame in range((frames + len(s.sweeps) + index) & 1, frames, 2):  # the last sweep ends on the last frame
        if _any(s.doubtful, frame, frame + HOPS):
            power, share = np.log(min(_measure(s, frame), MOST_POWER) + LEAST_POWER), s.share[frame]
            floor = rule.log_floor + rule.floor_by_share * np.log(share + LEAST_SHARE) + rule.floor_by_power * power
            floor = np.exp(floor + rule.floor_by_width * s.width[frame])
            s.width[frame] = np.log(_keep_weak_bins(s, frame, f32(floor), rule) / USUAL_WIDTH + LEAST_WIDTH)
            rest = np.log(1 + LEAST_REST - min(share, MOST_SHARE))
            push = rule.log_push + rule.push_by_rest * rest + rule.push_by_power * power
            push = np.exp(push + rule.push_by_width * s.width[frame])
            synthesise(s.transform, s.slope[frame * s.hop :])
            for hop in range(frame, frame + HOPS):
                s.floor[hop] += floor / 2
                s.push[hop] += push / 2
    for hop in range(len(s.doubtful)):
        if s.floor[hop]:
            if s.doubtful[hop]:
                _move(s, hop, rule)
            s.floor[hop] = s.push[hop] = 0
            s.slope[hop * s.hop : (hop + 1) * s.hop] = 0


@inlined
def _any(flags: NDArray[np.bool_], first: int, stop: int) -> bool:
    found = False
    for n in range(max(0, first), min(stop, len(flags))):
        found |= flags[n]
    return found


@inlined
def _measure(s: Stretch, frame: int) -> float:
    """Find the power in each bin, and give the mean."""
    analyse(s.transform, s.ahead[frame * s.hop :])
    re, im, power, total = s.transform.work[0, 0], s.transform.work[0, 1], s.power[frame + 1], f32(0)
    for k in range(len(re)):
        power[k] = re[k] * re[k] + im[k] * im[k]
        total += power[k]
    return float(total) / len(re)


@inlined
def _keep_weak_bins(s: Stretch, frame: int, floor: np.float32, rule: Sweep) -> float:
    """Leave in the spectrum what this step takes out of the signal. Gives the share of the bins that it spares."""
    re, im, lean, spared = s.transform.work[0, 0], s.transform.work[0, 1], s.lean, f32(0)
    before, own, after, tilt = s.power[frame], s.power[frame + 1], s.power[frame + 2], f32(rule.tilt * floor)
    step = f32(rule.step * (HOPS * s.hop / 2) / len(re))  # this also undoes the scale of the window and the transform
    for k in range(len(re)):
        level = floor + tilt * lean[k]
        weak = level / (level + f32(OWN) * own[k] + f32((1 - OWN) / 2) * (before[k] + after[k]))
        weak *= np.sqrt(np.sqrt(weak))  # a power of 1.25 shrinks rebuilt peaks less than Wiener's 1
        spared += f32(1) - weak
        re[k] *= step * weak
        im[k] *= step * weak
    return float(spared) / len(re)


@inlined
def _move(s: Stretch, hop: int, rule: Sweep) -> None:
    """Step one hop's samples, then weigh each against its anchor: by a log barrier if clipped, else by variance."""
    at, push, floor = hop * s.hop, s.push[hop], s.floor[hop]
    momentum, weight = f32(rule.momentum), f32(rule.weight)
    value, anchor, side, variance = s.value[at:], s.anchor[at:], s.side[at:], s.variance[at:]
    result, ahead, slope = s.result[at:], s.ahead[at:], s.slope[at:]
    for n in range(s.hop):
        offset = ahead[n] - slope[n] - anchor[n]
        ease = f32(LEAST_EXCESS) + abs(value[n] - anchor[n])  # a sample well off its rail is pushed less
        share = variance[n] / (ease if side[n] else variance[n] + floor)
        beyond = f32(0.5) * (offset + side[n] * np.sqrt(offset * offset + push * share))
        new = anchor[n] + (beyond if side[n] else offset * share)
        ahead[n] = new + momentum * (new - value[n])
        value[n] = new
        result[n] += weight * (new - result[n])
