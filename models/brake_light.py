"""The copycat: a driver's own brake light predicts braking better than the view of the road."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"


def flipped(bit, probability):
    """The probability of a 1."""
    return jnp.where(bit == 1, 1 - probability, probability)


def model(toggle=0.02, misperception=0.1):
    """The state is the hazard as the learner sees it, and the last action. Action 1 brakes.

    Args:
        toggle: How often the hazard appears or clears.
        misperception: How often the learner sees it wrongly. The expert never does.
    """
    return cs.Model(
        cs.Graph.read(GRAPHS / "brake_light.dag"),
        mechanisms={
            "x": lambda v: dist.Bernoulli(flipped(v["x[t-1]"], toggle)),
            "s": lambda v: dist.Bernoulli(
                jnp.array([flipped(v["x[t]"], misperception), v["a[t-1]"]])
            ),
            "pi": lambda v: v["x[t]"],
            "a": lambda v: v["pi[t]"],
            "r": lambda v: (v["a[t]"] == v["x[t]"]).astype(float),
        },
        initial={"x": dist.Bernoulli(0.5)},
        decision="pi",
        reward="r",
        actions=2,
    )
