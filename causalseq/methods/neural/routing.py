"""Choosing a network's route, by way of the linear diagnosis.

With a network's curvature taken out of the actions, what is left of the expert is linear. So the
method itself, run with a linear policy on that straightened log, chooses the lag or the noise
model, reads the graph and runs its checks. A confounded network has the wrong curvature, so
diagnosis and fitting alternate until they agree.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.inference.arma import Noise
from causalseq.inference.cells import study_sample
from causalseq.inference.routes import Route, terms
from causalseq.methods.auto import Auto
from causalseq.methods.base import Offline, Problem
from causalseq.methods.doubil import DoubIL
from causalseq.methods.linear import Solution as LinearSolution
from causalseq.methods.neural.adjustment import adjust
from causalseq.methods.neural.instruments import doubil, residuil
from causalseq.methods.neural.learner import Learner, Solution
from causalseq.methods.neural.learning_curve import floor_and_ceiling
from causalseq.methods.neural.noise import noise_model
from causalseq.methods.neural.sample import Sample, with_constant
from causalseq.methods.noise_model import NoiseModel
from causalseq.methods.residuil import ResiduIL
from causalseq.policies.linear import Linear

_ATTEMPTS = 3
_TINY = 0.01  # of an action's variance


def routed(method: Offline, problem: Problem, learner: Learner) -> tuple[LinearSolution, Solution]:
    """The last diagnosis, and the network on the route that it chose."""
    sample, latest = learner.sample, learner.cloned
    from_data = problem.graph is None and method in (Auto(), DoubIL(), ResiduIL(), NoiseModel())
    solutions: dict[Hashable, Solution] = {}

    def instrumented(route: Route) -> Solution:
        widened = _widened(sample, route.lag) if from_data and route.lag else route
        solution = _by_route(learner, widened, isinstance(method, ResiduIL), problem.env)
        return solutions.setdefault(_essence(route), solution)

    def solve(linear: LinearSolution) -> Solution:
        if isinstance(linear.basis, Route):
            return instrumented(linear.basis)
        solution = learner.cloned
        if any(noise.size for noise in linear.basis):
            guess = with_constant(sample.demos.states) @ linear.weights.T
            guess = sample.action_units.standard(guess)
            solution = noise_model(learner, linear.basis, guess, linear.given)
        return solutions.setdefault(_essence(linear.basis), solution)

    if _noise_free(learner):  # then the actions themselves show the curvature
        linear = diagnosed(method, problem, sample, sample.actions)
        return linear, solve(linear)
    # Weighing every explanation is costly, so the commonest is fitted before the first diagnosis.
    if from_data and _noise_lasts(sample, latest.outputs):
        if isinstance(method, DoubIL | ResiduIL):
            latest = instrumented(Route(terms(sample.demos.state_names, [1])))
        else:
            latest = solve(diagnosed(NoiseModel(lag=1), problem, sample, latest.outputs))
    for _ in range(_ATTEMPTS):
        linear = diagnosed(method, problem, sample, latest.outputs)
        if _essence(linear.basis) in solutions:
            break
        judged, latest = latest, solve(linear)
        if latest is judged:
            break
    return linear, solutions[_essence(linear.basis)]


def diagnosed(
    method: Offline, problem: Problem, sample: Sample, outputs: np.ndarray
) -> LinearSolution:
    """The method's linear solution of the log, once the curvature of `outputs` is taken out."""
    curvature = sample.curvature(outputs) * sample.action_units.spread
    straightened = replace(sample.demos, actions=sample.demos.actions - curvature)
    # A network's own error is correlated over time, and on all of a long log the tests would
    # take it for lasting noise. On a part, they see what is large next to that error.
    rows = max(len(sample.rows) // 8, int(np.clip(24_000 // len(curvature.T), 4000, 8000)))
    demos = study_sample(straightened, rows)
    return method._solve(replace(problem, demos=demos, policy=Linear(), env=None))


def _essence(basis: Route | tuple[Noise, ...]) -> Hashable:
    """What a refit is worth: one lag of instruments or a stack of them is the same route."""
    return (basis.lag, basis.given) if isinstance(basis, Route) else basis


def _noise_free(learner: Learner) -> bool:
    """Whether the clone's residuals are tiny, and no more than the network's own error explains."""
    sample, cloned = learner.sample, learner.cloned
    residual = np.mean((sample.actions - cloned.outputs)[sample.rows] ** 2, axis=0)
    if residual.max() > _TINY:
        return False
    floor, ceiling = floor_and_ceiling(cloned)
    return bool(residual.sum() < (3 * floor + ceiling).sum())


def _noise_lasts(sample: Sample, outputs: np.ndarray) -> bool:
    """Whether the residuals of neighbouring steps are plainly correlated."""
    earlier, usable = sample.demos.earlier(1), sample.demos.usable
    paired = usable & (earlier >= 0) & usable[earlier]
    residuals = sample.actions - outputs
    products = residuals[paired] * residuals[earlier[paired]]
    plain = products.sum(0) ** 2 > 16 * (products**2).sum(0)
    return bool(paired.sum() > max(len(sample.rows) / 2, 100) and plain.any())


def _widened(sample: Sample, lag: int) -> Route:
    """If states are instruments from `lag`, so are earlier states, and the actions before them."""
    demos = sample.demos
    lags = [lag, *(far for far in (lag + 1, lag + 2) if np.mean(demos.earlier(far) >= 0) > 0.8)]
    return Route(terms(demos.state_names, lags) + terms(demos.action_names, lags[1:]))


def _by_route(learner: Learner, route: Route, by_game: bool, env: Any) -> Solution:
    names = learner.sample.demos.state_names
    if set(terms(names, [0])) <= set(route.instruments):
        return adjust(learner, route) if route.given else learner.cloned
    if by_game:
        return residuil(learner, route)
    if env is None:
        return doubil(learner, route)
    from causalseq.scm.environment import simulator_of

    simulator = simulator_of(env)
    if simulator is None or not simulator.settable:
        why = "its state cannot be set"
    elif route.given or not set(terms(names, [route.lag])) <= set(route.instruments):
        why = "the instruments are not simply earlier states"
    else:
        return doubil(learner, route, simulator)
    warning = f"env was not used, because {why}. The first stage was learned from the log."
    return replace(doubil(learner, route), warnings=(warning,))
