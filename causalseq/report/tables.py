"""The figures in a report's tables, cut to those that matter most."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.errors import InputError
from causalseq.policies.linear import LinearPolicy
from causalseq.results.audit_table import brief, caveats, notes_of
from causalseq.results.description import briefly
from causalseq.results.evidence import draws_of, error_draws, evidence, has_draws
from causalseq.stats.chains import ADVISED_EFFECTIVE, ADVISED_R_HAT

if TYPE_CHECKING:
    from causalseq.results.result import Fit

_MOST_ACTIONS, _MOST_UNKNOWNS = 8, 8

Ends = tuple[float | None, float | None]


@dataclass(frozen=True)
class GainRow:
    """One term of a linear policy; the intercept if `state` is None."""

    action: str
    state: str | None
    value: float
    interval: tuple[float, float] | None
    robust: Ends | None
    cloned: float | None

    @property
    def cloning_is_off(self) -> bool:
        if self.cloned is None or self.interval is None:
            return False
        return not self.interval[0] <= self.cloned <= self.interval[1]


@dataclass(frozen=True)
class GainTable:
    rows: list[GainRow]
    left_out: int

    def has(self, column: str) -> bool:
        return any(getattr(row, column) is not None for row in self.rows)


def gains(fit: Fit, most: int) -> GainTable | None:
    """A linear policy's terms, by action; or only the `most` that matter most."""
    found = evidence(fit)
    actions = found.demos.action_names
    policy, bc = (getattr(each, "_settled", None) or each for each in (found.policy, found.bc))
    if not isinstance(policy, LinearPolicy):
        return None
    width = len(policy.state_names)
    whole = policy.gain.size <= most or not found.has_curves
    chosen = list(np.ndindex(len(actions), width + 1)) if whole else found.ranked[:most]
    chosen.sort(key=lambda pair: pair[0])
    robust = fit.diagnosis.robust_intervals or {}

    def term(gain: np.ndarray, intercept: np.ndarray, row: int, column: int) -> Any:
        return intercept[..., row] if column == width else gain[..., row, column]

    rows = []
    for at in chosen:
        action, state = actions[at[0]], (*policy.state_names, None)[at[1]]
        interval = cloned = None
        if has_draws(fit, "coefficients"):
            interval = _ends(term(draws_of(fit, "coefficients"), draws_of(fit, "intercepts"), *at))
        if isinstance(bc, LinearPolicy):
            cloned = float(term(bc.gain, bc.intercept, *at))
        value = float(term(policy.gain, policy.intercept, *at))
        safe = None if state is None else robust.get(action, {}).get(state)
        rows.append(GainRow(action, state, value, interval, safe, cloned))
    return GainTable(rows, 0 if whole else policy.gain.size - most)


def audit(fit: Fit) -> dict[str, Any] | None:
    """What leads the page if the posterior cannot."""
    if not fit._doubted:
        return None
    record, (cause, step, cautions) = fit._record, briefly(fit)
    return {
        "lead": notes_of(record, "lead")[0],
        "brief": brief(record),
        "whole": brief(record, every=True),
        "notes": caveats(record),
        "method": notes_of(record, "obstacles")
        or [notes_of(record, "method")[0], *notes_of(record, "doubts")],
        "cause": cause,
        "step": step,
        "cautions": cautions,
    }


def errors(fit: Fit) -> list[dict[str, Any]]:
    """The policy's distance from the expert, and then cloning's, with its share of the spread."""
    if not (samples := error_draws(fit)):
        return []
    demos = evidence(fit).demos
    spread = 0 if demos.discrete else np.linalg.norm(demos.actions[demos.usable].std(0))
    return [
        {
            "name": name,
            "mean": draws.mean(),
            "interval": _ends(draws),
            "share": draws.mean() / spread if spread else None,
        }
        for name, draws in zip(("This fit", "Cloning"), samples, strict=False)
    ]


def errors_by_action(fit: Fit) -> list[dict[str, Any]]:
    """The actions in which the policy is furthest from the expert. Empty if there is just one."""
    if len(fit.demos.action_names) == 1 or not error_draws(fit):
        return []
    own, cloned = (draws_of(fit, f"{name}_error_by_action") for name in ("policy", "bc"))
    return [
        {
            "name": fit.demos.action_names[action],
            "mean": own[..., action].mean(),
            "interval": _ends(own[..., action]),
            "cloned": cloned[..., action].mean(),
        }
        for action in np.argsort(-own.mean((0, 1)), kind="stable")[:_MOST_ACTIONS]
    ]


def independences(fit: Fit) -> list[dict[str, Any]] | None:
    """`graph.test`, failures first. None unless the graph is the user's, and can be tested."""
    if fit.graph is None or fit._columns is None:
        return None
    try:
        table = fit.graph.test(fit.demos, fit._columns)
    except InputError:  # too large a graph, or one that a learner in an environment never bound
        return None
    table = table.sort_values("correlation", key=abs, ascending=False, kind="stable")
    return table.sort_values("outcome", kind="stable").to_dict("records")


def chains(fit: Fit) -> dict[str, Any] | None:
    """The checks of a Markov chain, with the unknowns that mixed worst. None for other draws."""
    if not has_draws(fit, "diverging", "sample_stats"):
        return None
    table = fit.summary().sort_values("r_hat", ascending=False)
    diverging = draws_of(fit, "diverging", "sample_stats")
    r_hat, ess, divergences = table["r_hat"].max(), table["ess"].min(), int(diverging.sum())
    return {
        "shape": diverging.shape,
        "checks": [
            ("Largest R-hat", f"{r_hat:.3f}", f"at most {ADVISED_R_HAT}", r_hat <= ADVISED_R_HAT),
            (
                "Smallest effective sample size",
                f"{ess:,.0f}",
                f"at least {ADVISED_EFFECTIVE}",
                ess >= ADVISED_EFFECTIVE,
            ),
            ("Divergences", f"{divergences:,}", "none", not divergences),
        ],
        "unknowns": list(table[["r_hat", "ess"]].head(_MOST_UNKNOWNS).itertuples()),
    }


def _ends(draws: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.05, 0.95])
    return float(low), float(high)
