"""NoiseModel as a NumPyro program: for NUTS, and for a noisy sensor.

The Kalman filter's hidden state holds each action's noise and offset. With a noisy sensor it also
holds the true state x, and the dynamics are fitted too:

    x[t+1] = A x[t] + B a[t] + c + w[t],      s[t] = x[t] + v[t],      a[t] = π(x[t]) + noise[t]

All data are standardised.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import xarray as xr
from numpyro import distributions as dist

from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.posterior_checks import predictive_check, predictive_groups, sampler_check
from causalseq.diagnosis.weighing.likelihood import Design, Fitted
from causalseq.diagnosis.weighing.noise_checks import sensor_checks
from causalseq.diagnosis.weighing.screening import moving_average_start
from causalseq.errors import InputError
from causalseq.methods.estimate import Estimate
from causalseq.methods.linear_estimates import linear_estimate
from causalseq.methods.method import Problem
from causalseq.stats import kalman
from causalseq.stats.arma import Noise, autoregression
from causalseq.stats.chains import chain_dataset
from causalseq.stats.clusters import partition
from causalseq.stats.laplace import Laplace
from causalseq.stats.least_squares import least_squares, with_constant
from causalseq.stats.nuts import Arrays, factor

Parameters = dict[str, Any]
# Wide on the scale of standardised data.
_PRIOR_SCALE, _FIRST_STATE_VARIANCE = 20.0, 100.0
_MOST_PARAMETERS, _MOST_PADDED_STEPS = 200, 200_000
_NOISE = ("partial", "weights", "log_offset")  # the parts of `Noise.split`


class Padded(NamedTuple):
    """Unbroken runs, side by side: `states` and `actions` are (step, run, column)."""

    states: jax.Array
    actions: jax.Array
    known: jax.Array


def program(noise: Noise, shapes: dict[str, tuple[int, ...]], log: Padded) -> None:
    """Weak normal priors on the unconstrained parameters, and the log's exact likelihood."""
    parameters = {}
    for name, shape in shapes.items():
        scale = {"partial": 2.0, "log_offset": 2.0}.get(name, _PRIOR_SCALE)
        parameters[name] = numpyro.sample(name, dist.Normal(0, scale).expand(shape).to_event())
    factor("log", step_densities(noise, parameters, log).sum())


def step_densities(noise: Noise, parameters: Parameters, log: Padded) -> jax.Array:
    """(step, run): each step's log density given the steps before it."""
    gain, level = parameters["slopes"][:, :-1], parameters["slopes"][:, -1]
    noises = [_noise_of(noise, parameters, action) for action in range(len(gain))]
    if "sensor" not in parameters:
        model, observed = kalman.side_by_side(*noises), log.actions - log.states @ gain.T - level
        inputs = jnp.zeros((len(observed), 1, 1))
        return jnp.where(log.known, kalman.log_densities(model, observed, inputs), 0)
    width, eye = gain.shape[1], jnp.eye(gain.shape[1])
    drift, push, constant = jnp.split(parameters["dynamics"], [width, width + len(gain)], axis=1)
    root = jnp.zeros((width, width)).at[jnp.tril_indices(width)].set(parameters["process"])
    first, variances = _FIRST_STATE_VARIANCE * eye, parameters["sensor"] ** 2
    plant = kalman.StateSpace(drift, root @ root.T, first, eye, variances)
    model = kalman.side_by_side(plant, *noises)
    model = model._replace(emission=model.emission.at[width:, :width].set(gain))
    observed = jnp.concatenate([log.states, log.actions - level], axis=-1)
    inputs = log.actions @ push.T + constant[:, 0]
    inputs = jnp.pad(inputs, ((0, 0), (0, 0), (0, len(model.transition) - width)))
    return jnp.where(log.known, kalman.log_densities(model, observed, inputs), 0)


def _noise_of(noise: Noise, parameters: Parameters, action: int) -> kalman.StateSpace:
    partial, weights, offset = (
        jnp.asarray(parameters[name][action] if name in parameters else ()) for name in _NOISE
    )
    scale = jnp.exp(parameters["log_shock"][action])
    model = kalman.arma(autoregression(partial), weights, scale)
    return kalman.with_offset(model, scale * jnp.exp(offset[0])) if noise.offset else model


