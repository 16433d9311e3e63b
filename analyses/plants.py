"""Nonlinear plants with known experts, for the studies of networks.

`UNSEEN` only measures: no constant of the library may be chosen on it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import causalseq as cs


class Plant(NamedTuple):
    """`step(states, actions, random)` and `expert(states)` work on a row for each episode.

    The action's noise has this `size`, and lasts `order` further steps or fades by `feedback`.
    """

    step: Callable
    expert: Callable
    start: tuple[float, ...]
    size: float
    order: int = 1
    feedback: float = 0.0

    def log(self, episodes, steps, seed):
        random = np.random.default_rng(seed)
        state = random.uniform(-1, 1, (episodes, len(self.start))) * self.start
        shape = self.expert(state).shape
        shocks = random.normal(0, self.size / np.sqrt(self.order + 1), (steps + self.order, *shape))
        noise, states, actions = random.normal(0, self.size, shape), [], []
        for step in range(steps):
            fresh = shocks[step : step + self.order + 1].sum(0)
            noise = self.feedback * noise + np.sqrt(1 - self.feedback**2) * fresh
            states.append(state)
            actions.append(self.expert(state) + noise)
            state = self.step(state, actions[-1], random)
        return cs.Demonstrations.from_arrays(np.stack(states, 1), np.stack(actions, 1))


def _moved(state, acceleration, random, jolt, period=0.1):
    """Semi-implicit Euler for positions and then speeds, with a random `jolt` to each speed."""
    position, speed = np.hsplit(state, 2)
    speed = speed + period * acceleration + jolt * random.normal(size=speed.shape)
    return np.hstack([position + period * speed, speed])


def _gravity(angles):
    elbow = 2 * np.cos(angles.sum(1))
    return np.column_stack([5 * np.cos(angles[:, 0]) + elbow, elbow])


def _arm(state, torque, random):
    angles, speeds = np.hsplit(state, 2)
    inertia = np.column_stack([1.5 + 0.5 * np.cos(angles[:, 1]), np.full(len(state), 0.7)])
    return _moved(state, (torque - _gravity(angles) - 0.2 * speeds) / inertia, random, 0.1)


def _arm_expert(state):
    angles, speeds = np.hsplit(state, 2)
    return _gravity(angles) - 3 * np.tanh(1.5 * angles) - 2 * np.tanh(speeds)


def _boat(state, action, random):
    _, heading, speed = state.T
    change = [speed * np.sin(heading) + np.sin(heading), action[:, 0], action[:, 1] - 0.3 * speed]
    return state + 0.2 * np.column_stack(change) + 0.05 * random.normal(size=state.shape)


def _boat_expert(state):
    offset, heading, speed = state.T
    steer = -1.5 * np.sin(heading + np.arctan(2 * offset))
    return np.column_stack([steer, np.cos(2 * heading) - np.tanh(2 * speed)])


def _chain(state, force, random):
    stretch = np.diff(state[:, :4], axis=1, prepend=0, append=0)
    return _moved(state, np.diff(stretch + 0.2 * stretch**3, axis=1) + force, random, 0.15)


def _chain_expert(state):
    position, speed = np.hsplit(state, 2)
    return -1.5 * np.tanh(speed + 0.5 * np.roll(speed, 1, axis=1)) - np.sin(position)


def _drone(state, action, random):
    thrust, tilt = 3 + action[:, 0], state[:, 2]
    push = [-thrust * np.sin(tilt), thrust * np.cos(tilt) - 3, 2 * action[:, 1]]
    return _moved(state, np.column_stack(push) - 0.2 * state[:, 3:], random, 0.05)


def _drone_expert(state):
    x, height, tilt, drift, climb, spin = state.T
    wanted = 0.5 * np.tanh(x + 1.5 * drift)
    lift = 1.5 * tilt**2 / (1 + tilt**2) - 2 * np.tanh(height + 1.5 * climb)
    return np.column_stack([lift, -2 * np.tanh(2 * (tilt - wanted) + spin)])


def _tanks(levels, inflow, random):
    outflow = np.tanh(levels)
    change = inflow - 0.5 * outflow + 0.4 * np.roll(outflow, 1, axis=1)
    return levels + 0.3 * change + 0.25 * random.normal(size=levels.shape)


def _tanks_expert(levels):
    return -np.tanh(2 * levels) - 0.3 * np.abs(np.roll(levels, 1, axis=1))


UNSEEN = {
    "Two-link arm": Plant(_arm, _arm_expert, (1, 1, 1, 1), size=1.5),
    "Boat": Plant(_boat, _boat_expert, (1, 1, 0.5), size=0.7, order=2),
    "Chain of four masses": Plant(_chain, _chain_expert, (1,) * 8, size=1.2),
    "Planar drone": Plant(_drone, _drone_expert, (1, 1, 0.4, 0.5, 0.5, 0.5), size=0.8),
    "Three tanks": Plant(_tanks, _tanks_expert, (1, 1, 1), size=0.5, order=0, feedback=0.6),
}


def kicked(kick):
    """One state, which `kick(random, shape)` also moves, under an expert that saturates."""

    def step(state, action, random):
        return 0.8 * state + 0.4 * action + kick(random, state.shape)

    return Plant(step, lambda state: -np.tanh(2 * state), (1,), size=1.0)


KICKED = {
    "Bimodal": kicked(lambda random, shape: random.choice([-0.8, 0.8], shape)),
    "Skewed": kicked(lambda random, shape: 0.8 * random.exponential(size=shape) - 0.8),
}
