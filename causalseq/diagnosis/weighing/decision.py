"""Weigh the explanations of a log against one another, and against the instruments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, advisory, failure
from causalseq.diagnosis.copycat import reads_last_action
from causalseq.diagnosis.explanation import Explanation, Habits
from causalseq.diagnosis.findings import Findings, Note, Weighed
from causalseq.diagnosis.form_checks import Dynamics
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.diagnosis.weighing.noise_checks import hausman_check, innovation_check
from causalseq.diagnosis.weighing.noise_end import noise_end
from causalseq.diagnosis.weighing.search import Ranking, Search
from causalseq.progress import working
from causalseq.stats.arma import Noise
from causalseq.stats.subsamples import affordable_sample


@dataclass(frozen=True)
class Decision:
    """What the data alone say. With neither `fitted` nor `lag`, the route is adjustment.

    Attributes:
        findings: The evidence, before the precision of any estimate is known.
        explanation: The one that was settled on.
        fitted: The likelihood fit to take the policy from; None to take it from instruments.
        lag: The lag from which states are instruments; None if no lag is known to be.
    """

    findings: Findings
    explanation: Explanation
    fitted: Fitted | None = None
    lag: int | None = None


def weigh(demos: Demonstrations, dynamics: Dynamics) -> Decision:
    """Find the simplest explanation that the log supports, and say if it settles the policy."""
    with working("Weighing the explanations of the log"):
        sample = affordable_sample(demos)
        search = Search(sample)
        ranked = search.everything()
        if search.overlooks_cuts(_best_without_habits(ranked), demos):
            again = Search(sample, running=True).everything()
            # White noise cannot have moved the first states, so they need not be given up.
            if any(ranking[0][0].explanation.size for ranking in (ranked, again)):
                ranked = again
        return _Weighing(sample, ranked, dynamics).decision()


def tie(first: Explanation, second: Explanation, demos: Demonstrations) -> Check:
    past = next((each for each in (first, second) if each.habits), None)
    state = past and past.habits.state(demos)
    return failure(Code.NO_RIVAL, first=first, second=second, past=past, suggested_state=state)


def _best_without_habits(ranked: Ranking) -> Fitted:
    """Whatever the verdict, the policy must take the state that the user gave."""
    return next(fitted for fitted, _ in ranked if not fitted.explanation.habits)


class _Weighing:
    def __init__(self, demos: Demonstrations, ranked: Ranking, dynamics: Dynamics) -> None:
        self.demos, self.ranked, self.dynamics = demos, ranked, dynamics
        self.not_markov = dynamics.markov.failed  # a sign of a noisy sensor or a missing state
        self.close = [fitted for fitted, deficit in ranked if deficit < thresholds.BIC_WINDOW]
        self.supported = [fitted for fitted in self.close if not innovation_check(fitted).failed]
        self.fallback = _best_without_habits(ranked)

    def decision(self) -> Decision:
        if len(self.ranked) == 1:
            return self._settled([failure(Code.CONSECUTIVE_STEPS)], self.fallback)
        if not self.supported:
            return self._by_instruments() or self._unexplained()
        lead = self.supported[0]
        explanation = lead.explanation
        if lead.biased_by_cuts and not explanation.habits:
            found = self._by_instruments() if explanation.finite else self._by_adjustment()
            if found:
                return found
        if explanation.finite:
            level = thresholds.LEVEL_UNDER_SUSPICION if self.not_markov else thresholds.LEVEL
            if not (check := hausman_check(lead, level)).failed:
                return self._by_likelihood(lead, check)
            return self._by_instruments(advisory(check)) or self._unexplained(check)
        # Sensor noise can pass for inertia or fading noise, at the price of more parameters.
        simpler = self._by_instruments(furthest=explanation.size - (1 if self.not_markov else 2))
        if simpler and (self.not_markov or lead.biased_by_cuts):
            return simpler
        # With no sign of a sensor, the instruments' account is no simpler, and only a rival.
        rival = Explanation(Noise(simpler.lag)) if simpler and simpler.lag else None
        return self._by_likelihood(lead, rival=rival)

    def _by_likelihood(
        self, lead: Fitted, *checks: Check, rival: Explanation | None = None
    ) -> Decision:
        explanation, demos = lead.explanation, self.demos
        rival = next((each.explanation for each in self.close if _rivals(each, lead)), rival)
        fitted = self.fallback if explanation.habits else lead
        found: list[Check | Note] = [innovation_check(lead), *checks]
        if rival:
            found.append(tie(explanation, rival, demos))
        elif explanation.habits:
            found.append(self._habits(explanation))
            if not explanation.noise.size:
                fitted = next(each for each, _ in self.ranked if not each.explanation.size)
        elif explanation.noise.autoregressive and self.dynamics.exact:
            found.append(failure(Code.PROCESS_NOISE))
        elif explanation.noise.autoregressive and self.not_markov:
            found.append(failure(Code.STATE_COMPLETE))
        else:
            found.append(Note("likelihood", explanation=explanation))
            found.append(Note("simplest_is_true", explanation=explanation))
            if reads_last_action(demos):
                found.append(Note("inertia_is_real"))
        lag = explanation.noise.order if explanation.finite else None
        return self._settled(found, fitted, explanation, lag)

    def _by_instruments(self, *checks: Check, furthest: int | None = None) -> Decision | None:
        """The nearest lag whose restrictions hold, if the noise plainly ends there."""
        design = self.fallback.design
        lag = noise_end(design, self.ranked[0][0].explanation, self.not_markov, furthest)
        if lag is None:
            return None
        note = Note("instruments_only", lag=lag, sensor=self.not_markov)
        if self.not_markov:
            explanation = Explanation(Noise(lag), sensor=True)
        elif design.running:
            note, explanation = Note("instruments", lag=lag), Explanation(Noise(lag))
        else:
            explanation = Explanation(Noise(lag), disturbance="shared")
        return self._settled([*checks, note], None, explanation, lag)

    def _by_adjustment(self) -> Decision | None:
        """Noise of any memory, if the dynamics add some of their own."""
        if self.dynamics.exact or self.dynamics.markov.outcome != "passed":
            return None
        return self._settled([Note("adjustment")], None, Explanation(Noise(autoregressive=1)))

    def _habits(self, explanation: Explanation) -> Check:
        return failure(
            Code.NO_HABITS,
            explanation=explanation,
            demos=self.demos,
            suggested_state=explanation.habits.state(self.demos),
            suspect_state=self.not_markov,
        )

    def _unexplained(self, *checks: Check) -> Decision:
        """Its hints are the delay and the inertia that fit better than any short noise."""
        nearest = self.ranked[0][0]
        finite = min(deficit for fitted, deficit in self.ranked if fitted.explanation.finite)
        best: dict[bool, Habits] = {}
        for fitted, deficit in self.ranked:
            if (habits := fitted.explanation.habits) and deficit < finite:
                best.setdefault(habits.inertia, habits)
        hints = list(best.values())
        unexplained = failure(
            Code.EXPLAINED,
            nearest=nearest.explanation,
            hints=hints,
            demos=self.demos,
            suggested_state=hints[0].state(self.demos) if hints else None,
            suspect_state=self.not_markov,
        )
        return self._settled([innovation_check(nearest), *checks, unexplained], self.fallback)

    def _settled(
        self,
        found: Sequence[Check | Note],
        fitted: Fitted | None,
        explanation: Explanation | None = None,
        lag: int | None = None,
    ) -> Decision:
        rows: dict[Any, Weighed] = {}
        if fitted is None:
            rows[None] = Weighed(Note("instruments_only" if lag else "adjustment"), True)
        for each, deficit in self.ranked:  # the best of each family, and no confounding at all
            family = each.explanation.with_order(0), each.explanation.size == 0
            rows.setdefault(family, Weighed(each.explanation, each in self.supported, deficit))
        explanation = explanation or self.fallback.explanation
        if self.dynamics.exact and explanation.disturbance == "own":
            explanation = replace(explanation, disturbance="none")
        return Decision(
            Findings(weighed=(*rows.values(),)).adding(*found), explanation, fitted, lag
        )


def _rivals(other: Fitted, lead: Fitted) -> bool:
    """Whether `other`, which fits about as well, gives another policy and is not just a frill."""
    ours, theirs = lead.explanation, other.explanation
    if ours.nests(theirs) or (theirs.size > ours.size and not _earns_its_size(other, lead)):
        return False
    if ours.habits or theirs.habits:
        return bool(ours.habits) != bool(theirs.habits)
    demos = lead.design.demos
    states = demos.states[demos.usable]
    origin = np.append(states.mean(0), 1)
    covariance = np.atleast_2d(np.cov(states.T))

    def squared(change: np.ndarray) -> np.ndarray:
        gain = change[..., :-1]
        return ((gain @ covariance * gain).sum(-1) + (change @ origin) ** 2).sum(-1)

    bound = np.quantile(squared(lead.draws(0)[0] - lead.weights), 0.95)
    return bool(squared(other.weights - lead.weights) > bound)


def _earns_its_size(larger: Fitted, lead: Fitted) -> bool:
    """The likelihood-ratio test. BIC asks more than it does of two or more parameters."""
    extra = (larger.explanation.size - lead.explanation.size) * len(lead.equations)
    gained = max(np.nansum(lead.deviances - larger.deviances), 0)
    return bool(chdtrc(extra, gained) < thresholds.LEVEL)
