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


def _satellite(state, torque, random):
    spin = state[:, 3:]
    coupling = [0.6, -0.8, 0.4] * np.roll(spin, 1, axis=1) * np.roll(spin, 2, axis=1)
    return _moved(state, torque + coupling, random, 0.12)


def _satellite_expert(state):
    wanted = -2 * np.sin(state[:, :3]) - 2 * state[:, 3:]
    return wanted / np.sqrt(1 + (wanted**2).sum(1, keepdims=True) / 4)


def _car(state, action, random):
    _, heading, yaw, speed = state.T
    grip = np.tanh(action[:, 0] / 2) * 4 - yaw
    change = [(2 + speed) * np.sin(heading), yaw, grip, action[:, 1] - 0.2 * speed]
    return state + 0.15 * np.column_stack(change) + 0.04 * random.normal(size=state.shape)


def _car_expert(state):
    offset, heading, yaw, speed = state.T
    steer = -1.5 * np.tanh(0.6 * offset + 1.5 * heading) - 0.6 * yaw
    return np.column_stack([steer, -speed - np.log1p(3 * yaw**2) / 2])


def _oscillators(state, force, random):
    position, speed = np.hsplit(state, 2)
    own = 0.5 * (1 - position**2) * speed - position + 0.5 * position[:, ::-1]
    return _moved(state, own + force, random, 0.1)


def _oscillators_expert(state):
    position, speed = np.hsplit(state, 2)
    return -speed * (1 + np.exp(-2 * position**2)) - np.arctan(3 * position[:, ::-1]) / 3


def _rooms(warmth, heat, random):
    leak = (np.roll(warmth, 1, axis=1) + np.roll(warmth, -1, axis=1)) / 2 - 1.2 * warmth
    return warmth + 0.25 * (leak + heat) + 0.3 * random.normal(size=warmth.shape)


def _rooms_expert(warmth):
    return np.logaddexp(0, -4 * warmth) / 2 - 0.35 - 0.3 * warmth.mean(1, keepdims=True)


def _fishery(stocks, harvest, random):
    """The logarithms of the stocks of a prey and of its predator."""
    prey, predator = np.exp(np.clip(stocks, -3, 3)).T
    growth = np.column_stack([1.3 - 0.3 * prey - predator, 0.8 * (prey - 1)]) - harvest
    return stocks + 0.2 * growth + 0.15 * random.normal(size=stocks.shape)


def _fishery_expert(stocks):
    return np.tanh(2 * stocks + np.sin(2 * stocks[:, ::-1]))


UNSEEN = {
    "Satellite": Plant(_satellite, _satellite_expert, (1,) * 6, size=1.0),
    "Car in a lane": Plant(_car, _car_expert, (1, 0.5, 0.5, 0.5), size=0.6),
    "Two oscillators": Plant(_oscillators, _oscillators_expert, (1,) * 4, size=1.2, order=2),
    "Four rooms": Plant(_rooms, _rooms_expert, (1,) * 4, size=0.5, order=0, feedback=0.7),
    "Fishery": Plant(_fishery, _fishery_expert, (0.7, 0.7), size=0.8),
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
