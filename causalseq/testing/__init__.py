"""Hypothesis strategies and checks, for testing estimators. Needs the `testing` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from causalseq.testing.graphs import graphs, lagged_graphs

if TYPE_CHECKING:
    from causalseq.testing.recovery import check_recovery, linear_models

__all__ = ["check_recovery", "graphs", "lagged_graphs", "linear_models"]


def __getattr__(name: str) -> Any:
    if name in __all__:  # the rest need JAX, which takes seconds to import
        return getattr(import_module("causalseq.testing.recovery"), name)
    raise AttributeError(f"module 'causalseq.testing' has no attribute {name!r}")
