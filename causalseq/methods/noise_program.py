"""NoiseModel through its NumPyro program: for NUTS, and for a noisy sensor."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import xarray as xr

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.inference import findings, kalman
from causalseq.inference.arma import autoregression
from causalseq.inference.cells import partition
from causalseq.inference.diagnosis import Check, Diagnosis
from causalseq.inference.estimate import Estimate
from causalseq.inference.fitted import Fitted, Regression
from causalseq.inference.posterior import SAMPLES, sample_coordinates
from causalseq.inference.predictive import predictive_check, predictive_groups
from causalseq.inference.restrictions import agreement, restriction_checks
from causalseq.inference.routes import lagged_route
from causalseq.inference.sampling import Arrays, Laplace, chain_check
from causalseq.inference.screening import moving_average_start
from causalseq.inference.two_stage import two_stage
from causalseq.methods.base import Problem
from causalseq.methods.linear import Solution
from causalseq.methods.noise_model import noise_variables

_MOST_PARAMETERS, _MOST_PADDED_STEPS = 200, 200_000


def resampled(
    problem: Problem, solution: Solution, fitted: Fitted, sensor: bool, sampler: str | None
) -> Solution:
    """`solution` with its estimate and posterior taken from the program instead."""
    demos, noise = problem.demos, fitted.explanation.noise
    regression = Regression(demos, fitted.explanation, fitted.regression.running, rotate=not sensor)
    start = _sensor_start(regression, fitted) if sensor else _start(fitted, regression)
    log, places = _padded(regression, sum(values.size for values in start.values()))
    shapes = {name: values.shape for name, values in start.items()}
    groups, checks = {}, []
    with jax.enable_x64(True):
        laplace = Laplace(partial(kalman.program, noise, shapes, log), start)
        weights = regression.weights(laplace.mode["slopes"])
        if sampler == "nuts":
            draws, statistics = laplace.nuts(problem.seed)
            coordinates = sample_coordinates(draws["slopes"])
            groups["sample_stats"] = xr.Dataset(
                {k: (SAMPLES, v) for k, v in statistics.items()}, coordinates
            )
            groups["log_likelihood"] = _pointwise(regression, fitted, draws, log, places)
        else:
            draws = laplace.draws(problem.seed)

    sampled = regression.weights(draws["slopes"])
    variables = _variables(regression, fitted, draws)
    if sensor:
        checks += _against_instruments(demos, fitted, weights)
    if sampler == "nuts":
        named = {name: values for name, (_, values) in variables.items() if name != "sensor_scale"}
        if sensor:
            shares = sampled[..., :-1] * variables["sensor_scale"][1][:, :, None]
            named["sensor_share"] = np.linalg.norm(shares, axis=-1)
        rows = regression.rows
        residuals = demos.actions[rows] - demos.states[rows] @ weights[:, :-1].T
        groups |= predictive_groups(
            residuals, regression.runs, demos.action_names, named, problem.seed
        )
        checks += [predictive_check(groups), chain_check(sampled, statistics["diverging"])]
    kind = "Draws by NUTS from" if sampler == "nuts" else "A Gaussian approximation at the mode of"
    return replace(
        solution,
        weights=weights,
        draws=sampled,
        kind=f"{kind} the exact likelihood with weak normal priors.",
        diagnosis=_judged(solution.diagnosis, fitted, checks),
        variables=variables,
        groups=groups,
    )


def _start(fitted: Fitted, regression: Regression) -> Arrays:
    """The banded fit, in the program's parameters."""
    fitted = regression.fit(fitted.explanation, [fitted.parameters])
    parts = zip(
        ("partial", "weights", "log_offset"),
        fitted.explanation.noise.split(fitted.parameters),
        strict=True,
    )
    return {
        "slopes": np.array([equation.slopes for equation in fitted.equations]),
        "log_shock": np.log([equation.shock for equation in fitted.equations]),
        **{name: values for name, values in parts if values.size},
    }


