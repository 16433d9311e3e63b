"""When a second explanation of a log keeps the first from settling the policy."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from causalseq.inference.diagnosis import LEVEL
from causalseq.inference.fitted import Fitted


def rivals(other: Fitted, lead: Fitted) -> bool:
    """Whether `other`, which fits about as well, gives another policy and is not just a frill."""
    ours, theirs = lead.explanation, other.explanation
    if ours.nests(theirs) or (theirs.size > ours.size and not _earns_its_size(other, lead)):
        return False
    if ours.reads_past or theirs.reads_past:
        return ours.reads_past != theirs.reads_past
    demos = lead.regression.demos
    states = demos.states[demos.usable]
    origin = np.append(states.mean(0), 1)
    covariance = np.atleast_2d(np.cov(states.T))

    def squared(change: np.ndarray) -> np.ndarray:
        gain = change[..., :-1]
        return ((gain @ covariance * gain).sum(-1) + (change @ origin) ** 2).sum(-1)

    bound = np.quantile(squared(lead.draws(0)[0] - lead.weights), 0.95)
    return bool(squared(other.weights - lead.weights) > bound)


def _earns_its_size(larger: Fitted, lead: Fitted) -> bool:
    """The likelihood-ratio test. BIC asks more than it does of two or more parameters."""
    extra = (larger.explanation.size - lead.explanation.size) * len(lead.equations)
    gained = max(np.nansum(lead.deviances - larger.deviances), 0)
    return bool(chdtrc(extra, gained) < LEVEL)
