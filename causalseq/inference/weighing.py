"""Weigh the explanations of a log against one another, and against the instruments."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.graph import Graph
from causalseq.inference import findings
from causalseq.inference.arma import Noise
from causalseq.inference.cells import Partition, partition, study_sample
from causalseq.inference.diagnosis import LEVEL, Check, Diagnosis
from causalseq.inference.explanation import Explanation, Fitted
from causalseq.inference.restrictions import agreement, restriction_checks
from causalseq.inference.routes import lagged_route
from causalseq.inference.screening import longest_order, reach
from causalseq.inference.search import Search
from causalseq.inference.structure import dynamics
from causalseq.inference.two_stage import WEAK, two_stage
from causalseq.inference.usual_graphs import States, graph_of
from causalseq.progress import working

# An explanation within this much BIC of the best has at least a twentieth of its support.
_WINDOW = 6
# Instruments one step too near must fail this badly for the noise to have a clear end.
_SHARP = 1e-6


@dataclass(frozen=True)
class Finding:
    """What the data alone say.

    Attributes:
        diagnosis: The verdict and its evidence, before the precision of any estimate is known.
        fitted: The likelihood fit to take the policy from; None to take it from instruments.
        lag: The lag from which states are instruments; None if no lag is known to be.
        graph: The graph of the explanation that was settled on.

    With neither `fitted` nor `lag`, the policy is to be taken from adjustment.
    """

    diagnosis: Diagnosis
    fitted: Fitted | None
    lag: int | None
    graph: Graph


def weigh(demos: Demonstrations) -> Finding:
    """Find the simplest explanation that the log supports, and say if it settles the policy."""
    with working("Weighing the explanations of the log"):
        return _Scales(affordable_sample(demos)).finding()


def affordable_sample(demos: Demonstrations) -> Demonstrations:
    """As much of the log as many likelihoods can be fitted to in seconds."""
    cost = len(demos.action_names) * (len(demos.state_names) + 8)
    return study_sample(demos, int(np.clip(600_000 // cost, 6000, 24_000)))


def against_instruments(fitted: Fitted) -> Check:
    """Hausman's test of a finite noise model, which sensor noise biases, against instruments."""
    demos, order = fitted.regression.demos, fitted.explanation.noise.order
    name = f"{'Noise model' if order else 'Cloning'} against instruments"
    route = lagged_route(demos, [max(order, 1)])
    cells = partition(demos, len(route.instruments))
    try:
        other = two_stage(demos, route, cells)
    except InputError:
        return Check(name, "skipped", "the episodes are too short for instruments")
    if other.strength < WEAK:
        return Check(name, "skipped", "earlier states predict the present one too weakly")
    p_value = agreement(fitted.estimate(cells), other.estimate, demos)
    if p_value is None:
        return Check(name, "skipped", "the log has too few independent stretches for this test")
    return Check.of(name, p_value, "the two estimates agree", "the two estimates disagree")


def innovation_check(fitted: Fitted) -> Check:
    return Check.of(
        "Unpredictable shocks",
        fitted.p_value,
        "nothing recent predicts what the model leaves unexplained",
        "recent states or actions predict what the model leaves unexplained",
    )


