"""Curved dynamics with no noise of their own, which a linear diagnosis takes for noisy ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from causalseq.inference import findings
from causalseq.inference.arma import Noise
from causalseq.inference.diagnosis import Diagnosis
from causalseq.inference.explanation import Explanation
from causalseq.inference.moments import unexplained
from causalseq.inference.routes import Route, Term, terms
from causalseq.methods.linear import Solution as LinearSolution
from causalseq.methods.neural.critic import given_features
from causalseq.methods.neural.learner import Learner

# The share of the state's motion that a network leaves unexplained even under exact dynamics.
_FRESH = 0.005
_NOTHING_LEFT = (
    "The last state and action fix the state, so holding them fixed leaves nothing to learn from."
)


def under_exact_dynamics(straightened: LinearSolution, learner: Learner) -> Diagnosis | None:
    """The linear diagnosis mended, if it rests on disturbances that a network finds absent."""
    linear, demos = straightened.diagnosis, learner.sample.demos
    inertia = Explanation(inertia=True)
    if linear.verdict == "contradicted" and linear.suggested_state == inertia.state(demos):
        found = findings.tie(inertia, Explanation(Noise(autoregressive=1)), demos)
    elif linear.verdict in ("identified", "weak") and _needs_jolts(straightened.basis, learner):
        found = findings.fading_with_exact_dynamics()
        if isinstance(straightened.basis, Route):
            found = replace(found, reason=_NOTHING_LEFT)
    else:
        return None
    mended = replace(
        linear,
        verdict=found.verdict,
        reason=found.reason,
        advice=found.advice,
        suggested_state=found.suggested_state,
    )
    return mended if _exact_dynamics(learner) else None


def _needs_jolts(basis: Route | tuple[Noise, ...], learner: Learner) -> bool:
    """Whether the route learns only from what moves the state besides the last step."""
    if isinstance(basis, Route):
        return set(_last_step(learner)) <= set(basis.given)
    return any(noise.autoregressive for noise in basis)


def _exact_dynamics(learner: Learner) -> bool:
    """Whether the last step fixes the state."""
    sample, last_step = learner.sample, _last_step(learner)
    _, rows = sample.lagged(last_step)
    states = sample.states[rows]
    fresh = unexplained(states, given_features(sample, last_step, learner.basis, rows))
    motion = states - sample.states[sample.demos.earlier(1)[rows]]
    return bool(np.all(fresh.var(0) <= _FRESH * motion.var(0)))


def _last_step(learner: Learner) -> tuple[Term, ...]:
    return terms(learner.sample.demos.state_names + learner.sample.demos.action_names, [1])
