"""A small clean log, and ways to compare what is read from it."""

import numpy as np
import pandas as pd

import causalseq as cs

ROLES = {"state": ["gap", "speed"], "action": "accel", "episode": "trip", "time": "t"}


def clean_log():
    """Three trips of 6, 1 and 5 steps, already in order."""
    lengths = [6, 1, 5]
    values = np.random.default_rng(0).normal(size=(sum(lengths), 3)) * [10, 3, 1]
    frame = pd.DataFrame(values, columns=["gap", "speed", "accel"])
    frame.insert(0, "trip", np.repeat([7, 9, 10], lengths))
    frame.insert(1, "t", np.concatenate([np.arange(n) / 10 for n in lengths]))
    return frame


def from_frame(frame, **changes):
    return cs.Demonstrations.from_frame(frame, **ROLES | changes)


def from_columns(columns, **roles):
    return cs.Demonstrations.from_frame(pd.DataFrame(columns), **roles)


def assert_same(actual, expected):
    for field in ("states", "actions", "extras", "episode", "step"):
        np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field), field)
    for field in ("state_names", "action_names", "extra_names", "action_labels"):
        assert getattr(actual, field) == getattr(expected, field)


def regulated(seed=0, episodes=10, steps=200, echo=0.0, idle=0, limit=np.inf):
    """A log whose expert has the gain -2. `echo` makes its noise last, and it starts `idle`."""
    random = np.random.default_rng(seed)
    shocks = random.normal(size=(episodes, steps + 1))
    noise = 0.3 * (shocks[:, 1:] + echo * shocks[:, :-1])
    states, actions = np.zeros((2, episodes, steps))
    state = random.normal(size=episodes) / 2
    for t in range(steps):
        states[:, t] = state
        actions[:, t] = np.clip(noise[:, t] - 2 * state, -limit, limit) if t >= idle else 0
        state = 0.95 * state + 0.1 * actions[:, t] + 0.15 * random.normal(size=episodes)
    episode, time = np.divmod(np.arange(episodes * steps), steps)
    return pd.DataFrame({"ep": episode, "t": time, "s": states.ravel(), "a": actions.ravel()})


def from_regulated(frame, **changes):
    roles = {"state": "s", "action": "a", "episode": "ep", "time": "t"}
    return cs.Demonstrations.from_frame(frame, **roles | changes)
