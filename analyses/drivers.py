"""Simulated drivers who follow a leader by the intelligent driver model, under AR(1) noise."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.signal import lfilter

import causalseq as cs

STEP, FREE_SPEED, BRAKING = 0.2, 30.0, 1.5
TRUTH = {"headway": 1.4, "standstill": 3.0, "push": 1.1}
PRIORS = {
    "headway": dist.LogNormal(0.3, 0.5),
    "standstill": dist.LogNormal(0.7, 0.7),
    "push": dist.LogNormal(0.0, 0.5),
}
OPTIMAL_TRUTH = {"headway": 1.3, "standstill": 4.0, "urgency": 0.4, "matching": 0.5}
OPTIMAL_PRIORS = {
    "headway": PRIORS["headway"],
    "standstill": PRIORS["standstill"],
    "urgency": dist.LogNormal(0, 1),
    "matching": dist.LogNormal(0, 1),
}
STATE = ["speed", "lead", "gap"]


def idm(s, p, xp=jnp):
    closing = s["speed"] * (s["speed"] - s["lead"]) / (2 * xp.sqrt(p["push"] * BRAKING))
    wanted = p["standstill"] + s["speed"] * p["headway"] + closing
    return p["push"] * (1 - (s["speed"] / FREE_SPEED) ** 4 - (wanted / s["gap"]) ** 2)


def optimal_velocity(s, p, xp=jnp):
    """A law of another form: the driver seeks the speed that suits the gap, and the leader's."""
    suited = FREE_SPEED * xp.tanh((s["gap"] - p["standstill"]) / (p["headway"] * FREE_SPEED))
    return p["urgency"] * (suited - s["speed"]) + p["matching"] * (s["lead"] - s["speed"])


def real_leaders(data=None):
    """The speeds of the NGSIM log's 16 leaders, at 5 Hz."""
    from analyses.following import ngsim

    log = ngsim(data)
    return [log.states[log.episode == episode, 1][::2] for episode in range(log.episodes)]


def made_up_leaders(count, steps, seed=0):
    shocks = np.random.default_rng(seed).normal(size=(count, steps + 200))
    wander = lfilter([0.045], [1, -1.8, 0.803], shocks)[:, 200:]
    return list(np.clip(9 + 2.5 * wander, 1, 20))


def noise(random, shape, feedback=0.9, size=0.4):
    """Stationary AR(1), along the last axis."""
    shocks = random.normal(0, size * np.sqrt(1 - feedback**2), shape)
    shocks[..., 0] /= np.sqrt(1 - feedback**2)
    return lfilter([1], [1, -feedback], shocks)


def drive(leaders, seed, spread=0.0, trips=2, law=idm, truth=TRUTH, delay=0, limits=None):
    """A log of one driver for each leader, and each driver's headway."""
    random = np.random.default_rng(seed)
    headways = truth["headway"] * np.exp(spread * random.normal(size=len(leaders)))
    drivers = np.repeat(np.arange(len(leaders)), trips)
    followed = [
        leaders[(d + trip) % len(leaders)] for d in range(len(leaders)) for trip in range(trips)
    ]
    longest = max(map(len, followed))
    lead = np.array([np.pad(each, (0, longest - len(each)), "edge") for each in followed])
    own, pushed = truth | {"headway": headways[drivers]}, noise(random, lead.shape)
    speed, states, actions = lead[:, 0], [], []
    gap = (truth["standstill"] + own["headway"] * speed) * random.uniform(1, 1.3, len(speed))
    for step in range(longest):
        states.append(np.array([speed, lead[:, step], gap]))
        seen = dict(zip(STATE, states[max(step - delay, 0)], strict=True))
        actions.append(np.clip(law(seen, own, np) + pushed[:, step], *limits or (None, None)))
        speed, gap = speed + STEP * actions[-1], gap + STEP * (lead[:, step] - speed)
    states, actions = np.transpose(states, (2, 0, 1)), np.transpose(actions)
    demos = cs.Demonstrations.from_arrays(
        [each[: len(leader)] for each, leader in zip(states, followed, strict=True)],
        [each[: len(leader)] for each, leader in zip(actions, followed, strict=True)],
        state=STATE,
        action="accel",
        exogenous="lead",
        group=[f"d{driver}" for driver in drivers],
    )
    return demos, headways
