"""Discrete actions: from probabilities to the labels of the log."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.policies.agents import Agents
from causalseq.policies.base import Agent, Controller, Policy, bound

Labels = tuple[Any, ...]


class ChoicePolicy(Policy):
    """A policy without memory over the discrete actions `labels`."""

    labels: Labels

    def __call__(self, states: ArrayLike) -> np.ndarray:
        """The likeliest action at each of `(n, state)` states, as `(n, 1)` labels."""
        probabilities = self.probabilities(states)
        refuse_missing(probabilities)
        return likeliest(probabilities, self.labels)

    def probabilities(self, states: ArrayLike) -> np.ndarray:
        """Each action's probability at `(n, state)` states, in the order of `labels`."""
        return self._probabilities(self._checked(states))

    def start(self, seed: int = 0, greedy: bool = False) -> Agent:
        choose = chooser(seed, greedy)
        return lambda observation: self.labels[
            choose(self._probabilities(one_state(self, observation)))
        ]

    def predict(self, demos: Demonstrations) -> np.ndarray:
        return self.probabilities(self._aligned(demos).states)

    def _agents(self, count: int) -> Agents:
        return Agents(self)

    def _controller(self, greedy: bool = False) -> Controller:
        choice = numbered(self.labels), np.asarray(greedy)
        return Controller((), bound(_step, self._function(), *choice))

    @abstractmethod
    def _probabilities(self, states: np.ndarray) -> np.ndarray:
        """`probabilities` of states that have been checked."""

    @abstractmethod
    def _function(self) -> Any:
        """The probabilities at one state, as a callable pytree of arrays."""


def likeliest(probabilities: np.ndarray, labels: Labels) -> np.ndarray:
    """The `(n, 1)` labels of the largest probabilities."""
    mixed = len({type(label) for label in labels}) > 1
    return np.array(labels, object if mixed else None)[probabilities.argmax(-1), None]


def as_read(actions: np.ndarray, labels: Labels | None) -> np.ndarray:
    """`(n, ...)` actions as a policy reads them back: labels one-hot, and numbers as they are."""
    if labels is None:
        return actions
    return (actions.astype(object) == np.array(labels, dtype=object)).astype(float)


def numbered(labels: Sequence[Any]) -> np.ndarray:
    """What an environment calls each action: whole numbers as they are, words by their order."""
    whole = all(isinstance(label, int) for label in labels)
    return np.array(labels if whole else range(len(labels)), dtype=np.int32)


def one_state(policy: Policy, observation: ArrayLike) -> np.ndarray:
    """What an agent is given, as a flat vector."""
    state = policy._checked(np.ravel(observation))
    refuse_missing(state)
    return state


def refuse_missing(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError("The policy cannot act on NaN or infinity. Give it a complete state.")


def chooser(seed: int, greedy: bool) -> Callable[[np.ndarray], int]:
    """A function from one row of probabilities to an index."""
    if greedy:
        return lambda probabilities: int(probabilities.argmax())
    uniform = np.random.default_rng(seed).random

    def sample(probabilities: np.ndarray) -> int:
        below = probabilities.cumsum()
        return int(below.searchsorted(uniform() * below[-1], side="right"))

    return sample


def choose(probabilities: Any, uniform: Any, greedy: Any) -> Any:
    """`chooser` for compiled code, from a uniform number that is already drawn."""
    import jax.numpy as jnp

    below = probabilities.cumsum()
    sampled = (below[:-1] <= uniform * below[-1]).sum()
    return jnp.where(greedy, probabilities.argmax(), sampled)


def action_values(demos: Demonstrations, labels: Labels | None) -> np.ndarray:
    """The logged actions as a policy reads them: one-hot over `labels`, if there are any."""
    if labels is None:
        return demos.actions
    if demos.action_labels is None:
        raise InputError("The policy's actions are discrete. Read the log with discrete=True.")
    places = np.array([labels.index(x) if x in labels else -1 for x in demos.action_labels] + [-1])
    logged = places[np.nan_to_num(demos.actions, nan=-1).astype(int)]
    return np.where(logged < 0, np.nan, logged == np.arange(len(labels)))


def as_probabilities(actions: np.ndarray, labels: Labels) -> np.ndarray:
    """Rows of probabilities, from either those or one column of labels."""
    if actions.shape[1] == len(labels):
        return actions
    certain = actions[:, :1] == numbered(labels)
    if actions.shape[1] != 1 or not certain.any(axis=1).all():
        raise InputError(f"The policy must choose among the log's actions, {list(labels)}.")
    return certain.astype(float)


def _step(function: Any, numbers: Any, greedy: Any, memory: Any, state: Any, key: Any) -> Any:
    import jax

    index = choose(function(state), jax.random.uniform(key), greedy)
    return memory, jax.numpy.asarray(numbers)[index]


def distance(first: np.ndarray, second: np.ndarray, demos: Demonstrations) -> float:
    """The root mean square over a log's usable rows: Euclidean, or total variation if discrete."""
    gaps = (first - second)[demos.usable]
    squares = (np.abs(gaps).sum(1) / 2) ** 2 if demos.discrete else (gaps**2).sum(1)
    return float(np.sqrt(squares.mean()))
