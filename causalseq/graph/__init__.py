"""Causal graphs over time: separation, identification and imitability."""

from causalseq.graph.model import Graph

__all__ = ["Graph"]
