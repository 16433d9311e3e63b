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
from causalseq.methods.networks.critic import ROWS_PER_FEATURE, Critic, components
from causalseq.policies.policy_class import Trainable
from causalseq.stats.least_squares import residualise
from causalseq.stats.route import Route
from causalseq.training.regression import deviance, on_rows, squared_error
from causalseq.training.sample import Sample
from causalseq.training.trainer import Trained, train


def first_stage_residuals(critic: Critic, route: Route) -> np.ndarray:
    """v: what the instruments do not predict of the state, and of each step on the way to it.

    They are orthogonal to the critic's features, so as controls they leave its moments unchanged.
    """
    sample, demos = critic.sample, critic.sample.demos
    parts = [sample.states[critic.rows]]
    for lag in range(1, min(route.lag, 20) + 1):
        earlier = demos.earlier(lag)[critic.rows]
        parts.append(sample.actions[earlier] * (earlier >= 0)[:, None])
        if lag < route.lag:
            parts.append(sample.states[earlier] * (earlier >= 0)[:, None])
    rest = residualise(np.hstack(parts), np.hstack([critic.given, critic.features]))
    return components(rest, max(len(rest) // ROWS_PER_FEATURE, sample.states.shape[1]), 1e-3)


def with_controls(
    clone: Clone, controls: np.ndarray, rows: np.ndarray, title: str
) -> tuple[Trained, Refit]:
    """The policy fitted beside `controls`, which are orthonormal on `rows`.

    The clone is slow to unlearn its bias, so the start is a new network. But that would never
    learn a curvature that the controls can mimic, and then the start is the clone.
    """
    sample = clone.sample
    curvature = sample.curvature(clone.fit.outputs)[rows]
    afresh = residualise(curvature, controls[rows]).var(0).sum() > curvature.var(0).sum() / 2

    def refit(part: np.ndarray) -> Trainable:
        start = clone.untrained(part) if afresh else clone.trained(part, GAUGING).model
        return _regress(sample, start, controls, part, GAUGING).model[0]

    start = clone.untrained(rows) if afresh else clone.start
    return _regress(sample, start, controls, rows, title), refit


def _regress(
    sample: Sample, network: Trainable, controls: np.ndarray, rows: np.ndarray, title: str
) -> Trained:
    """Fit `action = network(state) + controls @ slopes`. The model is `(network, slopes)`."""
    training, held = sample.split(rows)
    states, actions = sample.states[held], sample.actions[held]

    def score(model: tuple[Trainable, np.ndarray]) -> float:
        return deviance(model[0].on(states) + controls[held] @ model[1] - actions)

    objective = on_rows(_controlled_error, sample, sample.states, controls, sample.actions)
    slopes = np.zeros((controls.shape[1], actions.shape[1]))
    return train(objective, (network, slopes), training, score, title)


def _controlled_error(
    model: tuple[Trainable, Any], states: Any, controls: Any, actions: Any
) -> Any:
    return squared_error(model[0], states, actions - controls @ model[1])
