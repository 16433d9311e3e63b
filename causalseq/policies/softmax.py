"""`Linear` and `MLP` policies for discrete actions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.policies.base import ExpertDraws, Policy, bound
from causalseq.policies.choice import ChoicePolicy, Labels, as_probabilities
from causalseq.policies.mlp import Layers, forward
from causalseq.stats.least_squares import Units
from causalseq.stats.logistic import softmax
from causalseq.stats.subsamples import at_most

_MOST_ROWS = 4000


@dataclass(frozen=True, eq=False)
class SoftmaxPolicy(ChoicePolicy):
    """`layers` turn a standardised state into each action's logit. One layer is linear."""

    state_names: tuple[str, ...]
    labels: Labels
    states: Units
    layers: Layers

    def _probabilities(self, states: np.ndarray) -> np.ndarray:
        return _probabilities(self.layers, self.states.centre, self.states.gain, states)

    def _function(self) -> Any:
        return bound(_probabilities, self.layers, self.states.centre, self.states.gain)


@dataclass(frozen=True, eq=False)
class SoftmaxDraws(ExpertDraws):
    """Linear logits: `weights` is (chain, draw, state, action), `biases` (chain, draw, action)."""

    labels: Labels
    states: Units
    weights: np.ndarray
    biases: np.ndarray

    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        rows = at_most(np.flatnonzero(demos.usable), _MOST_ROWS)
        inputs = self.states.standard(demos.states[rows])
        theirs = as_probabilities(actions[rows], self.labels)
        errors = np.empty((*self.biases.shape[:2], 1))
        for draw in np.ndindex(errors.shape[:2]):
            expert = softmax(inputs @ self.weights[draw] + self.biases[draw])
            errors[draw] = np.mean((np.abs(expert - theirs).sum(1) / 2) ** 2)
        return errors

    def policy(self, draw: tuple[int, int], state_names: tuple[str, ...]) -> Policy:
        layer = self.weights[draw], self.biases[draw]
        return SoftmaxPolicy(state_names, self.labels, self.states, [layer])


def outputs(layers: Layers, inputs: Any) -> Any:
    """The outputs of a network that may have no hidden layer, for NumPy or JAX arrays."""
    return forward(layers, inputs) if len(layers) > 1 else inputs @ layers[0][0] + layers[0][1]


def _probabilities(layers: Layers, centre: Any, gain: Any, states: Any) -> Any:
    return softmax(outputs(layers, (states - centre) * gain))
