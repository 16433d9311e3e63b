"""NoiseModel: the likelihood of the actions under a policy with ARMA noise."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from causalseq.errors import InputError, whole_number
from causalseq.graph import Graph
from causalseq.inference import findings
from causalseq.inference.arma import Noise, autoregression
from causalseq.inference.cells import affordable_sample
from causalseq.inference.diagnosis import Diagnosis
from causalseq.inference.explanation import Explanation
from causalseq.inference.fitted import Fitted, Regression
from causalseq.inference.noise_checks import against_instruments, innovation_check
from causalseq.inference.screening import LONGEST
from causalseq.inference.search import Search
from causalseq.inference.usual_graphs import graph_of, noise_of
from causalseq.inference.weighing import weigh
from causalseq.methods.base import Offline, Problem
from causalseq.methods.by_graph import by_graph
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.linear import Solution

_KIND = (
    "A Gaussian approximation at the maximum of the exact likelihood, with a covariance that is "
    "robust to shocks of varying size."
)


@dataclass(frozen=True)
class NoiseModel(Offline):
    """The policy and its noise, fitted together by exact likelihood (the prediction-error method).

    It is more accurate than instruments when the model is right, and is tested against them.

    Args:
        lag: The moving-average order: noise lasts `lag + 1` steps. Left out, it comes from the
            graph, or from the data.
        autoregressive: The autoregressive order. Left out, it is 0 if `lag` is given.
        offset: Whether each episode adds a constant of its own to the actions.
        sensor_noise: Whether the logged state is a noisy reading of the one that the expert saw.
            The dynamics are then fitted too, and taken to be linear.
        sampler: `"nuts"` for a Markov chain with its checks and a pointwise log likelihood.
            Left out, the posterior is a Gaussian approximation.
    """

    lag: int | None = None
    autoregressive: int | None = None
    offset: bool = False
    sensor_noise: bool = False
    sampler: Literal["nuts"] | None = None

    def __post_init__(self) -> None:
        for name, most in (("lag", LONGEST), ("autoregressive", 5)):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least=0, most=most)
        for name in ("offset", "sensor_noise"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.sampler not in (None, "nuts"):
            raise InputError(f"sampler= takes 'nuts' or None, not {self.sampler!r}.")

    def _solve(self, problem: Problem) -> Solution:
        settings = self
        if problem.graph is not None:
            graph = GraphRoutes(problem)
            allowed = self._under(graph)
            if allowed is None:
                return by_graph(problem, graph, [], "NoiseModel")
            settings = allowed
        fitted, diagnosis, settled = settings._chosen(problem)
        solution = replace(by_likelihood(problem, fitted, diagnosis, settled), method="NoiseModel")
        if not (settings.sampler or settings.sensor_noise):
            return solution
        from causalseq.methods.noise_program import resampled

        return resampled(problem, solution, fitted, settings.sensor_noise, settings.sampler)

    def _under(self, graph: GraphRoutes) -> NoiseModel | None:
        """These settings completed from a graph; None if the graph has no such noise."""
        noise, adjustment = noise_of(graph.graph), graph.adjustment()
        sensor = any(variable.measures for variable in graph.graph.variables.values())
        finite = [
            route.memory
            for route in [adjustment, *graph.instruments()]
            if route and route.memory is not None
        ]
        if noise is None or not noise.offset:
            if not finite:
                fading = adjustment is not None and graph.claims_markov()
                return replace(self, autoregressive=self.autoregressive or 1) if fading else None
            if min(finite) and not (sensor or graph.noise_enters_by_actions()):
                return None
            noise = Noise(min(finite))
        if self.lag is not None and self.lag < noise.order:
            raise InputError(
                f"The graph forbids lag {self.lag}: its noise needs {noise.order}. Leave lag= out."
            )
        return replace(
            self,
            lag=noise.order if self.lag is None else self.lag,
            autoregressive=self.autoregressive or noise.autoregressive,
            offset=self.offset or noise.offset,
            sensor_noise=self.sensor_noise or sensor,
        )

    def _chosen(self, problem: Problem) -> tuple[Fitted, Diagnosis, Graph]:
        """The noise that the settings name or the data choose, fitted to a sample, and judged."""
        sample = affordable_sample(problem.demos)
        if self.offset and len(set(sample.episode[sample.usable])) < 2:
            raise InputError(
                "One episode's offset cannot be told from the intercept. Give several."
            )
        order = self.lag
        if order is None and self.autoregressive is None and not self.offset:
            finding = weigh(problem.demos, problem.dynamics)
            if finding.fitted is not None and not self.sensor_noise:
                return finding.fitted, finding.diagnosis, finding.graph
            order = finding.lag
        noise = Noise(order or 0, self.autoregressive or 0, self.offset)
        for running in (False, True):
            search = Search(sample, running)
            fitted = search.family(noise) if order is None else search.exactly(noise)
            white = not fitted.explanation.size
            if white or self.sensor_noise or not search.overlooks_cuts(fitted, problem.demos):
                break
        explanation, moves = fitted.explanation, problem.dynamics
        if self.sensor_noise:
            diagnosis = findings.with_sensor(explanation)
            return fitted, diagnosis, graph_of(explanation, "measured")
        checks = [innovation_check(fitted), *([against_instruments(fitted)] * explanation.finite)]
        diagnosis = findings.assumed(explanation, checks)
        if noise.autoregressive and moves.exact:
            diagnosis = replace(findings.fading_with_exact_dynamics(), checks=tuple(checks))
        return fitted, diagnosis, graph_of(explanation, "exact" if moves.exact else "noisy")


def by_likelihood(problem: Problem, fitted: Fitted, diagnosis: Diagnosis, graph: Graph) -> Solution:
    """The Gaussian approximation. A fit to a sample of the log is first carried to all of it."""
    explanation, noise = fitted.explanation, fitted.explanation.noise
    if fitted.regression.demos is not problem.demos:
        whole = Regression(problem.demos, explanation, fitted.regression.running)
        fitted = whole.fit(explanation, [fitted.parameters])
        check = innovation_check(fitted)
        checks = [check if old.name == check.name else old for old in diagnosis.checks]
        diagnosis = replace(diagnosis, checks=tuple(checks))
        if diagnosis.verdict == "identified" and any(old.failed for old in checks):
            diagnosis = replace(
                findings.assumed(explanation, checks), explanations=diagnosis.explanations
            )
    too_short = 0 < noise.size >= fitted.regression.runs.longest - 1
    if diagnosis.verdict == "identified" and (fitted.biased or too_short):
        weak = findings.biased_by_cuts() if fitted.biased else findings.too_short_for(explanation)
        diagnosis = replace(diagnosis, verdict="weak", reason=weak.reason, advice=weak.advice)
    weights, parameters, shocks = fitted.draws(problem.seed)
    partial, moving, offset = noise.split(parameters[None])
    variables = noise_variables(
        noise, autoregression(partial), moving, shocks[None], np.exp(offset)
    )
    method = "NoiseModel" if explanation != Explanation() else "BC"
    basis = (noise,) * len(fitted.equations)
    return Solution(
        method,
        fitted.weights,
        weights[None],
        _KIND,
        diagnosis,
        noise.order,
        basis,
        graph,
        variables,
        given=fitted.regression.runs.given,
    )


def noise_variables(
    noise: Noise, feedback: np.ndarray, weights: np.ndarray, shocks: np.ndarray, offset: np.ndarray
) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """The noise's (chain, draw, action, ...) draws by name; `offset` is in shocks."""
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        "noise_scale": (("action",), shocks)
    }
    if noise.order:
        variables["moving_average"] = (("action", "moving_average_lag"), weights)
    if noise.autoregressive:
        variables["autoregression"] = (("action", "autoregression_lag"), feedback)
    if noise.offset:
        variables["offset_scale"] = (("action",), offset[..., 0] * shocks)
    return variables
