"""The one criterion by which every model fits its chain:

J = the cost of the output under the source model − Σ log |Jacobian of each stage|
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from streambss.numerics import Floats, Samples, Signal
from streambss.numerics.batch import Batch
from streambss.numerics.curve import Curve
from streambss.sources.base import Likelihood, Source
from streambss.stages.base import Stage, Tangents, Term
from streambss.stages.chain import Chain
from streambss.stages.equaliser import Equaliser
from streambss.stages.linear import Linear
from streambss.stages.rails import Rails

DISTRUST = 1.5  # how fast a segment loses weight as it disagrees with the rest: attacks fit no stationary model
SHARPEST = 40  # information. A discrete source has more, but then the kernel's width limits the accuracy

Preconditioner = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Fit:
    chain: Chain
    frames: int = 0
    """How many it was fitted to: 0 for a start."""
    cost: float = np.inf
    """J, in nats a frame."""
    criterion: Criterion | None = None
    """The one that it is the minimum of."""
    maps: tuple[Curve, ...] = ()
    """The Gaussianizing maps of which the curves are corrections, on the same knots, if they are."""

    @property
    def information(self) -> float:
        """Of white outputs, on average: 1 for a Gaussian, and more the sharper their density."""
        return min(float(self.criterion.likelihood.information().mean()), SHARPEST) if self.criterion else 1.0

    @property
    def noise(self) -> float:
        """About the share of a white output's power that the error in one parameter adds."""
        return 1 / (self.frames * self.information)

    @property
    def visible(self) -> float:
        """The share of an error in a curve that shows as dependence: small when the linear stage does little.

        Of several channels the two most mixed count, since one that was not mixed in hides nothing of those.
        """
        return float(np.sort(self.criterion.visible)[-2:].min()) if self.criterion else 1.0


def likelihood_of(chain: Chain, batch: Batch, source: Source) -> Likelihood:
    return source.likelihood(batch, spared(chain, batch))


def spared(chain: Chain, batch: Batch) -> NDArray[np.bool_]:
    """The frames that were not clipped, nor thrown off by the equaliser."""
    if not (equaliser := chain.find(Equaliser)) or (equaliser.is_identity and chain[Rails].is_identity):
        return np.ones(batch.frames, bool)
    x = equaliser.apply(batch.samples, batch)
    return chain[Rails].spared(x) & Rails(equaliser.stops).spared(x)


