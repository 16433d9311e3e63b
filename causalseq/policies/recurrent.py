"""Policies that summarise their whole history in a gated recurrent unit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.errors import whole_number
from causalseq.policies.agents import LONGEST_HISTORY, Agents
from causalseq.policies.base import Agent, Controller, bound
from causalseq.policies.choice import (
    Labels,
    action_values,
    as_read,
    choose,
    chooser,
    likeliest,
    numbered,
    one_state,
)
from causalseq.policies.policy_class import PolicyClass, Traits
from causalseq.policies.window import MemoryPolicy
from causalseq.stats.least_squares import Units
from causalseq.stats.logistic import softmax

Weights = dict[str, Any]


@dataclass(frozen=True)
class Recurrent(PolicyClass):
    """The class of policies that remember all their states and actions, in a gated recurrent unit.

    Args:
        width: The size of the memory.

    Examples:
        >>> Recurrent(width=64)
        Recurrent(width=64)
    """

    width: int = 32

    def __post_init__(self) -> None:
        whole_number("width", self.width, most=1024)

    @property
    def traits(self) -> Traits:
        return Traits(recurrent=self.width)


@dataclass(frozen=True, eq=False)
class RecurrentPolicy(MemoryPolicy):
    """Its inputs are the standardised state and last action, which is zeros at the first step.

    Attributes:
        labels: The discrete actions, which enter one-hot; None if actions are continuous.
        weights: `drive`, `bias` and `loop` make the gates. `direct`, `readout` and `level` make
            the standardised action, or the logits, from the inputs and the memory.
    """

    state_names: tuple[str, ...]
    labels: Labels | None
    states: Units
    actions: Units
    weights: Weights

    def start(self, seed: int = 0, greedy: bool = False) -> Agent:
        weights, pick = self.weights, chooser(seed, greedy)
        centre, gain, one_hot = self.states.centre, self.states.gain, np.eye(len(weights["level"]))
        memory, last = self._blank()

        def agent(observation: ArrayLike) -> Any:
            nonlocal memory, last
            inputs = np.concatenate([(one_state(self, observation) - centre) * gain, last])
            memory, outputs = think(weights, memory, inputs)
            if self.labels is None:
                last = outputs
                return self.actions.natural(outputs)
            index = pick(softmax(outputs))
            last = one_hot[index]
            return self.labels[index]

        return agent

    def predict(self, demos: Demonstrations) -> np.ndarray:
        demos = self._aligned(demos)
        inputs = logged_inputs(demos, self.states, self.actions, self.labels)
        rows = np.flatnonzero(~np.isnan(inputs).any(1))
        starts, lengths = np.unique(demos.episode[rows], return_index=True, return_counts=True)[1:]
        longest_first = np.argsort(-lengths)
        starts, lengths = starts[longest_first], lengths[longest_first]
        memory = np.zeros((len(starts), len(self.weights["loop"])))
        outputs = np.full((len(inputs), len(self.weights["level"])), np.nan)
        for step in range(lengths.max(initial=0)):
            now = rows[starts[lengths > step] + step]
            memory, outputs[now] = think(self.weights, memory[: len(now)], inputs[now])
        if self.labels is None:
            return self.actions.natural(outputs)
        return softmax(outputs)

    def _agents(self, count: int) -> Agents:
        return _RecurrentAgents(self, count)

    def _controller(self, greedy: bool = False) -> Controller:
        units = self.states.centre, self.states.gain, self.actions.centre, self.actions.spread
        choice = None if self.labels is None else (numbered(self.labels), np.asarray(greedy))
        return Controller(self._blank(), bound(_step, self.weights, units, choice))

    def _blank(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(self.weights["loop"])), np.zeros(len(self.weights["level"]))


class _RecurrentAgents(Agents):
    remembers = LONGEST_HISTORY

    def __init__(self, policy: RecurrentPolicy, count: int) -> None:
        self.policy = policy
        self.memory, self.last = (np.tile(blank, (count, 1)) for blank in policy._blank())

    def act(self, who: np.ndarray, states: np.ndarray) -> np.ndarray:
        policy, labels = self.policy, self.policy.labels
        inputs = np.hstack([policy.states.standard(states), self.last[who]])
        self.memory[who], outputs = think(policy.weights, self.memory[who], inputs)
        actions = policy.actions.natural(outputs) if labels is None else likeliest(outputs, labels)
        self.recall(who, actions)
        return actions

    def recall(self, who: np.ndarray, actions: np.ndarray) -> None:
        self.last[who] = self.policy.actions.standard(as_read(actions, self.policy.labels))


def logged_inputs(
    demos: Demonstrations, states: Units, actions: Units, labels: Labels | None
) -> np.ndarray:
    """The inputs at each row of a log. An action that the log lacks is zeros, as at the start."""
    before = demos.earlier(1)
    last = np.nan_to_num(actions.standard(action_values(demos, labels)))[before]
    return np.hstack([states.standard(demos.states), last * (before[:, None] >= 0)])


def remember(weights: Weights, memory: Any, driven: Any) -> Any:
    """The next memory, where `driven` is `inputs @ drive + bias`. For NumPy or JAX arrays."""
    tanh, split = driven.__array_namespace__().tanh, 2 * memory.shape[-1]
    looped = memory @ weights["loop"]
    gates = 0.5 + 0.5 * tanh(0.5 * (driven[..., :split] + looped[..., :split]))
    change, recall = gates[..., : split // 2], gates[..., split // 2 :]
    proposal = tanh(driven[..., split:] + recall * looped[..., split:])
    return memory + change * (proposal - memory)


def read_out(weights: Weights, memory: Any, inputs: Any) -> Any:
    return inputs @ weights["direct"] + memory @ weights["readout"] + weights["level"]


def think(weights: Weights, memory: Any, inputs: Any) -> tuple[Any, Any]:
    """One step: the next memory, and the outputs."""
    memory = remember(weights, memory, inputs @ weights["drive"] + weights["bias"])
    return memory, read_out(weights, memory, inputs)


def _step(weights: Weights, units: Any, choice: Any, carried: Any, state: Any, key: Any) -> Any:
    import jax
    import jax.numpy as jnp

    (memory, last), (centre, gain, level, spread) = carried, units
    memory, outputs = think(weights, memory, jnp.concatenate([(state - centre) * gain, last]))
    if choice is None:
        return (memory, outputs), level + spread * outputs
    numbers, greedy = choice
    index = choose(softmax(outputs), jax.random.uniform(key), greedy)
    return (memory, jax.nn.one_hot(index, len(numbers))), jnp.asarray(numbers)[index]
