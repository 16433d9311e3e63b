"""Hypothesis strategies and checks, for testing estimators. Needs the `testing` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from causalseq.testing.graphs import graphs, lagged_graphs

if TYPE_CHECKING:
    from causalseq.testing.linear_family import linear_models
    from causalseq.testing.recovery import check_recovery

__all__ = ["check_recovery", "graphs", "lagged_graphs", "linear_models"]


def __getattr__(name: str) -> Any:
    homes = {"check_recovery": "recovery", "linear_models": "linear_family"}
    if name in homes:  # these need JAX, which takes seconds to import
        return getattr(import_module(f"causalseq.testing.{homes[name]}"), name)
    raise AttributeError(f"module 'causalseq.testing' has no attribute {name!r}")
