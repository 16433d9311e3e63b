"""A double integrator under its optimal linear controller, whose actions are disturbed."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"
A = jnp.array([[1.0, 0.1], [0.0, 1.0]])
B = jnp.array([[0.005], [0.1]])
K = jnp.array([[-2.5857, -3.4434]])  # optimal for the cost s's + 0.1 a²


def model(order=None, autoregression=0.0, process_noise=0.0, sensor_noise=0.0):
    """The action's noise is the sum of the last `order` + 1 values of u.

    Args:
        order: How many further steps a shock lasts. Left out it is 1, or 0 with autoregression.
        autoregression: u[t] is this times u[t-1], plus a standard normal.
        process_noise: The standard deviation of the dynamics' own noise.
        sensor_noise: That of the log's reading of the state. The expert sees the true state.
    """
    order = (0 if autoregression else 1) if order is None else order
    shocks = [f"u[t-{lag}]" if lag else "u[t]" for lag in range(order + 1)]
    x = "x" if sensor_noise else "s"
    lines = [(GRAPHS / ("control_with_sensor.dag" if sensor_noise else "control.dag")).read_text()]
    lines += [f"{shock} -> a[t]" for shock in shocks]

    def dynamics(v):
        mean = A @ v[f"{x}[t-1]"] + B @ v["a[t-1]"]
        return dist.Normal(mean, process_noise) if process_noise else mean

    mechanisms = {
        "u": lambda v: dist.Normal(jnp.zeros(1), 1.0),
        x: dynamics,
        "pi": lambda v: K @ v[f"{x}[t]"],
        "a": lambda v: v["pi[t]"] + sum(v[shock] for shock in shocks),
        "r": lambda v: -jnp.sum(v[f"{x}[t]"] ** 2) - 0.1 * jnp.sum(v["a[t]"] ** 2),
    }
    initial = {x: dist.Normal(jnp.zeros(2), 1.0)}
    if not process_noise:
        lines.append(f"{x} [deterministic]")
    if sensor_noise:
        mechanisms["s"] = lambda v: dist.Normal(v["x[t]"], sensor_noise)
    if autoregression:
        lines.append("u[t-1] -> u[t]")
        mechanisms["u"] = lambda v: dist.Normal(autoregression * v["u[t-1]"], 1.0)
        initial["u"] = dist.Normal(jnp.zeros(1), (1 - autoregression**2) ** -0.5)  # stationary
    graph = cs.Graph.parse("\n".join(lines))
    return cs.Model(graph, mechanisms, initial=initial, decision="pi", reward="r")
