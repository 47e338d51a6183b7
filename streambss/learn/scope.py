"""What the user has said about the damage: where the rails are, and which kind alone may be undone."""

from dataclasses import replace

from streambss.learn.publisher import Finding
from streambss.settings import Settings
from streambss.stages.chain import Chain
from streambss.stages.equaliser import Equaliser
from streambss.stages.rails import Rails


class Scope:
    """Narrows one tracker's findings, and the state that it starts from.

    The model still explains all that it sees, or it would take a curve for clipping, and clipping for a curve.
    """

    def __init__(self, settings: Settings, start: Chain) -> None:
        saved = start.find(Rails) or Rails()
        self._rails = Rails.at(*settings.rails) if settings.rails else saved if saved.given else None
        self._only, self._last = settings.only, start
        self._identity = Chain.identity([type(stage) for stage in start.stages], 1 + settings.iq)

    def narrowed(self, finding: Finding) -> Finding:
        if not (self._rails or self._only):
            return finding
        finding = self._railed(finding, self._rails) if self._rails else finding
        finding = self._alone(finding) if self._only else finding
        self._last = self._last if finding.chain.equals(self._last) else finding.chain  # which spares the path a fade
        return replace(finding, chain=self._last)

    def _railed(self, finding: Finding, rails: Rails) -> Finding:
        chain = finding.chain
        if chain[Rails].bounds == rails.bounds:
            return replace(finding, chain=chain.using(rails))
        # Given rails are levels of the input, so what was learned behind a filter does not go with them.
        if not chain.bends or not (chain.find(Equaliser) or Equaliser()).is_identity:
            chain, finding = self._identity, replace(finding, distortion_db=None)
        reason = f"undoing {'a curve, ' * chain.bends}{rails.describe()}"
        return replace(finding, chain=chain.using(rails), state="settled", reason=reason)

    def _alone(self, finding: Finding) -> Finding:
        chain, rails = finding.chain, finding.chain[Rails]
        if self._only == "curve":
            kept, other = chain.using(Rails(noise=rails.noise)) if chain.bends else self._identity, "clipping"
            if chain.is_identity or (chain.bends and rails.is_identity):
                return finding
        elif chain.bends:  # beside a curve, smeared rails are only where noise has drowned it
            kept, other = self._identity if rails.share else self._identity.using(replace(rails, noise=0.0)), "a curve"
        else:
            return finding
        left = f"{other} was found, and left alone as asked"
        if kept.is_identity:
            return replace(finding, chain=self._identity, state="unidentifiable", reason=left, distortion_db=None)
        if self._only == "curve":
            return replace(finding, chain=kept, reason=f"undoing a curve; {left}")
        return replace(finding, chain=kept, reason=f"undoing {rails.describe()}; {left}", distortion_db=None)
