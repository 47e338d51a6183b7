"""`curve`: sound passed a curve, and perhaps then a filter. What a flat part of the curve has lost is rebuilt."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from streambss.errors import SettingError
from streambss.learn import steady
from streambss.learn.colour import levelling
from streambss.learn.criterion import Fit, spared
from streambss.learn.excerpts import Excerpts
from streambss.learn.harm import HarmTest
from streambss.learn.model import Diagnosis, Hypothesis, Model
from streambss.learn.plateaus import FOLLOWING, release
from streambss.learn.selection import curve_gain
from streambss.learn.solver import ROUNDS, solve
from streambss.loudness import RATES
from streambss.models import shapes
from streambss.models.overload import SURE, Overload
from streambss.numerics.batch import Batch
from streambss.numerics.curve import Curve
from streambss.numerics.likeness import likeness
from streambss.numerics.window import Window
from streambss.path import rebuild
from streambss.path.layout import Layout
from streambss.path.level import MAX_NOTICE
from streambss.path.rebuild.ring import SLOWEST_PACE
from streambss.settings import Settings
from streambss.sources.sound import CAPACITY, Autoregressions, Sound
from streambss.stages.chain import Chain
from streambss.stages.coupling import OFFSET_SPREAD, Coupling, running_sums
from streambss.stages.curves import Curves
from streambss.stages.equaliser import Equaliser
from streambss.stages.rails import NO_RAILS, Rails
from streambss.stages.wraps import TURN, Wraps

LATENCY_SECONDS, NOTICE_SECONDS, FADE_SECONDS = 0.01, 0.001, 0.12  # the gain falls within a fade, and must not jump
# The floors, from benchmarks/floors.py. A voice or an instrument is lopsided itself, and so that takes more.
SYMMETRIC_FLOOR, LOPSIDED_FLOOR = 1e-5, 4e-4
LOPSIDED_MARGIN = 1.5e-4  # against a symmetric curve, once there is one
FILTERED = 30  # the factor on both behind an equaliser, which was chosen to make the signal look saturated
CENSORED = 3  # the power of the share of frames between the rails by which both are divided: fewer are more biased
RIVAL_FLOOR, COUPLED_RIVAL_FLOOR = 6e-5, 2e-2  # for a curve fitted to one passage. Drift blurs the comparison
TELLING = 300  # with a higher factor on the floors, even deep saturation might not reach them
PREDICTION_GAIN = 0.5  # nats a sample: with less to predict, a fit would only make the signal Gaussian
COUPLING_HZ = 0.7, 40  # the corners looked for
COUPLING_FLOOR = 0.01  # nats a sample that a coupling, with its offset for each segment, must earn
FILTER_LEAD, FILTER_FLOOR = 1.1, 0.03  # the same for an equaliser, as a factor and on top: it was chosen from many
FRESH = 0.45  # of the segments: when so many are new, the filter and the rails are looked for again
REVIEWS = 3  # while a curve plays, the change test watches it: then the stretch must also have grown by this factor
DRIFT_SLOPE = 9  # behind a high-pass, an end that is steeper magnifies the drift more than it restores
STOP_SLOPE = 5  # an end of the inverse that is steeper is where the system saturates
OVER_RAILS = 1.3  # how much higher than the rails most rebuilt peaks stand
GAIN_SLACK = 0.1  # once settled, the small-signal gain may stray this far from 1, so that loud passages hold still

_STRAIGHT = Diagnosis(
    "clean", "no curve explains the signal better than none: it is clean, or a filter or a room has blurred the curve"
)
_NOISE = Diagnosis(
    "unidentifiable", "the signal is too like noise or a synthetic wave to show a curve, so it passes unchanged"
)
_BRIEF = Diagnosis("unidentifiable", "the signal is too short or too uniform to tell whether it passed a curve")
_HURRIED = Diagnosis("unidentifiable", "the signal is clipped, but the latency allowed is too short to rebuild it")


class SoundCurve(Model):
    def __init__(self, settings: Settings, layout: Layout, start: Chain) -> None:
        super().__init__(settings, layout, start)
        self.source, self._rebuilds = _source(settings), layout.rebuild > 0
        self._overload = Overload(settings.rate, self.source, self.identity, start)
        self._corners = [2 * math.pi * hertz / max(settings.rate, SLOWEST_PACE) for hertz in COUPLING_HZ]
        self._harm, self._bent = HarmTest(self.source), False
        self._filters, self._reviewed = (start[Equaliser], start[Coupling]), 0

    @classmethod
    def layout(cls, settings: Settings, offline: bool) -> Layout:
        settings.allow("keep_loudness", "rails", "only")
        if settings.keep_loudness and not RATES[0] <= settings.rate <= RATES[1]:
            raise SettingError(f"keep_loudness is for sound, at a rate from {RATES[0]:,} to {RATES[1]:,} Hz")
        allowed = settings.latency_bound(int(LATENCY_SECONDS * settings.rate))
        notice = 0 if offline else min(int(NOTICE_SECONDS * settings.rate), allowed, MAX_NOTICE)
        ahead = rebuild.lookahead(settings.rate, None if offline else allowed - notice, settings.width)
        settings.check_rebuilds(ahead)
        return Layout(
            (Wraps, Equaliser, Rails, Coupling, Curves),
            group=1,
            memory=_source(settings).memory,
            fade=max(16, min(round(FADE_SECONDS * settings.rate / (4 if offline else 1)), 8192)),
            partners=settings.channels,
            rebuild=ahead,
            level=notice,
        )

    def listen(self, window: Window, probe: Batch, playing: Chain) -> int | None:
        self._bent = not playing[Curves].is_identity
        onsets = self._overload.listen(window, probe, self._bent), self._harm.ended(playing, probe)
        return min((onset for onset in onsets if onset is not None), default=None)

    def onset(self, chain: Chain, batch: Batch) -> int | None:
        return self._harm.began(chain, batch)

    def placed(self, onset: int) -> int:
        return self._harm.placed(onset)

    def amended(self, chain: Chain) -> Chain:
        if whole := self._overload.explanation:
            return chain if chain[Wraps].on == whole[Wraps].on else whole
        bounds, rails = self._overload.rails.bounds, chain[Rails]
        if bounds == (NO_RAILS if rails.share else rails.bounds):
            return chain
        return chain.using(Equaliser(), Rails(bounds, rails.noise))

    def fit(self, batch: Batch, before: Fit | None, excerpts: Excerpts, final: bool) -> tuple[Fit, Diagnosis | None]:
        if math.isinf(excerpts.scarcity()):
            self._overload.forget()
            return Fit(self.identity), _NOISE._replace(lasting=False)
        chain, rails = before.chain if before else self.identity.using(*self._filters), self._overload.rails
        chain = chain.using(rails) if rails.is_identity else chain.using(Equaliser(), rails)
        due = not self._bent or batch.starts[-1] - excerpts.since >= REVIEWS * (self._reviewed - excerpts.since)
        review, equalisers = final or not before or (due and np.mean(batch.starts > self._reviewed) >= FRESH), []
        if review and not rails.given and self._overload.clipped(batch) < SURE:
            self._overload.review(batch, equalisers := levelling(batch, self.settings.rate), excerpts.scarcity())
        if self._overload.explanation:
            return Fit(self.identity), _STRAIGHT._replace(lasting=False)
        fit = solve(batch, Fit(chain), self.source, rounds=ROUNDS if final else 3)
        faded = 0 < fit.chain[Coupling].corner < self._corners[0] / 2
        if fit.frames and (review or faded):
            self._reviewed, fit = batch.starts[-1], self._reconsidered(batch, fit, equalisers * rails.is_identity)
            self._filters = fit.chain[Equaliser], Coupling(fit.chain[Coupling].corner)
        if not fit.criterion:
            return fit, _NOISE._replace(lasting=False)
        likelihood = fit.criterion.likelihood
        assert isinstance(likelihood, Autoregressions)
        return fit, _NOISE if likelihood.prediction_gain() < PREDICTION_GAIN else None

    def hypotheses(self, batch: Batch, fit: Fit, excerpts: Excerpts) -> Sequence[Hypothesis]:
        # The segments that stay between rails are no fair sample, and bias a symmetric curve as much as any.
        scarcity, floor = excerpts.scarcity(), SYMMETRIC_FLOOR if fit.chain[Rails].is_identity else LOPSIDED_FLOOR
        nothing = _STRAIGHT if scarcity < TELLING else _BRIEF
        scarcity /= max(float(spared(fit.chain, batch).mean()), 1 / batch.frames) ** CENSORED
        scarcity *= 1 if fit.chain[Equaliser].is_identity else FILTERED
        return [
            Hypothesis(nothing, lambda batch, fit: fit.chain.using(self.identity[Curves])),
            Hypothesis(Diagnosis("settled", "a symmetric curve"), partial(_shaped, True), scarcity * floor),
            Hypothesis(
                Diagnosis("settled", "a lopsided curve"),
                partial(_shaped, False),
                scarcity * LOPSIDED_FLOOR,
                LOPSIDED_MARGIN,
            ),
        ]

    def rival_floor(self, chain: Chain, frames: int) -> float:
        return COUPLED_RIVAL_FLOOR if chain[Coupling].corner or chain[Equaliser].is_high_pass else RIVAL_FLOOR

    def finish(self, chain: Chain, playing: Chain, settled: bool, batch: Batch, survey: Batch) -> Chain:
        rails, (curve,) = self._overload.rails if self._rebuilds else Rails(), chain[Curves].curves
        if curve.is_identity:
            clipping = self._overload.explanation or self.identity.using(rails)
            if clipping[Wraps].on:
                return replace(clipping, peak=TURN)
            clipping = clipping if self._rebuilds else self.identity
            rails = clipping[Rails]
            # The mean, since the median of deep clipping may lie on a rail.
            rest, slack = float(survey.samples.mean()), 0.01 * np.ptp(survey.samples)
            rest = playing.rest if abs(rest - playing.rest) < slack else rest
            swing = max((abs(rail - rest) for rail in rails.bounds if math.isfinite(rail)), default=0)
            return replace(clipping, rest=rest, peak=OVER_RAILS * swing)
        equaliser, coupling = chain[Equaliser], chain[Coupling]
        rest = batch.rest if coupling.corner else chain.rest  # the servo holds a coupled output there
        curve = Curve(curve.knots + (rest - chain.rest), curve.values + (rest - chain.rest))
        low, high = np.where(curve.slopes[[0, -1]] > STOP_SLOPE, curve.knots[[0, -1]], [-math.inf, math.inf])
        curves, gain = Curves((curve.extended(),)), np.ones(1)
        if settled and not playing[Curves].is_identity:
            new, old = (each.curves[0](equaliser.apply(survey.samples, survey)) for each in (curves, playing[Curves]))
            gain = steady.matching(new, old, GAIN_SLACK)
            # A step in the output's mean would thump.
            curves = curves.scaled(
                gain, rest - gain * rest if coupling.corner else old.mean(1, float) - gain * new.mean(1, float)
            )
        steps = np.diff(np.unique(batch.samples))
        rails = replace(rails, noise=max(rails.noise, float(steps.min()) / math.sqrt(12)))
        if rails.is_identity and self._rebuilds and not coupling.corner:
            bounds = shapes.drowned(chain[Curves].curves[0], equaliser.apply(batch.samples, batch)[0], rest)
            rails = rails if bounds == NO_RAILS else Rails(bounds, rails.noise, FOLLOWING, release(self.settings.rate))
        stages = Wraps(), equaliser, rails, Coupling(coupling.corner, (float(low), float(high))), curves
        return Chain(stages, rest, float(gain[0] * np.abs(curve.values - rest).max()))

    def describe(self, chain: Chain, diagnosis: Diagnosis) -> Diagnosis:
        if chain.is_identity:
            return diagnosis if self._overload.rails.is_identity and not self._overload.explanation else _HURRIED
        if chain[Wraps].on:
            return Diagnosis("settled", "undoing overload that wrapped round")
        parts = [] if chain[Curves].is_identity else [diagnosis.reason]
        if corner := chain[Coupling].corner:
            parts.append(f"AC coupling at {corner * self.settings.rate / (2 * math.pi):.3g} Hz")
        if not chain[Rails].is_identity:
            parts.append(chain[Rails].describe())
        if not chain[Equaliser].is_identity:
            parts.append(f"behind {chain[Equaliser].describe(self.settings.rate)}")
        return Diagnosis("settled", f"undoing {', '.join(parts)}")

    def _reconsidered(self, batch: Batch, fit: Fit, equalisers: list[Equaliser]) -> Fit:
        """With the filter, of any kind or none, under which the curve gains the most."""
        if not fit.chain[Equaliser].is_identity:
            fit = solve(batch, Fit(self.identity), self.source, rounds=3)
        plain = self._recoupled(batch, fit)
        if not equalisers:
            return plain
        rivals = [solve(batch, Fit(self.identity.using(each)), self.source, rounds=2) for each in equalisers]
        own, *gains = (curve_gain(each.chain, batch, self.source) for each in (plain, *rivals))
        leads = max(gains) > FILTER_LEAD * own + FILTER_FLOOR
        return solve(batch, rivals[np.argmax(gains)], self.source) if leads else plain

    def _recoupled(self, batch: Batch, fit: Fit) -> Fit:
        """With a coupling if it had none, or without if it had one, should that fit better."""
        (least, most), had = self._corners, fit.chain[Coupling].corner
        if not had and likeness(batch.samples, fit.chain.apply(batch))[0, 0] > 0.999:  # no curve, no evidence
            return fit
        corner = 0 if had else _narrowest(batch, least, most)
        if corner == had:
            return fit
        rival = solve(batch, Fit(fit.chain.using(Coupling(corner))), self.source, rounds=1 if had else 3)
        plain, coupled = (rival, fit) if had else (fit, rival)
        lead = curve_gain(coupled.chain, batch, self.source) - curve_gain(plain.chain, batch, self.source)
        best = coupled if lead > COUPLING_FLOOR and least / 2 < coupled.chain[Coupling].corner < most else plain
        return fit if best is fit else solve(batch, best, self.source)


def _source(settings: Settings) -> Sound:
    return Sound.at(settings.rate, settings.window or CAPACITY)


def _shaped(symmetric: bool, batch: Batch, fit: Fit) -> Chain:
    """The fit in the input's units, with a small-signal gain of 1 about its `rest`."""
    coupling = fit.chain[Coupling]
    inputs = coupling.apply(fit.chain[Equaliser].apply(batch.samples, batch), batch)[0]
    ordered = np.sort(inputs[spared(fit.chain, batch)])
    if not (fit.frames and len(ordered) and np.ptp(ordered)):
        return fit.chain
    curve, few = shapes.tamed(fit.chain[Curves].curves[0], ordered), ordered[:: max(1, len(ordered) // 256)]
    segments, sure = inputs.reshape(len(batch), -1)[:, ::4], np.ones(len(batch))
    if fit.chain[Equaliser].is_high_pass:
        curve = shapes.capped(curve, ordered, DRIFT_SLOPE)
    if coupling.corner:
        curve = shapes.capped(curve, ordered, 0.5 / OFFSET_SPREAD)  # a steeper end would only magnify their errors
        # Only a segment that the curve bends shows its offset, but such a one is no fair sample. So it lends it.
        bends = np.interp(segments, curve.knots[1:], np.log(curve.slopes + 1e-300)).var(1)
        segments, sure = coupling.surroundings(batch), (bends / (1 + bends)) ** 2 + 1e-6
    centre, doubt = shapes.resting_point(curve, segments, sure)
    if symmetric:
        curve = shapes.symmetric(curve, few, centre, doubt)
    if symmetric and coupling.corner:  # as the servo will see it, less the tails, which real offsets throw far
        middle, reach = curve(centre), 1.5 * curve(segments).std()
        centre = shapes.resting_point(curve, segments.clip(*curve.inverse([middle - reach, middle + reach])), sure)[0]
    return replace(fit.chain.using(Curves((shapes.anchored(curve, few, centre),))), rest=centre)


def _narrowest(batch: Batch, least: float, most: float) -> float:
    """The corner, or 0, whose undoing narrows the signal most: it levels the tilted tops that saturation left.

    The likelihood's own minimum lies in a funnel, which Newton steps from afar do not find.
    """
    samples, sums, outer = batch.samples.reshape(len(batch), -1), running_sums(batch), max(1, len(batch) // 12)

    def width(corner: float) -> float:
        undone = samples + corner * sums
        return float(np.sort(undone.max(1))[-outer:].sum() - np.sort(undone.min(1))[:outer].sum())

    best, narrowest, trial = 0.0, width(0), least
    while trial <= most and (narrower := width(trial)) < narrowest:  # the width is convex
        best, narrowest, trial = trial, narrower, 1.25 * trial
    return best
