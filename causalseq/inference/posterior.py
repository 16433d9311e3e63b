"""Draws of the expert, laid out for ArviZ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from causalseq.policies.base import Policy
from causalseq.policies.draws import ExpertDraws
from causalseq.policies.linear import LinearDraws

if TYPE_CHECKING:
    from causalseq.data import Demonstrations

SAMPLES = ("chain", "draw")


def posterior_tree(
    demos: Demonstrations,
    experts: ExpertDraws,
    policy: Policy,
    bc: Policy,
    kind: str,
    variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]] | None = None,
    groups: Mapping[str, xr.Dataset] | None = None,
) -> xr.DataTree:
    """The posterior over the errors of `policy` and `bc`, and over any coefficients.

    Args:
        kind: What kind of posterior the draws come from, in words.
        variables: Further draws by name, each with the dimensions that follow chain and draw.
        groups: Further ArviZ groups. Draws from a Markov chain bring `sample_stats`.
    """
    named: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    coordinates: dict[str, Any] = {"action": list(demos.action_names)}
    if isinstance(experts, LinearDraws):
        named["coefficients"] = (("action", "state"), experts.gains)
        named["intercepts"] = (("action",), experts.intercepts)
        coordinates["state"] = list(demos.state_names)
    for name, candidate in (("policy_error", policy), ("bc_error", bc)):
        squared = experts.squared_errors_of(demos, candidate)
        named[name] = ((), np.sqrt(squared.sum(-1)))
        named[f"{name}_by_action"] = (("action",), np.sqrt(squared))
    named |= variables or {}
    for dimensions, draws in named.values():
        if dimensions and dimensions[-1].endswith("_lag"):
            coordinates[dimensions[-1]] = np.arange(1, draws.shape[-1] + 1)
    groups = groups or {}
    if "sample_stats" not in groups:
        kind += " The draws are independent, not a Markov chain, so R-hat does not apply."
    posterior = xr.Dataset(
        {name: (SAMPLES + dims, draws) for name, (dims, draws) in named.items()},
        coordinates | sample_coordinates(named["policy_error"][1]),
        {"kind": kind, "inference_library": "causalseq"},
    )
    return xr.DataTree.from_dict({"posterior": posterior, **groups})


def sample_coordinates(draws: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.arange(size) for name, size in zip(SAMPLES, draws.shape, strict=False)}


def sample_array(name: str, draws: np.ndarray) -> xr.DataArray:
    """(chain, draw) values, labelled."""
    return xr.DataArray(draws, sample_coordinates(draws), SAMPLES, name)


def interval(draws: Any) -> dict[str, float]:
    """The mean and the central 90% interval."""
    low, high = np.quantile(np.asarray(draws), [0.05, 0.95])
    return {"mean": float(np.mean(np.asarray(draws))), "low": float(low), "high": float(high)}
