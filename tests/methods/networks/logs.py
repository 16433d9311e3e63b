"""Logs with known experts, simulated in NumPy so that the tests compile only what they test."""

from functools import cache

import numpy as np

import causalseq as cs


def expert(states):
    angle, speed = states[..., :1], states[..., 1:]
    return -10 * np.sin(angle) - 6 * np.tanh(2 * angle) - 3 * np.tanh(speed)


@cache
def pendulum(order=1, episodes=30, steps=200, feedback=0.0, jolts=0.0, size=3.0):
    """Noise of a moving-average `order`, or with `feedback`. `jolts` disturb the state."""
    random = np.random.default_rng(0)
    shocks = random.normal(0, size / np.sqrt(order + 1), (steps + order, episodes, 1))
    state, noise = random.uniform(-1, 1, (episodes, 2)), shocks[-1, ::-1]
    states, actions = [], []
    for step in range(steps):
        fresh = shocks[step : step + order + 1].sum(0)
        noise = feedback * noise + np.sqrt(1 - feedback**2) * fresh
        states.append(state)
        actions.append(expert(state) + noise)
        speed = state[:, 1:] + 0.1 * (10 * np.sin(state[:, :1]) + actions[-1])
        state = np.hstack([state[:, :1] + 0.1 * speed, speed])
        state = state + jolts * random.normal(size=state.shape)
    return cs.Demonstrations.from_arrays(np.stack(states, 1), np.stack(actions, 1))


def instrumented(move, response=np.abs, draws=3000):
    """Independent draws of `x = move(z, u)` and `y = response(x) + u`."""
    random = np.random.default_rng(0)
    z, u = random.uniform(-3, 3, (draws, 1, 1)), random.normal(size=(draws, 1, 1))
    x = move(z, u) + 0.1 * random.normal(size=z.shape)
    return cs.Demonstrations.from_arrays(x, response(x) + u, state="x", action="y", extra={"z": z})


def error(policy, demos, truth=expert):
    states = demos.states[demos.usable]
    return np.sqrt(((policy(states) - truth(states)) ** 2).sum(1).mean())
