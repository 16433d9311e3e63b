"""Tracking a target velocity that the learner sees only through an above-or-below signal."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"


def model(targets=7, action_noise=0.5):
    """The state is the velocity, and 1 if that is above the target. The action accelerates.

    Args:
        targets: How many targets there may be, spread evenly from -1.5 to 1.5.
        action_noise: The standard deviation of the white noise on the expert's actions.
    """
    target = jnp.linspace(-1.5, 1.5, targets)

    def state(velocity, v):
        return jnp.array([velocity, velocity > target[v["c"]]])

    return cs.Model(
        cs.Graph.read(GRAPHS / "hidden_context_off_policy.dag"),
        mechanisms={
            "c": lambda v: dist.Categorical(jnp.ones(targets) / targets),
            "s": lambda v: state(v["s[t-1]"][0] + 0.1 * v["a[t-1]"][0], v),
            "pi": lambda v: 3 * (target[v["c"]] - v["s[t]"][:1]),
            "a": lambda v: dist.Normal(v["pi[t]"], action_noise),
            "r": lambda v: -((v["s[t]"][0] - target[v["c"]]) ** 2),
        },
        initial={"s": lambda v: state(0.0, v)},
        decision="pi",
        reward="r",
    )
