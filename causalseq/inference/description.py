"""A fit in words, as a table, and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalseq.data.demonstrations import counted
from causalseq.inference.posterior import interval
from causalseq.policies.linear import LinearPolicy

if TYPE_CHECKING:
    from causalseq.inference.result import Fit

_WIDTH = 88
_MOST_COEFFICIENTS = 24


def summary(fit: Fit) -> pd.DataFrame:
    """See `Fit.summary`."""
    rows = {
        label: {"sd": float(draws.std(ddof=1))} | interval(draws) | _chain_checks(fit, draws)
        for label, draws in _scalars(fit)
    }
    columns = ["mean", "sd", "low", "high", *(["r_hat", "ess"] if _has_chains(fit) else [])]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    if fit.verdict != "identified":
        table.insert(0, "verdict", fit.verdict)
    return table


def as_json(fit: Fit) -> dict[str, Any]:
    """The object that `causalseq fit --json` prints."""
    coefficients, intercepts = {}, {}
    if isinstance(fit.policy, LinearPolicy):
        for row, action in enumerate(fit.demos.action_names):
            intercepts[action] = _estimate(fit, "intercepts", fit.policy.intercept, row)
            coefficients[action] = {
                state: _estimate(fit, "coefficients", fit.policy.gain, row, column)
                for column, state in enumerate(fit.policy.state_names)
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
        **errors,
        "warnings": list(fit.diagnosis.warnings),
    }


def in_words(fit: Fit) -> str:
    """What `print(fit)` shows: the verdict, why, what to do, and then the figures."""
    diagnosis, record = fit.diagnosis, as_json(fit)
    sizes = f"{counted(fit.demos.episodes, 'episode')}, {counted(fit.demos.steps, 'step')}"
    lag = f" at lag {fit.lag}" if fit.lag else ""
    paragraphs = [
        f"Verdict: {fit.verdict or 'none to give'}\n{_wrapped(diagnosis.reason)}",
        _wrapped(diagnosis.advice, "Next: "),
        f"Fitted by {fit.method}{lag} to {sizes}.",
        _errors(fit, record),
        _coefficients(fit, record),
        _listed("Assumed", diagnosis.assumptions),
        _listed("Checks", [f"{c.name}, {c.outcome}: {c.detail}" for c in diagnosis.checks]),
        _listed("Warnings", diagnosis.warnings),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _errors(fit: Fit, record: dict[str, Any]) -> str:
    if fit.posterior is None:
        return "This fit has no posterior over its error."
    rows = [["Distance from the expert", "mean", "90% interval"]]
    for label, name in (("this policy", "policy_error"), ("behavioural cloning", "bc_error")):
        rows.append([f"  {label}", f"{record[name]['mean']:.3g}", _range(record[name], 3)])
    caveat = "" if fit.verdict == "identified" else "The intervals below may not hold.\n"
    return caveat + _aligned(rows)


def _coefficients(fit: Fit, record: dict[str, Any]) -> str:
    if not isinstance(fit.policy, LinearPolicy):
        return ""
    if fit.policy.gain.size > _MOST_COEFFICIENTS:
        return f"The policy has {fit.policy.gain.size:,} coefficients: see fit.summary() or --json."
    robust = fit.diagnosis.robust_intervals or {}
    cloned = fit.bc if isinstance(fit.bc, LinearPolicy) and fit.bc is not fit.policy else None
    rows = []
    for row, action in enumerate(fit.demos.action_names):
        bounds = robust.get(action, {})
        headings = ["estimate", "90% interval" if fit.posterior else "", "cloned" if cloned else ""]
        rows.append([f"Action {action}", *headings, "valid if weak" if bounds else ""])
        terms = [
            *record["coefficients"][action].items(),
            ("intercept", record["intercepts"][action]),
        ]
        for column, (name, estimate) in enumerate(terms):
            other = (
                f"{np.append(cloned.gain[row], cloned.intercept[row])[column]:.4g}"
                if cloned
                else ""
            )
            safe = (
                _range(dict(zip(("low", "high"), bounds[name], strict=True)))
                if name in bounds
                else ""
            )
            shown = _range(estimate) if fit.posterior else ""
            rows.append([f"  {name}", f"{estimate['mean']:.4g}", shown, other, safe])
    return _aligned(rows)


def _estimate(fit: Fit, name: str, point: np.ndarray, *index: int) -> dict[str, float | None]:
    """The policy's own value, which the draws are centred on, and its interval."""
    ends: dict[str, Any] = {"low": None, "high": None}
    if fit.posterior is not None and name in fit.posterior["posterior"]:
        ends = interval(fit.posterior["posterior"][name].values[(..., *index)])
    return {"mean": float(point[index]), "low": ends["low"], "high": ends["high"]}


def _scalars(fit: Fit) -> Iterator[tuple[str, np.ndarray]]:
    if fit.posterior is None:
        return
    for name, variable in fit.posterior["posterior"].data_vars.items():
        if str(name).endswith("_by_action") and variable.sizes["action"] == 1:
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
    from arviz_stats.base import array_stats

    return {"r_hat": float(array_stats.rhat(draws)), "ess": float(array_stats.ess(draws))}


def _range(ends: dict[str, Any], digits: int = 4) -> str:
    low = -np.inf if ends["low"] is None else ends["low"]
    high = np.inf if ends["high"] is None else ends["high"]
    return f"{low:.{digits}g} to {high:.{digits}g}"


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


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    # Names and options must stay whole, to be copied.
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _listed(title: str, items: Any) -> str:
    return "\n".join([title, *(_wrapped(item, "  - ", "    ") for item in items)]) if items else ""
