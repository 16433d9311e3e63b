"""The generic instrument: y = h(x) + u, where u also moves x, and z moves x alone."""

from pathlib import Path

import jax.numpy as jnp
import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"


def model(h=jnp.abs, strength=1.0, confounding=1.0):
    """The state is x, the action y, and z is an extra. An episode is one draw: take `steps=1`.

    Args:
        h: The response to learn.
        strength: How much z moves x.
        confounding: How much u moves x.
    """
    return cs.Model(
        cs.Graph.read(GRAPHS / "instrument_response.dag"),
        mechanisms={
            "z": lambda v: dist.Uniform(-3.0, 3.0),
            "u": lambda v: dist.Normal(0.0, 1.0),
            "x": lambda v: dist.Normal(strength * v["z"] + confounding * v["u"], 0.1),
            "h": lambda v: h(v["x"]),
            "y": lambda v: v["h"] + v["u"],
        },
        state="x",
        action="y",
        decision="h",
    )
