"""Whether a log's runs of steps open afresh, or in the middle of noise that has moved the state."""

from collections.abc import Callable

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.stats.least_squares import with_constant
from causalseq.stats.subsamples import usable_runs


def has_gaps(demos: Demonstrations) -> bool:
    """Whether runs open within an episode often enough to bias a likelihood."""
    runs = usable_runs(demos)
    starts = np.flatnonzero(runs.position == 0)
    gaps = np.count_nonzero(runs.episode_start[starts] != starts)
    return bool(gaps > max(2, demos.steps / thresholds.STEPS_PER_GAP))


def steps_to_condition_on(demos: Demonstrations) -> int:
    """Two, which frees second-order autoregression of its opening, unless the runs are short."""
    runs = usable_runs(demos)
    return 2 if np.median(runs.position + runs.remaining) >= 5 else 1


def openings_at_stake(demos: Demonstrations) -> float:
    """The square of the bias, in standard errors, that cut episodes would cause."""
    return len(first_rows(demos)) ** 2 / demos.steps


def opens_mid_noise(
    demos: Demonstrations,
    expert: Callable[[np.ndarray], np.ndarray],
    cloned: np.ndarray,
    pliant: bool = False,
) -> bool:
    """Whether the episodes look cut from a longer run, given a noise model's fit and cloning's.

    In a fresh episode the noise has not yet moved the state, so the `expert`'s own response to a
    first state predicts the first action. In a cut one the first step is like any other, and the
    `cloned` (action, state + 1) weights predict it better. A `pliant` expert's first response can
    be fitted to cloning's, so it must do plainly better than that.
    """
    first, stakes = first_rows(demos), openings_at_stake(demos)
    own = expert(demos.states[first])
    missed, bias = demos.actions[first] - own, with_constant(demos.states[first]) @ cloned.T - own
    variance = np.minimum((missed**2).mean(0), ((missed - bias) ** 2).mean(0))
    precision = np.divide(1, variance, out=np.zeros_like(variance), where=variance > 0)
    seen, expected = (missed * bias).sum(0) @ precision, (bias**2).sum(0) @ precision
    if pliant and stakes >= thresholds.BEARABLE_OPENINGS:
        return bool(seen - expected / 2 > -thresholds.BIC_WINDOW)
    # The likelihood ratio of the two, against odds that follow the cost of a mistake.
    likelier = seen - expected / 2 > np.log(thresholds.EVEN_ODDS_OPENINGS / stakes)
    plain = thresholds.OPENING_BIAS_T * np.sqrt(expected)
    return bool(likelier or seen > max(thresholds.OPENING_BIAS_SHARE * expected, plain))


def first_rows(demos: Demonstrations) -> np.ndarray:
    usable = np.flatnonzero(demos.usable)
    return usable[np.diff(demos.episode[usable], prepend=-1) != 0]
