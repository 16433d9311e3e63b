"""NoiseModel: the likelihood of the actions under a policy with ARMA noise.

    a[t] = π(s[t]) + c + n[t]                      offset c ~ N(0, τ²), once an episode
    n[t] = Σ φ[i] n[t−i] + e[t] + Σ θ[j] e[t−j]    shocks e[t] ~ N(0, σ²)

The innovation e[t] is independent of all before it, s[t] included, so maximum likelihood is
consistent in closed loop. System identification calls this the prediction-error method. Given φ and
θ, a linear π is least squares on whitened columns (`stats.arma`, `stats.prediction_error`). NUTS
and a noisy sensor use the model as a NumPyro program (`noise_program`), and a network descends the
same likelihood (`networks.noise_loss`).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from causalseq.diagnosis.check import Code, failure
from causalseq.diagnosis.explanation_graphs import explanation_of, graph_of, has_sensor
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.weighing.decision import Decision, weigh
from causalseq.diagnosis.weighing.likelihood import Design
from causalseq.diagnosis.weighing.noise_checks import hausman_check, innovation_check
from causalseq.diagnosis.weighing.screening import LONGEST
from causalseq.diagnosis.weighing.search import Search
from causalseq.errors import InputError, whole_number
from causalseq.methods.by_route import by_graph
from causalseq.methods.estimate import Estimate
from causalseq.methods.linear_estimates import linear_estimate
from causalseq.methods.method import Problem, check_sampler
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.networks.noise_loss import maximise_likelihood
from causalseq.methods.offline import Offline
from causalseq.stats.arma import Noise
from causalseq.stats.subsamples import affordable_sample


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

    _takes_graph: ClassVar = True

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
        check_sampler(self.sampler)

    def _estimate(self, problem: Problem) -> Estimate:
        if not problem.traits.linear and problem.traits.deconfoundable:
            if self.sampler:
                raise InputError(
                    "sampler='nuts' is for linear policies. Leave it out for a network."
                )
            if self.sensor_noise or has_sensor(problem.graph):
                raise InputError(
                    "NoiseModel allows for a noisy sensor only with a linear policy. Use "
                    "policy=Linear(), or fit the network by DoubIL or ResiduIL."
                )
        return super()._estimate(problem)

    def _linear(self, problem: Problem) -> Estimate:
        settings = self if problem.graph is None else self._under_graph(problem)
        if settings is None:
            return by_graph(problem, "NoiseModel", [])
        decision = settings._decision(problem)
        return by_likelihood(problem, "NoiseModel", decision, settings.sampler)

    def _network(self, problem: Problem, clone: Clone, linear: Estimate) -> NetworkFit:
        if not linear.noise.size:
            return clone.fit
        guess = clone.sample.action_units.standard(linear.policy(clone.sample.demos.states))
        return maximise_likelihood(clone, linear.noise, guess, linear.conditioned)

    def _pilot(self, problem: Problem) -> Estimate | None:
        return NoiseModel(lag=1)._linear(problem) if self == NoiseModel() else None

    def _under_graph(self, problem: Problem) -> NoiseModel | None:
        """These settings completed from the graph; None if it has no such noise."""
        graph, sensor = problem.routes, has_sensor(problem.graph)
        if (noise := noise_with_offset(problem)) is None:
            routes = filter(None, [graph.adjustment(), *graph.instruments()])
            finite = [route.memory for route in routes if route.memory is not None]
            if not finite:
                fading = graph.adjustment() is not None and graph.claims_markov()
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

    def _decision(self, problem: Problem) -> Decision:
        """The noise that the settings name or the data choose, fitted to a sample, and tested."""
        sample, order = affordable_sample(problem.demos), self.lag
        if self.offset and len(set(sample.episode[sample.usable])) < 2:
            raise InputError(
                "One episode's offset cannot be told from the intercept. Give several."
            )
        if order is None and self.autoregressive is None and not self.offset:
            decision = weigh(problem.demos, problem.dynamics)
            if decision.fitted is not None and not self.sensor_noise:
                return decision
            order = decision.lag
        noise = Noise(order or 0, self.autoregressive or 0, self.offset)
        for running in (False, True):
            search = Search(sample, running)
            fitted = search.family(noise) if order is None else search.exactly(noise)
            white = not fitted.explanation.size
            if white or self.sensor_noise or not search.overlooks_cuts(fitted, problem.demos):
                break
        explanation = fitted.explanation
        if self.sensor_noise:
            findings = Findings().adding(Note("sensor_model", explanation=explanation))
            return Decision(findings, replace(explanation, sensor=True), fitted)
        exact = problem.dynamics.exact
        lacking = Code.PROCESS_NOISE if problem.graph is None else Code.DECLARED_PROCESS_NOISE
        findings = Findings().adding(
            Note("likelihood", explanation=explanation),
            Note("model_is_true", explanation=explanation),
            innovation_check(fitted),
            hausman_check(fitted) if explanation.finite else None,
            failure(lacking) if noise.autoregressive and exact else None,
        )
        return Decision(
            findings, replace(explanation, disturbance="none" if exact else "own"), fitted
        )


def noise_with_offset(problem: Problem) -> Noise | None:
    """The graph's noise, if it has an offset. No instrument survives one, but it can be fitted."""
    drawn = explanation_of(problem.binding)
    return drawn.noise if drawn and drawn.only_noise and drawn.noise.offset else None


def by_likelihood(
    problem: Problem, method: str, decision: Decision, sampler: str | None = None
) -> Estimate:
    """Carry the fit that was decided on from a sample to the whole log, and draw its posterior."""
    fitted, findings, sensor = decision.fitted, decision.findings, decision.explanation.sensor
    assert fitted is not None
    explanation, noise = fitted.explanation, fitted.explanation.noise
    if fitted.design.demos is not problem.demos:
        whole = Design(problem.demos, explanation, fitted.design.running)
        fitted = whole.fit(explanation, [fitted.parameters])
        if any(check.code == Code.INNOVATIONS for check in findings.checks):
            findings = findings.adding(innovation_check(fitted))
    runs = fitted.design.runs
    if fitted.biased_by_cuts and findings.objection is None:  # a wrong model can look like cuts
        findings = findings.adding(failure(Code.FRESH_OPENINGS))
    if 0 < noise.size >= runs.longest - 1:
        short = failure(Code.EPISODE_LENGTH, runs.longest, explanation=explanation)
        findings = findings.adding(short)

    if sampler or sensor:
        from causalseq.methods.noise_program import by_program

        estimate = by_program(problem, fitted, findings, sensor, nuts=bool(sampler))
    else:
        weights, parameters, shocks = fitted.draws(problem.seed)
        extras = noise.named(parameters[None], shocks[None])
        kind = Note("gaussian_at_maximum")
        estimate = linear_estimate(
            problem, method, fitted.weights, weights, findings, kind=kind, extras=extras
        )
    graph = graph_of(decision.explanation)
    return replace(estimate, lag=noise.order, graph=graph, noise=noise, conditioned=runs.given)
