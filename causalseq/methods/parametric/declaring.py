"""Lay a law over a log, and refuse what its posterior could not hold."""

from causalseq.diagnosis.tangent import groups_of
from causalseq.errors import InputError
from causalseq.methods.method import Problem
from causalseq.policies.parametric import Declared

_MOST_PARAMETERS, _MOST_VARYING = 100, 30
_RESERVED = {
    *("chain", "draw", "action", "state", "group", "misfit"),
    *("policy_error", "policy_error_by_action", "bc_error", "bc_error_by_action"),
    *("noise_scale", "offset_scale", "autoregression", "moving_average"),
    *("autoregression_lag", "moving_average_lag"),
}
_OF_HABITS = {
    "delay": ("delay", "delays", "dead_time"),
    "inertia": ("inertia", "time_constant"),
    "integral": ("integral", "integral_drift", "integral_gain"),
    "derivative": ("derivative", "derivative_gain"),
}


def declared(problem: Problem, sampler: str | None = None) -> Declared:
    assert problem.policy is not None
    law: Declared = problem.policy._declared(problem.demos)
    taken = _RESERVED | {f"{name}_{end}" for name in law.varying for end in ("spread", "by_group")}
    for habit, names in _OF_HABITS.items():
        if problem.traits.habits and getattr(problem.traits.habits, habit) is not False:
            taken.update(names)
    for name in sorted(taken & set(law.priors.shapes))[:1]:
        raise InputError(f"The posterior uses the name {name!r} itself. Rename that parameter.")
    counts = len(law.priors), len(law.priors.places(law.varying))
    if counts[0] > _MOST_PARAMETERS or counts[1] > _MOST_VARYING:
        raise InputError(
            f"A law may have {_MOST_PARAMETERS} parameters, of which {_MOST_VARYING} may vary. "
            f"This one has {counts[0]:,} and {counts[1]:,}. Use fewer, or fit each group alone."
        )
    if law.varying and len(groups_of(problem.demos)[0]) < 2:
        raise InputError(
            "varying= needs at least two groups or episodes, and the log has one. Say who "
            "demonstrated each episode with group= (--group), or leave varying= out."
        )
    return law._replace(sampler=sampler or law.sampler)
