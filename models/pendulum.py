"""An inverted pendulum, held up by a nonlinear expert whose actions are disturbed."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"


def dynamics(v):
    angle, speed = v["s[t-1]"]
    speed += 0.1 * (10 * jnp.sin(angle) + v["a[t-1]"][0])
    return jnp.array([angle + 0.1 * speed, speed])


def expert(v):
    angle, speed = v["s[t]"]
    return jnp.array([-10 * jnp.sin(angle) - 6 * jnp.tanh(2 * angle) - 3 * jnp.tanh(speed)])


def reward(v):
    angle, speed = v["s[t]"]
    return -(angle**2) - 0.1 * speed**2 - 0.001 * v["a[t]"][0] ** 2


def model(order=1, noise=3.0):
    """The state is the angle from upright and the angular speed.

    Args:
        order: How many further steps a shock lasts; 0 gives white noise.
        noise: The standard deviation of the action's noise, whatever its order.
    """
    shocks = [f"u[t-{lag}]" if lag else "u[t]" for lag in range(order + 1)]
    lines = [(GRAPHS / "control.dag").read_text(), "s [deterministic]"]
    lines += [f"{shock} -> a[t]" for shock in shocks]
    scale = noise / len(shocks) ** 0.5
    return cs.Model(
        cs.Graph.parse("\n".join(lines)),
        mechanisms={
            "u": lambda v: dist.Normal(jnp.zeros(1), 1.0),
            "s": dynamics,
            "pi": expert,
            "a": lambda v: v["pi[t]"] + scale * sum(v[shock] for shock in shocks),
            "r": reward,
        },
        initial={"s": dist.Uniform(-jnp.ones(2), 1.0)},
        decision="pi",
        reward="r",
    )
