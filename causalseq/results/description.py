"""A fit in words, as a table, and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalseq.phrases import bulleted, counted, listed, wrapped
from causalseq.policies.base import Policy
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.linear import LinearPolicy
from causalseq.policies.parametric_policy import ParametricPolicy
from causalseq.policies.window import WindowPolicy
from causalseq.results.audit_table import brief, caveats, notes_of
from causalseq.results.habits import habits, label, remembers, time_unit
from causalseq.results.parameters import group_names, parameters, parameters_as_json
from causalseq.stats.chains import interval

if TYPE_CHECKING:
    from causalseq.results.result import Fit

_MOST_COEFFICIENTS = 24
_PID_FORM = (
    "The gains act on the state in parallel, so Ti = Kp / Ki and Td = Kd / Kp. For an error of set "
    "point less state, change their signs."
)


def summary(fit: Fit) -> pd.DataFrame:
    """See `Fit.summary`."""
    rows = {
        name: {"sd": float(draws.std(ddof=1))} | interval(draws) | _chain_checks(fit, draws)
        for name, draws in _scalars(fit)
    }
    columns = ["mean", "sd", "low", "high", *(["r_hat", "ess"] if _has_chains(fit) else [])]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    if fit.verdict != "identified":
        table.insert(0, "verdict", fit.verdict)
    return table


def as_json(fit: Fit) -> dict[str, Any]:
    """The object that `causalseq fit --json` prints."""
    coefficients, intercepts = {}, {}
    if linear := _linear(fit.policy):
        for row, action in enumerate(fit.demos.action_names):
            intercepts[action] = _estimate(fit, "intercepts", linear.intercept, row)
            coefficients[action] = {
                state: _estimate(fit, "coefficients", linear.gain, row, column)
                for column, state in enumerate(linear.state_names)
            }
    errors = {
        name: None if fit.posterior is None else interval(fit.posterior["posterior"][name])
        for name in ("policy_error", "bc_error")
    }
    return {
        "verdict": fit.verdict,
        "reason": fit.diagnosis.reason,
        "advice": fit.diagnosis.advice,
        "method": fit.method,
        "lag": fit.lag,
        "episodes": fit.demos.episodes,
        "steps": fit.demos.steps,
        "coefficients": coefficients,
        "intercepts": intercepts,
        "parameters": parameters_as_json(fit),
        "habits": [
            {"action": action, "name": name, "state": state, "mean": value}
            | dict(zip(("low", "high"), map(float, ends) if ends else (None, None), strict=True))
            for action, name, state, value, ends in habits(fit)
        ],
        **errors,
        "suggested_state": fit.diagnosis.suggested_state,
        "warnings": list(fit.diagnosis.warnings),
        "audit": {"rows": fit._record["rows"], **fit.audit.attrs} if fit._doubted else None,
    }


def in_words(fit: Fit) -> str:
    """What `print(fit)` shows: the verdict, why, what to do, and then the figures."""
    diagnosis, record = fit.diagnosis, as_json(fit)
    sizes = f"{counted(fit.demos.episodes, 'episode')}, {counted(fit.demos.steps, 'step')}"
    lag = f" at lag {fit.lag}" if fit.lag and fit.method != "NoiseModel" else ""
    fitted = f"Fitted to {sizes}, by {fit.method}{lag}."
    if fit._doubted:
        cause, step, cautions = briefly(fit)
        title, *rows = brief(fit._record)
        paragraphs = [
            f"Verdict: {fit.verdict}\n{wrapped(*notes_of(fit._record, 'lead'))}",
            _aligned([title, *([f"  {name}", *cells] for name, *cells in rows)]),
            wrapped(" ".join(caveats(fit._record))),
            wrapped(cause, "Likeliest cause: "),
            wrapped(step, "Next: "),
            wrapped(_failures(fit)),
            wrapped(f"{fitted} Its intervals may not hold. See fit.audit and fit.diagnosis."),
            _coefficients(fit, record),
            _parameters(fit),
            _habits(fit),
            bulleted("Warnings", cautions),
        ]
    else:
        paragraphs = [
            *diagnosis._conclusion(),
            fitted,
            _errors(fit, record),
            _coefficients(fit, record),
            _parameters(fit),
            _habits(fit),
            *diagnosis._evidence(),
        ]
    return "\n\n".join(filter(None, paragraphs))


def briefly(fit: Fit) -> tuple[str, str, tuple[str, ...]]:
    """The likeliest cause, the next step and the warnings. A run of format 1 has them in full."""
    diagnosis = fit.diagnosis
    cause, step, rivals = diagnosis._brief or (diagnosis.reason, diagnosis.advice, ())
    return cause, step, tuple(warning for warning in diagnosis.warnings if warning not in rivals)


def _failures(fit: Fit) -> str:
    """The likeliest cause is one of them, and the others may be easier to mend."""
    names = [check.code for check in fit.diagnosis.checks if check.failed and not check.advisory]
    return f"Failed checks: {listed(names)}." if len(names) > 1 else ""


def _errors(fit: Fit, record: dict[str, Any]) -> str:
    if fit.posterior is None:
        return "This fit has no posterior over its error."
    rows = [["Distance from the expert", "mean", "90% interval"]]
    shown = {"this policy": "policy_error", "behavioural cloning": "bc_error"}
    if fit.method == "BC":
        shown = {"cloning, if nothing confounds it": "bc_error"}
    for title, name in shown.items():
        mean, low, high = record[name].values()
        rows.append([f"  {title}", f"{mean:.3g}", _range(low, high, 3)])
    return _aligned(rows)


def _coefficients(fit: Fit, record: dict[str, Any]) -> str:
    count = sum(map(len, record["coefficients"].values()))
    if count > _MOST_COEFFICIENTS:
        return f"The policy has {count:,} coefficients: see fit.summary() or --json."
    cloned = None if fit.method == "BC" else _linear(fit.bc)
    rows, settled = [], ", settled (Kp)" if remembers(fit.policy) else ""
    for row, (action, slopes) in enumerate(record["coefficients"].items()):
        estimates = [*slopes.values(), record["intercepts"][action]]
        columns = {
            f"Action {action}{settled}": [f"  {name}" for name in (*slopes, "intercept")],
            "estimate": [f"{estimate['mean']:.4g}" for estimate in estimates],
        }
        if estimates[0]["low"] is not None:
            columns["90% interval"] = [_range(e["low"], e["high"]) for e in estimates]
        if cloned:
            columns["cloned"] = [f"{x:.4g}" for x in (*cloned.gain[row], cloned.intercept[row])]
        if robust := fit.diagnosis.robust_intervals:
            ends = [robust.get(action, {}).get(name) for name in slopes]
            columns["valid if weak"] = [_range(*pair) if pair else "" for pair in (*ends, None)]
        rows += [list(columns), *map(list, zip(*columns.values(), strict=True))]
    return _aligned(rows)


def _parameters(fit: Fit) -> str:
    """A law's, and then the spreads of those that vary."""
    found = parameters(fit)
    if len(found) > _MOST_COEFFICIENTS:
        return f"There are {len(found):,} parameters: see fit.summary() or --json."
    rows = []
    if found and not _linear(fit.policy):
        rows = [["Parameter", "estimate", "90% interval", "cloned" * (found[0].cloned is not None)]]
        for each in found:
            cloned = "" if each.cloned is None else f"{each.cloned:.4g}"
            rows.append([f"  {each.title}", *_figures(each.estimate), cloned])
    if spreads := [[f"  {x.name}", *_figures(x.spread), ""] for x in found if x.spread]:
        among = counted(len(group_names(fit)), "group" if fit.demos.group_labels else "episode")
        rows += [[f"Spread among {among}", "estimate", "90% interval", ""], *spreads]
    return _aligned(rows) + "\nEach one's own values are in fit.summary() and --json." * bool(
        spreads
    )


