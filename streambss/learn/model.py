"""What the tracker asks of a model: its stages, its source, its starts, and the hypotheses to choose among."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from streambss.learn import steady
from streambss.learn.criterion import Fit
from streambss.learn.excerpts import Excerpts
from streambss.learn.solver import solve
from streambss.numerics.batch import Batch
from streambss.numerics.window import Window
from streambss.path.layout import Layout
from streambss.settings import Settings
from streambss.sources.base import Source
from streambss.stages.chain import Chain
from streambss.status import State


class Diagnosis(NamedTuple):
    state: State
    reason: str
    lasting: bool = True
    """Whether it stands until the change test says otherwise. If not, the newest frames are looked into anew."""
    holds: bool = False
    """Whether an earlier inverse stays in use."""
    successor: type[Model] | None = None
    """The model that suits this signal instead."""


class Hypothesis(NamedTuple):
    """One explanation of the signal. It is played if its diagnosis is "settled"."""

    diagnosis: Diagnosis
    restrict: Callable[[Batch, Fit], Chain | None] = lambda batch, fit: fit.chain
    """Its chain, from the free fit to a batch. `None` if that fit rules it out."""
    floor: float = 0.0
    """The evidence against the first hypothesis that the source model's bias alone can give it."""
    margin: float = 0.0
    """Likewise against any other before it, once the first is ruled out."""


class Model(ABC):
    """Serves one channel, or all together. It is deterministic and can be pickled."""

    source: Source
    watches: ClassVar[bool] = False
    """Whether `listen` sees every change, so that the change test need not run."""
    spare: tuple[int, ...] = ()
    """Channels that tell nothing. The learner hears a source of their own on each, so that no fit is singular."""

    def __init__(self, settings: Settings, layout: Layout, start: Chain) -> None:
        self.settings, self.identity = settings, Chain.identity(layout.stages, layout.group)

    @classmethod
    @abstractmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        """Spend the latency that `settings` allow, or any if `offline`. Raise `SettingError` on unfit settings."""

    def spares(self, window: Window) -> tuple[int, ...]:
        """What `spare` should be by now."""
        return ()

    def listen(self, window: Window, probe: Batch, playing: Chain) -> int | None:
        """Learn what needs every frame. Gives the onset of a change that this shows."""
        return None

    def onset(self, chain: Chain, batch: Batch) -> int | None:
        """Where the damage that `chain` undoes begins, if it would harm what comes before that in `batch`."""
        return None

    def placed(self, onset: int) -> int:
        """Where a change began that the change test puts at `onset`."""
        return onset

    def amended(self, chain: Chain) -> Chain:
        """`chain`, with what `listen` has found. The same object if that is nothing new."""
        return chain

    def outdated(self, fit: Fit) -> bool:
        """Whether to go on from `fit` now, and not only when the signal has grown."""
        return self.amended(fit.chain) is not fit.chain

    @abstractmethod
    def fit(self, batch: Batch, before: Fit | None, excerpts: Excerpts, final: bool) -> tuple[Fit, Diagnosis | None]:
        """The best fit, from `before` or from the model's starts, and what stands in its way, if anything does."""

    def refit(self, batch: Batch, fit: Fit, rounds: int = 1) -> Fit:
        """`fit`, moved to the optimum for other segments of the same stream."""
        return solve(batch, fit, self.source, rounds=rounds)

    @abstractmethod
    def hypotheses(self, batch: Batch, fit: Fit, excerpts: Excerpts) -> Sequence[Hypothesis]:
        """The simplest first."""

    @abstractmethod
    def rival_floor(self, chain: Chain, frames: int) -> float:
        """The evidence that `chain` may show on the `frames` it was fitted to, against one that is as good."""

    @abstractmethod
    def finish(self, chain: Chain, playing: Chain, settled: bool, batch: Batch, survey: Batch) -> Chain:
        """A hypothesis's chain in the units of the output, fit to follow the one that is `playing`."""

    def aligned(self, chain: Chain, reference: Chain, batch: Batch, ahead: int) -> Chain:
        """A new fit, with the sign and the delay or order of the one before."""
        return steady.aligned(chain, reference, batch, ahead)

    def distortion_db(self, chain: Chain, survey: Batch) -> tuple[float, ...]:
        return steady.distortion_db(chain, survey)

    def describe(self, chain: Chain, diagnosis: Diagnosis) -> Diagnosis:
        """What to say while a finished `chain` plays."""
        return diagnosis
