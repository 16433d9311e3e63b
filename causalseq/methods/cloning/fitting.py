"""Behavioural cloning for discrete actions, and for `Recurrent` and `Tabular` policies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from causalseq.inference.posterior import posterior_tree
from causalseq.inference.result import Fit
from causalseq.methods.base import Problem
from causalseq.methods.cloning.choosing import simplest
from causalseq.methods.cloning.coding import Coding
from causalseq.methods.cloning.draws import expert_draws
from causalseq.methods.cloning.regression import (
    Split,
    linear_layer,
    mean_table,
)
from causalseq.methods.cloning.verdict import judged
from causalseq.methods.hidden import Hidden
from causalseq.policies.base import Policy
from causalseq.policies.linear import Linear
from causalseq.policies.recurrent import Recurrent
from causalseq.policies.tabular import StateIndex, Tabular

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
        from causalseq.methods.cloning.supervised import cloned_network

        trial = policy = cloned_network(coding, split, problem.seed).policy(coding)

    experts, kind = (None, "") if hidden.known else expert_draws(coding, policy, random)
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
