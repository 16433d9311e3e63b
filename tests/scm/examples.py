"""Models that several test files share, so that each is compiled once."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import causalseq as cs
from causalseq.policies.linear import LinearPolicy
from models import bandit, lqg

LQG = lqg.model()
BANDIT = bandit.model(arms=3, expert_error=0.2, observation_error=0.3)
K = np.array(lqg.K, dtype=float)
LOOP = cs.Graph.parse("s[t-1] -> s[t] <- a[t-1]; s[t] -> a[t]")
REGULATOR = cs.Model(
    LOOP,
    {
        "s": lambda v: 0.9 * v["s[t-1]"] + v["a[t-1]"],
        "a": lambda v: dist.Normal(v["gain"] * v["s[t]"], v["scale"]),
    },
    initial={"s": dist.Normal(0.0, 1.0)},
    priors={"gain": dist.Uniform(-1.0, 0.0), "scale": dist.HalfNormal(jnp.array(1.0))},
)


def linear(gain):
    return LinearPolicy(("s0", "s1"), np.asarray(gain, dtype=float), np.zeros(1))
