"""Turns fits into findings, and keeps the output steady from one to the next."""

from dataclasses import replace
from typing import Generic

import numpy as np

from streambss.inverse import Inverse
from streambss.models.base import Finding
from streambss.models.independence.search import Search, Verdict
from streambss.numerics import Floats
from streambss.numerics.curve import Curve
from streambss.numerics.independence import Signal, screen
from streambss.numerics.independence.evidence import likeness
from streambss.numerics.independence.fit import Batch, Fit, S

LEVEL = 1 / 16  # the outputs' RMS: 24 dB under full scale is room for the crest of almost any source
_COMPARED = 2048  # frames on which two fits are compared
_SAVED_FRAMES = 1 << 16  # what a saved state counts for
_STEADY_FRAMES = 8192  # fits to fewer may differ by a local minimum, which is no drift
_LEAST_DRIFT = 1e-3  # of the outputs' power
_MOST_AVERAGED = 8  # batches, so that the mean still forgets
_OVERSHOOT = 0.2  # the share of its range by which a curve runs on past the samples seen, before it turns flat


class Publisher(Generic[S]):
    """Holds the fit in use. It may be older than the newest fit, or the mean of several."""

    def __init__(self, search: Search[S], start: tuple[Inverse, ...]) -> None:
        self._search = search
        self.findings = tuple(Finding(inverse) for inverse in start)
        self._held: Fit[S] | None = None
        self._doubted = False
        if (stage := search.stage_of(start)) is not None:
            self._held = Fit(
                tuple(inverse.curve for inverse in start), stage.weighted(stage.weights / LEVEL), _SAVED_FRAMES
            )
        self._in_use = self._held is not None

    @property
    def frames(self) -> int:
        """Those behind the fit in use, if there is one."""
        return self._held.frames if self._held and self._in_use else 0

    def doubt(self) -> None:
        """The signal's statistics have changed. Whether the system has, the next fit will show."""
        self._doubted = self.findings[0].state != "learning" or self._doubted

    def decline(self, verdict: Verdict, since: int) -> None:
        """There is no fit for the frames from `since`."""
        self._revise(state=verdict.state, reason=verdict.reason)
        if self._in_use and not verdict.holds:
            self._in_use = False
            self._move(since)
            self._revise(inverse=Inverse(), distortion_db=None)

    def offer(self, fit: Fit[S], batch: Batch, fresh: int, since: int, first_frame: int) -> bool:
        """Take in `fit`, made from `batch`, which begins at `first_frame` and ends in `fresh` frames new to any fit.

        The system has been the same from `since`, unless it drifts, which the result says.
        """
        probe, held = batch.latest(_COMPARED), self._held
        reference = held.outputs(probe.samples) if held else probe.gaussianized
        fit = replace(fit, stage=self._search.aligned(fit.stage, fit.outputs(probe.samples), reference))
        y = fit.outputs(probe.samples)
        self._revise(state=self._search.settled.state, reason=self._search.settled.reason)

        drifts = False
        if held and self._in_use:
            distance = np.mean(np.square(y - reference)[:, held.stage.inner])
            if held.frames >= batch.frames and distance < fit.error:
                self._doubted = False
                if held.frames > batch.frames and batch.frames < 3 * self._search.window // 4:
                    return False
                frames = min(held.frames + fresh, _MOST_AVERAGED * batch.frames)
                fit = replace(held.towards(fit, fresh / frames), frames=frames)
            elif not self._doubted and min(held.frames, batch.frames) >= _STEADY_FRAMES:
                drifts = bool(distance > max(_LEAST_DRIFT, 4 * held.error, 4 * fit.error))
        if drifts or self._doubted or not self._in_use:
            self._move(first_frame + batch.frames // 4 if drifts else since)

        self._held, self._in_use = fit, True
        inverses = self._search.inverses(list(map(_tamed, fit.curves)), fit.stage.weighted(LEVEL * fit.stage.weights))
        self.findings = tuple(
            replace(finding, inverse=inverse, distortion_db=distortion_db(row, y))
            for finding, inverse, row in zip(self.findings, inverses, probe.samples, strict=True)
        )
        return drifts

    def _move(self, since: int) -> None:
        self._revise(since=since, changes=self.findings[0].changes + self._doubted)
        self._doubted = False

    def _revise(self, **fields: object) -> None:
        self.findings = tuple(replace(finding, **fields) for finding in self.findings)  # type: ignore[arg-type]


def distortion_db(channel: Floats, outputs: Signal) -> float:
    """The SDR of one input channel against the output that it is most like."""
    share = np.clip(likeness(channel[None], outputs).max(), 1e-6, 1 - 1e-12)
    return float(10 * np.log10(share / (1 - share)))


def _tamed(curve: Curve) -> Curve:
    """Past deep saturation the end slopes are huge, and one stray sample would pull the output's gain down."""
    knots, values = curve.knots, curve.values
    span, overshoot = knots[-1] - knots[0], _OVERSHOOT * (values[-1] - values[0])
    low, high = screen.margins(curve, _OVERSHOOT)
    below, above = np.clip(curve([knots[0] - low, knots[-1] + high]), values[0] - overshoot, values[-1] + overshoot)
    knots = np.concatenate(
        [[knots[0] - low - span, knots[0] - low], knots, [knots[-1] + high, knots[-1] + high + span]]
    )
    return Curve(knots, np.concatenate([[below, below], values, [above, above]]))
