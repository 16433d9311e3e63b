"""Small logs and laws that the tests of `Parametric` share."""

import functools

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import causalseq as cs
from analyses import drivers

LEADERS = drivers.made_up_leaders(8, 200, seed=50)
DRIVER = cs.Parametric(drivers.idm, drivers.PRIORS)
DRIVERS = cs.Parametric(drivers.idm, drivers.PRIORS, varying="headway")
POSITIVE, REAL = dist.LogNormal(0, 1), dist.Normal(0, 2)
PROPORTIONAL = cs.Parametric(lambda s, p: p["gain"] * s["x"], {"gain": REAL})


@functools.cache
def unlike_drivers():
    """A hierarchical fit, and each driver's true headway."""
    demos, headways = drivers.drive(LEADERS, 2, spread=0.25)
    return cs.fit(demos, policy=DRIVERS), headways


def scatter(response, noise=0.3, episodes=10, steps=40, seed=0):
    """Independent states, and an action with white noise."""
    random = np.random.default_rng(seed)
    states = random.normal(size=(episodes, steps))
    actions = response(states) + noise * random.normal(size=states.shape)
    return cs.Demonstrations.from_arrays(states, actions, state="x", action="u")


def grouped(demos, episodes):
    """A `scatter`, with so many episodes to a group."""
    frame = demos.to_frame()
    frame["who"] = frame["episode"] // episodes
    return cs.Demonstrations.from_frame(
        frame, state="x", action="u", episode="episode", group="who"
    )


def saturating(s, p):
    return p["height"] * jnp.tanh(p["slope"] * s["x"])


def choosing(s, p):
    return {"go": p["slope"] * s["x"] + p["bias"], "stop": 0.0}


def choices(slopes, steps=100):
    random = np.random.default_rng(0)
    states = random.normal(size=(len(slopes), steps))
    go = np.reshape(slopes, (-1, 1)) * states + 0.5 > random.logistic(size=states.shape)
    labels = list(np.where(go, "go", "stop"))
    return cs.Demonstrations.from_arrays(states, labels, state="x", action="u", discrete=True)


def draws(fit, name):
    """With the chains end to end."""
    return np.concatenate(fit.posterior["posterior"][name].values)


def misses(fit, truth):
    """The largest, in posterior standard deviations."""
    return max(abs(draws(fit, k).mean() - x) / draws(fit, k).std() for k, x in truth.items())
