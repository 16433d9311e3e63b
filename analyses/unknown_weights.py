"""Random linear models in which nothing is known but the graph."""

from functools import partial

import numpy as np
import numpyro.distributions as dist

import causalseq as cs
from causalseq.testing.linear_family import Family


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
    model = cs.Model(
        family.graph,
        {name: partial(mechanism, name) for name in variables},
        # Started at zero, a loop without noise would never move.
        initial={name: dist.Normal() for name in family.state if variables[name].indexed},
        priors=priors,
        state=family.state,
        action=family.action,
    )
    weights = np.linspace(0.3, 0.7, count)
    at = family.edges.index((variables[family.state[0]].now, variables[family.action].now))
    return model, f"weights[{at}]" if np.isclose(family.effects(weights)[0], weights[at]) else None
