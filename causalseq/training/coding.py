"""Between the units of a log and those that a learner trains in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.policies.base import Policy
from causalseq.policies.choice import action_values
from causalseq.policies.linear import LinearPolicy
from causalseq.policies.mlp import Layers, MLPPolicy
from causalseq.policies.policy_class import PolicyClass
from causalseq.policies.recurrent import RecurrentPolicy, Weights, logged_inputs
from causalseq.policies.softmax import SoftmaxPolicy
from causalseq.policies.tabular import LookupPolicy, StateIndex, TabularPolicy
from causalseq.policies.window import Window, WindowPolicy
from causalseq.stats.least_squares import Units


@dataclass(frozen=True, eq=False)
class Coding:
    """States and continuous actions are standardised, and discrete actions are one-hot.

    A table compares states as they are.
    """

    demos: Demonstrations
    shape: PolicyClass
    states: Units
    actions: Units

    @classmethod
    def of(cls, demos: Demonstrations, shape: PolicyClass, online: bool = False) -> Coding:
        """An `online` learner may see a column move that is constant in the log, so it keeps it."""
        if shape.traits.foreign:
            raise InputError(
                "This fit takes policy=Linear(), MLP(), Recurrent() or Tabular(). Your own module "
                "suits the offline methods for continuous actions."
            )

        def units(values: np.ndarray, plain: bool) -> Units:
            if plain:
                return Units(np.zeros(values.shape[1]), np.ones(values.shape[1]))
            return Units.of(values[demos.usable], keep_constants=online)

        states = units(demos.states, shape.traits.tabular)
        actions = units(action_values(demos, demos.action_labels), demos.discrete)
        return cls(demos, shape, states, actions)

    @property
    def history(self) -> int:
        return self.shape.traits.history

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers in a coded state, and in a coded action."""
        return len(self.states.centre), len(self.actions.centre)

    def inputs(self) -> np.ndarray:
        """What the learner reads at each row of the log."""
        demos = self.demos
        if self.shape.traits.recurrent:
            return logged_inputs(demos, self.states, self.actions, demos.action_labels)
        return self._input_units().standard(self._window().over(demos, filled=True))

    def targets(self) -> np.ndarray:
        return self.actions.standard(action_values(self.demos, self.demos.action_labels))

    def layered(self, layers: Layers) -> Policy:
        """The policy of a linear map or a network from `inputs` to `targets`."""
        window, units = self._window(), self._input_units()
        layers = tuple((np.array(w, float), np.array(b, float)) for w, b in layers)
        inner: Policy
        if window.labels is not None:
            inner = SoftmaxPolicy(window.names, window.labels, units, layers)
        elif len(layers) > 1:
            inner = MLPPolicy(window.names, units, self.actions, layers)
        else:
            weights, bias = layers[0]
            gain = (weights * self.actions.spread).T * units.gain
            level = self.actions.natural(bias)
            inner = LinearPolicy(window.names, gain, level - gain @ units.centre)
        return WindowPolicy(self.demos.state_names, window, inner) if self.history else inner

    def recurrent(self, weights: Weights) -> Policy:
        demos, weights = self.demos, {name: np.array(w, float) for name, w in weights.items()}
        return RecurrentPolicy(
            demos.state_names, demos.action_labels, self.states, self.actions, weights
        )

    def tabular(self, index: StateIndex, table: np.ndarray) -> Policy:
        """The policy of a table of mean `targets`, whose last row is for unknown states."""
        demos = self.demos
        if demos.action_labels is not None:
            return TabularPolicy(demos.state_names, demos.action_labels, index, table)
        actions = self.actions.natural(table)
        return LookupPolicy(demos.state_names, index, actions)

    def _window(self) -> Window:
        return Window.of(self.demos, self.history, repeats=True)

    def _input_units(self) -> Units:
        def tiled(state: np.ndarray, action: np.ndarray) -> np.ndarray:
            return np.concatenate([state, *[state, action] * self.history])

        states, actions = self.states, self.actions
        return Units(tiled(states.centre, actions.centre), tiled(states.spread, actions.spread))
