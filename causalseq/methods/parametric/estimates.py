"""From a law's peaks to an `Estimate`, with its parameters under their own names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.diagnosis.findings import Note
from causalseq.methods.by_likelihood import is_limited, joined, limits_reached, shares_of
from causalseq.methods.estimate import Estimate, Posterior
from causalseq.methods.linear_estimates import named_habits
from causalseq.methods.method import Problem
from causalseq.methods.parametric.checks import mode_check, parameter_notes, prior_check
from causalseq.methods.parametric.importance import Sample, approximate
from causalseq.methods.parametric.likelihood import StepLikelihood, by_episode
from causalseq.methods.parametric.noisy_actions import NoisyActions
from causalseq.methods.parametric.openings import over_all_openings
from causalseq.methods.parametric.peaks import Peak, centred, climb
from causalseq.methods.parametric.pointwise import pointwise
from causalseq.methods.parametric.target import Target
from causalseq.methods.parametric.tempering import levelled, tempered
from causalseq.policies.base import Policy
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.parametric_draws import ParametricDraws
from causalseq.policies.shapes import unpacked
from causalseq.progress import working
from causalseq.stats.chains import Variables, chain_dataset
from causalseq.stats.habits import Law
from causalseq.stats.hierarchy import Point

_MOST_RIVALS, _FAIR_SHARE = 2, 20  # a rival is drawn from if it earns one draw in so many


def with_posterior(problem: Problem, estimate: Estimate, found: Sequence[Peak]) -> Estimate:
    """`estimate` holds what the method found at the first peak's tangent."""
    mode = tempered(levelled(found[0]))
    peak, target = centred(mode), mode.target
    if target.law.sampler:
        from causalseq.methods.parametric.program import by_nuts

        samples = [(peak, by_nuts(peak, problem.seed))]
    else:
        with working("Drawing from the posterior"):
            samples = _averaged(peak, estimate, problem.seed)
    limits = limits_of(problem, target)
    policy, sample = policy_at(peak, limits), samples[0][1]
    kind = Note(
        "law",
        nuts=bool(sample.statistics),
        moments=not isinstance(target.likelihood, StepLikelihood),
        temper=target.temper,
        structures=len(samples),
    )
    posterior = replace(_posterior(samples, limits), kind=kind)
    return replace(estimate, policy=policy, posterior=posterior).adding(
        prior_check(mode),
        mode_check(found),
        next((each.check for _, each in samples if each.check.failed), sample.check),
        *parameter_notes(peak),
        Note("settled_response") if estimate.habits else None,
        None if problem.traits.linear else Note("own_law"),
        Note("hierarchy", names=target.law.varying) if target.law.varying else None,
    )


def limits_of(problem: Problem, target: Target) -> np.ndarray | None:
    """None for a policy with neither habits nor limits."""
    if not isinstance(target.likelihood, NoisyActions) or not problem.traits.habits:
        return None
    return limits_reached(problem, target.likelihood.fitted)


def policy_at(peak: Peak, limits: np.ndarray | None) -> Policy:
    target, likelihood = peak.target, peak.target.likelihood
    own = target.policy(peak.point)
    if limits is None or not isinstance(likelihood, NoisyActions):
        return own
    if not (likelihood.fitted.explanation.habits or is_limited(likelihood.fitted)):
        return own
    habits = likelihood.drawn(target.nuisance(peak.point.shared)).law
    return DynamicPolicy(own.state_names, habits, limits, own)


def _averaged(peak: Peak, estimate: Estimate, seed: int) -> list[tuple[Peak, Sample]]:
    """Draws under the habits that were found, and under rival ones, by their BIC."""
    target, fits = peak.target, {}
    for fitted, deficit in sorted(estimate.rivals, key=lambda pair: -pair[1]):
        if estimate.fitted and fitted.explanation.habits != estimate.fitted.explanation.habits:
            fits[fitted.explanation.habits] = fitted, deficit
    near = (pair for pair in fits.values() if pair[1] < 2 * np.log(_FAIR_SHARE))
    rivals = sorted(near, key=lambda pair: pair[1])[:_MOST_RIVALS]
    found = [peak]
    for fitted, _ in rivals:
        own = target.likelihood
        assert isinstance(own, NoisyActions)
        other = replace(target, likelihood=NoisyActions(fitted, own.clusters, own.levels))
        found.append(centred(climb(other, other.start(peak.point.shared, peak.point))))
    samples = [approximate(each, seed + index) for index, each in enumerate(found)]
    counts = shares_of(samples[0].densities.shape[1], [0, *(deficit for _, deficit in rivals)])
    return [
        (each, Sample(Point(*(x[:, :count] for x in points)), densities[:, :count], check))
        for each, (points, densities, check, _), count in zip(found, samples, counts, strict=True)
        if count
    ]


