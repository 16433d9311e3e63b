"""Many agents of one policy, stepped together. They act greedily, and speak in the log's terms."""

from collections.abc import Callable
from typing import Any

import numpy as np

LONGEST_HISTORY = 2000


class Agents:
    """The agents of a policy without memory, from its function of `(n, state)` states.

    `who` always holds the indices of the agents that are meant. Actions are `(n, action)` numbers,
    or `(n, 1)` labels.
    """

    # How many steps of history they need, and whether `impose` cannot reach their memory.
    remembers = 0
    opaque = False

    def __init__(self, function: Callable[[np.ndarray], Any]) -> None:
        self.function = function

    def act(self, who: np.ndarray, states: np.ndarray) -> Any:
        return self.function(states)

    def recall(self, who: np.ndarray, actions: np.ndarray) -> None:
        """Tell them the logged actions at the step that they just took, as `predict` would."""

    def impose(self, who: np.ndarray, actions: np.ndarray) -> None:
        """Make them believe that these were their own actions at that step."""
        self.recall(who, actions)


class Separate(Agents):
    """Any agents at all, each from a call of `start`, and stepped one by one."""

    remembers, opaque = LONGEST_HISTORY, True

    def __init__(self, start: Callable[[], Callable[[np.ndarray], Any]]) -> None:
        self.start = start
        self.agents: dict[int, Any] = {}

    def act(self, who: np.ndarray, states: np.ndarray) -> Any:
        actions = []
        for index, state in zip(who.tolist(), states, strict=True):
            if index not in self.agents:
                self.agents[index] = self.start()
            action = np.asarray(self.agents[index](state))
            actions.append(action.astype(object).ravel())  # a copy, as an agent may reuse its array
        return actions