class Criterion:
    """J in nats and its gradient, as a function of one vector: the parameters of each stage that is not `fixed`."""

    def __init__(
        self, batch: Batch, fit: Fit, source: Source, likelihood: Likelihood, fixed: Collection[type[Stage]] = ()
    ) -> None:
        # Not the batch, which every fit would then keep in memory.
        self._chain, self._source, self.likelihood = fit.chain, source, likelihood
        self._weights, self._trust = likelihood.usable, np.ones(len(batch))
        self.visible = np.ones(len(batch.samples))
        if source.white and (linear := fit.chain.find(Linear)):
            self.visible = linear.visible(Chain(fit.chain.stages[:-1]).apply(batch.latest(2048)))
        stiffness = source.stiffness(batch.frames, self.visible.min())
        self._terms: list[Term] = []
        self._input: Samples = batch.samples
        x: Samples = self._input
        pinned: list[bool] = []
        self._log_jacobian = 0.0
        for stage in fit.chain.stages:
            if (type(stage) not in fixed or self._terms) and (term := stage.term(x, batch, self._weights, stiffness)):
                self._terms.append(term)
                pinned += [type(stage) in fixed] * len(term.point)  # the gradient has to pass through it
                x, own = term.forward(x, self._weights)
                self._log_jacobian += own
            else:
                self._input = x = stage.apply(x, batch)
        self.output: Signal = x
        self._pinned = np.array(pinned)
        self.final = likelihood.adapt(x, self.visible.min(), fit.criterion.likelihood if fit.criterion else None)
        """Whether the likelihood is content with this round as the last."""
        self.start = np.concatenate([term.point for term in self._terms])
        self.reach = np.concatenate([np.broadcast_to(term.reach, len(term.point)) for term in self._terms])
        self.local = self._terms[0].local
        self._ends = np.cumsum([0, *(len(term.point) for term in self._terms)])
        self._priors = [(part, prior) for part, term in self._parts() if (prior := term.prior()) is not None]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        self._forward(point)
        return self._total(point, *self.likelihood(self.output))

    def linearised(self) -> tuple[float, Floats, Preconditioner]:
        """The value and the gradient at `start`, and what stands for the inverse Hessian there."""
        each, score = self.likelihood(self.output)
        if self._source.white:
            precondition = self._by_blocks()
        else:
            gradients = _backward(self._terms, score, len(self._trust))
            hessians = self._hessians(gradients.shape[1])
            self._distrust(gradients, hessians)
            self._forward(self.start)  # under the new weights
            precondition = np.linalg.inv(self._assembled(hessians)).__matmul__
        return *self._total(self.start, each, score), precondition

    def fit(self, point: Floats, value: float) -> Fit:
        if not np.array_equal(point, np.concatenate([term.point for term in self._terms])):  # the last step failed
            self._forward(point)
        chain = self._chain.using(*(term.stage() for term in self._terms))
        return Fit(chain, self.output.shape[1], value / float(self._weights.sum()), self)

    def gradients(self, batch: Batch, source: Source) -> Floats:
        """Those of each of other segments' own J, at the last point: (segments, parameters).

        Parameters that belong to a segment are not among them.
        """
        terms = [term for term in self._terms if not term.local]
        fixed = self._chain.using(*(term.stage() for term in self._terms if term.local)).stages[: -len(terms)]
        x, likelihood = Chain(fixed).apply(batch), likelihood_of(self._chain, batch, source)
        for term in terms:
            x = term.forward(x, likelihood.usable)[0]
        likelihood.adapt(x, 1, None)
        return _backward(terms, likelihood(x)[1], len(batch))

    def _parts(self) -> list[tuple[slice, Term]]:
        return list(zip(starmap(slice, pairwise(self._ends)), self._terms, strict=True))

    def _forward(self, point: Floats) -> None:
        x, self._log_jacobian = self._input, 0.0
        for part, term in self._parts():
            if not np.array_equal(term.point, point[part]):
                term.move(point[part])
            x, own = term.forward(x, self._weights)
            self._log_jacobian += own
        self.output = x

    def _total(self, point: Floats, each: Floats, score: Signal) -> tuple[float, Floats]:
        if not self._source.white:
            each, score = each * self._trust, score * self._trust.astype(np.float32).repeat(self._source.length)
        value, (gradient,) = float(each.sum()) - self._log_jacobian, _backward(self._terms, score, 1)
        for part, prior in self._priors:
            gradient[part] += (pull := prior @ point[part])
            value += float(point[part] @ pull) / 2
        return value, gradient

    def _by_blocks(self) -> Preconditioner:
        """With a white output, curves and weights hardly interact (Bussgang's theorem)."""
        blocks, information = [], self.likelihood.information()
        for part, term in reversed(self._parts()):
            steps, information = term.preconditioner(information, self.visible)
            blocks.append((part, steps))
        return lambda g: np.concatenate(
            [(steps @ g[part].reshape(len(steps), -1, 1)).ravel() for part, steps in blocks[::-1]]
        )

    def _hessians(self, columns: int) -> Floats:
        """Each segment's, by Gauss-Newton, in the columns of its gradient."""
        hessians, first = np.zeros((len(self._trust), columns, columns)), 0
        nothing = Tangents(np.empty((self.output.shape[1], 0), np.float32), np.empty(0, int))
        tangents: Iterable[Tangents] = [nothing] * len(self._input)
        for term in self._terms:
            tangents = term.tangents(list(tangents), first, hessians)  # the last are the largest, and come one by one
            first += len(term.point) - max(0, term.local - 1)
        for channel, (values, own) in enumerate(tangents):
            hessians[:, own[:, None], own] += self.likelihood.curvature(channel, values)
        return hessians

    def _distrust(self, gradients: Floats, hessians: Floats) -> None:
        """Weigh each segment by what parameters of its own would gain it."""
        ridge = 0.1 + 1e-9 * np.abs(np.einsum("sii->si", hessians)).max()
        if hessians.shape[1] > self._source.length / 2:  # one segment cannot tell so many apart
            steps = gradients / (np.einsum("sii->si", hessians) + ridge)
        else:
            steps = np.linalg.solve(hessians + ridge * np.eye(hessians.shape[1]), gradients[..., None])[..., 0]
        misfits = np.abs(np.vecdot(gradients, steps))
        used = self._weights.reshape(len(misfits), -1).any(1)
        trust = used * (1 + misfits / (np.median(misfits[used]) + 1e-9)) ** -DISTRUST
        self._trust = trust / trust[used].mean()
        self._weights = self.likelihood.usable * self._trust.astype(np.float32).repeat(self._source.length)

    def _assembled(self, hessians: Floats) -> Floats:
        local, shared = self.local, slice(bool(self.local), None)
        hessians *= self._trust[:, None, None]
        whole = np.diag(1 + 1e12 * self._pinned)  # the 1 pins the scales that J leaves free
        whole[local:, local:] += hessians[:, shared, shared].sum(0)
        whole[:local, :local] += np.diag(hessians[:local, 0, 0])
        whole[:local, local:] = hessians[:local, 0, shared]
        whole[local:, :local] = whole[:local, local:].T
        for part, prior in self._priors:
            whole[part, part] += prior
        return whole


def _backward(terms: Sequence[Term], score: Signal, pieces: int) -> Floats:
    gradients = []
    for term in reversed(terms):
        score, gradient = term.backward(score, pieces, further=term is not terms[0])
        gradients.append(gradient)
    return np.concatenate(gradients[::-1], 1)
