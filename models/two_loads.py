"""A binary context under autoregressive noise, with four unknowns."""

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs

GRAPH = """
    {s[t-1] a[t-1] c} -> s[t]; {s[t] c} -> pi[t] -> a[t]; u[t-1] -> u[t] -> a[t]
    {u c} [latent]; pi [latent, deterministic]
"""


def model():
    """Half of the episodes carry a load, which pushes the state, and which only the expert sees."""

    def stationary(v):
        return dist.Normal(0.0, v["scale"] / jnp.sqrt(1 - v["memory"] ** 2))

    return cs.Model(
        cs.Graph.parse(GRAPH),
        mechanisms={
            "c": dist.Bernoulli(0.5),
            "u": lambda v: dist.Normal(v["memory"] * v["u[t-1]"], v["scale"]),
            "s": lambda v: dist.Normal(0.8 * v["s[t-1]"] + 0.3 * v["a[t-1]"] + 0.2 * v["c"], 0.3),
            "pi": lambda v: v["gain"] * v["s[t]"] + v["trim"] * v["c"],
            "a": lambda v: v["pi[t]"] + v["u[t]"],
        },
        initial={"s": dist.Normal(0.0, 1.0), "u": stationary},
        priors={
            "gain": dist.Normal(-1.0, 0.4),
            "trim": dist.Normal(-1.0, 1.0),
            "memory": dist.Uniform(0.0, 0.9),
            "scale": dist.LogNormal(-0.5, 0.5),
        },
        decision="pi",
    )
