"""A fit's habits in a controls engineer's terms."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from causalseq.policies.dynamic import DynamicPolicy
from causalseq.stats.habits import Law, time_constant

if TYPE_CHECKING:
    from causalseq.results.result import Fit

_SETTLING, _FEWEST_STEPS, _MOST_STEPS = 4, 12, 400


class Habit(NamedTuple):
    """One figure of one action. `state` is None if it holds for all; `interval` is the 90%."""

    action: str
    name: str
    state: str | None
    value: float
    interval: tuple[float, float] | None = None


@np.errstate(invalid="ignore", divide="ignore")  # a draw without an integral has no set point
def habits(fit: Fit) -> list[Habit]:
    """In the unit of the log's time, or in steps if it has none. Empty without habits."""
    policy, experts, step = fit.policy, fit._experts, fit.demos.step_duration or 1
    laws = getattr(experts, "law", None)
    if not isinstance(policy, DynamicPolicy) or laws is None:
        return []
    rows = []
    for action, name in enumerate(fit.demos.action_names):
        own, drawn = (_figures(law, step) for law in (policy.law[action], laws[:, :, action]))
        for figure, value in own.items():
            alike = not value.ndim or (figure == "dead_time" and not np.ptp(value))
            for at in [(0,) * value.ndim] if alike else np.ndindex(value.shape):
                if value.any():
                    low, high = np.quantile(drawn[figure][(..., *at)], [0.05, 0.95])
                    state = None if alike else policy.state_names[at[0]]
                    rows.append(Habit(name, figure, state, float(value[at]), (low, high)))
        if (
            len(summed := np.flatnonzero(policy.law.integral[action])) == 1
            and policy.law.drift[action]
        ):
            point, draws = (
                -law.drift / law.integral[..., summed[0]]
                for law in (policy.law[action], laws[:, :, action])
            )
            low, high = np.nanquantile(draws, [0.05, 0.95])
            rows.append(
                Habit(name, "set_point", policy.state_names[summed[0]], float(point), (low, high))
            )
        ends = zip(("lower_limit", "upper_limit"), policy.limits[:, action], strict=True)
        rows += [Habit(name, end, None, float(value)) for end, value in ends if np.isfinite(value)]
    return rows


def label(habit: Habit) -> str:
    name = {"ki": "Ki", "kd": "Kd"}.get(habit.name, habit.name.replace("_", " "))
    return name if habit.state is None else f"{name}, {habit.state}"


def time_unit(fit: Fit) -> str:
    step = fit.demos.step_duration
    return "steps" if step is None else f"the log's time ({step:.4g} a step)"


def _figures(law: Law, step: float) -> dict[str, np.ndarray]:
    return {
        "dead_time": law.delays * float(step),
        "time_constant": np.asarray(time_constant(law.inertia) * step),
        "ki": law.integral / step,
        "kd": law.derivative * step,
    }


def settling_steps(law: Law) -> int:
    """How many steps of a step response show all that one action's law does."""
    steps = law.delays.max(initial=0) + _SETTLING * time_constant(law.inertia) + _FEWEST_STEPS
    return int(min(steps, _MOST_STEPS))


def remembers(policy: object) -> bool:
    """Whether it has habits beyond limits, so that its gain is only its settled response."""
    if not isinstance(policy, DynamicPolicy):
        return False
    return any(policy.law[action].habits for action in range(len(policy.law.gain)))
