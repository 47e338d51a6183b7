"""Holds the chain in use, which may be older than the newest fit or the mean of several, and says what it means."""

from dataclasses import dataclass, replace

from streambss.learn import steady
from streambss.learn.excerpts import Excerpts
from streambss.learn.model import Diagnosis, Model
from streambss.learn.selection import beats
from streambss.numerics.batch import Batch
from streambss.sources.base import Source
from streambss.stages.chain import Chain
from streambss.status import State

NEAR = 0.02  # of the output's power: a chain that differs more from the one in use belongs to another system
SENIOR = 4  # a chain that rests on this many times the frames of a new fit stays until that beats it
SAVED = 1 << 17  # the frames that a saved state counts for
AVERAGED = 8  # full windows, so that the mean still forgets


@dataclass(frozen=True)
class Finding:
    """What is believed of the channels that are learned together."""

    chain: Chain
    """The same object as before when nothing changed, which spares the signal path a fade."""
    state: State = "learning"
    reason: str = "too little signal so far"
    distortion_db: tuple[float, ...] | None = None
    since: int = 0
    """The first frame that the chain suits. Offline, it replaces earlier ones from there on."""
    changes: int = 0
    """How often the system has changed."""
    until: int = 0
    """The last frame that it was fitted to."""


class Publisher:
    def __init__(self, start: Finding) -> None:
        self.finding, self.reference = start, start.chain
        """The last chain that was no identity gives the next its sign, delay and order."""
        self._frames = 0 if start.chain.is_identity else SAVED  # on which the chain in use rests
        self._current = self._doubted = False  # whether it was fitted to this stretch, or else to one that has ended
        self._heard = self._fresh = 0  # frames of signal since then, and since the last offer

    def hear(self, frames: int) -> None:
        self._heard, self._fresh = self._heard + frames, self._fresh + frames

    def patience(self, source: Source) -> int:
        """The frames of the stream until finding nothing will mean that there is nothing."""
        return (source.firm - self._heard) * source.stride

    def doubt(self, certain: bool = False) -> None:
        """A stretch has ended. Unless it is `certain` that the system has changed, the next fit will show."""
        self._frames *= not certain
        if self._current or certain:
            self._current, self._doubted, self._heard = False, True, 0

    def is_near(self, chain: Chain, batch: Batch) -> bool:
        return self._frames > 0 and steady.difference(chain, self.finding.chain, batch) < NEAR

    def hold(self, diagnosis: Diagnosis, firm: bool) -> None:
        """Keep the chain. Until a diagnosis is `firm`, the reason still says what that chain does."""
        reason = diagnosis.reason if firm or self.finding.chain.is_identity else self.finding.reason
        self.finding = replace(self.finding, state=diagnosis.state if firm else "learning", reason=reason)

    def offer(
        self,
        model: Model,
        chain: Chain,
        diagnosis: Diagnosis,
        batch: Batch,
        excerpts: Excerpts,
        near: bool,
        final: bool,
    ) -> None:
        """Take in the `chain` that was chosen for `batch`. If `near`, it is for the same system as the one in use."""
        old, source, settled = self.finding, model.source, diagnosis.state == "settled"
        # A white source shows at once that a fit helps, but that nothing does may only be a pause.
        firm = self.patience(source) <= 0 or (
            settled or (final and batch.frames >= self._frames) if source.white else final
        )
        if diagnosis.holds or (source.white and not firm):
            return self.hold(diagnosis, firm)
        if (settled or not source.white) and self._outranks(model, chain, batch):
            self.finding = replace(old, chain=model.amended(old.chain))
            return self.hold(diagnosis if source.white else Diagnosis("settled", old.reason), firm)

        survey = excerpts.survey(batch, chain)
        chain = self._averaged(model.finish(chain, old.chain, old.state == "settled", batch, survey), batch, near)
        chain = old.chain if chain.equals(old.chain) else chain
        changes = old.changes + (self._doubted and not (source.white and (near or chain is old.chain)))
        begins = self._doubted or (source.white and self._current and old.chain.is_identity)
        self._current, self._doubted, self._fresh, self._frames = True, False, 0, self._frames * settled
        self.reference, diagnosis = chain if settled else self.reference, model.describe(chain, diagnosis)
        firm |= diagnosis.state == "settled" and not settled  # what was seen with no fit, as rails are, is certain
        self.finding = Finding(
            chain,
            diagnosis.state if firm else "learning",
            Finding.reason if chain.is_identity and not firm else diagnosis.reason,
            model.distortion_db(chain, survey) if settled else None,
            excerpts.since if begins else old.since,
            changes,
            int(batch.starts[-1]),
        )

    def _outranks(self, model: Model, chain: Chain, batch: Batch) -> bool:
        """Whether the chain in use rests on far more frames than the new one, and suits `batch` about as well."""
        if self._current or self._frames <= SENIOR * batch.frames or model.watches:
            return False
        probe = batch.latest(model.source.firm)
        return not beats(
            chain.extended(), self.finding.chain, probe, model.source, model.rival_floor(chain, probe.frames)
        )

    def _averaged(self, chain: Chain, batch: Batch, near: bool) -> Chain:
        """With the one in use, if the window has only slid on since."""
        if not (near and self._current and self._frames >= batch.frames):
            self._frames = batch.frames
            return chain
        fresh = min(self._fresh, batch.frames)
        self._frames = min(self._frames + fresh, AVERAGED * batch.frames)
        return self.finding.chain.towards(chain, fresh / self._frames)
