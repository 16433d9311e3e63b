"""What `fit` returns."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.data import select_rows
from causalseq.diagnosis.check import Verdict
from causalseq.diagnosis.wording import Diagnosis
from causalseq.errors import InputError
from causalseq.methods.candidates import name_of
from causalseq.methods.trial import Pending
from causalseq.policies.base import ExpertDraws, Policy
from causalseq.policies.legend import attach_legend
from causalseq.replay.roles import with_exogenous
from causalseq.results import description
from causalseq.results.audit_table import Record, record_of, table_of
from causalseq.stats.chains import chain_dataset
from causalseq.threads import one_blas_thread

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from causalseq.data import Demonstrations
    from causalseq.graph import Graph

_VALUE_DRAWS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted policy, a verdict on it, and a posterior over its error.

    Attributes:
        policy: The point estimate. It exists under every verdict.
        method: The name of the method that made it; for `Auto`, the one that it chose.
        demos: The demonstrations that were fitted.
        diagnosis: The reason for the verdict, the next step, and the tests behind them.
        lag: The nearest instrument lag or the noise order that was used; 0 for none.
        graph: The causal graph that was assumed.
        posterior: Draws for ArviZ, or None if the method has none to give.
        bc: What behavioural cloning learns from the same log, if that was fitted.
        reward: The reward that `MaxEntIRL` learned; None for other methods.
    """

    policy: Policy
    method: str
    demos: Demonstrations
    diagnosis: Diagnosis
    lag: int = 0
    graph: Graph | None = None
    posterior: xr.DataTree | None = None
    bc: Policy | None = None
    reward: Any = None
    _experts: ExpertDraws | None = None
    # The audit's record, or what to make it from. With neither, nothing is fitted again.
    _audit: Record | Pending | None = None
    # The log's exogenous columns, and those of the declared graph.
    _exogenous: tuple[str, ...] = ()
    # The columns of the graph's variables, as `fit` was given them. None unless it is the user's.
    _columns: Mapping[str, Sequence[str]] | None = None

    def __post_init__(self) -> None:
        attach_legend(self.demos, self.policy, self.bc)

    @property
    def verdict(self) -> Verdict | None:
        """`identified`, `weak`, `contradicted`, `unidentified`, or None if there is none to give.

        Only `identified` promises that the intervals hold.
        """
        return self.diagnosis.verdict

    @cached_property
    def audit(self) -> pd.DataFrame:
        """The table of `causalseq.audit` for this fit's candidates, on held-out episodes.

        Each is fitted again without the episodes that it is judged on, when the table is first
        needed. `attrs["policy"]` names the row of `policy`.
        """
        return table_of(self._record)

    @cached_property
    @one_blas_thread()
    def _record(self) -> Record:
        if isinstance(self._audit, dict):
            return self._audit
        demos, own = with_exogenous(self.demos, self._exogenous), name_of(self.method, self.lag)
        return record_of((self._audit or Pending.as_they_are(demos, own, self.policy, self.bc))())

    @property
    def _doubted(self) -> bool:
        """Whether the audit, and not the posterior, is the evidence to lead with."""
        return self.verdict not in ("identified", None)

    def error_of(self, policy: Policy | Callable[[np.ndarray], Any]) -> xr.DataArray:
        """The posterior (chain, draw) of a policy's distance from the expert.

        Like `value_gap`, it warns under any verdict but `identified`.

        Args:
            policy: A fitted policy, or any callable from `(n, state)` to `(n, action)` arrays.
                For discrete actions it returns labels, or each action's probability.
        """
        experts = self._require_posterior("error_of")
        with one_blas_thread():
            if isinstance(policy, Policy):
                _check_width(policy, self.demos)
                squared = experts.squared_errors_of(self.demos, policy)
            else:
                squared = experts.squared_errors(self.demos, _actions_of(policy, self.demos))
        return self._labelled("policy_error", np.sqrt(squared.sum(-1)))

    def value_gap(
        self,
        env: Any,
        policy: Any = None,
        *,
        episodes: int = 20,
        steps: int | None = None,
        seed: int = 0,
    ) -> xr.DataArray:
        """The posterior (chain, draw) of J(expert) − J(policy), from 200 draws of the expert.

        Args:
            env: A model's `env` or `disturbed_env`, or a Gymnasium environment.
            policy: The policy to judge; `fit.policy` if left out.
            episodes: Rollouts for each draw. Every draw meets the same random numbers.
            steps: Steps in a rollout; as long as the longest demonstration if left out.
            seed: Seeds the rollouts.
        """
        from causalseq.scm.evaluation import value_gaps

        experts = self._require_posterior("value_gap")
        assert self.posterior is not None
        chains, draws = self.posterior["posterior"]["policy_error"].shape
        count = min(draws, _VALUE_DRAWS // chains)
        kept = product(range(chains), np.linspace(0, draws - 1, count).astype(int))
        gaps = value_gaps(
            [experts.policy(draw, self.demos.state_names) for draw in kept],
            self.policy if policy is None else policy,
            env,
            episodes,
            int(self.demos.step.max()) + 1 if steps is None else steps,
            seed,
        )
        return self._labelled("value_gap", np.reshape(gaps, (chains, count)))

    def summary(self) -> pd.DataFrame:
        """Each unknown's posterior `mean`, `sd` and central 90% interval (`low`, `high`).

        Draws from a Markov chain add `r_hat` and `ess`. Under any verdict but `identified`, a
        first column repeats the verdict. A fit with no posterior gives no rows.
        """
        return description.summary(self)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the verdict and its evidence as one HTML page that needs no network."""
        from causalseq.report import write_report

        write_report(self, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run to a folder that `causalseq.load` opens, replacing any run there."""
        from causalseq.results.saved_runs import save

        save(self, path)

    def __repr__(self) -> str:
        return description.in_words(self)

    def _repr_html_(self) -> str:
        from causalseq.report import notebook_view

        return notebook_view(self)

    def _require_posterior(self, purpose: str) -> ExpertDraws:
        if self._experts is None:
            raise InputError(
                f"{purpose} needs a posterior over the expert, and this {self.method} fit has "
                "none. Measure the policy in an environment with causalseq.evaluate instead."
            )
        if self._doubted:
            warnings.warn(
                f"The verdict is {self.verdict}, so {purpose} rests on a model that the log does "
                "not bear out, and may rank policies wrongly. Compare them by causalseq.audit.",
                stacklevel=3,
            )
        return self._experts

    def _labelled(self, name: str, draws: np.ndarray) -> xr.DataArray:
        return chain_dataset({name: ((), draws)})[name].assign_attrs(verdict=str(self.verdict))


def _check_width(policy: Policy, demos: Demonstrations) -> None:
    """Refuse a policy for other actions, which NumPy might broadcast to these."""
    first = select_rows(demos, np.flatnonzero(demos.usable)[:1])
    given, needed = policy.predict(first).shape[1], len(demos.action_labels or demos.action_names)
    if given != needed:
        raise InputError(f"The policy gives {given} numbers a state, and this log needs {needed}.")


def _actions_of(policy: Callable[[np.ndarray], Any], demos: Demonstrations) -> np.ndarray:
    """A user's callable on the usable rows, laid out like the log."""
    if not callable(policy):
        raise InputError(f"error_of takes a policy or a function, not a {type(policy).__name__}.")
    returned = np.asarray(policy(demos.states[demos.usable]))
    if returned.ndim == 1:
        returned = returned[:, None]
    if demos.action_labels is not None and returned.shape[1:] == (1,):
        returned = returned.astype(object) == np.array(demos.action_labels, dtype=object)
        if not returned.any(1).all():
            raise InputError(
                f"The policy returned an action that is none of {demos.action_labels}."
            )
    if returned.dtype.kind not in "biuf":
        raise InputError(f"The policy must return numbers, not {returned.dtype} values.")
    expected = (demos.steps, len(demos.action_labels or demos.action_names))
    if returned.shape != expected:
        raise InputError(
            f"The policy returned shape {returned.shape} for {demos.steps:,} states. It must "
            f"return {expected}: one row of actions for each state."
        )
    if not np.isfinite(returned).all():
        raise InputError("The policy returned NaN or infinity on some demonstrated states.")
    actions = np.full((len(demos.step), expected[1]), np.nan)
    actions[demos.usable] = returned
    return actions
