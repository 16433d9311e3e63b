"""The double integrator of `lqg`, under an expert who is two steps late and moves smoothly."""

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs
from models.lqg import A, B

K = jnp.array([[-1.0, -1.8]])  # gentler than the optimum, which these habits would set ringing
GRAPH = """
    {s[t-1] a[t-1]} -> s[t]; {s[t-2] pi[t-1]} -> pi[t]; {pi[t] u[t] u[t-1]} -> a[t]
    {s[t] a[t]} -> r[t]; u [latent]; {pi r} [latent, deterministic]
"""


def model(inertia=0.5):
    mechanisms = {
        "u": lambda v: dist.Normal(jnp.zeros(1), 0.5),
        "s": lambda v: dist.Normal(A @ v["s[t-1]"] + B @ v["a[t-1]"], 0.05),
        "pi": lambda v: inertia * v["pi[t-1]"] + (1 - inertia) * K @ v["s[t-2]"],
        "a": lambda v: v["pi[t]"] + v["u[t]"] + v["u[t-1]"],
        "r": lambda v: -jnp.sum(v["s[t]"] ** 2) - 0.1 * jnp.sum(v["a[t]"] ** 2),
    }
    initial = {"s": dist.Normal(jnp.zeros(2), 1.0), "pi": jnp.zeros(1)}
    return cs.Model(cs.Graph.parse(GRAPH), mechanisms, initial=initial, decision="pi", reward="r")
