"""A network with a delay, inertia and limits.

With z[t] = s[t − delay], undoing the inertia ρ leaves a log without habits, whose noise lasts one
step longer:

    (a[t] − ρ a[t−1]) / (1 − ρ) = π(z[t]) + (n[t] − ρ n[t−1]) / (1 − ρ)

A clipped action is replaced by its expectation, as in EM. The network is fitted to that log. Then
its curvature is taken out of the real one, whose linear fit gives the habits and the noise anew.
"""

from dataclasses import replace
from statistics import mode

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.check import Code
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.methods.estimate import Estimate
from causalseq.methods.linear_estimates import named_habits
from causalseq.methods.method import Problem
from causalseq.methods.networks.alternation import (
    MOST_ROWS,
    NetworkMethod,
    checked,
    fit_network,
    with_posterior,
)
from causalseq.methods.networks.clone import Clone
from causalseq.methods.networks.noise_loss import maximise_likelihood
from causalseq.policies.dynamic import Dynamic, DynamicPolicy, smoothed_by
from causalseq.policies.dynamic_draws import DynamicDraws
from causalseq.policies.last_layer import LastLayerDraws
from causalseq.stats.arma import unblurred
from causalseq.stats.habits import Law, acting, seen
from causalseq.stats.subsamples import study_sample
from causalseq.training.sample import Sample

_MOST_ROUNDS, _SAME_INERTIA = 3, 0.02


def fit_habitual_network(method: NetworkMethod, problem: Problem) -> Estimate:
    assert isinstance(problem.policy, Dynamic)
    shape, demos = problem.policy, study_sample(problem.demos, MOST_ROWS)
    linear = _linear(method, problem, demos, np.zeros_like(demos.actions))
    limited = np.isfinite(problem.limits).any()
    if linear.fitted is None or not (limited or linear.fitted.explanation.habits):
        return fit_network(method, replace(problem, policy=shape.policy))

    def cloned(demos: Demonstrations) -> Clone:
        sample = Sample(demos, problem.seed)
        sizes = sample.states.shape[1], sample.actions.shape[1]
        return Clone(sample, shape._network(*sizes, sample.random))

    curvature = np.zeros_like(demos.actions)
    for _ in range(_MOST_ROUNDS):
        fitted = linear.fitted
        assert fitted is not None
        clone = cloned(_without_habits(demos, fitted, curvature))
        units, noise = clone.sample.action_units, fitted.explanation.noise
        guess = units.standard(clone.sample.demos.states @ fitted.law.gain.T + fitted.law.intercept)
        longer = replace(noise, order=noise.order + fitted.explanation.all_habits.inertia)
        known = _noise_without_habits(fitted) if fitted.explanation.limits else None
        fit = maximise_likelihood(clone, longer, np.nan_to_num(guess), fitted.design.given, known)
        bends = (clone.sample.curvature(fit.outputs) * units.spread)[fitted.design.rows]
        for action in fitted.design.actions:
            smooth = smoothed_by(fitted.law[action], bends[:, [action]], fitted.design.runs)
            curvature[fitted.design.rows, action] = smooth[:, 0]
        before, linear = linear, _linear(method, problem, demos, curvature)
        if linear.fitted is None:
            linear = before
        if linear is before or _agree(linear.fitted, fitted):
            break

    estimate = _habits_restored(problem, with_posterior(linear, clone, fit), fitted, linear)
    plain = cloned(demos)
    scales = demos.state_names, plain.sample.state_units, plain.sample.action_units
    return checked(
        problem, linear, replace(estimate, bc=plain.fit.network.policy(*scales)), plain, fit
    )


