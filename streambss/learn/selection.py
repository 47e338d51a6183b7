"""The one test by which a chain replaces another: their likelihood ratio, on segments that it was not fitted to."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Self

import numpy as np

from streambss.learn.criterion import Fit, likelihood_of, spared
from streambss.learn.model import Hypothesis, Model
from streambss.numerics import Floats
from streambss.numerics.batch import Batch
from streambss.sources.base import Source
from streambss.stages.chain import Chain
from streambss.stages.curves import Curves

MOST_LEAD = 0.5  # nats a frame: no one segment proves more
STAYING = 0.3  # a proven hypothesis stands on this share of its floor, so that the choice does not flicker


class Evaluation:
    """Chains on segments. Each fold is a chain, the batch that it is evaluated on, and the one that it learned from."""

    def __init__(self, source: Source, *folds: tuple[Chain, Batch, Batch]) -> None:
        self._source = source
        self._folds = [(chain, batch, train, chain.apply(batch)) for chain, batch, train in folds]

    @classmethod
    def of(cls, chain: Chain, batch: Batch, source: Source) -> Self:
        return cls(source, (chain, batch, batch))

    def beats(self, other: Self, floor: float) -> bool:
        """Whether its evidence against `other` is above `floor`."""
        if not self._source.white and MOST_LEAD * self._differences(other).sum() <= floor:  # spares the costs
            return False
        return self.evidence(other) > floor

    def evidence(self, other: Self) -> float:
        """The mean lead in nats a frame or, over several folds, a lower bound on it.

        No sound is quite autoregressive, so there a freer chain always leads a little, however long the signal. But
        on clean sound the lead is small or the two outputs are nearly the same, and under real distortion both grow
        together. So the evidence is the lead where the outputs differ, times how much they do.
        """
        leads, weights, size = self.leads(other), self.costs[1], 1.0
        if not self._source.white:
            differences = self._differences(other)
            weights, size = weights * np.sqrt(differences), differences.sum()
        weights = weights / (weights.sum() + 1e-300)
        mean, held_out = weights @ leads, len(self._folds) > 1
        return float(size * (mean - held_out * self._source.standard_errors * np.linalg.norm(weights * (leads - mean))))

    def leads(self, other: Self) -> Floats:
        """In each segment, in nats a frame."""
        return np.asarray(other.costs[0] - self.costs[0]).clip(-MOST_LEAD, MOST_LEAD)

    @cached_property
    def costs(self) -> Floats:
        """J of each segment in nats a frame, and the frames of each that it counts."""
        parts = []
        for chain, batch, train, y in self._folds:
            source, log_jacobian = self._source, chain.log_jacobian(batch)
            if source.white:
                source = source.given(y if train is batch else chain.apply(train))
            else:  # in units that single precision can square
                scales = np.abs(y).max(1, keepdims=True) + np.float32(1e-37)
                y, log_jacobian = y / scales, log_jacobian - np.log(scales, dtype=float).sum()
            likelihood = likelihood_of(chain, batch, source)
            likelihood.adapt(y, 1, None)
            usable = likelihood.usable.reshape(len(batch), -1)
            total = likelihood(y)[0] - (likelihood.usable * log_jacobian).reshape(usable.shape).sum(1)
            parts.append(np.stack([total / np.maximum(counts := usable.sum(1), 1), counts]))
        return np.concatenate(parts, 1)

    @cached_property
    def _outputs(self) -> list[Floats]:
        """Some frames of each fold: (channels, segments, frames), with no mean, and 0 where the input was clipped."""
        parts = []
        for chain, batch, _, output in self._folds:
            y = output[:, ::8].reshape(len(output), len(batch), -1)
            known = spared(chain, batch)[::8].reshape(y.shape[1:])
            parts.append(known * (y - y.mean(2, float, keepdims=True)))
        return parts

    def _differences(self, other: Self) -> Floats:
        """The share of all the energy by which each segment differs, at the best gain."""
        squares = []
        for ours, theirs in zip(self._outputs, other._outputs, strict=True):
            own, shared, others = ((a * b).mean((1, 2), keepdims=True) + 1e-300 for a, b in _pairs(ours, theirs))
            squares.append((np.square(ours - shared / others * theirs) / own).mean((0, 2)))
        return np.asarray(np.concatenate(squares) / sum(map(len, squares)))


def select(model: Model, hypotheses: Sequence[Hypothesis], batch: Batch, fit: Fit, proven: int) -> tuple[int, Chain]:
    """The index and the chain of the last hypothesis that beats the best before it.

    Any beyond the one that is `proven` must do so held out. For sound, it must first do so on the fit's own segments.
    For a white source, all that is taken as proven is that the first is wrong.
    """
    chains = [cache(lambda each=each: each.restrict(batch, fit)) for each in hypotheses]
    if model.source.white:
        tried = [index for index in range(min(proven, 1), len(hypotheses)) if chains[index]()]
    else:
        own = cache(lambda index: Evaluation.of(chains[index]() or fit.chain, batch, model.source))
        best = _best(hypotheses, range(len(hypotheses)), own, proven)
        tried = list(range(min(proven, best), best + 1))
    chosen = _best(hypotheses, tried, cross_validation(model, hypotheses, batch, fit), -1)
    played = chains[chosen]() if hypotheses[chosen].diagnosis.state == "settled" else None
    return chosen, played or model.identity


def cross_validation(
    model: Model, hypotheses: Sequence[Hypothesis], batch: Batch, fit: Fit
) -> Callable[[int], Evaluation]:
    """Evaluates a hypothesis, by its index, on each half of `batch` after a fit to the other half."""
    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    fits = cache(lambda half: model.refit(halves[half], fit))

    def fold(hypothesis: Hypothesis, half: int) -> tuple[Chain, Batch, Batch]:
        chain = hypothesis.restrict(halves[half], fits(half)) or fits(half).chain
        return chain.extended().using(*fit.chain.local), halves[1 - half], halves[half]

    return cache(lambda index: Evaluation(model.source, fold(hypotheses[index], 0), fold(hypotheses[index], 1)))


def beats(ours: Chain, theirs: Chain, batch: Batch, source: Source, floor: float) -> bool:
    return Evaluation.of(ours, batch, source).beats(Evaluation.of(theirs, batch, source), floor)


def curve_gain(chain: Chain, batch: Batch, source: Source) -> float:
    """What its curves gain, in nats a frame. Any filter changes how well sound is predicted, which proves nothing."""
    straight, bent = (Evaluation.of(each, batch, source) for each in (chain.using(Curves.identity(1)), chain))
    return float(np.mean(straight.costs[0] - bent.costs[0]))


def _best(
    hypotheses: Sequence[Hypothesis], tried: Sequence[int], evaluate: Callable[[int], Evaluation], proven: int
) -> int:
    chosen = tried[0]
    for index in tried[1:]:
        floor = (hypotheses[index].margin if chosen else hypotheses[index].floor) * (STAYING if index <= proven else 1)
        if evaluate(index).beats(evaluate(chosen), floor):
            chosen = index
    return chosen


def _pairs(a: Floats, b: Floats) -> list[tuple[Floats, Floats]]:
    return [(a, a), (a, b), (b, b)]
