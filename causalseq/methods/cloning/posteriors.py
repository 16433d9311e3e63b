"""The posterior over the expert, for a table and for linear logits."""

from __future__ import annotations

from typing import Any

import numpy as np

from causalseq.diagnosis.notes import Note, Remark
from causalseq.methods.estimate import Posterior
from causalseq.policies.draws import ExpertDraws
from causalseq.policies.softmax import SoftmaxDraws
from causalseq.policies.tabular import StateIndex, TabularDraws
from causalseq.stats.least_squares import with_constant
from causalseq.stats.logistic import information, softmax
from causalseq.stats.subsamples import at_most
from causalseq.training.coding import Coding
from causalseq.training.exact_fits import PRIOR_PRECISION, totals

_CHAINS, _DRAWS = 4, 250
_MOST_DRAWN_VALUES = 4_000_000
_MOST_WEIGHTS = 1000


def clone_posterior(coding: Coding, policy: Any, random: np.random.Generator) -> Posterior | None:
    """The posterior over the expert, for the classes that have a sound one."""
    traits, (states, actions) = coding.shape.traits, coding.sizes
    if traits.tabular:
        return _table_draws(coding, policy.index, random)
    if traits.linear and not traits.history and (states + 1) * actions <= _MOST_WEIGHTS:
        return Posterior(_laplace_draws(coding, policy, random), Note(Remark.LAPLACE_LOGITS))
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
        return Posterior(experts, Note(Remark.DIRICHLET_TABLE))
    means = sums / np.maximum(counts, 1)
    squares = totals(index, states, (targets - means[index.rows(states)]) ** 2)[0]
    # One step's worth of the pooled variance keeps a state that was seen once uncertain.
    freedom = len(states) - len(index.states)
    pooled = squares.sum(0) / freedom if freedom else 1.0
    visits = np.maximum(counts, 1)
    tables = means + np.sqrt(squares + pooled) / visits * random.standard_t(visits, size)
    actions = coding.actions.natural(tables)
    return Posterior(TabularDraws(None, index, actions), Note(Remark.STUDENT_TABLE))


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
