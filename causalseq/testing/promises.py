"""What a method is held to."""

from typing import Any

from causalseq.graph.identification import Identification
from causalseq.methods.adjustment import Adjustment
from causalseq.methods.doubil import DoubIL
from causalseq.methods.residuil import ResiduIL

# How many standard errors an estimate may be off. A function's come from this many parts of a log.
DEVIATIONS, PARTS = 5.0, 8


def promised(found: Identification, method: Any) -> bool:
    """Whether the graph has a route that this method can take."""
    if isinstance(method, Adjustment):
        return found.adjustment is not None
    if isinstance(method, DoubIL | ResiduIL):
        return bool(found.instruments)
    return found.identified
