"""DoubIL and ResiduIL for a network. They differ in their first stage and in what they descend."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from causalseq.inference.moments import unexplained
from causalseq.inference.routes import Route
from causalseq.methods.neural.critic import (
    Critic,
    earlier_units,
    given_features,
    leading,
    surprises,
)
from causalseq.methods.neural.game import game_rounds
from causalseq.methods.neural.last_layer import by_instruments
from causalseq.methods.neural.learner import Learner, Solution
from causalseq.methods.neural.network import Trainable
from causalseq.methods.neural.regression import predictor
from causalseq.methods.neural.training import last
from causalseq.methods.neural.two_draws import expected, two_draw_rounds

Descent = Callable[[Trainable, np.ndarray, int], Iterator[Trainable]]
_MOST_ROUNDS = 40


class Foresight(NamedTuple):
    """A network's forecast of the state and the cloned action, from the `instruments`."""

    instruments: np.ndarray
    rows: np.ndarray
    means: np.ndarray
    units: np.ndarray


def residuil(learner: Learner, route: Route) -> Solution:
    foresight = _foresight(learner, route)
    states = foresight.means[foresight.rows, : learner.sample.states.shape[1]]
    critic = _critic(learner, route, foresight, learner.basis.units(states))
    return _solution(learner, route, critic, partial(game_rounds, critic))


def doubil(learner: Learner, route: Route, simulator: Any = None) -> Solution:
    sample, foresight = learner.sample, _foresight(learner, route)
    rows = foresight.rows
    if simulator is None:
        from causalseq.methods.neural.density import learned_first_stage

        means = foresight.means[:, : sample.states.shape[1]]
        draw = learned_first_stage(sample, foresight.instruments, means, rows)
    else:
        from causalseq.methods.neural.simulation import simulated_first_stage

        draw = simulated_first_stage(sample, simulator, learner.start, route.lag, rows)
    critic = _critic(learner, route, foresight, expected(learner.basis.units, draw, rows))
    solution = _solution(learner, route, critic, partial(two_draw_rounds, draw, critic))

    drawn = expected(solution.network.on, draw, rows)
    terms = {
        name: critic.violation(unexplained(real[rows] - drawn, critic.given), rows).by_action
        for name, real in (("epsilon", sample.actions), ("delta", solution.outputs))
    }
    return replace(solution, measures=solution.measures | terms)


def _foresight(learner: Learner, route: Route) -> Foresight:
    sample = learner.sample
    instruments, rows = sample.lagged(route.instruments + route.given)
    targets = np.hstack([sample.states, learner.start.on(sample.states)])
    network = predictor(sample, instruments, targets, rows, "Learning the first stage")
    return Foresight(instruments, rows, network.on(instruments), network.units(instruments[rows]))


def _critic(learner: Learner, route: Route, foresight: Foresight, foreseen: np.ndarray) -> Critic:
    """The best instruments are the policy's own features as they are `foreseen`."""
    sample, rows = learner.sample, foresight.rows
    given = given_features(sample, route.given, learner.basis, rows)
    earlier = islice(earlier_units(sample, route.instruments, learner.basis, rows), 2)
    others = np.hstack([foresight.instruments[rows], foresight.units, foreseen, *earlier])
    features = leading(foresight.means[rows], others, given)
    return Critic(sample, rows, sample.cells(route.lag)[rows], given, features)


def _solution(learner: Learner, route: Route, critic: Critic, descend: Descent) -> Solution:
    """Start from a control function, descend while held-out episodes approve, and solve."""
    sample, rows, cloned = learner.sample, critic.rows, learner.cloned
    controls = sample.spread_out(np.hstack([critic.given[:, 1:], surprises(critic, route)]), rows)
    # `trial` never sees the held-out episodes. `network` then repeats its steps on all of them.
    trial, network, refit = learner.start, cloned.network, cloned.refit
    if controls.size:
        trained, again = learner.controlled(controls, rows, "Controlling for surprises")
        if not critic.held_out(trial).clearly_below(critic.held_out(trained.model[0])):
            trial, network, refit = trained.model[0], trained.finished(rows)[0], again
    kept = critic.best_round(trial, descend(trial, sample.split(rows)[0], _MOST_ROUNDS))
    network = last(descend(network, rows, kept), network)

    layer = learner.layer(network)
    solved = by_instruments(layer, critic, network.on(sample.states), cloned.outputs)
    solution = learner.solution(network, layer, solved, rows, refit)
    value, before = (
        critic.violation(critic.residuals(each.outputs), rows).by_action
        for each in (solution, cloned)
    )
    measures = {"game_value": value, "cloned_value": before, "epsilon": value}
    return replace(solution, critic=critic, measures=measures)
