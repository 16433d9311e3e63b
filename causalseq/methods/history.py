"""Offline methods for a policy that also reads a window of history."""

from __future__ import annotations

from dataclasses import replace

from causalseq.diagnosis.copycat import copycat_note
from causalseq.errors import InputError
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Method, Problem
from causalseq.policies.window import Window, WindowDraws, WindowPolicy


def with_history(method: Method, problem: Problem) -> Estimate:
    """Fit the class without memory to a log whose state is the window, and put the window back.

    Only rows with a whole window are fitted, so what stands in for the time before an episode
    biases nothing.
    """
    assert problem.policy is not None
    demos, history = problem.demos, problem.traits.history
    window = Window.of(demos, history)
    widened = window.widen(demos)
    if not widened.steps:
        raise InputError(
            f"history={history} needs {history + 1} complete steps in a row, and no episode has "
            "them. Choose a shorter history."
        )
    inner = method._estimate(
        replace(problem, demos=widened, policy=problem.policy._without_history())
    )
    policy = WindowPolicy(demos.state_names, window, inner.policy)
    bc = inner.bc and (policy if inner.bc is inner.policy else replace(policy, inner=inner.bc))
    posterior = inner.posterior and replace(
        inner.posterior,
        experts=WindowDraws(len(demos.state_names), window, inner.posterior.experts),
    )
    return replace(inner, policy=policy, bc=bc, posterior=posterior).adding(copycat_note(demos))
