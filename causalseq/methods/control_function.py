"""The control function: fit the policy beside whatever carries the confounding.

Write the state as its prediction from the instruments plus a first-stage residual,

    s = E[s | z] + v.

If the noise u is tied to s through v alone, so that E[u | z, v] = g(v), then

    E[a | s, v] = π(s) + g(v),

and regression on s and v together recovers π (Newey, Powell and Vella, 1999). Here g is linear,
which holds for Gaussian noise that moves the state additively, and v also has the residuals of the
states and actions between z and s.

For a linear policy this is two-stage least squares again. For a network it is where DoubIL and
ResiduIL start. With features of what is conditioned on in the place of v, it is adjustment.
"""

from typing import Any

import numpy as np

from causalseq.methods.networks.clone import GAUGING, Clone, Refit
from causalseq.methods.networks.critic import ROWS_PER_FEATURE, components, curves, leading
from causalseq.methods.networks.first_stage import FirstStage
from causalseq.policies.policy_class import Trainable
from causalseq.stats.least_squares import least_squares, residualise, with_constant
from causalseq.training.regression import deviance, on_rows, squared_error
from causalseq.training.sample import Sample
from causalseq.training.splits import Split
from causalseq.training.trainer import Trained, train

_ROWS_PER_CURVE = 200


def first_stage_residuals(stage: FirstStage, pilot: np.ndarray | None = None) -> np.ndarray:
    """The controls on the stage's rows: what is conditioned on, and then v.

    v is what the instruments do not predict of the state, and of each step on the way to it. The
    policy would inherit the first stage's errors from it, so curves in the instruments are taken
    out too.
    """
    firsts = stage.foreseen(pilot)
    features = leading(firsts, stage.given, curves(stage.named))
    known = np.hstack(
        [stage.given, features[:, : firsts.shape[1] + len(firsts) // _ROWS_PER_CURVE]]
    )
    rest = residualise(stage.path[stage.rows], known)
    most = max(len(rest) // ROWS_PER_FEATURE, stage.states.shape[1])
    return np.hstack([stage.given[:, 1:], components(rest, most, 1e-3)])


def cross_fitted(clone: Clone, stage: FirstStage) -> np.ndarray:
    """Each row's output under a control function that was fitted to the other folds."""
    sample, outputs = clone.sample, np.zeros_like(clone.sample.actions)
    controls = sample.spread_out(first_stage_residuals(stage), stage.rows)
    for fold in stage.folds:
        split = fold.split(stage.rows)
        trained = _regress(sample, clone.untrained(split[0]), controls, split, "Fitting a pilot")
        outputs[fold.held] = trained.model[0].on(sample.states[fold.held])
    return outputs


def with_controls(
    clone: Clone, controls: np.ndarray, rows: np.ndarray, title: str
) -> tuple[Trained, Refit]:
    """The policy fitted beside `controls`, which are orthonormal columns on `rows`.

    The clone is slow to unlearn its bias, so the start is a new network. But that would never
    learn a curvature that the controls can mimic, and then the start is the clone.
    """
    sample = clone.sample
    curvature = sample.curvature(clone.fit.outputs)[rows]
    afresh = residualise(curvature, controls).var(0).sum() > curvature.var(0).sum() / 2
    controls = sample.spread_out(controls, rows)

    def refit(part: np.ndarray) -> Trainable:
        start = (
            clone.untrained(sample.split(part)[0]) if afresh else clone.trained(part, GAUGING).model
        )
        return _regress(sample, start, controls, sample.split(part), GAUGING).model[0]

    start = clone.untrained(sample.split(rows)[0]) if afresh else clone.start
    return _regress(sample, start, controls, sample.split(rows), title), refit


def _regress(
    sample: Sample, network: Trainable, controls: np.ndarray, split: Split, title: str
) -> Trained:
    """Fit `action = network(state) + controls @ slopes`. The model is `(network, slopes)`."""
    training, held = split
    states, actions = sample.states[held], sample.actions[held]

    def score(model: tuple[Trainable, np.ndarray]) -> float:
        return deviance(model[0].on(states) + controls[held] @ model[1] - actions)

    objective = on_rows(_controlled_error, sample, sample.states, controls, sample.actions)
    slopes = np.zeros((controls.shape[1], actions.shape[1]))
    if network.exposed:  # descending to the linear part would bend the network for nothing
        design = with_constant(np.hstack([controls, sample.states]))[training]
        left = sample.actions[training] - network.on(sample.states[training])
        slopes, line = np.split(least_squares(design, left, ridge=1.0), [controls.shape[1]])
        network = network.exposed.tilted(line)
    return train(objective, (network, slopes), training, score, title)


def _controlled_error(
    model: tuple[Trainable, Any], states: Any, controls: Any, actions: Any
) -> Any:
    return squared_error(model[0], states, actions - controls @ model[1])
