"""Auto: the method that suits the graph, the log and the access.

|                  | offline                  | `env=`                           | and `expert=` |
| covariate shift  | BC, and says its limit   | MaxEntIRL, GAIL or HybridIV      | DAgger        |
| hidden context   | Deconfounded             | Deconfounded exploring, or GAIL  | DAgger        |
| noise that lasts | `BestRoute`              | HybridIV                         | DAgger        |
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from causalseq.diagnosis.check import Code
from causalseq.diagnosis.findings import Note
from causalseq.diagnosis.verdict import NO_ANSWER
from causalseq.errors import InputError
from causalseq.methods.bc import BC
from causalseq.methods.best_route import BestRoute
from causalseq.methods.by_replay import chosen_by_replay
from causalseq.methods.dagger import DAgger
from causalseq.methods.deconfounded import Deconfounded
from causalseq.methods.estimate import Estimate
from causalseq.methods.gail import GAIL
from causalseq.methods.hybrid_iv import HybridIV, without_promise
from causalseq.methods.maxent_irl import MaxEntIRL
from causalseq.methods.method import Method, Problem
from causalseq.methods.simplest_class import simplest
from causalseq.policies.dynamic import Dynamic
from causalseq.policies.linear import Linear
from causalseq.policies.mlp import MLP
from causalseq.stats.subsamples import study_sample


@dataclass(frozen=True)
class Auto(Method):
    """Choose the method, and say why.

    A graph decides the route. With none, the usual explanations of a log are weighed against one
    another, the expert's habits among them, and `fit.graph` is the one that was settled on. If the
    log supports none, the policy is chosen by replay on held-out episodes. Given `env=` or
    `expert=`, it may learn online.
    """

    _takes_habits: ClassVar = True
    _takes_laws: ClassVar = True

    def _estimate(self, problem: Problem) -> Estimate:
        if problem.env is None and problem.expert is None:
            return _from_the_log(problem)
        if problem.env is None:
            return _from_the_log(replace(problem, expert=None)).adding(Note("unused_expert"))
        if problem.expert is not None:
            return _because("expert", DAgger()._estimate(problem))
        from causalseq.methods.interaction.arena import Arena

        Arena.of(problem.demos, problem.env)  # a wrong one is refused even if the choice ignores it
        return _with_context(problem) or _by_acting(problem)


def _from_the_log(problem: Problem) -> Estimate:
    if not problem.demos.discrete and problem.traits.deconfoundable:
        free = problem.policy is None and problem.graph is None  # a graph draws its own habits
        posed = replace(problem, policy=Dynamic()) if free else problem
        estimate = BestRoute()._estimate(posed)
        if estimate.verdict != "unidentified" or not problem.hidden.contexts:
            return chosen_by_replay(posed, estimate)
        if not problem.traits.remembers:
            return _with_context(problem) or estimate.adding(Note("ask_the_expert"))
    return _with_context(problem) or _because("policy_class", BC()._estimate(problem))


def _with_context(problem: Problem) -> Estimate | None:
    """An estimate for a constant hidden context, if the graph or else the log shows one."""
    declared = problem.hidden.contexts
    # A class without memory cannot infer a context. One with memory can learn to by acting.
    if problem.policy is not None and not (problem.traits.remembers and problem.env is None):
        return None
    if problem.graph is not None and not declared:
        return None
    sample = problem.demos if declared else study_sample(problem.demos)
    try:
        estimate = Deconfounded()._estimate(replace(problem, demos=sample, env=None))
    except InputError:  # the log is beyond the method's limits
        return None
    measures = estimate.findings.measures
    explains = measures["contexts"] > 1 and estimate.verdict != "contradicted"
    plain = estimate.verdict == "identified" or measures["coverage"] < 0.5 or sample.discrete
    suits = (explains or problem.env is None) if declared else (explains and plain)
    if not suits:
        return None
    if problem.env is not None or sample is not problem.demos:
        estimate = Deconfounded()._estimate(problem)
    return _because("declared_context" if declared else "found_context", estimate, names=declared)


def _by_acting(problem: Problem) -> Estimate:
    hidden, traits = problem.hidden, problem.traits
    if hidden.lasting:
        return _because("hidden_state", GAIL()._estimate(problem), names=hidden.known)
    if not problem.demos.discrete and traits.deconfoundable and not traits.remembers:
        return _from_offline(problem)
    if problem.graph is not None and not hidden.known:
        cloned = BC()._estimate(replace(problem, env=None))
        if cloned.verdict == "unidentified":
            return _because("confounded", cloned)
    if (problem.policy or simplest(problem.demos, recall=problem.graph is None)).traits.tabular:
        return _because("few_states", MaxEntIRL()._estimate(problem))
    return _because("environment", GAIL()._estimate(problem))


def _from_offline(problem: Problem) -> Estimate:
    """Continuous actions: the offline fit settles the noise, and the environment the rest."""
    offline = replace(problem, env=None, policy=problem.policy or Linear())
    start = without_promise(BestRoute()._estimate(offline))
    if start.findings.failed(Code.LINEARITY) and problem.policy is None:
        offline = replace(offline, policy=MLP())
        start = without_promise(BestRoute()._estimate(offline))
    if start.verdict in NO_ANSWER:
        start = chosen_by_replay(offline, start)
        return _because("failed_offline", start).adding(Note("ask_the_expert"))
    return _because("unseen_states", HybridIV()._from(problem, start))


def _because(why: str, estimate: Estimate, **facts: Any) -> Estimate:
    return estimate.adding(Note("chosen", why=why, method=estimate.method, **facts))
