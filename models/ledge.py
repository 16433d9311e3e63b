"""The double integrator on a ledge: correlated noise and covariate shift at once.

Beyond the ledge a force pulls outward, and the expert cancels it. Logs that stay on the ledge
never show that, so a learner needs instruments for the gain and the environment for the rest.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"
K = jnp.array([[-2.5857, -3.4434, -10.0]])
EDGE, CRASH, PULL = 2.0, 5.0, 10.0


def state(position, velocity):
    """Position, velocity, and how far the position is beyond the edge."""
    return jnp.array([position, velocity, position - jnp.clip(position, -EDGE, EDGE)])


class Start(dist.Distribution):
    """A standard normal position and velocity, as a whole state."""

    support = dist.constraints.real_vector

    def __init__(self):
        super().__init__(event_shape=(3,))

    def sample(self, key, sample_shape=()):
        return jnp.moveaxis(state(*dist.Normal().sample(key, (2, *sample_shape))), 0, -1)

    def log_prob(self, value):
        return dist.Normal().log_prob(value[..., :2]).sum(axis=-1)


def dynamics(v):
    position, velocity, beyond = v["s[t-1]"]
    force = v["a[t-1]"][0] + PULL * beyond
    moved = position + 0.1 * velocity + 0.005 * force
    moved = jnp.where(jnp.abs(position) >= CRASH, position, jnp.clip(moved, -CRASH, CRASH))
    return state(moved, jnp.where(jnp.abs(moved) >= CRASH, 0.0, velocity + 0.1 * force))


def model(shock=2.0):
    """A crash lasts for the rest of the episode, and costs its position's square at each step.

    Args:
        shock: The standard deviation of each shock. It disturbs two actions in a row.
    """
    lines = "u[t-1] -> a[t]; s [deterministic]"
    return cs.Model(
        cs.Graph.parse((GRAPHS / "control.dag").read_text() + lines),
        mechanisms={
            "u": lambda v: dist.Normal(jnp.zeros(1), shock),
            "s": dynamics,
            "pi": lambda v: K @ v["s[t]"],
            "a": lambda v: v["pi[t]"] + v["u[t]"] + v["u[t-1]"],
            "r": lambda v: -jnp.sum(v["s[t]"][:2] ** 2) - 0.1 * jnp.sum(v["a[t]"] ** 2),
        },
        initial={"s": Start()},
        decision="pi",
        reward="r",
    )


def safe_demonstrations(ledge, episodes=20, steps=200, seed=0):
    """The first `episodes` episodes that never leave the ledge."""
    drawn = ledge.sample(10 * episodes + 50, steps, seed)
    safe = np.flatnonzero((drawn["s"].values[..., 2] == 0).all(axis=1))[:episodes]
    if len(safe) < episodes:
        raise cs.InputError(f"Only {len(safe)} episodes stayed on the ledge. Use smaller shocks.")
    return cs.Demonstrations.from_arrays(
        drawn["s"].values[safe], drawn["a"].values[safe], action="a"
    )
