"""The causal bandit: the expert sees which arm is right, and the learner must find out."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"


def model(arms=5, expert_error=0.1, observation_error=0.2):
    """The state is 1 if the last pull seems to have been right, and 0 at the start.

    Both rates are known parameters, so `do(expert_error=...)` changes one without compiling.

    Args:
        arms: How many arms there are. One is right for a whole episode.
        expert_error: How often the expert pulls one of the wrong arms.
        observation_error: How often the state says the opposite of what happened.
    """

    def signal(v):
        error = v["observation_error"]
        return dist.Bernoulli(jnp.where(v["a[t-1]"] == v["c"], 1 - error, error))

    def pull(v):
        error = v["expert_error"]
        right = jnp.arange(arms) == v["c"]
        return dist.Categorical(jnp.where(right, 1 - error, error / (arms - 1)))

    return cs.Model(
        cs.Graph.read(GRAPHS / "bandit.dag"),
        mechanisms={
            "c": lambda v: dist.Categorical(jnp.ones(arms) / arms),
            "s": signal,
            "a": pull,
            "r": lambda v: (v["a[t]"] == v["c"]).astype(float),
        },
        initial={"s": 0},
        priors={"expert_error": float(expert_error), "observation_error": float(observation_error)},
        reward="r",
    )
