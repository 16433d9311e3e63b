"""Deconfounded imitation: learn each context's expert and dynamics, and infer under do(a).

After Vuorio et al., *Deconfounded Imitation Learning*. A log's likelihood is the mixture

    Σ_c p(c) p(s₁ | c) ∏ π(a | s, c) T(s′ | s, a, c).

A learner's own actions say nothing about `c`, so it acts as `Σ_c b(c) π(a | s, c)` with the belief

    b(c) ∝ p(c) p(s₁ | c) ∏ T(s′ | s, a, c).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from causalseq.diagnosis.check import Check, advisory
from causalseq.diagnosis.findings import Note
from causalseq.errors import InputError, check_sampler, whole_number
from causalseq.methods.contexts.experts import linear_experts
from causalseq.methods.contexts.growth import MOST_CONTEXTS, best_mixture
from causalseq.methods.contexts.log import Log
from causalseq.methods.contexts.mixture_findings import mixture_findings
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Method, Problem
from causalseq.policies.contextual import ContextPolicy, Contexts
from causalseq.policies.factors import Gaussian
from causalseq.stats.subsamples import consecutive_rows

if TYPE_CHECKING:
    from causalseq.methods.contexts.mixture import Mixture, Part
    from causalseq.policies.factors import Factor

MOST_COLUMNS = 40
_MOST_SUMS = 50_000_000  # each column's regression keeps its cross-products for every episode


@dataclass(frozen=True)
class Deconfounded(Method):
    """Imitate an expert who sees a context that the log lacks, and that lasts for an episode.

    The log must show what follows the wrong actions in each context. If it does not, the verdict is
    `unidentified`; given `env=`, the method goes and tries them.

    Args:
        contexts: How many contexts there are. Left out, the marginal likelihood chooses.
        explore: How many episodes to explore for, if there is an environment.
        sampler: `"nuts"` samples the NumPyro program of the mixture, and acts on its posterior
            means. By default they are approximated by expectation maximisation.
    """

    contexts: int | None = None
    explore: int = 100
    sampler: Literal["nuts"] | None = None

    def __post_init__(self) -> None:
        if self.contexts is not None:
            whole_number("contexts", self.contexts, most=MOST_CONTEXTS)
        whole_number("explore", self.explore, least=0, most=10_000)
        check_sampler(self.sampler)

    def _estimate(self, problem: Problem) -> Estimate:
        self._check(problem)
        if problem.env is None:
            log = Log.of(problem.demos)
            mixture = best_mixture(log, self.contexts, problem.seed)
        else:
            problem, log, mixture = self._explored(problem)

        log_prior, factors = mixture.log_prior, _factors(mixture)
        found: list[Check | Note] = [Note("unused_policy")] if problem.policy else []
        if self.sampler and any(part.varying for part in mixture.parts):
            from causalseq.methods.contexts.mixture_program import posterior_means

            log_prior, sampled, check = posterior_means(mixture, problem.seed)
            factors |= sampled
            # Only the chains' means are used, and no interval rests on them.
            found += [advisory(check), *[Note("unmixed_chain")] * check.failed]

        demos = problem.demos
        contexts, within = _contexts(problem, mixture, factors)
        policy = ContextPolicy(
            demos.state_names, demos.action_labels, contexts._replace(log_prior=log_prior)
        )
        inner, lag = (within.findings, within.lag) if within else (None, 0)
        findings = mixture_findings(problem, log, mixture, policy, inner, self.contexts)
        return Estimate("Deconfounded", policy, findings.adding(*found), lag=lag, demos=demos)

    def _explored(self, problem: Problem) -> tuple[Problem, Log, Mixture]:
        """Fit the log, try each context's actions in the others, and fit all of that."""
        from causalseq.methods.contexts.exploration import explore
        from causalseq.methods.interaction.arena import Arena

        arena = Arena.of(problem.demos, problem.env, episodes=self.explore)
        problem = replace(problem, demos=arena.demos)  # with actions that the expert never took
        log = Log.of(problem.demos)
        mixture = best_mixture(log, self.contexts, problem.seed)
        if self.explore and mixture.varying("expert"):
            contexts = _contexts(problem, mixture, _factors(mixture))[0]
            log = Log.of(problem.demos, explore(arena, contexts, problem.seed))
            mixture = best_mixture(log, self.contexts, problem.seed, hint=mixture.membership)
        return problem, log, mixture

    def _check(self, problem: Problem) -> None:
        demos = problem.demos
        if (columns := len(demos.state_names + demos.action_names)) > MOST_COLUMNS:
            raise InputError(
                f"Deconfounded models the dynamics of up to {MOST_COLUMNS} state and action "
                f"columns, and this log has {columns}. Keep those that matter, or use DAgger."
            )
        if demos.episodes * columns**3 > _MOST_SUMS:
            raise InputError(
                f"With {columns} columns Deconfounded takes up to {_MOST_SUMS // columns**3:,} "
                f"episodes, and this log has {demos.episodes:,}. Fit a sample of them."
            )
        if (self.contexts or 0) > demos.episodes:
            raise InputError(
                f"Each episode has one context, so {demos.episodes} cannot show {self.contexts}. "
                "Leave contexts= out, or record more episodes."
            )
        if not len(consecutive_rows(demos)[0]):
            raise InputError(
                "Deconfounded learns from what follows each action, and no episode has two "
                "complete steps in a row. Check episode= and time=, or use BC."
            )


def _factors(mixture: Mixture) -> dict[Part, Factor]:
    """The expert's factors, and those that tell the contexts apart. The rest cancel in a belief."""
    return {p: p.factor() for p in mixture.parts if p.varying or p.model.site.role == "expert"}


def _contexts(
    problem: Problem, mixture: Mixture, factors: dict[Part, Factor]
) -> tuple[Contexts, Estimate | None]:
    first, later = (
        tuple(factors[part] for part in mixture.varying(role))
        for role in ("first_state", "next_state")
    )
    experts = factors[mixture.parts[0]]
    if isinstance(experts, Gaussian):
        gains, within = linear_experts(problem, mixture)
        return Contexts(mixture.log_prior, first, later, gains), within
    return Contexts(mixture.log_prior, first, later, experts), None