def _posterior(samples: Sequence[tuple[Peak, Sample]], limits: np.ndarray | None) -> Posterior:
    (peak, sample), target = samples[0], samples[0][0].target
    order = np.arange(sum(each.densities.shape[1] for _, each in samples))
    order = np.random.default_rng(0).permutation(order) if samples[1:] else order

    def together(parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(parts, axis=1)[:, order]

    own = (_unknowns(each.target, drawn.points) for each, drawn in samples)
    values, by_group, spreads = map(together, zip(*own, strict=True))
    parameters, coordinates = _named(target, values, by_group, spreads)
    experts, extras = ParametricDraws(target.policy(peak.point), values), {}
    if isinstance(target.likelihood, NoisyActions):
        laws, noises = zip(*(_habits_and_noise(*pair) for pair in samples), strict=True)
        for name, (dimensions, draws) in joined(noises).items():
            extras[name] = dimensions, draws.reshape(len(values), -1, *draws.shape[1:])[:, order]
        if limits is not None:
            law, habits = (
                Law.joined(laws, together),
                target.likelihood.fitted.explanation.all_habits,
            )
            parameters |= named_habits(law, habits, target.demos)
            coordinates["state"] = target.demos.state_names
            if np.isfinite(limits).any() or habits or samples[1:]:
                experts = replace(experts, law=law, limits=limits)
    groups = {}
    if sample.statistics:
        groups["sample_stats"] = chain_dataset({k: ((), x) for k, x in sample.statistics.items()})
    densities: list[Any] = [pointwise(*pair) for pair in samples]
    if densities[0] is not None:
        groups["log_likelihood"] = _labelled(target, together(densities))
    return Posterior(experts, None, parameters, extras, coordinates, groups)


def _habits_and_noise(peak: Peak, sample: Sample) -> tuple[Law, Variables]:
    """The first by (chain, draw), and the second with the chains end to end."""
    likelihood = peak.target.likelihood
    assert isinstance(likelihood, NoisyActions)
    law, *noise = likelihood.drawn(peak.target.nuisance(sample.points.shared))
    return law, likelihood.fitted.explanation.noise.named(*map(np.concatenate, noise))


def _unknowns(target: Target, points: Point) -> tuple[np.ndarray, ...]:
    """The population's values, each group's, and the spreads on the unconstrained scales."""
    priors, varying = target.law.priors, np.eye(target.size)[target.varying]
    positions, spreads = points.shared[..., : target.size], points.spreads
    if target.openings.size:
        shift, spreads = over_all_openings(
            target.slopes(points.shared), spreads, len(target.groups)
        )
        positions = positions + shift @ varying
    return priors.at(positions)[0], target.values(points), spreads @ varying * priors.scale


def _named(
    target: Target, values: np.ndarray, own_values: np.ndarray, spreads: np.ndarray
) -> tuple[Variables, dict[str, Any]]:
    law, priors = target.law, target.law.priors
    spreads_of, by_group = (
        unpacked(spreads, priors.free_shapes),
        unpacked(own_values, priors.shapes),
    )
    named: Variables = {}
    coordinates: dict[str, Any] = {"group": _labels(target.groups)} if law.varying else {}
    for name, draws in unpacked(values, priors.shapes).items():
        labelled = law.dimensions.get(name, {})
        coordinates |= {dimension: _labels(labels) for dimension, labels in labelled.items()}
        axes = tuple(labelled) or tuple(f"{name}_dim_{at}" for at in range(draws.ndim - 2))
        named[name] = axes, draws
        if name in law.varying:
            own = spreads_of[name]
            free = tuple(f"{name}_spread_dim_{at}" for at in range(own.ndim - 2))
            named[f"{name}_spread"] = axes if own.shape == draws.shape else free, own
            named[f"{name}_by_group"] = ("group", *axes), by_group[name]
    return named, coordinates


def _labelled(target: Target, densities: np.ndarray) -> Any:
    demos = target.demos
    if not by_episode(demos):
        return chain_dataset({"log": (("block",), densities)})
    episodes = [demos.episode_labels[at] for at in np.unique(demos.episode[demos.usable])]
    return chain_dataset({"log": (("episode",), densities)}, episode=_labels(episodes))


def _labels(labels: Sequence[Any]) -> list[Any]:
    """As they are if they are all numbers, and otherwise as text, which an array can hold."""
    numbers = all(isinstance(label, int | float | np.number) for label in labels)
    return list(labels if numbers else map(str, labels))
