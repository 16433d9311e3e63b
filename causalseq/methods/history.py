"""Offline methods for a policy that also reads a window of history."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from causalseq.errors import InputError
from causalseq.inference.copycat import copycat_warning
from causalseq.methods.base import Method, Problem
from causalseq.policies.window import Window, WindowDraws, WindowPolicy

if TYPE_CHECKING:
    from causalseq.inference.result import Fit


def with_history(method: Method, problem: Problem) -> Fit:
    """Fit the class without memory to a log whose state is the window, and put the window back.

    Only rows with a whole window are fitted, so what stands in for the time before an episode
    biases nothing.
    """
    demos, history = problem.demos, problem.policy.history
    window = Window.of(demos, history)
    widened = window.widen(demos)
    if not widened.steps:
        raise InputError(
            f"history={history} needs {history + 1} complete steps in a row, and no episode has "
            "them. Choose a shorter history."
        )
    result = method._run(replace(problem, demos=widened, policy=replace(problem.policy, history=0)))

    policy = WindowPolicy(demos.state_names, window, result.policy)
    bc = result.bc and (policy if result.bc is result.policy else replace(policy, inner=result.bc))
    experts = result._experts and WindowDraws(len(demos.state_names), window, result._experts)
    warnings = filter(None, (copycat_warning(demos), *result.diagnosis.warnings))
    diagnosis = replace(result.diagnosis, warnings=tuple(dict.fromkeys(warnings)))
    return replace(result, policy=policy, demos=demos, bc=bc, diagnosis=diagnosis, _experts=experts)
