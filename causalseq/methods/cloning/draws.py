"""The posterior over the expert, for a table and for linear logits."""

from __future__ import annotations

from typing import Any

import numpy as np

from causalseq.methods.cloning.coding import Coding
from causalseq.methods.cloning.regression import (
    PRIOR_PRECISION,
    at_most,
    totals,
)
from causalseq.policies.choice import softmax
from causalseq.policies.draws import ExpertDraws
from causalseq.policies.linear import Linear
from causalseq.policies.softmax import SoftmaxDraws
from causalseq.policies.tabular import StateIndex, Tabular, TabularDraws

_CHAINS, _DRAWS = 4, 250
_MOST_DRAWN_VALUES = 4_000_000
_MOST_WEIGHTS = 1000


def expert_draws(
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
