"""The simplest policy class that suits a log, and whether its expert sees more than it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.graph import Graph
from causalseq.graph.structure import split_node
from causalseq.inference.diagnosis import LEVEL
from causalseq.methods.base import Problem
from causalseq.methods.binding import Binding
from causalseq.methods.interaction.coding import Coding, PolicyClass
from causalseq.methods.interaction.regression import (
    Split,
    at_most,
    linear_layer,
    losses,
    mean_table,
)
from causalseq.policies.choice import softmax
from causalseq.policies.linear import Linear
from causalseq.policies.mlp import MLP
from causalseq.policies.recurrent import Recurrent
from causalseq.policies.tabular import MOST_STATES, StateIndex, Tabular, distinct_states

_MOST_ROWS = 20_000
_RECENT = 10


class Hidden(NamedTuple):
    """Latent variables that reach the action, and the world by some other way.

    Attributes:
        known: What the expert acts on and the log lacks. Noise that only moves actions is not.
        lasting: Whether a history can tell more about those than the present state does.
    """

    known: tuple[str, ...] = ()
    lasting: bool = False

    @classmethod
    def of(cls, problem: Problem) -> Hidden:
        if (graph := problem.graph) is None:
            return cls()
        outcomes = Binding(graph, problem.demos, problem.columns).outcomes
        actions = {split_node(node).name for node in outcomes}
        causes = _latent_ancestors(graph, actions)
        measured = {variable.measures for variable in graph.variables.values()}
        others = set(graph.variables) - actions - causes
        known = causes & _latent_ancestors(graph, others)
        lasting = any(
            not graph.variables[name].indexed or name in _latent_ancestors(graph, [name])
            for name in known - measured
        )
        return cls(tuple(sorted(known)), lasting)


class Hindsight(NamedTuple):
    """The `gain` in squared error that the past adds to a fit, as shares of what the fit leaves
    and of the actions' whole variance."""

    p_value: float
    of_residual: float
    of_total: float

    @classmethod
    def of(cls, demos: Demonstrations, fitted: np.ndarray, targets: np.ndarray) -> Hindsight | None:
        """Regress residuals on the last, the recent ones, and the change in the fitted action.

        If the fit is right its residuals cannot be foreseen, so their scores are uncorrelated.
        None if the log has too few steps in a row.
        """
        before = demos.earlier(1)
        rows = np.flatnonzero(demos.usable & (before >= 0) & demos.usable[before])
        if len(rows) < 30:
            return None
        rows = at_most(rows, _MOST_ROWS)
        residuals = np.nan_to_num(targets - fitted)
        recent, earlier = np.zeros_like(residuals[rows]), rows
        for _ in range(_RECENT):
            earlier = np.where(earlier < 0, -1, before[earlier])
            recent += residuals[earlier] * (earlier[:, None] >= 0)
        last, now = before[rows], residuals[rows]
        past = np.stack([residuals[last], recent, fitted[last] - fitted[rows]], axis=-1)
        scores = np.einsum("rak,ra->rk", past, now)
        score, left = scores.sum(0), np.sum(now**2)
        if left <= 1e-12 * len(rows):
            return cls(1.0, 0.0, 0.0)
        statistic = max(score @ np.linalg.pinv(scores.T @ scores) @ score, 0)
        gain = score @ np.linalg.pinv(np.einsum("rak,ral->kl", past, past)) @ score
        # The upper tail of chi-squared with three degrees of freedom.
        tail = math.erfc(math.sqrt(statistic / 2))
        tail += math.sqrt(2 * statistic / math.pi) * math.exp(-statistic / 2)
        whole = max(len(rows) * targets[rows].var(0).sum(), left)
        return cls(tail, float(gain / left), float(gain / whole))


def simplest(demos: Demonstrations, recall: bool = False, countable: bool = False) -> PolicyClass:
    """A table for few states; else a line, unless curves predict held-out episodes better.

    Args:
        recall: Whether to answer `Recurrent` if the past helps to predict the actions. Correlated
            noise does that too, so it suits only actions that are discrete or free of noise.
        countable: Whether the states are known to be labels.
    """
    coding, usable = Coding.of(demos, Linear()), demos.usable
    targets = coding.targets()
    shape: PolicyClass
    if demos.discrete and _few_states(demos.states[usable], countable):
        shape, index = Tabular(), StateIndex.of(demos.states[usable])
        table = mean_table(index, demos.states[usable], targets[usable], True)
        fitted, least = index.read(table, demos.states), 0.005
    else:
        bends, fitted = curvature(coding)
        # The past also makes up for what these curves miss, so only a large gain counts.
        shape, least = MLP() if bends else Linear(), 0.2
    past = Hindsight.of(demos, fitted, targets) if recall else None
    return Recurrent() if past and past.p_value < LEVEL and past.of_total > least else shape


def curvature(coding: Coding) -> tuple[bool, np.ndarray]:
    """Whether random curves of the inputs beat lines on held-out episodes, and the better fit."""
    demos, random = coding.demos, np.random.default_rng(0)
    inputs, targets = coding.inputs(), coding.targets()
    count = min(64 if demos.discrete else 192, demos.steps // 12)
    directions = random.normal(0, 1.5 / math.sqrt(inputs.shape[1]), (inputs.shape[1], count))
    offsets = random.normal(0, 1.5, count)

    def fitted(curved: bool, train: np.ndarray, rows: np.ndarray) -> np.ndarray:
        def design(at: np.ndarray) -> np.ndarray:
            curves = [np.tanh(inputs[at] @ directions + offsets)] if curved else []
            return np.hstack([inputs[at], *curves])

        train, ridge = at_most(train, 3000), 1.0 if curved else 0.01
        weights, bias = linear_layer(design(train), targets[train], demos.discrete, ridge)
        blocks = np.split(rows, range(_MOST_ROWS, len(rows), _MOST_ROWS))
        outputs = np.concatenate([design(block) @ weights + bias for block in blocks])
        return softmax(outputs) if demos.discrete else outputs

    by_group = []
    for train, held, group in Split.folds(demos, random, 3 if demos.discrete else 5):
        held = at_most(held, 5000)
        members = np.unique(group[held], return_inverse=True)[1]
        each = (
            losses(fitted(c, train, held), targets[held], demos.discrete) for c in (False, True)
        )
        by_group.append([np.bincount(members, loss) / np.bincount(members) for loss in each])
    straight, bent = np.hstack(by_group)
    # As shares of each episode's own loss, so that one far from the rest does not decide.
    gains = (straight - bent) / (straight + bent + 0.01)
    error = gains.std(ddof=1) / math.sqrt(len(gains)) if len(gains) > 1 else np.inf
    bends = bool(gains.mean() > max(2 * error, 0.005))
    return bends, fitted(bends, np.flatnonzero(demos.usable), np.arange(len(inputs)))


def _few_states(states: np.ndarray, countable: bool) -> bool:
    if not countable and (states != np.round(states)).any():
        return False
    return len(distinct_states(states)) <= min(
        MOST_STATES, np.inf if countable else len(states) / 5
    )


def _latent_ancestors(graph: Graph, names: Iterable[str]) -> set[str]:
    """The latent variables with a path to any of `names` through latent variables alone."""
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        parents = {parent.name for parent in graph.variables[waiting.pop()].parents}
        fresh = {name for name in parents - found if graph.variables[name].latent}
        found |= fresh
        waiting += fresh
    return found
