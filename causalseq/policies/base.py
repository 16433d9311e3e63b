"""What every fitted policy can do, and what posterior draws of one can."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations, with_state_order
from causalseq.errors import InputError
from causalseq.policies.agents import Agents, Separate
from causalseq.policies.legend import Legend

Agent = Callable[[ArrayLike], Any]


class Controller(NamedTuple):
    """A policy as a JAX pytree, for compiled rollouts.

    `step(memory, state, key)` returns `(memory, action)` for one step of one episode. The state
    is a flat vector; the action is a flat vector, or a discrete action's index. `step` is itself
    a pytree, made by `bound`, so that new weights do not compile a rollout again.
    """

    memory: Any
    step: Callable[[Any, Any, Any], tuple[Any, Any]]


def bound(function: Callable[..., Any], *arrays: Any) -> Any:
    """`functools.partial` as a pytree. JAX is loaded here, so that acting in NumPy needs none."""
    from jax.tree_util import Partial

    return Partial(function, *arrays)


class Policy(ABC):
    """A fitted policy: call it on states, or `start` an agent for one episode."""

    state_names: tuple[str, ...]
    _legend = Legend()

    @abstractmethod
    def __call__(self, states: ArrayLike) -> np.ndarray:
        """The actions for `(n, state)` states. A policy with memory refuses: use `start`.

        A table that has the policy's columns is read by name.
        """

    def start(self, seed: int = 0, greedy: bool = False) -> Agent:
        """An agent for one episode: `action = agent(observation)`. It remembers its own past.

        A stochastic policy samples with `seed`, or takes its likeliest action if `greedy`.
        """
        return lambda observation: self(np.reshape(observation, (1, -1)))[0]

    def predict(self, demos: Demonstrations) -> np.ndarray:
        """The action at each row of a log, given the logged history.

        Columns that bear the policy's names may come in any order. For discrete actions, it gives
        each action's probability. A row with a missing state gives NaN.
        """
        return self(self._aligned(demos).states)

    def of(self, group: Any) -> Self:
        """One group's own policy, from a fit with `varying=`. This one is the population's."""
        raise InputError(
            "This policy is the same for every group. Fit with Linear(varying=True), or with "
            "varying= in Parametric."
        )

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the policy as a file that runs without causalseq.

        Args:
            path: Ending in `.py`, a module that needs only NumPy and defines `policy(states)` and
                `start()`. Ending in `.onnx`, a graph from `state` to `action`; for a policy with
                memory, also from `memory` to `next_memory`.
        """
        from causalseq.policies.export import export

        export(self, path)

    def _with_legend(self, legend: Legend) -> Self:
        vars(self)["_legend"] = legend  # no field, since a saved run has it in its log
        return self

    def _agents(self, count: int) -> Agents:
        """So many agents, for replay."""
        if type(self).start is Policy.start:
            return Agents(self)
        return Separate(lambda: self.start(greedy=True))

    @abstractmethod
    def _controller(self, greedy: bool = False) -> Controller:
        """The policy as pure JAX, for use under `jit`, `vmap` and `scan`."""

    def _aligned(self, demos: Demonstrations) -> Demonstrations:
        """A log whose states fit: by name if it has our columns, and otherwise by position."""
        self._checked(demos.states)
        return with_state_order(demos, self.state_names)

    def _checked(self, states: ArrayLike) -> np.ndarray:
        width = len(self.state_names)
        expected = f"The policy takes {width} numbers a state ({', '.join(self.state_names)})"
        if set(self.state_names) <= set(getattr(states, "columns", ())):
            states = states[list(self.state_names)]  # type: ignore[index, call-overload]
        try:
            array = np.asarray(states, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"{expected}, but got something else: {error}.") from None
        if array.shape[-1:] != (width,):
            raise InputError(f"{expected}, but got shape {array.shape}. Pass (n, {width}).")
        return array


class ExpertDraws(ABC):
    """What the expert's noise-free policy may be, as draws indexed by (chain, draw)."""

    @abstractmethod
    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        """(chain, draw, action): each draw's mean squared distance from `actions`.

        `actions` has one row for each row of `demos`, and the mean is over the usable ones.
        """

    def squared_errors_of(self, demos: Demonstrations, policy: Policy) -> np.ndarray:
        """`squared_errors` of a policy's actions on the log."""
        return self.squared_errors(demos, policy.predict(demos))

    def squared_errors_by_policy(
        self, demos: Demonstrations, policies: Sequence[Policy]
    ) -> Iterator[np.ndarray]:
        """`squared_errors_of` each, as it is asked for."""
        return (self.squared_errors_of(demos, policy) for policy in policies)

    @abstractmethod
    def policy(self, draw: tuple[int, int], state_names: tuple[str, ...]) -> Policy:
        """The expert at one (chain, draw)."""
