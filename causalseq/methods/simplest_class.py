"""The simplest policy class that suits a log."""

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.residual_checks import Residuals, curvature, exceeds
from causalseq.policies.linear import Linear
from causalseq.policies.mlp import MLP
from causalseq.policies.policy_class import PolicyClass
from causalseq.policies.recurrent import Recurrent
from causalseq.policies.tabular import MOST_STATES, StateIndex, Tabular, distinct_states
from causalseq.training.coding import Coding
from causalseq.training.exact_fits import mean_table


def simplest(demos: Demonstrations, recall: bool = False, countable: bool = False) -> PolicyClass:
    """A table for few states; else a line, unless curves predict held-out episodes better.

    Args:
        recall: Whether to answer `Recurrent` if the past helps to predict the actions. Correlated
            noise does that too, so it suits only actions that are discrete or free of noise.
        countable: Whether the states are known to be labels.
    """
    coding, usable = Coding.of(demos, Linear()), demos.usable
    targets = coding.targets()
    shape: PolicyClass
    if demos.discrete and _few_states(demos.states[usable], countable):
        shape, index = Tabular(), StateIndex.of(demos.states[usable])
        table = mean_table(index, demos.states[usable], targets[usable], True)
        fitted, least = index.read(table, demos.states), thresholds.MATERIAL_SHARE
    else:
        linearity, fitted = curvature(coding)
        # The past also makes up for what these curves miss, so only a large gain counts.
        shape, least = MLP() if linearity.failed else Linear(), 0.2
    recalls = recall and exceeds(Residuals(demos, fitted, targets).by_past(), least)
    return Recurrent() if recalls else shape


def _few_states(states: np.ndarray, countable: bool) -> bool:
    if not countable and (states != np.round(states)).any():
        return False
    return len(distinct_states(states)) <= min(
        MOST_STATES, np.inf if countable else len(states) / 5
    )
