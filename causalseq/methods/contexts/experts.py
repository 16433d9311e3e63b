"""Each context's expert, for continuous actions.

Once every episode has its context, the log is an ordinary one. So it goes to the offline routes,
and noise that lasts is dealt with as it is anywhere else.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from causalseq.data.selection import select_rows
from causalseq.inference.result import Fit
from causalseq.methods.auto import offline
from causalseq.methods.base import Problem
from causalseq.methods.contexts.graphs import given_context
from causalseq.methods.contexts.mixture import Mixture
from causalseq.policies.factors import Gains
from causalseq.policies.linear import LinearPolicy

_FEWEST_STEPS = 30  # for each coefficient of a context's own gain
_DOUBT = ["identified", "weak", "contradicted", "unidentified"]


def linear_experts(problem: Problem, mixture: Mixture) -> tuple[Gains, Fit]:
    """The experts, and the most doubtful of the fits that they come from."""
    demos, count = problem.demos, mixture.contexts
    problem = replace(problem, policy=None, env=None, expert=None)
    varying = max((part.varying for part in mixture.varying("expert")), default=0)
    context = mixture.membership.argmax(1)[demos.episode]
    gains, fits = np.zeros((count, len(demos.action_names), len(demos.state_names) + 1)), []
    steps = np.bincount(context[demos.usable], minlength=count)
    own = (steps >= _FEWEST_STEPS * gains.shape[2]) & (varying > 1)
    if not own[steps > 0].all():
        marked = np.flatnonzero(steps)[1:] if varying else np.zeros(0, dtype=int)
        fits.append(offline(_with_indicators(problem, context[:, None] == marked)))
        weights, width = _weights(fits[0]), len(demos.state_names)
        gains[:] = np.delete(weights, np.s_[width:-1], axis=1)
        gains[marked, :, -1] += weights[:, width:-1].T
    for index in np.flatnonzero(own):
        its_rows = select_rows(demos, np.flatnonzero(context == index))
        fits.append(offline(replace(given_context(problem), demos=its_rows)))
        gains[index] = _weights(fits[-1])
    worst = max(fits, key=lambda fit: _DOUBT.index(str(fit.verdict)))
    return Gains(gains[..., :-1], gains[..., -1]), worst


def _with_indicators(problem: Problem, indicators: np.ndarray) -> Problem:
    """The context as further state columns, which gives one gain and an intercept for each."""
    demos = problem.demos
    names = tuple(f"(context {index + 1})" for index in range(indicators.shape[1]))
    states, state_names = np.hstack([demos.states, indicators]), demos.state_names + names
    widened = replace(demos, states=states, state_names=state_names, recipe=None)
    return replace(given_context(problem, names), demos=widened)


def _weights(fit: Fit) -> np.ndarray:
    assert isinstance(fit.policy, LinearPolicy)
    return np.column_stack([fit.policy.gain, fit.policy.intercept])
