"""What a log can show of its plant: what each action does, and which states no action moves."""

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.position_targets import position_targets
from causalseq.errors import TooFewSteps
from causalseq.replay.learned_plant import learned_plant
from causalseq.replay.plant import Transitions, logged_inputs
from causalseq.replay.rollout import Loop
from causalseq.stats.least_squares import (
    Curves,
    Units,
    any_whitener,
    held_out_error,
    standardised,
    with_constant,
)
from causalseq.stats.route import terms

_OWN_PAST, _FEWEST_STEPS, _CURVES, _UNMOVED = 4, 800, 64, 1e-8


def unexplained_motion(loop: Loop) -> np.ndarray:
    """For each own column, the share of its motion's variance that the plant misses."""
    if loop.plant.unexplained is not None:
        return loop.plant.unexplained
    own = loop.roles.own
    rows, motion = Transitions.of(loop.demos, own)
    missed = loop.demos.states[rows][:, own] + motion - loop.logged[1][rows]
    return missed.var(0) * Units.of(motion).gain ** 2


def is_useless(loop: Loop) -> bool:
    """Whether a learned plant explains little of any state."""
    missed = loop.plant.unexplained
    return missed is not None and bool(missed.min(initial=1) > thresholds.USELESS_PLANT)


def better_learned(loop: Loop) -> list[str]:
    """The states that a given plant predicts much worse than a learned one would."""
    if loop.plant.unexplained is not None:
        return []
    try:
        learned = learned_plant(loop.demos, loop.roles).unexplained
    except TooFewSteps:
        return []
    worse = unexplained_motion(loop) - learned > thresholds.WORSE_PLANT
    return [loop.demos.state_names[column] for column in loop.roles.own[worse]]


def unshown_actions(loop: Loop) -> list[str]:
    """Those that vary, and yet are seen to move no state once all else is held fixed.

    Either they move none, or they never vary apart from the state, as with an expert without noise.
    """
    demos, plant = loop.demos, loop.plant
    rows, motion = Transitions.of(demos, loop.roles.own)
    values, motion = standardised(loop.logged[0][rows]), standardised(motion)
    blocks = np.arange(0, len(rows), int(np.sqrt(len(rows))))
    unshown = []
    for name in demos.action_names:
        own = np.array([term.column == name for term in plant.inputs])
        others = values[:, ~own]
        if plant.kind == "nonlinear":
            others = standardised(np.c_[others, Curves.drawn(others.shape[1], _CURVES)(others)])
        root = any_whitener(others.T @ others / len(rows))
        causes, effects = (
            each - others @ (root @ (root.T @ (others.T @ each / len(rows))))
            for each in (values[:, own], motion)
        )
        causes = standardised(causes[:, causes.var(0) > _UNMOVED])
        if values[:, own].any() and not any(_moves(cause, effects, blocks) for cause in causes.T):
            unshown.append(name)
    return unshown


def _moves(cause: np.ndarray, effects: np.ndarray, blocks: np.ndarray) -> bool:
    slopes = cause @ effects / len(cause)
    scores = np.add.reduceat(cause[:, None] * (effects - np.outer(cause, slopes)), blocks)
    errors = np.linalg.norm(scores, axis=0) / len(cause)
    return bool((np.abs(slopes) > thresholds.SHOWN_EFFECT_T * errors + _UNMOVED).any())


def seemingly_exogenous(loop: Loop) -> list[str]:
    """States that the plant predicts poorly, and to whose own past the step adds nothing."""
    demos, own = loop.demos, loop.roles.own
    rows, motion = Transitions.of(demos, own)
    if len(rows) < _FEWEST_STEPS:  # too few to tell a small effect from none
        return []
    step, found = standardised(loop.logged[0][rows]), []
    followers = set(position_targets(demos).values())
    for column, moves, missed in zip(
        own, standardised(motion).T, unexplained_motion(loop), strict=True
    ):
        if missed < thresholds.POOR_PLANT or column in followers:
            continue
        name = demos.state_names[column]
        past = logged_inputs(demos, terms([name], range(_OWN_PAST + 1)))[rows]
        past = with_constant(standardised(past))
        alone, helped = (held_out_error(x, moves[:, None])[0] for x in (past, np.c_[past, step]))
        if alone - helped < thresholds.MATERIAL_SHARE:
            found.append(name)
    return found
