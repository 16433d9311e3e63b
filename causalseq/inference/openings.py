"""Whether a log's runs of steps open afresh, or in the middle of noise that has moved the state."""

from __future__ import annotations

import numpy as np

from causalseq.data import Demonstrations
from causalseq.inference.arma import Runs

# Openings bias an estimate, in standard errors, as the root of episodes over their length.
_TOO_FEW_TO_MATTER, _EVEN_ODDS = 0.05, 8
# Cloning's bias may show at only some openings. This share of it, at this t, is enough.
_SOME, _PLAIN = 0.15, 3.3


def has_gaps(demos: Demonstrations) -> bool:
    """Whether runs open within an episode often enough to bias a likelihood."""
    runs = _usable_runs(demos)
    starts = np.flatnonzero(runs.position == 0)
    gaps = np.count_nonzero(runs.episode_start[starts] != starts)
    return bool(gaps > max(2, demos.steps / 500))


def steps_to_condition_on(demos: Demonstrations) -> int:
    """Two, which frees second-order autoregression of its opening, unless the runs are short."""
    runs = _usable_runs(demos)
    return 2 if np.median(runs.position + runs.remaining) >= 5 else 1


def opens_mid_noise(demos: Demonstrations, weights: np.ndarray, cloned: np.ndarray) -> bool:
    """Whether the episodes look cut from a longer run, given a noise model's fit and cloning's.

    In a fresh episode the noise has not yet moved the state, so the expert's own (action, state
    + 1) `weights` predict the first action. In a cut one the first step is like any other, and
    the `cloned` weights predict it better.
    """
    usable = np.flatnonzero(demos.usable)
    first = usable[np.diff(demos.episode[usable], prepend=-1) != 0]
    stakes = len(first) ** 2 / len(usable)
    if stakes < _TOO_FEW_TO_MATTER:
        return False
    inputs = np.column_stack([demos.states[first], np.ones(len(first))])
    missed, bias = demos.actions[first] - inputs @ weights.T, inputs @ (cloned - weights).T
    variance = np.minimum((missed**2).mean(0), ((missed - bias) ** 2).mean(0))
    precision = np.divide(1, variance, out=np.zeros_like(variance), where=variance > 0)
    seen, expected = (missed * bias).sum(0) @ precision, (bias**2).sum(0) @ precision
    # The likelihood ratio of the two, against odds that follow the cost of a mistake.
    likelier = seen - expected / 2 > np.log(_EVEN_ODDS / stakes)
    return bool(likelier or seen > max(_SOME * expected, _PLAIN * np.sqrt(expected)))


def _usable_runs(demos: Demonstrations) -> Runs:
    return Runs(demos.episode[demos.usable], demos.step[demos.usable])
