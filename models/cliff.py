"""A ring of rewarded states above a slope that the expert never visits: covariate shift."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist
from jax.nn import one_hot

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"
RING, DEPTH, ACTIONS = 5, 10, 4


def model(recovery=1, slip=0.0):
    """The state is one integer: 0 to 4 round the ring, then 5 to 14 down the slope.

    In each state one action advances or climbs, and the others slide.

    Args:
        recovery: How far a mistake on the ring falls, from 1 to 10: the steps that it takes to
            climb back. None leaves no way up.
        slip: How often the right action slides too. To make only learners err, take the
            demonstrations from `model()` and the environment from `model(slip=0.001)`.
    """

    def move(v):
        state = v["s[t-1]"]
        on_ring = state < RING
        climbed = state if recovery is None else state - 1
        ahead = jnp.where(on_ring, (state + 1) % RING, climbed)
        fallen = jnp.where(on_ring, RING - 1 + (recovery or 1), state + 1)
        fallen = jnp.minimum(fallen, RING + DEPTH - 1)
        success = (v["a[t-1]"] == state % ACTIONS) * (1 - slip)
        outcomes = one_hot(jnp.array([ahead, fallen]), RING + DEPTH)
        return dist.Categorical(jnp.array([success, 1 - success]) @ outcomes)

    return cs.Model(
        cs.Graph.read(GRAPHS / "mdp.dag"),
        mechanisms={
            "s": move,
            "pi": lambda v: v["s[t]"] % ACTIONS,
            "a": lambda v: v["pi[t]"],
            "r": lambda v: (v["s[t]"] < RING).astype(float),
        },
        initial={"s": dist.Categorical(jnp.ones(RING) / RING)},
        decision="pi",
        reward="r",
        actions=ACTIONS,
    )
