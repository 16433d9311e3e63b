"""Hidden context and correlated noise at once: steer to a target that the log only hints at."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"
A = jnp.array([[1.0, 0.1], [0.0, 1.0]])
B = jnp.array([[0.005], [0.1]])
K = jnp.array([[-2.5857, -3.4434]])  # optimal for the cost s's + 0.1 a²
TARGETS = jnp.array([-2.0, 0.0, 2.0])


def model(shock=2.0, hint_noise=3.0):
    """The double integrator. Its state is position, velocity, and a noisy hint of the target.

    The expert sees the target and ignores the hint. Without the target, the best that a learner
    can do is to steer with the expert's gain to the target's posterior mean.

    Args:
        shock: The standard deviation of each shock. It disturbs two actions in a row.
        hint_noise: That of the hint, which is drawn afresh at each step.
    """

    def offset(v):
        return v["s[t]"] - jnp.array([TARGETS[v["c"]], 0.0])

    return cs.Model(
        cs.Graph.read(GRAPHS / "context_with_hint.dag"),
        mechanisms={
            "c": lambda v: dist.Categorical(jnp.ones(len(TARGETS)) / len(TARGETS)),
            "u": lambda v: dist.Normal(jnp.zeros(1), shock),
            "s": lambda v: A @ v["s[t-1]"] + B @ v["a[t-1]"],
            "h": lambda v: dist.Normal(TARGETS[v["c"]], hint_noise),
            "pi": lambda v: K @ offset(v),
            "a": lambda v: v["pi[t]"] + v["u[t]"] + v["u[t-1]"],
            "r": lambda v: -jnp.sum(offset(v) ** 2) - 0.1 * jnp.sum(v["a[t]"] ** 2),
        },
        initial={"s": dist.Normal(jnp.zeros(2), 1.0)},
        state=["s", "h"],
        decision="pi",
        reward="r",
    )
