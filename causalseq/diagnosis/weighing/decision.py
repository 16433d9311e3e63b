"""Weigh the explanations of a log against one another, and against the instruments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, advisory, failure
from causalseq.diagnosis.copycat import reads_last_action
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.findings import Findings, Note, Weighed
from causalseq.diagnosis.form_checks import Dynamics
from causalseq.diagnosis.weighing.design import Design
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.diagnosis.weighing.noise_checks import hausman_check, innovation_check
from causalseq.diagnosis.weighing.noise_end import noise_end
from causalseq.diagnosis.weighing.ranking import Ranking, rank
from causalseq.diagnosis.weighing.rivals import (
    own_last_action,
    range_note,
    rivals,
    shared_disturbance,
    tie,
    untold,
)
from causalseq.diagnosis.weighing.screening import longest_order
from causalseq.progress import working
from causalseq.stats.arma import Noise

_MOST_CLOSE = 8


@dataclass(frozen=True)
class Decision:
    """What the data alone say. With neither `fitted` nor `lag`, the route is adjustment.

    Attributes:
        findings: The evidence, before the precision of any estimate is known.
        explanation: The one that was settled on.
        fitted: The likelihood fit to take the policy from; None to take it from instruments.
        lag: The lag from which states are instruments; None if no lag is known to be.
        others: The fits that do nearly as well, each with how far its BIC trails that of `fitted`.
    """

    findings: Findings
    explanation: Explanation
    fitted: Fitted | None = None
    lag: int | None = None
    others: Sequence[tuple[Fitted, float]] = ()

    @property
    def habitual(self) -> bool:
        """Whether the explanation that ranked first has habits."""
        ranked = (row.subject for row in self.findings.weighed if row.deficit is not None)
        return any(isinstance(each, Explanation) and each.habits for each in islice(ranked, 1))


def weigh(design: Design, dynamics: Dynamics, remembers: bool, sensor: bool = True) -> Decision:
    """Find the simplest explanation that the log supports, and say if it settles the policy.

    Args:
        remembers: Whether the policy may have habits. If not, any that are found contradict it.
        sensor: Whether the likelihood may allow for a noisy sensor.
    """
    with working("Weighing the explanations of the log"):
        doubted = (dynamics.markov.p_value or 0) < thresholds.HINT_LEVEL
        doubted &= sensor and dynamics.markov.outcome != "skipped"
        ranked = rank(design.sampled(), design.demos, sensor=None if doubted else False)
        return _Weighing(ranked, dynamics, remembers).decision()


def close_to(lead: Fitted, ranked: Ranking) -> Ranking:
    """The other fits that the log supports, each with how far it trails the `lead`."""
    if lead.noise_free:  # the others are then the same law with parts that it does not need
        return []
    own = next(deficit for fitted, deficit in ranked if fitted is lead)
    near = [pair for pair in ranked if pair[0] is not lead and pair[1] < thresholds.BIC_WINDOW]
    others = [(fitted, deficit - own) for fitted, deficit in near[:_MOST_CLOSE] if fitted.white]
    # A gain that the integral leaves out is small, but not known to be zero.
    habits = [replace(each, unsummed=()) for each in lead.explanation.habits]
    if (whole := lead.explanation.with_habits(habits)) != lead.explanation:
        others = [pair for pair in others if pair[0].explanation != whole]
        others.append((Fitted(whole, lead.design, lead.equations).on(lead.design), 0.0))
    return others


class _Weighing:
    def __init__(self, ranked: Ranking, dynamics: Dynamics, remembers: bool) -> None:
        self.ranked, self.dynamics, self.remembers = ranked, dynamics, remembers
        self.nearest = ranked[0][0]
        self.design, self.demos = self.nearest.design, self.nearest.design.demos
        # A sign of a missing state, or of a noisy sensor that the likelihood could not allow for.
        sensed = any(fitted.explanation.sensor for fitted, _ in ranked)
        self.not_markov = dynamics.markov.failed and not sensed
        self.close = [fitted for fitted, deficit in ranked if deficit < thresholds.BIC_WINDOW]
        self.supported = [fitted for fitted in self.close[:_MOST_CLOSE] if fitted.white]
        # Whatever the verdict, a policy without memory must take the state that the user gave.
        self.fallback = next(f for f, _ in ranked if remembers or not f.explanation.habits)
        # Instruments and adjustment know nothing of habits or limits.
        required = self.design.wanted.fewest(len(self.demos.state_names))
        self.routes = (
            not (required or self.design.wanted.requires("limits")) and self.design.sides is None
        )

    def decision(self) -> Decision:
        if not longest_order(self.design):
            return self._settled([failure(Code.CONSECUTIVE_STEPS)], self.fallback)
        if not self.supported:
            faint = not innovation_check(self.nearest).failed
            found = self._by_instruments() if self._may_be_a_mimic(faint) else None
            if found or not faint:
                return found or self._unexplained()
            self.supported = [self.nearest]
        lead = self.supported[0]
        explanation = lead.explanation
        if lead.biased_by_cuts and (found := self._despite_cuts(explanation)):
            return found
        if explanation.finite:
            level = thresholds.LEVEL_UNDER_SUSPICION if self.not_markov else thresholds.LEVEL
            if not (check := hausman_check(lead, level)).failed:
                return self._by_likelihood(lead, check)
            return self._by_instruments(advisory(check)) or self._unexplained(check)
        if lead.residual_share < thresholds.MATERIAL_DEPARTURE and explanation.habits:
            return self._by_likelihood(lead)
        return self._against_instruments(lead)

    def _despite_cuts(self, explanation: Explanation) -> Decision | None:
        """A route that cuts do not bias, unless the expert has habits that it would miss."""
        habits = explanation.all_habits
        if not habits:
            return self._by_instruments() if explanation.finite else self._by_adjustment()
        # The bias itself can pass for a derivative. A true one would spoil the noise's own lag.
        mimic = self.dynamics.exact or not replace(habits, derivative=False)
        return self._by_instruments(furthest=explanation.noise.order) if mimic else None

    def _may_be_a_mimic(self, faint: bool) -> bool:
        """Far enough back, states pass for instruments under a true delay or derivative too."""
        if not (faint and self.nearest.explanation.habits):
            return True
        shared = shared_disturbance(self.nearest)
        return shared is not None and shared[1] < 0

    def _against_instruments(self, lead: Fitted) -> Decision:
        """A sensor or a shared disturbance can pass for habits or fading noise, with more parts."""
        explanation = lead.explanation
        if self.not_markov or not explanation.habits:
            simpler = self._by_instruments(furthest=explanation.size - 2 + self.not_markov)
            if simpler and (self.not_markov or lead.biased_by_cuts):
                return simpler
            # With no sign of a sensor, the instruments' account is no simpler, and only a rival.
            rival = Explanation(Noise(simpler.lag)) if simpler and simpler.lag else None
            return self._by_likelihood(lead, rival=rival)
        shared, deficit = (self.routes and shared_disturbance(lead)) or (explanation, np.inf)
        if deficit < -thresholds.BIC_WINDOW:
            lag = shared.noise.order + 1
            note = Note("instruments_only", lag=lag, sensor=False)
            return self._settled([note], None, shared.with_order(lag), lag)
        return self._by_likelihood(lead, rival=shared if deficit < thresholds.BIC_WINDOW else None)

    def _by_likelihood(
        self, lead: Fitted, *checks: Check, rival: Explanation | None = None
    ) -> Decision:
        explanation, demos = lead.explanation, self.demos
        exact = self.dynamics.exact or (lead.design.sensor is not None and lead.design.sensor.exact)
        # Where a longer log would tell them apart, the posterior is averaged over the rivals.
        if exact or not self.remembers:
            others = (
                each for each in self.close[:_MOST_CLOSE] if rivals(each, lead, self.remembers)
            )
            rival = next((each.explanation for each in others), rival)
        rival = rival or (None if self.design.wanted.inertia is False else own_last_action(lead))
        fitted = lead if self.remembers or not explanation.habits else self.fallback
        found: list[Any] = [innovation_check(lead), *checks, range_note(lead)]
        if rival:
            found.append(tie(explanation, rival, demos, self.remembers))
        elif fitted is not lead:
            found.append(self._habits(explanation))
            if (
                not explanation.noise.order
                and explanation.noise.size <= explanation.all_habits.inertia
            ):
                fitted = next(each for each, _ in self.ranked if not each.explanation.size)
        elif check := untold(lead, exact, self.not_markov and self.dynamics.endogenous):
            found.append(check)
        else:
            found.append(Note("likelihood", explanation=explanation))
            found.append(Note("simplest_is_true", explanation=explanation))
            if reads_last_action(demos):
                found.append(Note("inertia_is_real"))
        lag = explanation.noise.order if explanation.finite else None
        if lag == 0 and explanation.sensor:
            lag = 1
        decision = self._settled(found, fitted, explanation, lag)
        near = close_to(lead, self.ranked) if fitted is lead else []
        return replace(
            decision, others=[p for p in near if self.remembers or not p[0].explanation.habits]
        )

    def _by_instruments(self, *checks: Check, furthest: int | None = None) -> Decision | None:
        """The nearest lag whose restrictions hold, if the noise plainly ends there."""
        sensor = self.dynamics.markov.failed
        lag = (
            noise_end(self.design, self.nearest.explanation, sensor, furthest)
            if self.routes
            else None
        )
        if lag is None:
            return None
        note = Note("instruments_only", lag=lag, sensor=sensor)
        if sensor:
            explanation = Explanation(Noise(lag), sensor=True)
        elif self.design.running:
            note, explanation = Note("instruments", lag=lag), Explanation(Noise(lag))
        else:
            explanation = Explanation(Noise(lag), disturbance="shared")
        return self._settled([*checks, note], None, explanation, lag)

    def _by_adjustment(self) -> Decision | None:
        """Noise of any memory, if the dynamics add some of their own."""
        if self.dynamics.exact or self.dynamics.markov.outcome != "passed" or not self.routes:
            return None
        return self._settled([Note("adjustment")], None, Explanation(Noise(autoregressive=1)))

    def _habits(self, explanation: Explanation) -> Check:
        return failure(
            Code.NO_HABITS,
            explanation=explanation,
            demos=self.demos,
            suggested_state=explanation.state(self.demos),
            suspect_state=self.not_markov and self.dynamics.suspect,
        )

    def _unexplained(self, *checks: Check) -> Decision:
        """Its hint is the state that the nearest explanation reads, if the policy cannot."""
        nearest = self.nearest.explanation
        hinted = bool(nearest.habits) and not self.remembers
        unexplained = failure(
            Code.EXPLAINED,
            nearest=nearest,
            hinted=hinted,
            constrained=self.remembers
            and any(said is not None for said in self.design.wanted[:-1]),
            gaps=self.design.running and not self.design.cut,
            demos=self.demos,
            suggested_state=nearest.state(self.demos) if hinted else None,
            suspect_state=self.not_markov and self.dynamics.suspect,
        )
        found = [innovation_check(self.nearest), *checks, unexplained, range_note(self.nearest)]
        if not self.remembers:
            return self._settled(found, self.fallback)
        # A rejected fit can stray without limit, as a wrong integral does.
        sober = (each for each, _ in self.ranked if each.residual_share < 1)
        fitted = next(sober, self.fallback)
        return self._settled(found, fitted, fitted.explanation)

    def _settled(
        self,
        found: Sequence[Check | Note | None],
        fitted: Fitted | None,
        explanation: Explanation | None = None,
        lag: int | None = None,
    ) -> Decision:
        rows: dict[Any, Weighed] = {}
        if fitted is None:
            rows[None] = Weighed(Note("instruments_only" if lag else "adjustment"), True)
        for each, deficit in self.ranked:  # the best of each family, and no confounding at all
            own = each.explanation
            family = (
                own.noise.autoregressive,
                own.noise.offset,
                own.all_habits,
                own.sensor,
                own.size == 0,
            )
            if family not in rows and (len(rows) < _MOST_CLOSE or not own.size):
                rows[family] = Weighed(own, each in self.supported, deficit)
        explanation = explanation or self.fallback.explanation
        if self.dynamics.exact and explanation.disturbance == "own":
            explanation = replace(explanation, disturbance="none")
        return Decision(
            Findings(weighed=(*rows.values(),)).adding(*found), explanation, fitted, lag
        )
