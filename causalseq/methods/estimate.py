"""What every method returns: a policy, draws of the expert, and checks. It holds no prose."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.check import Check, Verdict
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.graph import Graph
from causalseq.policies.base import ExpertDraws, Policy
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.linear import LinearPolicy
from causalseq.policies.reward import Reward
from causalseq.replay.audit import Audited
from causalseq.stats.arma import Noise
from causalseq.stats.chains import Variables
from causalseq.stats.habits import Habits
from causalseq.stats.route import Route


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of the expert, and whatever else belongs in `fit.posterior`.

    Attributes:
        kind: What kind of posterior the draws come from.
        parameters: The policy's own.
        extras: Other unknowns, such as the noise's.
        coordinates: The labels of their dimensions, but for actions and lags.
        groups: Further ArviZ groups. Draws from a Markov chain bring `sample_stats`.
    """

    experts: ExpertDraws
    kind: Note | None = None
    parameters: Variables = field(default_factory=dict)
    extras: Variables = field(default_factory=dict)
    coordinates: Mapping[str, Sequence[str]] = field(default_factory=dict)
    groups: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`results.building` makes a `Fit` of it, whose attributes of the same names these become.

    Attributes:
        findings: The checks, from which the verdict follows, and the notes.
        demos: The log, if the method numbered its actions anew.
        route: The moment conditions that a linear estimate solves, if it solves any.
        fitted: Otherwise, its likelihood.
        studied: That likelihood on the rows that were searched, which in a long log are fewer.
        rivals: For a law, the other likelihoods that the log supports, and how far each trails.
        columns: For a model, the log's columns for each variable of its `graph`.
        refits: For a law or a model, its clone and itself, as functions of the rows to leave out.
        audited: Its audit on held-out episodes, if the choice of the policy needed one.
    """

    method: str
    policy: Policy
    findings: Findings
    posterior: Posterior | None = None
    bc: Policy | None = None
    lag: int = 0
    graph: Graph | None = None
    reward: Reward | None = None
    demos: Demonstrations | None = None
    route: Route | None = None
    fitted: Fitted | None = None
    studied: Fitted | None = None
    audited: Audited | None = None
    rivals: tuple[tuple[Fitted, float], ...] = ()
    refits: tuple[Any, Any] | None = None
    columns: Mapping[str, tuple[str, ...]] | None = None

    @property
    def noise(self) -> Noise:
        return self.fitted.explanation.noise if self.fitted else Noise()

    @property
    def habits(self) -> Habits:
        return self.fitted.explanation.all_habits if self.fitted else Habits()

    @property
    def verdict(self) -> Verdict | None:
        return self.findings.verdict

    @property
    def weights(self) -> np.ndarray:
        """(action, state + 1), with the intercept last. The policy must be linear."""
        assert isinstance(self.policy, LinearPolicy | DynamicPolicy)
        return np.column_stack([self.policy.gain, self.policy.intercept])

    def errors(self, demos: Demonstrations) -> np.ndarray:
        """(chain, draw) distances of the policy from the expert. There must be a posterior."""
        return np.sqrt(next(self.squared_errors(demos)).sum(-1))

    def squared_errors(self, demos: Demonstrations) -> Iterator[np.ndarray]:
        """By (chain, draw, action): the policy's and then, if it is another, the clone's."""
        assert self.posterior is not None
        policies = list(dict.fromkeys(filter(None, [self.policy, self.bc])))
        return self.posterior.experts.squared_errors_by_policy(demos, policies)

    def adding(self, *found: Check | Note | None) -> Estimate:
        return replace(self, findings=self.findings.adding(*found))