def _figures(estimate: dict[str, float]) -> list[str]:
    return [f"{estimate['mean']:.4g}", _range(estimate["low"], estimate["high"])]


def _habits(fit: Fit) -> str:
    found = habits(fit)
    if len(found) > _MOST_COEFFICIENTS:
        return f"The habits have {len(found):,} figures: see fit.summary() or --json."
    rows = []
    for action, own in groupby(found, key=lambda habit: habit.action):
        rows.append([f"Habits of {action}, in {time_unit(fit)}", "estimate", "90% interval"])
        for each in own:
            ends = _range(*each.interval) if each.interval else ""
            rows.append([f"  {label(each)}", f"{each.value:.4g}", ends])
    pid = any(each.name in ("ki", "kd") for each in found)
    return _aligned(rows) + f"\n{wrapped(_PID_FORM)}" * pid


def _linear(policy: Policy | None) -> LinearPolicy | None:
    """The policy if it is linear: in the state, in a window of history, or once settled."""
    if isinstance(policy, DynamicPolicy | ParametricPolicy):
        return policy._settled
    inner = policy.inner if isinstance(policy, WindowPolicy) else policy
    return inner if isinstance(inner, LinearPolicy) else None


def _estimate(fit: Fit, name: str, point: np.ndarray, *index: int) -> dict[str, float | None]:
    """The policy's own value, which the draws are centred on, and its interval."""
    ends: dict[str, Any] = {"low": None, "high": None}
    if fit.posterior is not None and name in fit.posterior["posterior"]:
        draws = np.asarray(fit.posterior["posterior"][name])
        ends = interval(np.moveaxis(draws, (0, 1), (-2, -1))[index])
    return {"mean": float(point[index]), "low": ends["low"], "high": ends["high"]}


def _scalars(fit: Fit) -> Iterator[tuple[str, np.ndarray]]:
    if fit.posterior is None:
        return
    for name, variable in fit.posterior["posterior"].data_vars.items():
        if str(name).endswith("_error_by_action") and variable.sizes.get("action") == 1:
            continue
        labels = [variable[dimension].values for dimension in variable.dims[2:]]
        for index in np.ndindex(variable.shape[2:]):
            where = ", ".join(str(names[i]) for names, i in zip(labels, index, strict=True))
            yield f"{name}[{where}]" if index else str(name), variable.values[(..., *index)]


def _has_chains(fit: Fit) -> bool:
    return fit.posterior is not None and "sample_stats" in fit.posterior.children


def _chain_checks(fit: Fit, draws: np.ndarray) -> dict[str, float]:
    if not _has_chains(fit):
        return {}
    if not np.ptp(draws):  # such as the delay, which the chains hold fixed
        return {"r_hat": 1.0, "ess": float(draws.size)}
    from arviz_stats.base import array_stats

    return {"r_hat": float(array_stats.rhat(draws)), "ess": float(array_stats.ess(draws))}


def _range(low: float | None, high: float | None, digits: int = 4) -> str:
    ends = -np.inf if low is None else low, np.inf if high is None else high
    return " to ".join(f"{end:.{digits}g}" for end in ends)


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "   ".join(
            cell.rjust(width) if column else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
            if width
        ).rstrip()
        for row in rows
    )
