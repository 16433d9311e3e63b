"""Causal graphs over time: separation, identification and imitability."""

from causalseq.graph.causal_graph import Graph
from causalseq.graph.identification import Instrument, identify
from causalseq.graph.imitation import imitable

__all__ = ["Graph", "Instrument", "identify", "imitable"]
