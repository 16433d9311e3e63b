"""Policies that learn nothing, which any other should beat."""

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.position_targets import position_targets
from causalseq.policies.agents import Agents
from causalseq.replay.contenders import Contender

MEAN, COMMONEST, LAST, POSITION = "mean action", "commonest action", "last action", "hold position"


def baselines(demos: Demonstrations, fitted_to: Demonstrations) -> dict[str, Contender]:
    """By name. `fitted_to` is the part of the log that gives the usual action."""
    actions = fitted_to.actions[fitted_to.usable]
    usual = actions.mean(0)
    if demos.discrete:
        usual[0] = np.bincount(actions[:, 0].astype(int)).argmax()
    found = {COMMONEST if demos.discrete else MEAN: _Holding(usual, {}), LAST: _Repeating(usual)}
    if targets := position_targets(demos):
        found[POSITION] = _Holding(usual, targets)
    return found


class _Holding(Contender):
    """Each action is the position that it is a target for, or else its usual value."""

    def __init__(self, usual: np.ndarray, targets: dict[int, int]) -> None:
        self.usual, self.targets = usual, targets

    def __call__(self, states: np.ndarray) -> np.ndarray:
        actions = np.tile(self.usual, (len(states), 1))
        actions[:, list(self.targets)] = states[:, list(self.targets.values())]
        return actions

    def agents(self, rows: np.ndarray) -> Agents:
        return Agents(self)

    def along(self, demos: Demonstrations, rows: np.ndarray) -> np.ndarray:
        return self(demos.states[rows])


class _Repeating(Contender):
    """Where nothing came before, it replays the usual action, and is not scored step by step."""

    def __init__(self, usual: np.ndarray) -> None:
        self.usual = usual

    def agents(self, rows: np.ndarray) -> Agents:
        return _Repeaters(np.tile(self.usual, (len(rows), 1)))

    def along(self, demos: Demonstrations, rows: np.ndarray) -> np.ndarray:
        before = demos.earlier(1)[rows]
        return np.where(before[:, None] < 0, np.nan, demos.actions[before])


class _Repeaters(Agents):
    remembers = 1

    def __init__(self, last: np.ndarray) -> None:
        self.last = last

    def act(self, who: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self.last[who]

    def recall(self, who: np.ndarray, actions: np.ndarray) -> None:
        self.last[who] = actions
