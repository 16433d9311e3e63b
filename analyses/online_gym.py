"""DAgger and GAIL on two standard Gymnasium tasks, and how long an agent takes over a step."""

import time

import gymnasium as gym
import numpy as np
import pandas as pd

import causalseq as cs
from analyses.common import write_table
from analyses.seeds import SEEDS, with_margin

TRIALS = 20
METHODS = {"BC": cs.BC(), "DAgger": cs.DAgger(), "GAIL": cs.GAIL()}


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


def demonstrate(env, expert, episodes, seed):
    states, actions = [], []
    for episode in range(episodes):
        (observation, info), over, steps = env.reset(seed=1000 * seed + episode), False, []
        while not over:
            steps.append((observation, expert(observation, info)))
            observation, _, terminated, truncated, info = env.step(steps[-1][1])
            over = terminated or truncated
        for kept, column in zip((states, actions), zip(*steps, strict=True), strict=True):
            kept.append(np.array(column))
    discrete = isinstance(env.action_space, gym.spaces.Discrete)
    return cs.Demonstrations.from_arrays(states, actions, discrete=discrete)


def measure(task, expert, episodes, training_env):
    env = gym.make(task)
    env.action_space.seed(0)

    def value(actor):
        return cs.evaluate(actor, env, TRIALS, env.spec.max_episode_steps, seed=1000).mean()

    best, worst = value(expert), value(lambda observation: env.action_space.sample())
    logs = [demonstrate(env, expert, episodes, seed) for seed in SEEDS]
    for name, method in METHODS.items():
        shares, seconds = [], []
        options = {"env": training_env, "expert": expert}
        if method.access == "offline":  # for continuous actions its default is a line
            options = {} if logs[0].discrete else {"policy": cs.MLP()}
        for seed, demos in zip(SEEDS, logs, strict=True):
            start = time.process_time()
            fit = cs.fit(demos, method, seed=seed, **options)
            seconds.append(time.process_time() - start)
            shares.append((value(fit.policy) - worst) / (best - worst))
        yield {
            "Task": f"{task} (expert {best:.0f}, random {worst:.0f})",
            "Episodes": episodes,
            "Method": name,
            "Share of the expert's return": with_margin(shares),
            "Worst seed": f"{min(shares):.2f}",
            "Median CPU seconds": f"{np.median(seconds):.0f}",
        }


def step_times():
    """Microseconds for one step of an agent, which reads a state of four numbers."""
    random = np.random.default_rng(0)
    side = np.arange(20)[:, None] % 2
    states = random.normal(side[..., None], size=(20, 50, 4))
    pushes = states.sum(-1) + 4 * side - 4 + random.normal(size=(20, 50))
    shapes = [cs.Linear(), cs.MLP(), cs.Linear(history=5), cs.MLP(history=5), cs.Recurrent()]
    choices = {repr(shape): (cs.BC(), shape) for shape in [cs.Tabular(), *shapes]}
    for name, (method, shape) in (choices | {"Deconfounded": (cs.Deconfounded(), None)}).items():
        row = {"Policy": f"`{name}`"}
        for kind, actions in (("Continuous", pushes), ("Discrete", (pushes > 0).astype(int))):
            demos = cs.Demonstrations.from_arrays(states, actions, discrete=kind == "Discrete")
            agent = cs.fit(demos, method, policy=shape).policy.start()
            observations = random.normal(size=(5000, 4))
            start = time.thread_time()
            for observation in observations:
                agent(observation)
            row[f"{kind} action"] = round(1e6 * (time.thread_time() - start) / len(observations))
        yield row


def main():
    write_table("online_gym", pd.DataFrame(step_times()), "steps")
    tasks = [
        ("CartPole-v1", balance, 10, gym.make_vec("CartPole-v1", 12)),
        ("Pendulum-v1", swing_up, 10, gym.make("Pendulum-v1")),
        ("Pendulum-v1", swing_up, 3, gym.make("Pendulum-v1")),
    ]
    rows = []
    for task in tasks:
        for row in measure(*task):
            write_table("online_gym", pd.DataFrame(rows := [*rows, row]))


if __name__ == "__main__":
    main()
