"""Small Gymnasium environments with known answers."""

import gymnasium as gym
import numpy as np

import causalseq as cs
from causalseq.policies.storage import pack


class Corridor(gym.Env):
    """Cells 0 to 5. Action 1 goes right and 2 goes left. Both ends finish the episode."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2, start=1)

    def __init__(self, reward=1.0, secret=0):
        self.reward, self.secret = reward, secret

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(1, 5))
        return self.cell, {"best": 1, "secret": self.secret}

    def step(self, action):
        assert self.action_space.contains(action)
        self.cell += 1 if action == 1 else -1
        info = {"best": 1, "secret": self.secret}
        return self.cell, self.reward * (self.cell == 5), self.cell in (0, 5), False, info


class Point(gym.Env):
    """A point on a line, whose observation is a dictionary. It refuses actions beyond ±1."""

    observation_space = gym.spaces.Dict(x=gym.spaces.Box(-np.inf, np.inf, (1,), float))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.normal(size=1)
        return {"x": self.x}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.x = self.x + 0.3 * action
        return {"x": self.x}, -float(self.x[0] ** 2), False, False, {}


def corridor_log():
    """The expert always goes right, so the log never shows action 2."""
    states = [np.arange(start, 5)[:, None] for start in (1, 2, 3, 4) * 3]
    return cs.Demonstrations.from_arrays(states, [1 + 0 * s for s in states], discrete=True)


def ring_log(steps):
    """The expert of `models/cliff.py`, who never leaves the ring."""
    states = np.add.outer(np.arange(5), np.arange(steps)) % 5
    return cs.Demonstrations.from_arrays(states, states % 4, discrete=True)


def arrays_of(policy):
    pack(policy, "policy", arrays := {})
    return arrays
