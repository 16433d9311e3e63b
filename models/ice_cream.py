"""Hot days sell both ice cream and swimsuits: seeing is not doing."""

from pathlib import Path

import numpyro.distributions as dist

import causalseq as cs

GRAPHS = Path(__file__).resolve().parent.parent / "graphs"


def model(effect=0.0):
    """An episode is one day, so take `steps=1`. Sales are in hundreds.

    On days that sell a unit more of ice cream, swimsuits sell `effect` + 1.2 more. Making the shop
    sell a unit more of ice cream adds only `effect`.
    """
    return cs.Model(
        cs.Graph.read(GRAPHS / "ice_cream.dag"),
        mechanisms={
            "temperature": lambda v: dist.Normal(20.0, 4.0),
            "ice_cream": lambda v: dist.Normal(0.5 * v["temperature"], 1.0),
            "swimsuits": lambda v: dist.Normal(
                0.75 * v["temperature"] + effect * v["ice_cream"], 1.0
            ),
        },
        state="ice_cream",
        action="swimsuits",
    )