def _linear(
    method: NetworkMethod, problem: Problem, demos: Demonstrations, curvature: np.ndarray
) -> Estimate:
    """The method's linear fit of what is left once the network's smoothed curvature is gone."""
    assert isinstance(problem.policy, Dynamic)
    shape = replace(problem.policy, policy=None, integral=False, derivative=False, limits=False)
    straight = replace(demos, actions=demos.actions - curvature)
    clipped = problem.piles.sides(demos.actions, problem.limits)
    problem = replace(problem, demos=straight, policy=shape, straightened=True, clipped=clipped)
    linear = method._linear(problem)
    if linear.fitted is not None and np.ptp(delays := linear.fitted.law.delays):
        alike = replace(shape, delay=mode(delays.ravel().tolist()))  # a network reads one state
        linear = method._linear(replace(problem, policy=alike))
    kept = tuple(check for check in linear.findings.checks if check.code != Code.LINEARITY)
    return replace(linear, findings=replace(linear.findings, checks=kept))


def _without_habits(demos: Demonstrations, fitted: Fitted, curvature: np.ndarray) -> Demonstrations:
    design, runs = fitted.design, fitted.design.runs
    states, actions = np.full_like(demos.states, np.nan), np.full_like(demos.actions, np.nan)
    states[design.rows] = seen(design.states, runs, fitted.law[0].habits)
    for action, equation in enumerate(fitted.equations):
        regression, law, rows = equation.regression, fitted.law[action], fitted.rows(action)
        residuals, own = equation.residuals()[:, 0], regression.runs
        noise = unblurred(equation.noise, equation.parameters, own, residuals, regression.blur)
        whole = design.units.spread[action] * (regression.action - residuals + noise)
        whole += design.units.centre[action] + curvature[rows, action]
        last = np.where(
            own.position > 0, np.roll(whole, 1), whole * law.habits.opens_settled + law.first
        )
        actions[rows, action] = (whole - law.inertia * last) / (1 - law.inertia)
        if regression.memory.cut is not None and law.inertia:
            actions[rows[regression.memory.cut & (own.position == 0)], action] = np.nan
        actions[rows[acting(own, law.habits)[:, 0] == 0], action] = np.nan
    return replace(demos, states=states, actions=actions)


def _noise_without_habits(fitted: Fitted) -> list[np.ndarray]:
    """Expected actions are smoother than real ones, so their noise is not fitted again."""
    parameters = []
    for equation in fitted.equations:
        partial, weights, offset = equation.noise.split(equation.parameters[: equation.noise.size])
        if fitted.explanation.all_habits.inertia:
            weights = np.convolve(np.append(1, weights), [1, -equation.inertia])[1:]
        parameters.append(np.concatenate([partial, weights, offset + np.log(1 - equation.inertia)]))
    return parameters


def _agree(new: Fitted | None, old: Fitted) -> bool:
    assert new is not None
    same = new.explanation == old.explanation and not old.explanation.limits
    return same and bool(np.abs(new.law.inertia - old.law.inertia).max() < _SAME_INERTIA)


def _habits_restored(
    problem: Problem, plain: Estimate, fitted: Fitted, linear: Estimate
) -> Estimate:
    """Put back the habits that the network was fitted without. Their doubt is the last fit's."""
    posterior, last = plain.posterior, linear.posterior
    assert posterior is not None
    assert last is not None
    assert isinstance(posterior.experts, LastLayerDraws)
    law = replace(fitted.law, gain=0 * fitted.law.gain, intercept=0 * fitted.law.intercept)
    draws = Law.joined([law] * posterior.experts.moves.shape[1])[None]
    if "inertia" in last.parameters:
        inertia = np.asarray(last.parameters["inertia"][1])[:, : draws.inertia.shape[1]]
        draws = replace(draws, inertia=np.maximum(inertia, 1e-6) * (law.inertia > 0))
    posterior = replace(
        posterior,
        experts=DynamicDraws(draws, problem.limits, posterior.experts),
        parameters=named_habits(draws, fitted.explanation.all_habits, problem.demos),
    )
    policy = DynamicPolicy(problem.demos.state_names, law, problem.limits, plain.policy)
    return replace(plain, policy=policy, posterior=posterior)