def _sensor_start(regression: Regression, fitted: Fitted) -> Arrays:
    """Policy and dynamics by instruments, which sensor noise does not bias."""
    if Regression(regression.demos, fitted.explanation).basis.shape != regression.basis.shape:
        raise InputError(
            "sensor_noise=True needs state columns that each vary on their own. Drop the constant "
            "and redundant ones, or use DoubIL."
        )
    start, runs, order = _start(fitted, regression), regression.runs, fitted.explanation.noise.order
    present = regression.tables[0][:, :-1]
    states, actions = (
        present[:, :-1],
        np.column_stack([table[:, -1] for table in regression.tables]),
    )

    def solved(inputs: np.ndarray, targets: np.ndarray, instruments: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(instruments.T @ inputs, instruments.T @ targets)[0].T

    last = runs.earlier(np.hstack([states, actions, present[:, -1:]]), 1)
    dynamics = solved(last, states, runs.earlier(last, 1))
    size = (states - last @ dynamics.T)[runs.position > 0].std(0)
    if order:
        start["weights"] = moving_average_start(regression, order)
    return start | {
        "slopes": solved(present, actions, runs.earlier(present, max(order, 1))),
        "dynamics": dynamics,
        "process": np.diag(size / 2)[np.tril_indices(len(size))],
        "sensor": size / 2,
    }


def _padded(
    regression: Regression, parameters: int
) -> tuple[kalman.Padded, tuple[np.ndarray, np.ndarray]]:
    runs = regression.runs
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

    actions = np.column_stack([table[:, -1] for table in regression.tables])
    columns = regression.tables[0][:, :-2], actions, runs.scored
    return kalman.Padded(*map(laid_out, columns)), places  # type: ignore[arg-type]


def _pointwise(
    regression: Regression,
    fitted: Fitted,
    draws: Arrays,
    log: kalman.Padded,
    places: tuple[np.ndarray, np.ndarray],
) -> xr.Dataset:
    """The log likelihood of each episode, or each block of time, in the log's own units."""
    cells = partition(regression.demos, 0)
    owner = np.searchsorted(cells.edges[cells.first_cells], regression.rows, side="right") - 1
    _, owner = np.unique(owner, return_inverse=True)
    units = np.log(regression.spread).sum()
    if "sensor" in draws:
        units -= np.log(np.diag(regression.basis)).sum()

    def summed(parameters: kalman.Parameters) -> jax.Array:
        densities = kalman.log_densities(fitted.explanation.noise, parameters, log)[places]
        return jax.ops.segment_sum(densities - units * regression.runs.scored, owner, owner[-1] + 1)

    values = np.asarray(jax.lax.map(partial(jax.lax.map, summed), draws))
    unit = "episode" if cells.unit == "episodes" else "block"
    return xr.Dataset({"log": ((*SAMPLES, unit), values)}, sample_coordinates(values))


def _variables(
    regression: Regression, fitted: Fitted, draws: Arrays
) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    absent = draws["slopes"][..., :0]
    variables = noise_variables(
        fitted.explanation.noise,
        autoregression(draws.get("partial", absent)),
        draws.get("weights", absent),
        np.exp(draws["log_shock"]) * regression.spread,
        np.exp(draws.get("log_offset", absent)),
    )
    if "sensor" in draws:
        variables["sensor_scale"] = (
            ("state",),
            np.abs(draws["sensor"]) / np.diag(regression.basis),
        )
    return variables


def _against_instruments(demos: Demonstrations, fitted: Fitted, weights: np.ndarray) -> list[Check]:
    name = "Noise model against instruments"
    if not fitted.explanation.finite:
        return [Check(name, "skipped", "under this noise no earlier state is an instrument")]
    route = lagged_route(demos, [max(fitted.explanation.noise.order, 1)])
    other = two_stage(demos, route, partition(demos, len(route.instruments))).estimate
    # The likelihood is the more precise, so the difference varies no more than the instruments do.
    fixed = Estimate(weights, np.zeros_like(other.influence), other.partition)
    checks = restriction_checks(demos, route, other.gain)
    p_value = agreement(fixed, other, demos)
    if p_value is not None:
        checks.append(
            Check.of(name, p_value, "the two estimates agree", "the two estimates disagree")
        )
    return checks


def _judged(diagnosis: Diagnosis, fitted: Fitted, checks: list[Check]) -> Diagnosis:
    diagnosis = replace(diagnosis, checks=(*diagnosis.checks, *checks))
    failed = [check for check in checks if check.failed]
    if diagnosis.verdict != "identified" or not failed:
        return diagnosis
    if failed[-1].name == "Sampler":
        reason = f"The sampler did not settle: {failed[-1].detail}."
        advice = "Use the default sampler, or a simpler model of the noise."
        return replace(diagnosis, verdict="weak", reason=reason, advice=advice)
    return findings.assumed(fitted.explanation, diagnosis.checks)
