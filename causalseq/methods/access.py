"""What `Auto` does with discrete actions, a policy with memory, a hidden context, or more access.

|                  | offline                  | `env=`                           | and `expert=` |
| covariate shift  | BC, and says its limit   | MaxEntIRL, GAIL or HybridIV      | DAgger        |
| hidden context   | Deconfounded             | Deconfounded exploring, or GAIL  | DAgger        |
| noise that lasts | instruments and the like | HybridIV                         | DAgger        |
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from causalseq.errors import InputError
from causalseq.inference.cells import study_sample
from causalseq.inference.diagnosis import NO_ANSWER
from causalseq.inference.result import Fit
from causalseq.inference.structure import LINEAR
from causalseq.methods.auto import Auto, offline
from causalseq.methods.base import Problem, is_sequential
from causalseq.methods.bc import BC
from causalseq.methods.cloning.choosing import simplest
from causalseq.methods.dagger import DAgger
from causalseq.methods.deconfounded import Deconfounded
from causalseq.methods.gail import GAIL
from causalseq.methods.hidden import Hidden, hidden_contexts
from causalseq.methods.hybrid_iv import HybridIV
from causalseq.methods.maxent_irl import MaxEntIRL
from causalseq.phrases import listed
from causalseq.policies.mlp import MLP
from causalseq.policies.recurrent import has_memory
from causalseq.policies.tabular import Tabular

_ASK = "With env= and expert=, DAgger does not depend on the log being free of confounding."


def choose(problem: Problem) -> Fit:
    """Fit by the method that suits the graph, the log and the access, and say why."""
    if problem.env is not None and problem.expert is not None:
        why = "there is an expert to ask, and no confounding of the log reaches its answers"
        return _because(DAgger()._run(problem), why)
    if problem.expert is not None:
        fit = Auto()._run(replace(problem, expert=None))
        warning = "expert= was not used: it is asked about the learner's states, so pass env= too."
        return _with(fit, warnings=(*fit.diagnosis.warnings, warning))
    if problem.env is None:
        return _by_context(problem) or _offline(problem)
    from causalseq.methods.interaction.arena import Arena

    Arena.of(problem.demos, problem.env)  # a wrong one is refused even if the choice ignores it
    return _by_context(problem) or _online(problem)


def _by_context(problem: Problem) -> Fit | None:
    """A fit for a constant hidden context, if the graph or else the log shows one."""
    policy, declared = problem.policy, hidden_contexts(problem)
    # A class without memory cannot infer a context. One with memory can learn to by acting.
    if policy is not None and not (has_memory(policy) and problem.env is None):
        return None
    if problem.graph is not None and not declared:
        return None
    logged = replace(problem, env=None)
    sample = problem.demos if declared else study_sample(problem.demos)
    try:
        fit = Deconfounded()._run(replace(logged, demos=sample))
    except InputError:  # the log is beyond the method's limits
        return None
    measures = fit.diagnosis.measures
    explains = measures["contexts"] > 1 and fit.verdict != "contradicted"
    if declared:
        why = f"the graph shows a hidden context ({listed(declared)})"
        if problem.env is not None and not explains:
            return None
    elif explains and (
        fit.verdict == "identified" or measures["coverage"] < 0.5 or sample.discrete
    ):
        why = "the episodes fall into groups, in each of which the expert acts differently"
    else:
        return None
    if problem.env is not None or sample is not problem.demos:
        fit = Deconfounded()._run(problem)
    return _because(
        fit, why + ", and there is an environment to explore" * (problem.env is not None)
    )


def _offline(problem: Problem) -> Fit:
    if _has_routes(problem):
        fit = offline(problem)
        return _naming_dagger(fit) if fit.verdict in NO_ANSWER else fit
    kind = (
        "discrete actions"
        if problem.demos.discrete
        else f"a {type(problem.policy).__name__} policy"
    )
    why = f"there is only the log, and instruments do not apply to {kind}"
    return _naming_dagger(_because(BC()._run(problem), why))


def _online(problem: Problem) -> Fit:
    hidden, logged = Hidden.of(problem), replace(problem, env=None)
    if hidden.lasting:
        why = f"the expert acts on {listed(hidden.known)}, which a learner must infer as it acts"
        return _because(GAIL()._run(problem), why)
    if _has_routes(problem):
        return _from_offline(problem, offline(logged))
    if problem.graph is not None and not hidden.known:
        cloned = BC()._run(logged)
        if cloned.verdict == "unidentified":
            why = "the graph confounds the log, and matching it online would copy the confounding"
            return _because(cloned, why)
    shape = problem.policy or simplest(problem.demos, recall=problem.graph is None)
    if isinstance(shape, Tabular):
        why = "there is an environment, and few enough states to plan the way back to the expert's"
        return _because(MaxEntIRL()._run(problem), why)
    why = "there is an environment, in which it learns from the states that it reaches itself"
    return _because(GAIL()._run(problem), why)


def _from_offline(problem: Problem, fit: Fit) -> Fit:
    """Continuous actions: the offline fit settles the noise, and the environment the rest."""
    curved = any(check.failed and check.name == LINEAR for check in fit.diagnosis.checks)
    if curved and problem.policy is None:
        fit = offline(replace(problem, env=None, policy=MLP()))
    if fit.verdict in NO_ANSWER:
        why = "matching moments online rests on the offline fit, so env= alone cannot mend it"
        return _naming_dagger(_because(fit, why))
    noise = (
        "noise that lasts would mislead plain matching"
        if fit.method != "BC"
        else "the log is clean"
    )
    why = f"there is an environment for the states that the log lacks, and {noise}"
    return _because(HybridIV()._from(problem, fit), why)


def _has_routes(problem: Problem) -> bool:
    """Whether the offline routes for additive noise apply."""
    policy = problem.policy
    return not (problem.demos.discrete or is_sequential(policy) or has_memory(policy))


def _naming_dagger(fit: Fit) -> Fit:
    advice = fit.diagnosis.advice
    return fit if "DAgger" in advice else _with(fit, advice=f"{advice} {_ASK}")


def _because(fit: Fit, why: str) -> Fit:
    return _with(fit, reason=f"{fit.diagnosis.reason} Auto chose {fit.method} because {why}.")


def _with(fit: Fit, **changes: Any) -> Fit:
    return replace(fit, diagnosis=replace(fit.diagnosis, **changes))
