"""From a problem to a fitted network, with its posterior and its verdict."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.errors import InputError
from causalseq.graph import Graph
from causalseq.inference.cells import study_sample
from causalseq.inference.posterior import posterior_tree
from causalseq.inference.result import Fit
from causalseq.methods.base import Offline, Problem
from causalseq.methods.linear import Solution as LinearSolution
from causalseq.methods.neural.learner import Learner, Solution
from causalseq.methods.neural.learning_curve import with_remainder
from causalseq.methods.neural.network import Network, Trainable
from causalseq.methods.neural.routing import diagnosed, routed
from causalseq.methods.neural.sample import Sample
from causalseq.methods.neural.verdict import judged
from causalseq.methods.noise_model import NoiseModel
from causalseq.policies.last_layer import LastLayerDraws
from causalseq.policies.mlp import MLP, MLPPolicy, NetworkPolicy
from causalseq.policies.module import ModulePolicy, Wrapped, checked_module

_MOST_ROWS = 200_000
_KIND = (
    "A Bayesian last layer on the network's features, with noise from the scores of stretches of "
    "the log, plus the error outside that layer that the learning curve implies."
)


def fit_network(method: Offline, problem: Problem) -> Fit:
    """Run an offline `method` for an `MLP` or a user's own module."""
    _check_noise_model(method, problem)
    sample = Sample(study_sample(problem.demos, _MOST_ROWS), problem.seed)
    untrained = _untrained(problem.policy, sample)
    if problem.graph is not None:  # whatever the graph refuses is refused before any training
        diagnosed(method, problem, sample, np.zeros_like(sample.actions))
    learner = Learner(sample, untrained)
    linear, solution = routed(method, problem, learner)
    warnings = list(solution.warnings)
    if _has_sensor(problem.graph or linear.graph):
        warnings.append(
            "The states are noisy readings. Instruments remove that bias from a linear policy, but "
            "not from a network's curvature, and the intervals do not allow for it."
        )
    if sample.demos is not problem.demos:
        warnings.append(
            f"The network was fitted to {len(sample.rows):,} of the {problem.demos.steps:,} "
            "steps, in stretches spread evenly over the log."
        )
    return _result(problem, linear, learner, solution, warnings)


def _check_noise_model(method: Offline, problem: Problem) -> None:
    if not isinstance(method, NoiseModel):
        return
    if method.sampler == "nuts":
        raise InputError("sampler='nuts' is for linear policies. Leave it out to fit a network.")
    if method.sensor_noise or _has_sensor(problem.graph):
        raise InputError(
            "NoiseModel allows for a noisy sensor only with a linear policy. Use policy=Linear(), "
            "or fit the network by DoubIL or ResiduIL."
        )


def _has_sensor(graph: Graph | None) -> bool:
    return graph is not None and any(variable.measures for variable in graph.variables.values())


def _untrained(policy: Any, sample: Sample) -> Trainable:
    sizes = sample.states.shape[1], sample.actions.shape[1]
    if isinstance(policy, MLP):
        return Network.fresh(*sizes, policy, sample.random)
    return checked_module(policy, *sizes)


def _result(
    problem: Problem,
    linear: LinearSolution,
    learner: Learner,
    solution: Solution,
    warnings: list[str],
) -> Fit:
    sample, spread = learner.sample, learner.sample.action_units.spread
    policy = _policy(sample, solution.network)
    bc = policy if solution is learner.cloned else _policy(sample, learner.cloned.network)
    moves, remainder = with_remainder(solution, learner.cloned.outputs)
    basis = _policy(sample, solution.layer.basis)
    assert isinstance(basis, MLPPolicy)
    moves = (moves * spread[:, None]).astype(np.float32)
    experts = LastLayerDraws(policy, basis, moves[None], (remainder * spread**2)[None])
    beyond = {"error_beyond_last_layer": ((), np.sqrt(experts.remainder.sum(-1)))}
    posterior = posterior_tree(problem.demos, experts, policy, bc, _KIND, beyond)
    error = float(np.mean(np.asarray(posterior["posterior"]["policy_error"])))
    diagnosis = judged(linear, learner, solution, error)
    return Fit(
        policy,
        linear.method,
        problem.demos,
        replace(diagnosis, warnings=(*diagnosis.warnings, *warnings)),
        linear.lag,
        linear.graph,
        posterior,
        bc,
        _experts=experts,
    )


def _policy(sample: Sample, network: Trainable) -> NetworkPolicy:
    units = sample.demos.state_names, sample.state_units, sample.action_units
    if isinstance(network, Wrapped):
        return ModulePolicy(*units, network)
    assert isinstance(network, Network)
    return MLPPolicy(*units, network.layers)
