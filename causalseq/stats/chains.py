"""Draws as ArviZ lays them out: by chain, then by draw."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

# Draws by name, each with the names of the dimensions that follow chain and draw.
Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]
_SAMPLES = ("chain", "draw")
# The R-hat and effective sample size that Vehtari et al. (2021) advise for reporting.
ADVISED_R_HAT, ADVISED_EFFECTIVE = 1.01, 400


def chain_dataset(variables: Variables, **coordinates: Any) -> xr.Dataset:
    arrays = {name: ((*_SAMPLES, *dims), draws) for name, (dims, draws) in variables.items()}
    shape = next(iter(variables.values()))[1].shape
    return xr.Dataset(
        arrays, coordinates | dict(zip(_SAMPLES, map(np.arange, shape), strict=False))
    )


def interval(draws: Any) -> dict[str, float]:
    """The mean and the central 90% interval."""
    low, high = np.quantile(np.asarray(draws), [0.05, 0.95])
    return {"mean": float(np.mean(np.asarray(draws))), "low": float(low), "high": float(high)}


def mixing(draws: Iterable[np.ndarray]) -> tuple[float, float]:
    """The largest R-hat and the least effective sample size among (chain, draw, ...) quantities."""
    from arviz_stats.base import array_stats

    columns = np.concatenate([each.reshape(*each.shape[:2], -1) for each in draws], axis=-1)
    columns = np.moveaxis(columns, -1, 0)
    columns = columns[np.ptp(columns, axis=(1, 2)) > 0]
    if not len(columns):  # the chains never moved
        return np.inf, 0.0
    return float(np.max(array_stats.rhat(columns))), float(np.min(array_stats.ess(columns)))
