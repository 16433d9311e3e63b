"""NoiseModel's likelihood as a NumPyro program, for NUTS.

It has the unknowns and the regressions of the banded fit that it starts from. Here a Kalman filter
sums out each action's noise, its offset, and whatever memory a run began with.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import xarray as xr
from numpyro import distributions as dist
from scipy.stats import norm

from causalseq.diagnosis.check import Check
from causalseq.diagnosis.posterior_checks import predictive_check, predictive_groups, sampler_check
from causalseq.diagnosis.weighing.likelihood import Draws, Fitted
from causalseq.errors import InputError
from causalseq.stats import kalman
from causalseq.stats.arma import autoregression
from causalseq.stats.chains import chain_dataset
from causalseq.stats.clusters import partition, student_draws
from causalseq.stats.laplace import Laplace
from causalseq.stats.nuts import factor
from causalseq.stats.prediction_error import Equation

# Wide on the scale of standardised data; narrower for what passes through a tanh or an exponential.
_PRIOR_SCALE, _SQUASHED_SCALE, _UNKNOWN_VARIANCE = 20.0, 2.0, 1e7
_MOST_PARAMETERS, _MOST_PADDED_STEPS = 200, 200_000


class Padded(NamedTuple):
    """One action's regression, with its unbroken runs side by side: (step, run, ...)."""

    inputs: Any
    before: Any
    action: np.ndarray
    sides: np.ndarray
    scored: np.ndarray
    cut: np.ndarray
    places: tuple[np.ndarray, np.ndarray]


def program(fitted: Fitted, logs: list[Padded]) -> None:
    """Weak normal priors on the unconstrained unknowns, and the log's likelihood."""
    unknowns = numpyro.sample("unknowns", dist.Normal(*prior(fitted)).to_event())
    factor("log", sum(each.sum() for each in step_densities(fitted, logs, unknowns)))


def step_densities(fitted: Fitted, logs: list[Padded], unknowns: Any) -> list[jax.Array]:
    """For each action, (step, run): each step's log density given the steps before it."""
    parts = zip(fitted.equations, logs, fitted.split(unknowns), strict=True)
    return [_densities(equation, log, *own) for equation, log, own in parts]


def _densities(
    equation: Equation, log: Padded, slopes: Any, parameters: Any, log_shock: Any
) -> jax.Array:
    memory, mixture = equation.regression.memory, jnp.append(-slopes, 1)
    inertia, pushes = equation.inertia_at(parameters), log.inputs @ mixture
    if memory.inertia != 0:
        smooth = lambda last, push: (inertia * last + (1 - inertia) * push,) * 2  # noqa: E731
        pushes = jax.lax.scan(smooth, log.before @ mixture, pushes)[1]
    residuals, shock = (log.action + pushes)[..., None], jnp.exp(log_shock[0])

    def densities(cut: Any, residuals: Any, sides: Any = None) -> jax.Array:
        model = _noise(equation, parameters, shock, cut)
        return kalman.log_densities(model, residuals, jnp.zeros((len(residuals), 1, 1)), sides)

    if log.sides.any() or np.ptp(log.cut * 1):  # then the runs do not share a covariance
        each = jax.vmap(densities, (0, 1, 1), 1)(
            log.cut, residuals[:, :, None], log.sides[..., None, None]
        )
        return jnp.where(log.scored, each[..., 0], 0)
    return jnp.where(log.scored, densities(log.cut[0], residuals), 0)


def _noise(equation: Equation, parameters: Any, shock: Any, cut: Any) -> kalman.StateSpace:
    noise, regression = equation.noise, equation.regression
    partial, weights, offset = noise.split(parameters[: noise.size])
    parts = [kalman.arma(autoregression(partial), jnp.asarray(weights), shock)]
    if noise.offset:
        parts.append(kalman.fading(1.0, (shock * jnp.exp(offset[0])) ** 2))
    if (blur := regression.blur.weights) is not None:
        parts.append(
            kalman.arma(jnp.zeros(0), jnp.asarray(blur[1:] / blur[0]), blur[0] * equation.shock)
        )
    if regression.memory.cut is not None:
        rates: list[Any] = [1.0] * regression.memory.integrates
        rates += [equation.inertia_at(parameters)] * (regression.memory.inertia != 0)
        parts += [kalman.fading(rate, _UNKNOWN_VARIANCE * shock**2 * cut) for rate in rates]
    return kalman.summed(*parts)