class _Scales:
    def __init__(self, demos: Demonstrations) -> None:
        self.demos = demos
        self.ranked = Search(demos).everything()
        self.dynamics = dynamics(demos)
        self.close = [fitted for fitted, deficit in self.ranked if deficit < _WINDOW]
        self.contenders = [fitted for fitted in self.close if fitted.p_value >= LEVEL]
        # Whatever the verdict, the policy must take the state that the user gave.
        self.fallback = next(f for f, _ in self.ranked if not f.explanation.reads_past)

    def finding(self) -> Finding:
        if len(self.ranked) == 1:
            return self._settled(findings.no_history(), self.fallback)
        if self.fallback.regression.broken and not self._noise_is_white():
            return self._by_instruments() or self._by_adjustment() or self._unexplained()
        if not self.contenders:
            return self._by_instruments() or self._unexplained()
        lead = self.contenders[0]
        explanation, suspect = lead.explanation, self.dynamics.markov.failed
        if explanation.finite:
            check = against_instruments(lead)
            # When the states look noisily measured, a mild disagreement is enough.
            if check.p_value is None or check.p_value >= (0.05 if suspect else LEVEL):
                return self._by_likelihood(lead, check)
            return self._by_instruments() or self._unexplained(check)
        # Sensor noise can pass for inertia or fading noise, at the price of more parameters.
        simpler = self._by_instruments(furthest=explanation.size - (1 if suspect else 2))
        return simpler or self._by_likelihood(lead)

    def _noise_is_white(self) -> bool:
        return bool(self.contenders) and not self.contenders[0].explanation.noise.size

    def _by_adjustment(self) -> Finding | None:
        """For a log with gaps whose noise has no end, if the dynamics add noise of their own."""
        best = self.ranked[0][0].explanation
        if best.reads_past or self.dynamics.exact or self.dynamics.markov.outcome != "passed":
            return None
        fading = Explanation(Noise(autoregressive=1))
        return self._settled(findings.by_adjustment(), None, None, fading)

    def _by_likelihood(self, lead: Fitted, *checks: Check) -> Finding:
        explanation, demos = lead.explanation, self.demos
        rival = next((f.explanation for f in self.close if self._disagrees(lead, f)), None)
        if explanation.delays or (explanation.inertia and not rival):
            diagnosis = findings.reads_past(explanation, demos)
        elif rival:
            diagnosis = findings.tie(explanation, rival, demos)
        elif explanation.noise.autoregressive and self.dynamics.exact:
            diagnosis = findings.fading_with_exact_dynamics()
        elif explanation.noise.autoregressive and self.dynamics.markov.failed:
            diagnosis = findings.fading_or_missing_state()
        else:
            diagnosis = findings.explained(explanation)
        diagnosis = replace(diagnosis, checks=(innovation_check(lead), *checks))
        fitted = self.fallback if explanation.reads_past else lead
        if diagnosis.verdict == "contradicted" and not explanation.noise.size:
            fitted = next(f for f, _ in self.ranked if not f.explanation.size)
        lag = explanation.noise.order if explanation.finite else None
        return self._settled(diagnosis, fitted, lag, explanation)

    def _disagrees(self, lead: Fitted, other: Fitted) -> bool:
        """Whether `other` is a rival: no more complex than `lead`, and with another policy."""
        ours, theirs = lead.explanation, other.explanation
        if theirs.size > ours.size or ours.nests(theirs):
            return False
        if ours.reads_past or theirs.reads_past:
            return ours.reads_past != theirs.reads_past
        states = self.demos.states[self.demos.usable]
        origin = np.append(states.mean(0), 1)
        covariance = np.atleast_2d(np.cov(states.T))

        def squared(change: np.ndarray) -> np.ndarray:
            gain = change[..., :-1]
            return ((gain @ covariance * gain).sum(-1) + (change @ origin) ** 2).sum(-1)

        bound = np.quantile(squared(lead.draws(0)[0] - lead.weights), 0.95)
        return bool(squared(other.weights - lead.weights) > bound)

    def _by_instruments(self, furthest: int | None = None) -> Finding | None:
        """The nearest lag whose restrictions hold, if the noise plainly ends there."""
        furthest = reach(self.fallback.regression) if furthest is None else furthest
        before = 0.0
        for lag in range(1, furthest + 1):
            p_value = self._support_for(lag)
            if p_value >= LEVEL:
                break
            before = p_value
        else:
            return None
        # Tests lose power with the lag, so noise that only fades would pass sooner or later.
        lag = self._corroborated(lag, sharp=before < _SHARP)
        if not lag:
            return None
        if self.fallback.regression.broken and not self.dynamics.markov.failed:
            return self._settled(findings.at_lag(lag), None, lag, Explanation(Noise(lag)))
        states: States = "measured" if self.dynamics.markov.failed else "disturbed"
        diagnosis = findings.instruments_only(lag, sensor=self.dynamics.markov.failed)
        return self._settled(diagnosis, None, lag, Explanation(Noise(lag)), states)

    def _support_for(self, lag: int) -> float:
        route = lagged_route(self.demos, [lag])
        try:
            estimate = two_stage(self.demos, route, self._cells).estimate
        except InputError:
            return 0.0
        checks = restriction_checks(self.demos, route, estimate.gain)
        return min((c.p_value for c in checks if c.p_value is not None), default=0.0)

    def _corroborated(self, lag: int, sharp: bool) -> int:
        """A lag near this one at which the best likelihood fit also ends its noise, or else 0."""
        best = self.ranked[0][0].explanation
        # Sensor noise looks like inertia with one more step of noise.
        mimic = best.inertia and self.dynamics.markov.failed
        order = best.noise.order - mimic
        order_seen = min(lag - 1, longest_order(self.fallback.regression) - 1)
        if best.noise.offset:  # then no lag is valid, though short episodes cannot show it
            return 0
        # Gaps, and noise that passes between actions, stretch the order that a likelihood finds.
        stretched = self.fallback.regression.broken or len(self.demos.action_names) > 1
        lenient = stretched and not self.dynamics.markov.failed
        if sharp and (order_seen <= order <= lag + 2 or (lenient and (lag == 1 or order >= lag))):
            return lag
        if (best.finite or mimic) and lag <= order <= lag + 2:
            return order if self._support_for(order) >= LEVEL else 0
        return 0

    def _unexplained(self, *checks: Check) -> Finding:
        nearest = self.ranked[0][0]
        finite = min(deficit for fitted, deficit in self.ranked if fitted.explanation.finite)
        hints: dict[bool, Explanation] = {}
        for fitted, deficit in self.ranked:
            if fitted.explanation.reads_past and deficit < finite:
                hints.setdefault(fitted.explanation.inertia, fitted.explanation)
        diagnosis = findings.unexplained(nearest.explanation, list(hints.values()), self.demos)
        diagnosis = replace(diagnosis, checks=(innovation_check(nearest), *checks))
        return self._settled(diagnosis, self.fallback)

    def _settled(
        self,
        diagnosis: Diagnosis,
        fitted: Fitted | None,
        lag: int | None = None,
        explanation: Explanation | None = None,
        states: States | None = None,
    ) -> Finding:
        if diagnosis.verdict == "contradicted" and self.dynamics.markov.failed:
            diagnosis = findings.with_incomplete_state(diagnosis)
        rows = self._rows()
        if fitted is None:
            name = findings.INSTRUMENTS_ONLY if lag else findings.ADJUSTMENT_ONLY
            rows.insert(0, {"name": name, "supported": True, "deficit": None})
        states = states or ("exact" if self.dynamics.exact else "noisy")
        graph = graph_of(explanation or self.fallback.explanation, states)
        return Finding(replace(diagnosis, explanations=tuple(rows)), fitted, lag, graph)

    def _rows(self) -> list[dict]:
        """The best of each family, and the claim that nothing confounds."""
        rows: dict[tuple, dict] = {}
        for fitted, deficit in self.ranked:
            family = fitted.explanation.with_order(0), fitted.explanation.size == 0
            supported = fitted in self.contenders
            row = {"name": str(fitted.explanation), "supported": supported, "deficit": deficit}
            rows.setdefault(family, row)
        return list(rows.values())

    @cached_property
    def _cells(self) -> Partition:
        return partition(self.demos, len(self.demos.state_names))
