"""Logs whose actions are targets that the state's positions follow, as in teleoperation."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure
from causalseq.diagnosis.copycat import copycat_note
from causalseq.lags import unlagged
from causalseq.stats.least_squares import held_out_error, standardised, with_constant
from causalseq.stats.subsamples import consecutive_rows

_FEWEST_PAIRS = 10


def position_targets(demos: Demonstrations) -> dict[int, int]:
    """For each action that is one, the state column that follows it. Empty unless half are."""
    later, rows = consecutive_rows(demos)
    names = demos.state_names
    free = [i for i, n in enumerate(names) if n not in demos.exogenous_names and not unlagged(n)[1]]
    if demos.discrete or not free or len(rows) < _FEWEST_PAIRS:
        return {}
    actions, positions = demos.actions[rows], demos.states[rows][:, free]
    own, theirs = linear_sum_assignment(cdist(actions.T, positions.T))
    leads = actions[:, own] - positions[:, theirs]
    motion = (demos.states[later][:, free] - positions)[:, theirs]
    follows = (standardised(leads) * standardised(motion)).sum(0) > np.sqrt(len(rows))
    distance, spread = np.sqrt(np.mean(leads**2, axis=0)), actions[:, own].std(0)
    near = distance < thresholds.NEAR_TARGET * spread
    if 2 * np.count_nonzero(near & follows) < actions.shape[1]:
        return {}
    # A joint that hardly moves has no spread to be near by, so the others' distance is its measure.
    near |= (distance <= distance[near].max()) | (follows & (distance < spread))
    return {int(action): free[state] for action, state in zip(own[near], theirs[near], strict=True)}


def unseen_inputs_check(demos: Demonstrations) -> Check | None:
    """A failure if the log plainly lacks what the expert acted on.

    The actions run smoothly, and on held-out steps the state hardly tells where they lead. That is
    plain if they are targets which the state only follows, or if cameras were left out.
    """
    targets, rows = position_targets(demos), demos.usable
    if not ((targets or demos.skipped_images) and copycat_note(demos)):
        return None
    leads = demos.actions[rows]
    leads[:, list(targets)] -= demos.states[rows][:, list(targets.values())]
    leads = standardised(leads)
    missed = held_out_error(with_constant(standardised(demos.states[rows])), leads)
    if np.median(missed[leads.any(axis=0)]) < thresholds.UNEXPLAINED_ACTION:
        return None
    return failure(Code.UNSEEN_INPUTS, follows=bool(targets), images=demos.skipped_images)