def prior(fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    means, scales = np.zeros(len(fitted.unknowns)), np.full(len(fitted.unknowns), _PRIOR_SCALE)
    for action, (slopes, parameters, _) in enumerate(fitted.split(np.arange(len(means)))):
        noise = fitted.explanation.noise
        scales[np.delete(parameters, np.arange(noise.order) + noise.autoregressive)] = (
            _SQUASHED_SCALE
        )
        if fitted.inputs(action).floats:  # the likelihood is silent on this intercept
            means[slopes[-1]] = fitted.unknowns[slopes[-1]]
            scales[slopes[-1]] = np.linalg.norm(fitted.influence[:, slopes[-1]])
    return means, scales


def by_nuts(fitted: Fitted, seed: int) -> tuple[Draws, dict[str, xr.Dataset], list[Check]]:
    """(chain, draw, ...) draws, further groups for ArviZ, and the checks of both."""
    logs = [padded(fitted, action) for action in fitted.design.actions]
    with jax.enable_x64(True):
        laplace = Laplace(partial(program, fitted, logs), {"unknowns": fitted.unknowns})
        sampled, statistics = laplace.nuts(seed)
        unknowns = sampled["unknowns"]
        groups = {
            "sample_stats": chain_dataset({name: ((), each) for name, each in statistics.items()}),
            "log_likelihood": _pointwise(fitted, logs, unknowns),
            "log_prior": chain_dataset(
                {"unknowns": ((), norm.logpdf(unknowns, *prior(fitted)).sum(-1))}
            ),
        }
    judged = fitted.drawn(unknowns).law
    checks = [sampler_check([judged.weights, judged.inertia], statistics["diverging"])]
    if fitted.design.sensor is not None:  # the plant's own uncertainty
        moves = student_draws(0 * fitted.unknowns, fitted.sensor_influence[0], seed)
        unknowns = unknowns + moves[: unknowns[..., 0].size].reshape(unknowns.shape)
    draws = fitted.drawn(unknowns)
    if predictive := _predictive(fitted, draws, seed):
        checks.insert(0, predictive_check(predictive, fitted.explanation))
    return draws, groups | predictive, checks


def _predictive(fitted: Fitted, draws: Draws, seed: int) -> dict[str, xr.Dataset]:
    """Empty where the residuals are more than the noise: clipped, or with an unknown past."""
    design, explanation = fitted.design, fitted.explanation
    cut = any(each.regression.memory.cut is not None for each in fitted.equations)
    if explanation.limits or cut or (explanation.sensor and explanation.habits):
        return {}
    states, actions = design.demos.states[design.rows], design.demos.actions[design.rows]
    own = np.column_stack([fitted.law[a].actions(states, design.runs) for a in design.actions])
    noise = {name: each for name, (_, each) in explanation.noise.named(*draws[1:]).items()}
    if design.sensor is not None:
        scales = design.sensor.scales * design.state_units.spread
        noise["sensor_share"] = np.linalg.norm(draws.law.gain * scales, axis=-1)
    return predictive_groups(actions - own, design.runs, design.demos.action_names, noise, seed)


def padded(fitted: Fitted, action: int) -> Padded:
    design, regression = fitted.design, fitted.equations[action].regression
    runs, rows = regression.runs, fitted.inputs(action).rows
    places = runs.position, np.cumsum(runs.position == 0) - 1
    shape, parameters = (runs.longest, int(places[1][-1]) + 1), len(fitted.unknowns)
    if parameters > _MOST_PARAMETERS or shape[0] * shape[1] > _MOST_PADDED_STEPS:
        raise InputError(
            f"NUTS takes up to {_MOST_PARAMETERS} parameters and {_MOST_PADDED_STEPS:,} steps, "
            f"counting every run as long as the longest; this fit has {parameters} and "
            f"{shape[0] * shape[1]:,}. Use the default sampler."
        )

    def laid_out(values: np.ndarray) -> np.ndarray:
        grid = np.zeros(shape + values.shape[1:], values.dtype)
        grid[places] = values
        return grid

    none = np.zeros(len(rows), bool)
    sides = none if design.sides is None else design.sides[fitted.rows(action), action]
    cut = none if regression.memory.cut is None else regression.memory.cut
    inputs, actions = laid_out(regression.inputs), laid_out(design.targets[rows, action])
    clipped, scored = laid_out(sides * 1.0), laid_out(regression.scored)
    before = regression.memory.before
    return Padded(inputs, before, actions, clipped, scored, cut[runs.firsts], places)


def _pointwise(fitted: Fitted, logs: list[Padded], draws: np.ndarray) -> xr.Dataset:
    """The log likelihood of each episode, or each block of time, in the log's own units."""
    design, clusters = fitted.design, partition(fitted.design.demos, 0)
    owner = np.zeros(len(design.demos.step), int)
    owner[design.rows] = np.unique(clusters.cluster_of(design.rows), return_inverse=True)[1]

    def summed(unknowns: jax.Array) -> jax.Array:
        total = jnp.zeros(owner.max() + 1)
        for action, densities in enumerate(step_densities(fitted, logs, unknowns)):
            log = logs[action]
            units = np.log(design.units.spread[action]) * log.scored * (log.sides == 0)
            total = total.at[owner[fitted.rows(action)]].add((densities - units)[log.places])
        return total

    values = np.asarray(jax.lax.map(partial(jax.lax.map, summed), draws))
    return chain_dataset({"log": (("episode" if clusters.by_episode else "block",), values)})
