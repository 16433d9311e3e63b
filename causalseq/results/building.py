"""From a method's `Estimate` to the `Fit` that users hold."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from causalseq.data import Demonstrations, column_warnings
from causalseq.diagnosis.check import Code
from causalseq.diagnosis.copycat import copycat_note, reads_last_action
from causalseq.diagnosis.findings import Note
from causalseq.diagnosis.log_checks import after_faults, overruled
from causalseq.diagnosis.wording import diagnosis_of, kind_of_posterior
from causalseq.methods.estimate import Estimate, Posterior
from causalseq.methods.method import Method, Problem
from causalseq.methods.trial import Pending
from causalseq.policies.base import ExpertDraws
from causalseq.policies.dynamic_draws import DynamicDraws
from causalseq.policies.last_layer import LastLayerDraws
from causalseq.results.audit_table import record_of
from causalseq.results.result import Fit
from causalseq.stats.chains import chain_dataset
from causalseq.stats.rounding import rounded_weights, worth_rounding
from causalseq.stats.subsamples import at_most

_FEATURE_ROWS = 2000


def build_fit(method: Method, problem: Problem, estimate: Estimate) -> Fit:
    """Add what concerns the log itself, word the findings, and lay the draws out for ArviZ."""
    given, demos, posterior = problem.demos, estimate.demos or problem.demos, estimate.posterior
    if posterior is not None:
        posterior = replace(posterior, experts=_with_rounded_network(posterior.experts, demos))
        estimate = replace(estimate, posterior=posterior)
    findings = after_faults(estimate.findings, given._faults, _harmless(problem, estimate))
    findings = findings.adding(
        copycat_note(given) if problem.env is None and reads_last_action(given) else None,
        Note("skipped_images", names=given.skipped_images) if given.skipped_images else None,
    )
    suggested = findings.objection and findings.objection.facts.get("suggested_state")
    if reads_last_action(given, suggested or ()) and not reads_last_action(given):
        findings = findings.adding(Note("copycat_cost"))
    limited = estimate.fitted is not None and estimate.fitted.explanation.limits
    return Fit(
        estimate.policy,
        estimate.method,
        demos,
        diagnosis_of(findings, [*given.notices, *column_warnings(given, limited)]),
        estimate.lag,
        problem.graph or (None if overruled(findings) else estimate.graph),
        _data_tree(demos, replace(estimate, findings=findings), posterior) if posterior else None,
        estimate.bc,
        estimate.reward,
        posterior.experts if posterior else None,
        record_of(estimate.audited) if estimate.audited else Pending.of(method, problem, estimate),
        problem.replayed.exogenous_names,
        problem.columns if problem.graph else estimate.columns,
    )


def _with_rounded_network(experts: ExpertDraws, demos: Demonstrations) -> ExpertDraws:
    if isinstance(experts, DynamicDraws) and experts.network is not None:
        network: Any = _with_rounded_network(experts.network, demos)
        return replace(experts, network=network)
    if not (isinstance(experts, LastLayerDraws) and worth_rounding(experts.moves)):
        return experts
    features = experts.features(demos.states[at_most(np.flatnonzero(demos.usable), _FEATURE_ROWS)])
    products = features.T @ features / len(features)
    return replace(experts, moves=rounded_weights(experts.moves, products))


def _harmless(problem: Problem, estimate: Estimate) -> set[Code]:
    """The faults of a log that do not mislead this fit."""
    if any(note.remark == "labelled" for note in estimate.findings.notes):
        return set(Code)  # It learned from the expert's answers, and only began with the log.
    harmless = set()
    if problem.policy and not problem.policy.traits.linear:
        harmless.add(Code.WRAPPED_STATE)
    if estimate.policy is estimate.bc or (estimate.route and estimate.route.is_regression):
        harmless.add(Code.STATE_CUT)  # A regression may choose rows by its regressors.
    return harmless


def _data_tree(demos: Demonstrations, estimate: Estimate, posterior: Posterior) -> xr.DataTree:
    """The posterior over the parameters, and over the errors of the policy and of cloning's."""
    errors = list(estimate.squared_errors(demos))
    own, cloned = errors[0], errors[-1]
    variables = dict(posterior.parameters)
    for name, squared in (("policy_error", own), ("bc_error", cloned)):
        variables[name] = (), np.sqrt(squared.sum(-1))
        variables[f"{name}_by_action"] = ("action",), np.sqrt(squared)
    variables |= posterior.extras
    labelled = {"action": demos.action_names, **posterior.coordinates}
    coordinates: dict[str, Any] = {name: list(labels) for name, labels in labelled.items()}
    for dimensions, draws in variables.values():
        if dimensions and dimensions[-1].endswith("_lag"):
            coordinates[dimensions[-1]] = np.arange(1, draws.shape[-1] + 1)
    dataset = chain_dataset(variables, **coordinates).assign_attrs(
        kind=kind_of_posterior(posterior.kind, "sample_stats" in posterior.groups),
        inference_library="causalseq",
        verdict=str(estimate.verdict),
    )
    return xr.DataTree.from_dict({"posterior": dataset, **posterior.groups})
