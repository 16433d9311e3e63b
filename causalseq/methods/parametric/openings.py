"""Where a group's episodes open says something of the group, as a first gap does of a headway.

Over many short episodes, to ignore that would bias the law, and pass for an integral. So each
group's deviation has a mean Γ f, in some features f of its first states (Wooldridge, 2005).
"""

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.tangent import groups_of
from causalseq.diagnosis.weighing.openings import first_rows
from causalseq.policies.parametric import Declared
from causalseq.stats.clusters import sums_by
from causalseq.stats.least_squares import orthonormal, standardised

_GROUPS_A_FEATURE, _MOST_SLOPES = 20, 24


def opening_features(law: Declared, demos: Demonstrations) -> np.ndarray:
    """(group, feature), orthonormal: of the law's response at the priors' medians, and states."""
    if not law.varying:
        return np.zeros((1, 0))
    names, groups = groups_of(demos)
    count = min(
        len(names) // _GROUPS_A_FEATURE, _MOST_SLOPES // len(law.priors.places(law.varying))
    )
    if not count:
        return np.zeros((len(names), 0))
    first = first_rows(demos)
    states, owners = demos.states[first], groups[demos.episode[first]]
    responses = law.formula(law.priors.at(np.zeros((1, len(law.priors))))[0], states)
    sums = sums_by(owners, np.hstack([responses, states]))
    means = standardised(sums / np.bincount(owners)[:, None])
    return orthonormal(means[:, means.any(0)][:, :count])


def over_all_openings(
    slopes: np.ndarray, spreads: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """The population's shift and its whole spread, from (..., varying, feature) draws of Γ.

    The log's openings are themselves a sample, whose mean and variance are uncertain.
    """
    random, draws = np.random.default_rng(0), slopes.shape[:-2]
    scaled = slopes * np.sqrt(groups / random.chisquare(groups - 1, (*draws, 1, 1)))
    shift = (scaled * random.standard_normal((*draws, 1, slopes.shape[-1]))).sum(-1)
    return shift / np.sqrt(groups), np.sqrt(spreads**2 + (scaled**2).sum(-1))
