"""Draws as ArviZ lays them out: by chain, then by draw."""

from typing import Any

import numpy as np
import xarray as xr

# Draws by name, each with the names of the dimensions that follow chain and draw.
Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]
_SAMPLES = ("chain", "draw")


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
