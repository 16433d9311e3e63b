"""The steps that DoubIL and ResiduIL share for a network, before and after their own descent."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from causalseq.methods.control_function import first_stage_residuals, with_controls
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.networks.critic import Critic, earlier_units, given_features, leading
from causalseq.methods.networks.final_layer import by_moments
from causalseq.policies.policy_class import Trainable
from causalseq.stats.route import Route
from causalseq.training.regression import predictor
from causalseq.training.trainer import last

# `descend(network, rows, count)` gives the policy after each of `count` rounds on `rows`.
Descend = Callable[[Trainable, np.ndarray, int], Iterator[Trainable]]
_MOST_ROUNDS = 40


class FirstStage(NamedTuple):
    """A network's prediction, from the `instruments`, of the state and of the cloned action.

    Attributes:
        rows: Those that have all the instruments.
        states, actions: The predictions, for every row of the log.
        units: The network's last hidden layer, on `rows`.
    """

    instruments: np.ndarray
    rows: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, clone: Clone, route: Route) -> FirstStage:
        sample = clone.sample
        instruments, rows = sample.lagged(route.instruments + route.given)
        targets = np.hstack([sample.states, clone.start.on(sample.states)])
        network = predictor(sample, instruments, targets, rows, "Learning the first stage")
        states, actions = np.hsplit(network.on(instruments), [sample.states.shape[1]])
        return cls(instruments, rows, states, actions, network.units(instruments[rows]))

    def critic(self, clone: Clone, route: Route, predicted: np.ndarray) -> Critic:
        """The optimal instruments are the policy's own features, as they are `predicted`."""
        sample, rows = clone.sample, self.rows
        given = given_features(sample, route.given, clone.basis, rows)
        earlier = islice(earlier_units(sample, route.instruments, clone.basis, rows), 2)
        others = np.hstack([self.instruments[rows], self.units, predicted, *earlier])
        features = leading(np.hstack([self.states, self.actions])[rows], others, given)
        return Critic(sample, rows, sample.blocks(route.lag)[rows], given, features)


def meet_moments(clone: Clone, route: Route, critic: Critic, descend: Descend) -> NetworkFit:
    """Start from a control function, `descend` while held-out episodes approve, and solve."""
    sample, rows = clone.sample, critic.rows
    controls = np.hstack([critic.given[:, 1:], first_stage_residuals(critic, route)])
    # `trial` never sees the held-out episodes. `network` then repeats its steps on all of them.
    trial, network, refit = clone.start, clone.fit.network, clone.fit.refit
    if controls.size:
        title = "Fitting the control function"
        trained, again = with_controls(clone, sample.spread_out(controls, rows), rows, title)
        if not critic.held_out(trial).clearly_below(critic.held_out(trained.model[0])):
            trial, network, refit = trained.model[0], trained.finished(rows)[0], again
    kept = critic.best_round(trial, descend(trial, sample.split(rows)[0], _MOST_ROUNDS))
    network = last(descend(network, rows, kept), network)

    layer = clone.layer(network)
    move = by_moments(layer, critic, network.on(sample.states), clone.fit.outputs)
    fit = clone.solved(network, layer, move, rows, refit)
    value, before = (
        critic.violation(critic.residuals(each.outputs), rows).by_action
        for each in (fit, clone.fit)
    )
    measures = {"game_value": value, "cloned_value": before, "epsilon": value}
    return replace(fit, critic=critic, measures=measures)
