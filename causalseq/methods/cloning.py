"""Cloning by maximum likelihood, for what has no other route: choices, tables and memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure, skipped
from causalseq.diagnosis.copycat import copycat_note, echo_check, echoes
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.posterior_checks import precision_check
from causalseq.diagnosis.residual_checks import Residuals, curvature
from causalseq.graph.imitation import imitable
from causalseq.methods.estimate import Estimate, Posterior
from causalseq.methods.method import Problem
from causalseq.methods.simplest_class import simplest
from causalseq.policies.base import ExpertDraws, Policy
from causalseq.policies.linear import Linear, LinearPolicy
from causalseq.policies.recurrent import Recurrent
from causalseq.policies.softmax import SoftmaxDraws
from causalseq.policies.tabular import StateIndex, TabularDraws
from causalseq.stats.least_squares import with_constant
from causalseq.stats.logistic import information, softmax
from causalseq.stats.subsamples import at_most
from causalseq.stats.two_stage import ordinary_least_squares
from causalseq.training.coding import Coding
from causalseq.training.exact_fits import PRIOR_PRECISION, linear_layer, mean_table, totals
from causalseq.training.splits import held_out

_CHAINS, _DRAWS = 4, 250
_MOST_DRAWN_VALUES = 4_000_000
_MOST_WEIGHTS = 1000


def by_maximum_likelihood(problem: Problem) -> Estimate:
    if problem.traits.parametric:
        return _by_law(problem)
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

    residuals = None
    if not shape.traits.remembers:  # or it has fitted whatever the past and the step would show
        residuals = Residuals(
            demos, coding.actions.standard(policy.predict(demos)), coding.targets()
        )
    form = [curvature(coding)[0]] if residuals and shape.traits.linear else []
    findings = _findings(problem, residuals, form).adding(**_held_out_measure(coding, trial, held))
    posterior = None if hidden.known else clone_posterior(coding, policy, random)
    spread = 1.0 if demos.discrete else float(np.linalg.norm(coding.actions.spread))
    estimate = Estimate("BC", policy, findings, posterior, bc=policy)
    return _concluded(problem, estimate, spread, shape.traits.remembers)


def _by_law(problem: Problem) -> Estimate:
    from causalseq.methods.parametric.discrete import fit_choices  # it loads JAX

    estimate, residuals = fit_choices(problem)
    own = estimate.findings
    findings = _findings(problem, residuals, own.checks).adding(*own.notes)
    return _concluded(problem, replace(estimate, findings=findings), 1.0, False)


def _concluded(problem: Problem, estimate: Estimate, spread: float, remembers: bool) -> Estimate:
    findings = estimate.findings
    if findings.objection is None and estimate.posterior is None:
        estimate = estimate.adding(
            skipped(Code.POSTERIOR, "memory" if remembers else "policy_class")
        )
    elif findings.objection is None:
        error = estimate.errors(problem.demos).mean()
        return estimate.adding(precision_check(error, spread, thresholds.IMPRECISE_TABLE))
    return estimate.adding(Note("ask_the_expert"))


def cloning_route_check(problem: Problem, **facts: Any) -> Check | None:
    """A failure if a declared graph confounds plain cloning."""
    if problem.graph is None or problem.routes.cloning():
        return None
    return failure(Code.GRAPH_ALLOWS_CLONING, account=problem.routes.account, **facts)


def _findings(problem: Problem, residuals: Residuals | None, own: Sequence[Check]) -> Findings:
    """A policy with memory has no `residuals` to test. Its class may have checks of its `own`."""
    demos = problem.demos
    findings = Findings().adding(
        _hidden_inputs(problem) if problem.hidden.known else cloning_route_check(problem),
        copycat_note(demos) if residuals is None or echoes(demos) else None,
        problem.hidden.unlisted_note(),
    )
    if residuals is None:
        return findings
    memory = residuals.memory()
    tested = memory.outcome != "skipped"
    findings = findings.adding(
        memory,
        residuals.steadiness() if tested else None,
        *own,
        echo_check(demos) if problem.graph is None else None,
    )
    return findings if findings.objection else findings.adding(Note("clone", tested=tested))


def _hidden_inputs(problem: Problem) -> Check:
    """If the graph has a reward, as `imitable` names it, it may say which inputs are safe."""
    assert problem.graph is not None
    reward, (action, *others) = problem.graph.variables.get("r"), problem.binding.outcomes
    rewarded = reward is not None and not others
    safe = imitable(problem.graph, action, str(reward.now)) if reward and rewarded else None
    names = problem.hidden.known
    return failure(Code.EXPERT_INPUTS_LOGGED, names=names, rewarded=rewarded, safe=safe)


def plain_clone(demos: Demonstrations) -> Policy:
    """A regression of the action on the state, with no checks."""
    if not demos.discrete:
        weights = ordinary_least_squares(demos).point()
        return LinearPolicy(demos.state_names, weights[:, :-1], weights[:, -1])
    shape = simplest(demos)
    coding = Coding.of(demos, shape if shape.traits.tabular else Linear())
    return _exact(coding, np.flatnonzero(demos.usable))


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


def clone_posterior(coding: Coding, policy: Any, random: np.random.Generator) -> Posterior | None:
    """The posterior over the expert, for the classes that have a sound one."""
    traits, (states, actions) = coding.shape.traits, coding.sizes
    if traits.tabular:
        return _table_draws(coding, policy.index, random)
    if traits.linear and not traits.history and (states + 1) * actions <= _MOST_WEIGHTS:
        return Posterior(_laplace_draws(coding, policy, random), Note("laplace_logits"))
    return None


def _table_draws(coding: Coding, index: StateIndex, random: np.random.Generator) -> Posterior:
    demos = coding.demos
    states, targets = demos.states[demos.usable], coding.targets()[demos.usable]
    sums, counts = totals(index, states, targets)
    draws = int(np.clip(_MOST_DRAWN_VALUES // (_CHAINS * sums.size), 5, _DRAWS))
    size = (_CHAINS, draws, *sums.shape)
    if demos.discrete:
        # One step's worth of prior, spread over the actions.
        tables = random.gamma(sums + 1 / sums.shape[1], size=size) + 1e-300
        tables /= tables.sum(-1, keepdims=True)
        experts = TabularDraws(demos.action_labels, index, tables)
        return Posterior(experts, Note("dirichlet_table"))
    means = sums / np.maximum(counts, 1)
    squares = totals(index, states, (targets - means[index.rows(states)]) ** 2)[0]
    # One step's worth of the pooled variance keeps a state that was seen once uncertain.
    freedom = len(states) - len(index.states)
    pooled = squares.sum(0) / freedom if freedom else 1.0
    visits = np.maximum(counts, 1)
    tables = means + np.sqrt(squares + pooled) / visits * random.standard_t(visits, size)
    actions = coding.actions.natural(tables)
    return Posterior(TabularDraws(None, index, actions), Note("student_table"))


def _laplace_draws(coding: Coding, policy: Any, random: np.random.Generator) -> ExpertDraws:
    usable = np.flatnonzero(coding.demos.usable)
    rows = at_most(usable, 20_000)
    design = with_constant(coding.inputs()[rows])
    mode = np.vstack(policy.layers[0])
    precision = information(design, softmax(design @ mode), design * len(usable) / len(rows))
    factor = np.linalg.cholesky(precision + PRIOR_PRECISION * np.eye(mode.size))
    moves = np.linalg.solve(factor.T, random.normal(size=(mode.size, _CHAINS * _DRAWS))).T
    draws = mode + moves.reshape(_CHAINS, _DRAWS, *mode.shape)
    return SoftmaxDraws(policy.labels, policy.states, draws[:, :, :-1], draws[:, :, -1])
