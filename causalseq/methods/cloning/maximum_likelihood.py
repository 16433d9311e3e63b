"""Behavioural cloning by maximum likelihood, and its checks."""

from __future__ import annotations

from typing import Any

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, Skip, failure, skipped
from causalseq.diagnosis.copycat import copycat_note, echo_check, echoes
from causalseq.diagnosis.findings import Findings
from causalseq.diagnosis.notes import Note, Remark
from causalseq.diagnosis.posterior_checks import precision_check
from causalseq.diagnosis.residual_checks import Residuals, curvature
from causalseq.graph.imitation import imitable
from causalseq.methods.cloning.choosing import simplest
from causalseq.methods.cloning.posteriors import clone_posterior
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.policies.base import Policy
from causalseq.policies.recurrent import Recurrent
from causalseq.policies.tabular import StateIndex
from causalseq.training.coding import Coding
from causalseq.training.exact_fits import linear_layer, mean_table
from causalseq.training.splits import held_out


def by_maximum_likelihood(problem: Problem) -> Estimate:
    demos, hidden = problem.demos, problem.hidden
    shape = problem.policy or (Recurrent() if hidden.lasting else simplest(demos))
    coding, random = Coding.of(demos, shape), np.random.default_rng(problem.seed)
    fold, rows = held_out(demos, random), np.flatnonzero(demos.usable)
    training, held = fold.split(rows)
    if shape.traits.tabular or shape.traits.linear:
        trial, policy = _exact(coding, training), _exact(coding, rows)
    else:
        from causalseq.training.supervised import cloned_learner

        trial = policy = cloned_learner(coding, fold, problem.seed).policy(coding)

    findings = _findings(problem, coding, policy).adding(**_held_out_measure(coding, trial, held))
    posterior = None if hidden.known else clone_posterior(coding, policy, random)
    estimate = Estimate("BC", policy, findings, posterior, bc=policy)
    if findings.objection is None and posterior is None:
        why = Skip.MEMORY if shape.traits.remembers else Skip.POLICY_CLASS
        estimate = estimate.adding(skipped(Code.POSTERIOR, why))
    elif findings.objection is None:
        spread = 1.0 if demos.discrete else float(np.linalg.norm(coding.actions.spread))
        error = estimate.errors(demos).mean()
        return estimate.adding(precision_check(error, spread, thresholds.IMPRECISE_TABLE))
    return estimate.adding(Note(Remark.ASK_THE_EXPERT))


def cloning_route_check(problem: Problem, **facts: Any) -> Check | None:
    """A failure if a declared graph confounds plain cloning."""
    if problem.graph is None or problem.routes.cloning():
        return None
    return failure(Code.GRAPH_ALLOWS_CLONING, account=problem.routes.account, **facts)


def _findings(problem: Problem, coding: Coding, policy: Policy) -> Findings:
    demos, traits = problem.demos, coding.shape.traits
    findings = Findings().adding(
        _hidden_inputs(problem) if problem.hidden.known else cloning_route_check(problem),
        copycat_note(demos) if traits.remembers or echoes(demos) else None,
        problem.hidden.unlisted_note(),
    )
    if traits.remembers:  # it has fitted whatever the past and the step's number would show
        return findings
    residuals = Residuals(demos, coding.actions.standard(policy.predict(demos)), coding.targets())
    memory = residuals.memory()
    tested = memory.outcome != "skipped"
    findings = findings.adding(
        memory,
        residuals.steadiness() if tested else None,
        curvature(coding)[0] if traits.linear else None,
        echo_check(demos) if problem.graph is None else None,
    )
    return findings if findings.objection else findings.adding(Note(Remark.CLONE, tested=tested))


def _hidden_inputs(problem: Problem) -> Check:
    """If the graph has a reward, as `imitable` names it, it may say which inputs are safe."""
    assert problem.graph is not None
    reward, (action, *others) = problem.graph.variables.get("r"), problem.binding.outcomes
    rewarded = reward is not None and not others
    safe = imitable(problem.graph, action, str(reward.now)) if reward and rewarded else None
    names = problem.hidden.known
    return failure(Code.EXPERT_INPUTS_LOGGED, names=names, rewarded=rewarded, safe=safe)


def _exact(coding: Coding, rows: np.ndarray) -> Policy:
    inputs, targets, discrete = coding.inputs()[rows], coding.targets()[rows], coding.demos.discrete
    if coding.shape.traits.tabular:
        index = StateIndex.of(inputs)
        return coding.tabular(index, mean_table(index, inputs, targets, discrete))
    return coding.layered([linear_layer(inputs, targets, discrete)])


def _held_out_measure(coding: Coding, policy: Policy, rows: np.ndarray) -> dict[str, float]:
    fitted, actions = policy.predict(coding.demos)[rows], coding.demos.actions[rows]
    if coding.demos.discrete:
        return {"held_out_accuracy": float(np.mean(fitted.argmax(1) == actions[:, 0]))}
    return {"held_out_error": float(np.sqrt(np.sum((fitted - actions) ** 2, axis=1).mean()))}
