"""Experts with habits on random plants, simulated in plain NumPy, apart from the library."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_discrete_are
from scipy.signal import lfilter

import causalseq as cs

PROCESS_NOISE, ACTION_NOISE = 0.12, 0.6


@dataclass
class Expert:
    """One action. `primed` is whether its inertia starts from its first response, or from rest."""

    gain: np.ndarray
    delay: int = 0
    inertia: float = 0.0
    integral: np.ndarray | float = 0.0
    derivative: np.ndarray | float = 0.0
    limit: float = np.inf
    primed: bool = False

    def agent(self):
        """From each step's (episode, state) array to the action before noise and limits."""
        history, memory = [], {"total": 0.0}

        def act(states):
            history.append(states)
            now, before = (history[max(len(history) - k - self.delay, 0)] for k in (1, 2))
            memory["total"] = memory["total"] + now
            last = memory.get("smooth", now @ self.gain * self.primed)
            push = self.gain * now + self.integral * memory["total"]
            push = (push + self.derivative * (now - before)).sum(-1)
            memory["smooth"] = self.inertia * last + (1 - self.inertia) * push
            return memory["smooth"]

        return act

    def along(self, states):
        """The noise-free (episode, step) actions, shown these (episode, step, state) states."""
        act = self.agent()
        return np.clip([act(each) for each in states.swapaxes(0, 1)], -self.limit, self.limit).T

    @property
    def habits(self):
        has = {name: bool(np.any(getattr(self, name))) for name in NAMED[1:]}
        return {"delay": self.delay, **has, "limits": bool(np.isfinite(self.limit))}


NAMED = ("delay", "inertia", "integral", "derivative")


def habits_of(fit):
    """What a fit of one action found, in the form of `Expert.habits`."""
    draws = fit.posterior["posterior"]
    delay = int(draws["delay"].median()) if "delay" in draws else 0
    limited = bool(np.isfinite(getattr(fit.policy, "limits", np.inf)).any())
    return {"delay": delay, **{name: name in draws for name in NAMED[1:]}, "limits": limited}


def run(plant, expert, noise, random, process=PROCESS_NOISE):
    """(episode, step, ...) states and actions under (episode, step) `noise`."""
    (drift, push), act = plant, expert.agent()
    states, actions = [random.normal(size=(len(noise), len(drift)))], []
    for each in noise.T:
        actions.append(np.clip(act(states[-1]) + each, -expert.limit, expert.limit))
        jolts = process * random.normal(size=states[-1].shape)
        states.append(states[-1] @ drift.T + np.outer(actions[-1], push) + jolts)
    return np.stack(states[:-1], axis=1), np.stack(actions, axis=1)


def noise_of(kind, random, episodes, steps):
    """White, lasting 3 to 6 steps, or fading; and its autoregressive and moving-average orders."""
    weights = random.uniform(0.3, 1, random.integers(3, 7)) if kind == "lasting" else [1.0]
    feedback = [1, -random.uniform(0.6, 0.85)] if kind == "fading" else [1]
    noise = lfilter(weights, feedback, random.normal(size=(episodes, steps + 100)))[:, 100:]
    return ACTION_NOISE * noise / noise.std(), (len(feedback) - 1, len(weights) - 1)


def world(habits, random):
    """A stable plant with 2 or 3 states, and an LQR expert whose habits leave the loop stable."""
    while True:
        width = random.integers(2, 4)
        drift = np.eye(width) + 0.15 * random.normal(size=(width, width))
        drift *= random.uniform(0.88, 0.97) / np.abs(np.linalg.eigvals(drift)).max()
        push = random.normal(size=(width, 1))
        push *= random.uniform(0.1, 0.25) / np.linalg.norm(push)
        cost = solve_discrete_are(drift, push, np.eye(width), [[0.3]])
        gain = -np.linalg.solve(0.3 + push.T @ cost @ push, push.T @ cost @ drift)[0]
        leading = np.sign(gain) * (np.abs(gain) == np.abs(gain).max())
        options = {
            "delay": int(random.integers(2, 7)),
            "inertia": random.uniform(0.5, 0.8),
            "integral": random.uniform(0.03, 0.08) * leading,
            "derivative": random.uniform(0.5, 1.5) * gain,
        }
        expert = Expert(gain, primed=random.random() < 0.5)
        vars(expert).update({name: options[name] for name in NAMED if name in habits})
        states, _ = run((drift, push[:, 0]), expert, np.zeros((4, 300)), random, process=0)
        if np.abs(states[:, -30:]).max() < 0.02:
            return (drift, push[:, 0]), expert


def simulated(habits, kind, seed, episodes=30, steps=200, sensor=0.0, skipped=0):
    """A log, its expert, that expert's noise-free actions, and the noise's orders.

    With `skipped`, the log begins so many steps into each episode.
    """
    random = np.random.default_rng(seed)
    plant, expert = world(habits, random)
    noise, orders = noise_of(kind, random, episodes, skipped + steps)
    if "limits" in habits:
        for _ in range(3):  # until about a fifth of the actions are clipped
            actions = run(plant, expert, noise, np.random.default_rng(seed))[1]
            wanted = np.quantile(np.abs(actions), 0.8)
            expert.limit = wanted * (1.05 if wanted == expert.limit else 1)
    states, actions = run(plant, expert, noise, random)
    states = states[:, skipped:] + sensor * random.normal(size=states[:, skipped:].shape)
    if skipped:
        expert.primed = True
    demos = cs.Demonstrations.from_arrays(states, actions[:, skipped:])
    return demos, expert, expert.along(states).reshape(-1, 1), orders


def curved_log(seed, episodes=30, steps=200):
    """A curved expert 3 steps late, with inertia 0.6 and limits, and its noise-free actions."""
    random, limit = np.random.default_rng(seed), 1.2
    noise = noise_of("lasting", random, episodes, steps)[0] / 2
    states, smooth, rows = [random.normal(size=(episodes, 2))], 0.0, []
    for step in range(steps):
        position, speed = states[max(step - 3, 0)].T
        smooth = 0.6 * smooth + 0.4 * (np.abs(speed) - np.tanh(3 * position) - 0.5 * speed - 0.4)
        rows.append(np.clip([smooth + noise[:, step], smooth], -limit, limit))
        pushed = states[-1] @ [[0.9, 0], [0.1, 0.9]] + np.outer(rows[-1][0], [0.1, 0.03])
        states.append(pushed + 0.25 * random.normal(size=pushed.shape))
    actions, truth = np.transpose(rows, (1, 2, 0))
    return cs.Demonstrations.from_arrays(np.stack(states[:-1], 1), actions), truth.reshape(-1, 1)