def by_program(
    problem: Problem, fitted: Fitted, findings: Findings, sensor: bool, nuts: bool
) -> Estimate:
    """The posterior's mode, with draws by NUTS or else from the normal that matches it there."""
    demos, explanation, noise = problem.demos, fitted.explanation, fitted.explanation.noise
    design = Design(demos, explanation, fitted.design.running, rotate=not sensor)
    start = _sensor_start(design, fitted) if sensor else _start(design, fitted)
    log, places = _padded(design, sum(values.size for values in start.values()))
    shapes = {name: values.shape for name, values in start.items()}
    groups = {}
    with jax.enable_x64(True):
        laplace = Laplace(partial(program, noise, shapes, log), start)
        weights = design.weights(laplace.mode["slopes"])
        if nuts:
            draws, statistics = laplace.nuts(problem.seed)
            groups["sample_stats"] = chain_dataset({k: ((), v) for k, v in statistics.items()})
            groups["log_likelihood"] = _pointwise(design, noise, draws, log, places)
        else:
            draws = laplace.draws(problem.seed)

    sampled, absent = design.weights(draws["slopes"]), draws["slopes"][..., :0]
    parameters = np.concatenate([draws.get(name, absent) for name in _NOISE], axis=-1)
    extras = noise.named(parameters, np.exp(draws["log_shock"]) * design.spread)
    in_residuals = {name: values for name, (_, values) in extras.items()}
    if sensor:
        scales = np.abs(draws["sensor"]) / np.diag(design.basis)
        extras["sensor_scale"] = ("state",), scales
        through_gains = sampled[..., :-1] * scales[:, :, None]
        in_residuals["sensor_share"] = np.linalg.norm(through_gains, axis=-1)
        findings = findings.adding(*sensor_checks(demos, explanation, weights))
    if nuts:
        residuals = (demos.actions - demos.states @ weights[:, :-1].T)[design.rows]
        groups |= predictive_groups(
            residuals, design.runs, demos.action_names, in_residuals, problem.seed
        )
        findings = findings.adding(
            predictive_check(groups, explanation), sampler_check([sampled], statistics["diverging"])
        )
    kind = Note("program", nuts=nuts)
    return linear_estimate(
        problem, "NoiseModel", weights, sampled, findings, kind=kind, extras=extras, groups=groups
    )


def _start(design: Design, fitted: Fitted) -> Arrays:
    """The banded fit, in the program's parameters."""
    fitted = design.fit(fitted.explanation, [fitted.parameters])
    parts = zip(_NOISE, fitted.explanation.noise.split(fitted.parameters), strict=True)
    return {
        "slopes": np.array([equation.slopes for equation in fitted.equations]),
        "log_shock": np.log([equation.shock for equation in fitted.equations]),
        **{name: values for name, values in parts if values.size},
    }


def _sensor_start(design: Design, fitted: Fitted) -> Arrays:
    """Policy and dynamics by instruments, which sensor noise does not bias."""
    if Design(design.demos, fitted.explanation).basis.shape != design.basis.shape:
        raise InputError(
            "sensor_noise=True needs state columns that each vary on their own. Drop the constant "
            "and redundant ones, or use DoubIL."
        )
    start, runs, order = _start(design, fitted), design.runs, fitted.explanation.noise.order
    present, actions = design.tables[0][:, :-1], design.targets
    states = present[:, :-1]

    def solved(inputs: np.ndarray, targets: np.ndarray, lag: int) -> np.ndarray:
        return least_squares(inputs, targets, runs.earlier(inputs, lag), rcond=1e-14).T

    last = runs.earlier(with_constant(np.hstack([states, actions])), 1)
    dynamics = solved(last, states, 1)
    size = (states - last @ dynamics.T)[runs.position > 0].std(0)
    if order:
        start["weights"] = moving_average_start(design, order)
    return start | {
        "slopes": solved(present, actions, max(order, 1)),
        "dynamics": dynamics,
        "process": np.diag(size / 2)[np.tril_indices(len(size))],
        "sensor": size / 2,
    }


def _padded(design: Design, parameters: int) -> tuple[Padded, tuple[np.ndarray, np.ndarray]]:
    runs = design.runs
    places = runs.position, np.cumsum(runs.position == 0) - 1
    shape = runs.longest, int(places[1][-1]) + 1
    if parameters > _MOST_PARAMETERS or shape[0] * shape[1] > _MOST_PADDED_STEPS:
        raise InputError(
            f"NUTS and sensor_noise take up to {_MOST_PARAMETERS} parameters and "
            f"{_MOST_PADDED_STEPS:,} steps, counting every run as long as the longest; this fit "
            f"has {parameters} and {shape[0] * shape[1]:,}. Use the default sampler, or DoubIL."
        )

    def laid_out(values: np.ndarray) -> np.ndarray:
        padded = np.zeros(shape + values.shape[1:], values.dtype)
        padded[places] = values
        return padded

    columns = design.tables[0][:, :-2], design.targets, runs.scored
    return Padded(*map(laid_out, columns)), places  # type: ignore[arg-type]


def _pointwise(
    design: Design, noise: Noise, draws: Arrays, log: Padded, places: tuple[np.ndarray, np.ndarray]
) -> xr.Dataset:
    """The log likelihood of each episode, or each block of time, in the log's own units."""
    clusters = partition(design.demos, 0)
    owner = np.searchsorted(clusters.edges[clusters.first_blocks], design.rows, side="right") - 1
    _, owner = np.unique(owner, return_inverse=True)
    units = np.log(design.spread).sum()
    if "sensor" in draws:
        units -= np.log(np.diag(design.basis)).sum()

    def summed(parameters: Parameters) -> jax.Array:
        densities = step_densities(noise, parameters, log)[places]
        return jax.ops.segment_sum(densities - units * design.runs.scored, owner, owner[-1] + 1)

    values = np.asarray(jax.lax.map(partial(jax.lax.map, summed), draws))
    return chain_dataset({"log": (("episode" if clusters.by_episode else "block",), values)})
