"""Weigh the explanations of a log against one another, and against the instruments."""

from __future__ import annotations

from dataclasses import dataclass, replace

from causalseq.data import Demonstrations
from causalseq.graph import Graph
from causalseq.inference import findings
from causalseq.inference.arma import Noise
from causalseq.inference.cells import affordable_sample
from causalseq.inference.diagnosis import LEVEL, Check, Diagnosis
from causalseq.inference.explanation import Explanation
from causalseq.inference.fitted import Fitted
from causalseq.inference.noise_checks import against_instruments, innovation_check
from causalseq.inference.noise_end import noise_end
from causalseq.inference.rivalry import rivals
from causalseq.inference.search import Ranking, Search
from causalseq.inference.structure import Dynamics
from causalseq.inference.usual_graphs import States, graph_of
from causalseq.progress import working

# An explanation within this much BIC of the best has at least a twentieth of its support.
_WINDOW = 6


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


def weigh(demos: Demonstrations, dynamics: Dynamics) -> Finding:
    """Find the simplest explanation that the log supports, and say if it settles the policy."""
    with working("Weighing the explanations of the log"):
        sample = affordable_sample(demos)
        search = Search(sample)
        ranked = search.everything()
        if search.overlooks_cuts(_best_of_the_state(ranked), demos):
            again = Search(sample, running=True).everything()
            # White noise cannot have moved the first states, so they need not be given up.
            if any(ranking[0][0].explanation.size for ranking in (ranked, again)):
                ranked = again
        return _Scales(sample, ranked, dynamics).finding()


def _best_of_the_state(ranked: Ranking) -> Fitted:
    """Whatever the verdict, the policy must take the state that the user gave."""
    return next(fitted for fitted, _ in ranked if not fitted.explanation.reads_past)


class _Scales:
    def __init__(self, demos: Demonstrations, ranked: Ranking, dynamics: Dynamics) -> None:
        self.demos, self.ranked, self.dynamics = demos, ranked, dynamics
        self.close = [fitted for fitted, deficit in self.ranked if deficit < _WINDOW]
        self.contenders = [fitted for fitted in self.close if fitted.p_value >= LEVEL]
        self.fallback = _best_of_the_state(ranked)

    def finding(self) -> Finding:
        if len(self.ranked) == 1:
            return self._settled(findings.no_history(), self.fallback)
        if not self.contenders:
            return self._by_instruments() or self._unexplained()
        lead = self.contenders[0]
        explanation, suspect = lead.explanation, self.dynamics.markov.failed
        if lead.biased and not explanation.reads_past:
            found = self._by_instruments() if explanation.finite else self._by_adjustment()
            if found:
                return found
        if explanation.finite:
            check = against_instruments(lead)
            # When the states look noisily measured, a mild disagreement is enough.
            if check.p_value is None or check.p_value >= (0.05 if suspect else LEVEL):
                return self._by_likelihood(lead, check)
            return self._by_instruments() or self._unexplained(check)
        # Sensor noise can pass for inertia or fading noise, at the price of more parameters.
        simpler = self._by_instruments(furthest=explanation.size - (1 if suspect else 2))
        if simpler and (suspect or lead.biased):
            return simpler
        # With no sign of a sensor, the instruments' account is no simpler, and only a rival.
        rival = Explanation(Noise(simpler.lag)) if simpler and simpler.lag else None
        return self._by_likelihood(lead, rival=rival)

    def _by_adjustment(self) -> Finding | None:
        """Noise of any memory, if the dynamics add some of their own."""
        if self.dynamics.exact or self.dynamics.markov.outcome != "passed":
            return None
        fading = Explanation(Noise(autoregressive=1))
        return self._settled(findings.by_adjustment(), None, None, fading)

    def _by_likelihood(
        self, lead: Fitted, *checks: Check, rival: Explanation | None = None
    ) -> Finding:
        explanation, demos = lead.explanation, self.demos
        rival = next((f.explanation for f in self.close if rivals(f, lead)), rival)
        if explanation.reads_past and not rival:
            diagnosis = findings.reads_past(explanation, demos)
        elif rival:
            diagnosis = findings.tie(explanation, rival, demos)
        elif explanation.noise.autoregressive and self.dynamics.exact:
            diagnosis = findings.fading_with_exact_dynamics()
        elif explanation.noise.autoregressive and self.dynamics.markov.failed:
            diagnosis = findings.fading_or_missing_state()
        else:
            diagnosis = findings.found(explanation, demos)
        diagnosis = replace(diagnosis, checks=(innovation_check(lead), *checks))
        fitted = self.fallback if explanation.reads_past else lead
        if diagnosis.verdict == "contradicted" and not explanation.noise.size:
            fitted = next(f for f, _ in self.ranked if not f.explanation.size)
        lag = explanation.noise.order if explanation.finite else None
        return self._settled(diagnosis, fitted, lag, explanation)

    def _by_instruments(self, furthest: int | None = None) -> Finding | None:
        """The nearest lag whose restrictions hold, if the noise plainly ends there."""
        best, regression = self.ranked[0][0].explanation, self.fallback.regression
        lag = noise_end(regression, best, self.dynamics.markov.failed, furthest)
        if lag is None:
            return None
        if self.fallback.regression.running and not self.dynamics.markov.failed:
            return self._settled(findings.at_lag(lag), None, lag, Explanation(Noise(lag)))
        states: States = "measured" if self.dynamics.markov.failed else "disturbed"
        diagnosis = findings.instruments_only(lag, sensor=self.dynamics.markov.failed)
        return self._settled(diagnosis, None, lag, Explanation(Noise(lag)), states)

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
