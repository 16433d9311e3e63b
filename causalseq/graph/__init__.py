"""Causal graphs over time: separation, identification and imitability."""

from causalseq.graph.identification import Instrument, identify
from causalseq.graph.imitation import imitable
from causalseq.graph.model import Graph

__all__ = ["Graph", "Instrument", "identify", "imitable"]
