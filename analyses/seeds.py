"""Figures over several seeds."""

import numpy as np
from scipy import stats

SEEDS = range(5)


def margin(values):
    """Half the width of the 90% interval for the mean of `values`, along their first axis."""
    return stats.t.ppf(0.95, len(values) - 1) * stats.sem(np.asarray(values, dtype=float))


def with_margin(values, digits=2):
    return f"{np.mean(values):.{digits}f} ± {margin(values):.{digits}f}"


def succeeded(runs):
    """The table of `cs.compare`, unless a run failed."""
    if runs["failure"].notna().any():
        raise RuntimeError(runs["failure"].dropna().iloc[0])
    return runs
