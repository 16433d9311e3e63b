"""A linear control loop in plain NumPy, so that the estimators are tested apart from `Model`."""

import numpy as np

import causalseq as cs

A = np.array([[1.0, 0.1], [0.0, 1.0]])
B = np.array([[0.005], [0.1]])
K = np.array([[-2.5857, -3.4434]])


def simulate(
    seed=0, weights=(1, 1), *, feedback=0.0, process=0.0, sensor=0.0, offset=0.0, delay=0,
    inertia=0.0, episodes=20, steps=200, plant=(A, B, K), bend=None, settled=True,
):  # fmt: skip
    """(episode, step, ...) logged states and actions."""
    random = np.random.default_rng(seed)
    drift, push, gain = plant
    shocks = random.normal(size=(episodes, steps + 100, len(gain)))
    shocks[:, :100] *= settled
    noise = sum(weight * np.roll(shocks, lag, axis=1) for lag, weight in enumerate(weights))
    for t in range(1, steps + 100) if feedback else ():
        noise[:, t] += feedback * noise[:, t - 1]
    noise = noise[:, 100:] + offset * random.normal(size=(episodes, 1, len(gain)))
    states, actions = np.zeros((episodes, steps + 1, len(drift))), np.zeros(noise.shape)
    states[:, 0] = random.normal(size=(episodes, len(drift)))
    jolts = process * random.normal(size=(steps, episodes, len(drift)))
    for t in range(steps):
        seen = states[:, max(t - delay, 0)]
        action = (bend(seen) if bend else seen) @ gain.T + noise[:, t]
        actions[:, t] = action = action + inertia * actions[:, t - 1] if inertia else action
        states[:, t + 1] = states[:, t] @ drift.T + action @ push.T + jolts[t]
    return states[:, :-1] + sensor * random.normal(size=states[:, :-1].shape), actions


def log(*arguments, **settings):
    states, actions = simulate(*arguments, **settings)
    names = ["p", "v"] if states.shape[-1] == 2 else None
    force = "force" if actions.shape[-1] == 1 else None
    return cs.Demonstrations.from_arrays(states, actions, state=names, action=force)


def reread(demos, state, frame=None, **options):
    frame = demos.to_frame() if frame is None else frame
    return cs.Demonstrations.from_frame(
        frame, state=state, action=demos.action_names, episode="episode", time="step", **options
    )


def error(policy, demos, gain=K):
    states = demos.states[demos.usable]
    return np.sqrt(((policy(states) - states @ gain.T) ** 2).sum(1).mean())


def bound(fit):
    return float(fit.posterior["posterior"]["policy_error"].quantile(0.995))
