"""Models that several test files share, so that each is compiled once."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import causalseq as cs
from causalseq.policies.linear import LinearPolicy
from causalseq.testing.linear_family import Family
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


def with_unknown_weights(graph):
    """A linear model whose weights and scales are all unknown, and the name of the state's effect.

    That name is None if the effect is not the weight of one edge.
    """
    family = Family(graph)
    variables, count = family.graph.variables, len(family.edges)

    def mechanism(name, v):
        drawn = family._mechanism(variables[name])(v)
        return (
            drawn if variables[name].deterministic else dist.Normal(drawn.loc, v[f"{name} scale"])
        )

    priors = {
        f"{n} scale": dist.LogNormal(0.0, 0.3) for n, v in variables.items() if not v.deterministic
    }
    priors["weights"] = dist.Uniform(-0.8, 0.8).expand([count])
    roles = {"state": family.state, "action": family.action}
    model = cs.Model(
        family.graph, {n: partial(mechanism, n) for n in variables}, priors=priors, **roles
    )
    weights = np.linspace(0.3, 0.7, count)
    at = family.edges.index((variables[family.state[0]].now, variables[family.action].now))
    return model, f"weights[{at}]" if np.isclose(family.effects(weights)[0], weights[at]) else None
