"""From a problem to a fitted network, by way of the linear diagnosis.

With a network's curvature taken out of the actions, what is left of the expert is linear. So the
method itself, run with a linear policy on that straightened log, chooses the lag or the noise
model, reads the graph and runs its checks. The network is then fitted on the route that it chose.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.inference.cells import study_sample
from causalseq.inference.posterior import posterior_tree
from causalseq.inference.result import Fit
from causalseq.inference.routes import Route, terms
from causalseq.methods.base import Method, Problem
from causalseq.methods.neural.adjustment import adjust
from causalseq.methods.neural.instruments import doubil, residuil
from causalseq.methods.neural.learner import Learner, Solution
from causalseq.methods.neural.learning_curve import with_remainder
from causalseq.methods.neural.network import Network, Trainable
from causalseq.methods.neural.noise import noise_model
from causalseq.methods.neural.sample import Sample
from causalseq.methods.neural.verdict import judged
from causalseq.policies.last_layer import LastLayerDraws
from causalseq.policies.linear import Linear
from causalseq.policies.mlp import MLP, MLPPolicy, NetworkPolicy
from causalseq.policies.module import ModulePolicy, Wrapped, checked_module

_MOST_ROWS = 200_000
_ATTEMPTS = 3
_KIND = (
    "A Bayesian last layer on the network's features, with noise from the scores of stretches of "
    "the log, plus the error outside that layer that the learning curve implies."
)


def fit_network(method: Method, problem: Problem) -> Fit:
    """Run an offline `method` for an `MLP` or a user's own module."""
    sample = Sample(study_sample(problem.demos, _MOST_ROWS), problem.seed)
    untrained = _untrained(problem.policy, sample)
    if problem.graph is not None:  # whatever the graph refuses is refused before any training
        _diagnosed(method, problem, sample, np.zeros_like(sample.actions))
    learner = Learner(sample, untrained)
    linear = _diagnosed(method, problem, sample, learner.cloned.outputs)
    # The clone's curvature is biased too, so a better network may change the diagnosis.
    for attempt in range(1, _ATTEMPTS + 1):
        solution, warnings = _solved(learner, linear, problem)
        if solution is learner.cloned:
            break
        again = _diagnosed(method, problem, sample, solution.outputs)
        settled = (again.method, again._basis) == (linear.method, linear._basis)
        if settled or attempt < _ATTEMPTS:
            linear = again
        if settled:
            break
    if sample.demos is not problem.demos:
        warnings.append(
            f"The network was fitted to {len(sample.rows):,} of the {problem.demos.steps:,} "
            "steps, in stretches spread evenly over the log."
        )
    return _result(problem, linear, learner, solution, warnings)


def _untrained(policy: Any, sample: Sample) -> Trainable:
    sizes = sample.states.shape[1], sample.actions.shape[1]
    if isinstance(policy, MLP):
        return Network.fresh(*sizes, policy, sample.random)
    return checked_module(policy, *sizes)


def _diagnosed(method: Method, problem: Problem, sample: Sample, outputs: np.ndarray) -> Fit:
    curvature = sample.curvature(outputs) * sample.action_units.spread
    straightened = replace(sample.demos, actions=sample.demos.actions - curvature)
    return method._run(replace(problem, demos=straightened, policy=Linear(), env=None))


def _solved(learner: Learner, linear: Fit, problem: Problem) -> tuple[Solution, list[str]]:
    """The network on the route that the `linear` fit took, and any warnings."""
    sample, route = learner.sample, linear._basis
    if not isinstance(route, Route):
        if not any(noise.size for noise in route):
            return learner.cloned, []
        guess = np.nan_to_num(sample.action_units.standard(linear.policy(sample.demos.states)))
        return noise_model(learner, route, guess), []
    if set(terms(sample.demos.state_names, [0])) <= set(route.instruments):
        return adjust(learner, route) if route.given else learner.cloned, []
    if linear.method == "ResiduIL":
        return residuil(learner, route), []
    simulator, warnings = _simulator(problem, route)
    return doubil(learner, route, simulator), warnings


def _simulator(problem: Problem, route: Route) -> tuple[Any, list[str]]:
    if problem.env is None:
        return None, []
    from causalseq.scm.environment import simulator_of

    simulator = simulator_of(problem.env)
    if simulator is None or not simulator.settable:
        why = "its state cannot be set"
    elif route.given or not set(terms(problem.demos.state_names, [route.lag])) <= set(
        route.instruments
    ):
        why = "the instruments are not simply earlier states"
    else:
        return simulator, []
    return None, [f"env was not used, because {why}. The first stage was learned from the log."]


def _result(
    problem: Problem, linear: Fit, learner: Learner, solution: Solution, warnings: list[str]
) -> Fit:
    sample, spread = learner.sample, learner.sample.action_units.spread
    policy = _policy(sample, solution.network)
    bc = policy if solution is learner.cloned else _policy(sample, learner.cloned.network)
    moves, remainder = with_remainder(solution, learner.cloned.outputs)
    basis = MLPPolicy(
        policy.state_names, policy.states, policy.actions, solution.layer.basis.layers
    )
    moves = (moves * spread[:, None]).astype(np.float32)
    experts = LastLayerDraws(policy, basis, moves[None], (remainder * spread**2)[None])
    beyond = {"error_beyond_last_layer": ((), np.sqrt(experts.remainder.sum(-1)))}
    posterior = posterior_tree(problem.demos, experts, policy, bc, _KIND, beyond)
    diagnosis = judged(
        linear.diagnosis, solution, float(posterior["posterior"]["policy_error"].mean())
    )
    return replace(
        linear,
        policy=policy,
        demos=problem.demos,
        diagnosis=replace(diagnosis, warnings=(*diagnosis.warnings, *warnings)),
        posterior=posterior,
        bc=bc,
        _experts=experts,
    )


def _policy(sample: Sample, network: Trainable) -> NetworkPolicy:
    units = sample.demos.state_names, sample.state_units, sample.action_units
    if isinstance(network, Wrapped):
        return ModulePolicy(*units, network)
    assert isinstance(network, Network)
    return MLPPolicy(*units, network.layers)
