"""The verdict on a network: that of the linear diagnosis, and what only the network can show."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from causalseq.inference.diagnosis import Check, Diagnosis
from causalseq.methods.linear import Solution as LinearSolution
from causalseq.methods.neural.exact_dynamics import under_exact_dynamics
from causalseq.methods.neural.learner import Learner, Solution
from causalseq.methods.neural.moment_checks import with_moment_checks
from causalseq.methods.neural.network import Network

# The error, over the actions' standard deviation, beyond which a policy is not pinned down.
_VAGUE = 0.25
_FEWEST_STEPS = 2000
# A module may fall short by this many times the last layer's error, or this share of its variance.
_SHORTFALL, _IMMATERIAL = 2, 1e-3
_REPRESENTS = (
    "The network can represent the expert, who has no detail too fine for this log to show. The "
    "interval of a network's error is a rule of thumb."
)


def judged(
    straightened: LinearSolution, learner: Learner, solution: Solution, error: float
) -> Diagnosis:
    """Amend the diagnosis of the straightened log. `error` is the posterior mean policy error."""
    linear = under_exact_dynamics(straightened, learner) or straightened.diagnosis
    spread = learner.sample.action_units.spread
    measures = {
        name: max(float(squares @ spread**2), 0.0) for name, squares in solution.measures.items()
    }
    diagnosis = replace(
        linear,
        measures=linear.measures | measures,
        assumptions=(*linear.assumptions, _REPRESENTS),
        robust_intervals=None,
    )
    if solution.critic is not None:
        diagnosis = with_moment_checks(diagnosis, solution.critic, solution.outputs)
    if diagnosis.verdict == "identified" and _falls_short(solution):
        return replace(
            diagnosis,
            verdict="contradicted",
            reason="The log shows a shape that a standard network finds and your module did not "
            "take. What it misses can also pass for confounding.",
            advice="Use a larger module, or compare with policy=MLP().",
            checks=(*diagnosis.checks, Check("Capacity", "failed", "the module is too simple")),
        )
    share, steps = error / max(float(np.linalg.norm(spread)), 1e-300), len(solution.rows)
    if diagnosis.verdict != "identified" or (share <= _VAGUE and steps >= _FEWEST_STEPS):
        return diagnosis
    detail = (
        f"its likely error is {share:.0%} of the actions' standard deviation"
        if share > _VAGUE
        else f"there are {steps:,} steps, and its tests and intervals need {_FEWEST_STEPS:,}"
    )
    return replace(
        diagnosis,
        verdict="weak",
        reason=f"The log does not pin the network down: {detail}.",
        advice="Give more demonstrations, or fewer state columns, or try policy=Linear().",
        checks=(*diagnosis.checks, Check("Precision", "failed", detail)),
    )


def _falls_short(solution: Solution) -> bool:
    """Whether the draws agree, beyond their own spread, on a move that the network did not make."""
    if isinstance(solution.network, Network):  # it makes every move exactly
        return False
    layer, missed = solution.layer, solution.moves.mean(0)
    spread = layer.mean_square(solution.moves - missed).mean(0)
    allowed = np.maximum(_SHORTFALL * spread, _IMMATERIAL * solution.outputs[solution.rows].var(0))
    return bool(np.any(layer.mean_square(missed) > allowed))
