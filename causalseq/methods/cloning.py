"""Behavioural cloning for discrete actions, and for `Recurrent` and `Tabular` policies."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.inference.posterior import posterior_tree
from causalseq.inference.result import Fit
from causalseq.methods.base import Problem
from causalseq.methods.interaction.choosing import Hidden, simplest
from causalseq.methods.interaction.coding import Coding
from causalseq.methods.interaction.judgement import judged
from causalseq.methods.interaction.regression import (
    PRIOR_PRECISION,
    Split,
    at_most,
    linear_layer,
    mean_table,
    totals,
)
from causalseq.policies.base import Policy
from causalseq.policies.choice import softmax
from causalseq.policies.draws import ExpertDraws
from causalseq.policies.linear import Linear
from causalseq.policies.recurrent import Recurrent
from causalseq.policies.softmax import SoftmaxDraws
from causalseq.policies.tabular import StateIndex, Tabular, TabularDraws

_CHAINS, _DRAWS = 4, 250
_MOST_DRAWN_VALUES = 4_000_000
_MOST_WEIGHTS = 1000
_TOO_UNCERTAIN = 0.15  # of total variation, or of the actions' own spread


def clone(problem: Problem) -> Fit:
    """Maximise the likelihood of the logged actions, and judge that on held-out episodes."""
    demos, hidden, shape = problem.demos, Hidden.of(problem), problem.policy
    if shape is None:
        shape = Recurrent() if hidden.lasting else simplest(demos)
    coding, random = Coding.of(demos, shape), np.random.default_rng(problem.seed)
    split = Split.of(demos, random)
    if isinstance(shape, Tabular | Linear):
        trial, policy = _exact(coding, split.train), _exact(coding, np.flatnonzero(demos.usable))
    else:
        from causalseq.methods.interaction.supervised import cloned_network

        trial = policy = cloned_network(coding, split, problem.seed).policy(coding)

    experts, kind = (None, "") if hidden.known else _draws(coding, policy, random)
    diagnosis = judged(problem, coding, hidden, policy, experts is not None)
    diagnosis = replace(diagnosis, measures=_held_out(coding, trial, split.held))
    if experts is None:
        return Fit(policy, "BC", demos, diagnosis, bc=policy)
    posterior = posterior_tree(demos, experts, policy, policy, kind)
    error = float(posterior["posterior"]["policy_error"].mean())
    scale = 1 if demos.discrete else np.linalg.norm(coding.actions.spread)
    if diagnosis.verdict == "identified" and error > _TOO_UNCERTAIN * scale:
        reason = "Nothing speaks against cloning, but the log is too short to pin the policy down."
        advice = "Gather more demonstrations, or choose a smaller policy class."
        diagnosis = replace(diagnosis, verdict="weak", reason=reason, advice=advice)
    return Fit(policy, "BC", demos, diagnosis, posterior=posterior, bc=policy, _experts=experts)


def _exact(coding: Coding, rows: np.ndarray) -> Policy:
    inputs, targets, discrete = coding.inputs()[rows], coding.targets()[rows], coding.demos.discrete
    if isinstance(coding.shape, Tabular):
        index = StateIndex.of(inputs)
        return coding.tabular(index, mean_table(index, inputs, targets, discrete))
    return coding.layered([linear_layer(inputs, targets, discrete)])


def _held_out(coding: Coding, policy: Policy, rows: np.ndarray) -> dict[str, float]:
    fitted, actions = policy.predict(coding.demos)[rows], coding.demos.actions[rows]
    if coding.demos.discrete:
        return {"held_out_accuracy": float(np.mean(fitted.argmax(1) == actions[:, 0]))}
    return {"held_out_error": float(np.sqrt(np.sum((fitted - actions) ** 2, axis=1).mean()))}


def _draws(
    coding: Coding, policy: Any, random: np.random.Generator
) -> tuple[ExpertDraws | None, str]:
    """The posterior over the expert and its name, for the classes that have a sound one."""
    if isinstance(coding.shape, Tabular):
        return _table_draws(coding, policy.index, random)
    if coding.shape == Linear() and (coding.sizes[0] + 1) * coding.sizes[1] <= _MOST_WEIGHTS:
        return _laplace_draws(coding, policy, random), "A Laplace approximation for the logits."
    return None, ""


def _table_draws(
    coding: Coding, index: StateIndex, random: np.random.Generator
) -> tuple[ExpertDraws, str]:
    demos = coding.demos
    states, targets = demos.states[demos.usable], coding.targets()[demos.usable]
    sums, counts = totals(index, states, targets)
    draws = int(np.clip(_MOST_DRAWN_VALUES // (_CHAINS * sums.size), 5, _DRAWS))
    size = (_CHAINS, draws, *sums.shape)
    if demos.discrete:
        # One step's worth of prior, spread over the actions.
        tables = random.gamma(sums + 1 / sums.shape[1], size=size) + 1e-300
        tables /= tables.sum(-1, keepdims=True)
        return TabularDraws(demos.action_labels, index, tables), "Exact Dirichlet draws by state."
    means = sums / np.maximum(counts, 1)
    squares = totals(index, states, (targets - means[index.rows(states)]) ** 2)[0]
    # One step's worth of the pooled variance keeps a state that was seen once uncertain.
    freedom = len(states) - len(index.states)
    pooled = squares.sum(0) / freedom if freedom else 1.0
    visits = np.maximum(counts, 1)
    tables = means + np.sqrt(squares + pooled) / visits * random.standard_t(visits, size)
    actions = coding.actions.centre + coding.actions.spread * tables
    return TabularDraws(None, index, actions), "Student's t draws of each state's mean action."


def _laplace_draws(coding: Coding, policy: Any, random: np.random.Generator) -> ExpertDraws:
    usable = np.flatnonzero(coding.demos.usable)
    rows = at_most(usable, 20_000)
    design = np.column_stack([coding.inputs()[rows], np.ones(len(rows))])
    mode = np.vstack(policy.layers[0])
    fitted = softmax(design @ mode)
    crossed = (design[:, :, None] * fitted[:, None]).reshape(len(rows), -1)
    within = np.kron(np.ones((len(mode),) * 2), np.eye(mode.shape[1]))
    own = np.repeat(design.T @ crossed, mode.shape[1], axis=0) * within
    information = (own - crossed.T @ crossed) * len(usable) / len(rows)
    factor = np.linalg.cholesky(information + PRIOR_PRECISION * np.eye(mode.size))
    moves = np.linalg.solve(factor.T, random.normal(size=(mode.size, _CHAINS * _DRAWS))).T
    draws = mode + moves.reshape(_CHAINS, _DRAWS, *mode.shape)
    return SoftmaxDraws(policy.labels, policy.states, draws[:, :, :-1], draws[:, :, -1])
