"""Tracking a target velocity that the learner sees only through a noisy above-or-below signal."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"


def model(targets=7, action_noise=1.0, signal_error=0.2):
    """The state is the velocity, and a signal of 1 if that is above the target.

    The action accelerates. A signal that never errs would let a policy without memory chatter
    about the target.

    Args:
        targets: How many targets there may be, spread evenly from -1.5 to 1.5.
        action_noise: The standard deviation of the white noise on the expert's actions.
        signal_error: How often the signal is flipped.
    """
    target = jnp.linspace(-1.5, 1.5, targets)

    def miss(v):
        return v["s[t]"] - target[v["c"]]

    return cs.Model(
        cs.Graph.read(GRAPHS / "hidden_target.dag"),
        mechanisms={
            "c": lambda v: dist.Categorical(jnp.ones(targets) / targets),
            "s": lambda v: v["s[t-1]"] + 0.1 * v["a[t-1]"],
            "b": lambda v: dist.Bernoulli(jnp.where(miss(v) > 0, 1 - signal_error, signal_error)),
            "pi": lambda v: -3 * miss(v),
            "a": lambda v: dist.Normal(v["pi[t]"], action_noise),
            "r": lambda v: -(miss(v) ** 2),
        },
        initial={"s": 0.0},
        state=["s", "b"],
        decision="pi",
        reward="r",
    )
