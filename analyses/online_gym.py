"""DAgger and GAIL on two standard Gymnasium tasks."""

import time

import gymnasium as gym
import numpy as np
import pandas as pd

import causalseq as cs
from analyses.common import write_table
from analyses.seeds import SEEDS, with_margin

DEMONSTRATIONS, TRIALS = 10, 20
METHODS = {"DAgger": cs.DAgger(), "GAIL": cs.GAIL()}


def balance(observation, info):
    return int(observation @ [0.05, 0.1, 1.0, 0.5] > 0)


def swing_up(observation, info):
    """Pump energy until the pendulum is nearly upright, and then hold it."""
    height, side, speed = map(float, observation)
    if height > 0.85:
        torque = -10 * np.arctan2(side, height) - 2 * speed
    else:
        torque = -(speed**2 / 2 + 15 * (height - 1)) * (speed if abs(speed) > 0.05 else 0.05) / 2
    return np.array([min(max(torque, -2), 2)], np.float32)


def demonstrate(env, expert, seed):
    states, actions = [], []
    for episode in range(DEMONSTRATIONS):
        (observation, info), over, steps = env.reset(seed=1000 * seed + episode), False, []
        while not over:
            steps.append((observation, expert(observation, info)))
            observation, _, terminated, truncated, info = env.step(steps[-1][1])
            over = terminated or truncated
        for kept, column in zip((states, actions), zip(*steps, strict=True), strict=True):
            kept.append(np.array(column))
    discrete = isinstance(env.action_space, gym.spaces.Discrete)
    return cs.Demonstrations.from_arrays(states, actions, discrete=discrete)


def measure(task, expert, training_env):
    env = gym.make(task)
    env.action_space.seed(0)

    def value(actor):
        return cs.evaluate(actor, env, TRIALS, env.spec.max_episode_steps, seed=1000).mean()

    best, worst = value(expert), value(lambda observation: env.action_space.sample())
    logs = [demonstrate(env, expert, seed) for seed in SEEDS]
    for name, method in METHODS.items():
        shares, seconds = [], []
        for seed, demos in zip(SEEDS, logs, strict=True):
            start = time.process_time()
            fit = cs.fit(demos, method, env=training_env, expert=expert, seed=seed)
            seconds.append(time.process_time() - start)
            shares.append((value(fit.policy) - worst) / (best - worst))
        yield {
            "Task": f"{task} (expert {best:.0f}, random {worst:.0f})",
            "Method": name,
            "Share of the expert's return": with_margin(shares),
            "Worst seed": f"{min(shares):.2f}",
            "Median CPU seconds": f"{np.median(seconds):.0f}",
        }


def main():
    tasks = [
        ("CartPole-v1", balance, gym.make_vec("CartPole-v1", 12)),
        ("Pendulum-v1", swing_up, gym.make("Pendulum-v1")),
    ]
    rows = []
    for task in tasks:
        for row in measure(*task):
            write_table("online_gym", pd.DataFrame(rows := [*rows, row]))


if __name__ == "__main__":
    main()
