"""Train the MuJoCo experts by random search: `python -m analyses.train_experts TASK`.

An expert is `tanh(gain @ (state - mean) / scale + bias)`, kept in analyses/experts/TASK.json.
HalfCheetah takes five minutes on one core, and Ant one.
"""

import json
import sys
from pathlib import Path

import gymnasium
import numpy as np

EXPERTS = Path(__file__).parent / "experts"


def make(task):
    """The simulator, observed through its positions and velocities alone."""
    options = {"include_cfrc_ext_in_observation": False} if task == "Ant" else {}
    return gymnasium.make(f"{task}-v5", **options).unwrapped


def load_expert(task):
    saved = json.loads((EXPERTS / f"{task}.json").read_text(encoding="utf-8"))
    return expert(**{name: np.array(value) for name, value in saved.items()})


def expert(gain, mean=0.0, scale=1.0, bias=0.0):
    return lambda states: np.tanh((states - mean) / scale @ gain.T + bias)


def rollout(env, policy, horizon, seed):
    """The return, and the states visited."""
    state, _ = env.reset(seed=seed)
    total, visited = 0.0, []
    for _ in range(horizon):
        visited.append(state)
        state, reward, fell, _, _ = env.step(policy(state))
        total += reward
        if fell:
            break
    return total, visited


def train_cheetah(rounds=700, horizon=200, tried=8, kept=4, spread=0.03, rate=0.02):
    """Augmented random search (Mania, Guy and Recht, 2018)."""
    env, rng = make("HalfCheetah"), np.random.default_rng(0)
    gain, mean, scale = np.zeros((6, 17)), np.zeros(17), np.ones(17)
    count, total, squares = 0, 0.0, 0.0
    for _ in range(rounds):
        directions, visited = rng.standard_normal((tried, *gain.shape)), []
        returns = np.empty((tried, 2))
        for i, direction in enumerate(directions):
            seed = int(rng.integers(2**31))
            for j, sign in enumerate((1, -1)):
                policy = expert(gain + sign * spread * direction, mean, scale)
                returns[i, j], states = rollout(env, policy, horizon, seed)
                visited += states
        best = np.argsort(-returns.max(axis=1))[:kept]
        slope = np.tensordot(returns[best] @ [1, -1], directions[best], 1) / kept
        gain = gain + rate * slope / returns[best].std()
        states = np.array(visited)
        count += len(states)
        total, squares = total + states.sum(axis=0), squares + (states**2).sum(axis=0)
        mean = total / count
        scale = np.sqrt(squares / count - mean**2)
    return {"gain": gain, "mean": mean, "scale": scale}


def trot(weights):
    """The ant's gain and bias from 13 weights for the hips and 13 for the ankles.

    The four legs share them, and diagonal legs move together. Searching all 216 gains instead
    finds no gait in minutes.
    """
    state = np.eye(28)  # the 27 observations, and a constant
    forward, down, pair = np.array([[-1, -1, 1, 1], [1, -1, -1, 1], [1, -1, 1, -1]])[..., None]
    own = [
        forward * state[5:13:2],
        down * state[6:13:2] - 0.87 * state[27],
        forward * state[19:27:2] / 10,
        down * state[20:27:2] / 10,
    ]
    phase = [pair * (pair * joint).mean(axis=0) for joint in own]
    constant = np.ones((4, 1)) * state[27] / 3
    body = [constant, forward * state[4], down * constant, down * state[3], forward * state[2]]
    hips, ankles = np.tensordot(weights.reshape(2, -1), np.stack(phase + own + body), 1)
    by_leg = np.stack([forward * hips, down * ankles], axis=1).reshape(8, 28)
    by_motor = np.roll(by_leg, 2, axis=0)  # the fourth leg's motors come first
    return {"gain": by_motor[:, :27], "bias": by_motor[:, 27]}


def train_ant(rounds=30, horizon=80, tried=32, kept=8):
    """The cross-entropy method over trots, from one in which hips and ankles drive each other."""
    env, rng = make("Ant"), np.random.default_rng(0)
    mean, spread = np.zeros(26), np.full(26, 0.3)
    mean[[1, 2, 6, 13, 20]] = -1.2, 0.5, -0.3, 0.8, -0.3
    for seed in range(rounds):
        candidates = mean + spread * rng.standard_normal((tried, 26))
        returns = [rollout(env, expert(**trot(each)), horizon, seed)[0] for each in candidates]
        best = candidates[np.argsort(returns)[-kept:]]
        spread = 0.8 * spread + 0.2 * np.sqrt(((best - mean) ** 2).mean(axis=0))
        mean = best.mean(axis=0)
    return trot(mean)


if __name__ == "__main__":
    task = sys.argv[1]
    weights = {"HalfCheetah": train_cheetah, "Ant": train_ant}[task]()
    text = json.dumps({name: value.round(4).tolist() for name, value in weights.items()})
    (EXPERTS / f"{task}.json").write_text(text + "\n", encoding="utf-8")
