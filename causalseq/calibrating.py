"""The verb `calibrate`: do a method's posteriors hold the truth as often as they claim?"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalseq.comparing import Run, Study, linear_gains, measure_runs, run_study, true_error
from causalseq.data import Demonstrations
from causalseq.errors import InputError, whole_number
from causalseq.policies.shapes import elements
from causalseq.results.result import Fit
from causalseq.scm.model import Model, as_model
from causalseq.scm.system import Values

LEVELS = (0.5, 0.8, 0.9, 0.95)
_RANK = "rank of "


def calibrate(
    model: Model,
    method: Any = None,
    runs: int = 200,
    executor: Any = None,
    *,
    episodes: int = 20,
    steps: int = 200,
    seed: int = 0,
    **keywords: Any,
) -> xr.DataTree:
    """Simulation-based calibration: fit many simulated logs, and rank the truth in each posterior.

    A model with unknown parameters draws them anew for each run. The quantities are those of them
    that the posterior names, `policy_error`, `bc_error` and, where the expert is linear in the
    state, each coefficient.

    Args:
        model: It gives the demonstrations and the truth.
        method: The method to check; `Auto()` if left out. A `Model`, such as the same one, stands
            for `fit(demos, model=...)`. Its `infer` is checked by passing `model.infer`.
        runs: How many logs to fit. Their seeds count up from `seed`.
        executor: As for `compare`.
        **keywords: Further keywords of `fit`, such as `policy` or `graph`; or of `infer`.

    Returns:
        The groups `prior_sbc` (for each run, the share of draws below the truth, which is uniform
        if the method is calibrated), `coverage` (of central intervals, by `quantity` and `level`,
        over `all` runs and over the `identified` ones) and `runs` (verdicts and failures).
    """
    seed = whole_number("seed", seed, least=0)
    seeds = range(seed, seed + whole_number("runs", runs, least=2))
    if isinstance(getattr(method, "__self__", None), Model) and method.__name__ == "infer":
        study = _Inferences(as_model(model), {"": keywords}, steps, method)
        table = run_study(study, episodes, seeds, executor)
    else:
        keywords["method"] = method
        table = measure_runs(
            model, keywords, steps, _ranks, episodes=episodes, seeds=seeds, executor=executor
        )
    done = table[table["failure"].isna()]
    if done.empty:
        raise InputError(f"Every run failed. The first said: {table['failure'].iloc[0]}")
    ranks = done.filter(like=_RANK).dropna(axis=1).rename(columns=lambda c: c.removeprefix(_RANK))
    draws = {name: (("chain", "draw"), column.to_numpy()[None]) for name, column in ranks.items()}
    outcomes = table.set_index("seed")[["verdict", "policy_error", "failure"]]
    return xr.DataTree.from_dict(
        {
            "prior_sbc": xr.Dataset(draws, {"chain": [0], "draw": done["seed"].to_numpy()}),
            "coverage": _coverage(ranks, done["verdict"] == "identified"),
            "runs": xr.Dataset(
                {name: ("seed", _plain(column)) for name, column in outcomes.items()},
                {"seed": outcomes.index.to_numpy()},
            ),
        }
    )


@dataclass(frozen=True)
class _Inferences(Study):
    """It has no verdict and no policy."""

    infer: Any

    def row(
        self, run: Run, drawn: Values, demos: Demonstrations, truth: np.ndarray
    ) -> dict[str, Any]:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the ranks will tell
            tree = self.infer(demos, run.seed, **self.entries[run.method])
        return _ranked(_named(tree["posterior"], drawn))


def _named(posterior: Any, drawn: Values) -> dict[str, Any]:
    """The draws and the truth of each number that both the posterior and the model name."""
    pairs = {}
    for name, truth in drawn.items():
        if name in posterior and posterior[name].shape[2:] == truth.shape:
            for label, at in elements(name, truth.shape).items():
                pairs[label] = posterior[name][(..., *at)], truth[at]
    return pairs


def _ranks(fit: Fit, truth: np.ndarray, drawn: Values) -> dict[str, float]:
    if fit.posterior is None:
        raise InputError(f"This {fit.method} fit has no posterior to calibrate.")
    demos, posterior = fit.demos, fit.posterior["posterior"]
    pairs = _named(posterior, drawn)
    pairs["policy_error"] = posterior["policy_error"], true_error(fit.policy, demos, truth)
    if fit.bc is not None:
        pairs["bc_error"] = posterior["bc_error"], true_error(fit.bc, demos, truth)
    gains = linear_gains(demos.states, truth) if "coefficients" in posterior else None
    if gains is not None:
        for (i, j), gain in np.ndenumerate(gains):
            name = f"{demos.action_names[i]} on {demos.state_names[j]}"
            pairs[name] = posterior["coefficients"].isel(action=i, state=j), gain
    return _ranked(pairs)


def _ranked(pairs: dict[str, Any]) -> dict[str, float]:
    """A tie counts half, so that a posterior that sits on the truth is not called wrong."""
    return {
        _RANK + name: float(np.mean(np.sign(value - draws.to_numpy()) + 1) / 2)
        for name, (draws, value) in pairs.items()
    }


def _coverage(ranks: pd.DataFrame, identified: pd.Series) -> xr.Dataset:
    inside = [(ranks - 0.5).abs() <= level / 2 for level in LEVELS]
    shares = {
        "all": [within.mean() for within in inside],
        "identified": [within[identified].mean() for within in inside],
    }
    return xr.Dataset(
        {name: (("quantity", "level"), np.array(rows, float).T) for name, rows in shares.items()},
        {"quantity": list(ranks.columns), "level": list(LEVELS)},
        {"runs": len(ranks), "identified_runs": int(identified.sum())},
    )


def _plain(column: pd.Series) -> np.ndarray:
    """Numbers or text, which netCDF can store."""
    numeric = column.name == "policy_error"
    return column.to_numpy(float) if numeric else np.array(column.fillna("").tolist(), str)
