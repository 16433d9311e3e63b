"""NoiseModel: the likelihood of the actions under a policy with ARMA noise.

    a[t] = clip(m[t] + c + n[t])                   offset c ~ N(0, τ²), once an episode
    n[t] = Σ φ[i] n[t−i] + e[t] + Σ θ[j] e[t−j]    shocks e[t] ~ N(0, σ²)

m[t] is π(s[t]), through any habits that the expert has (`stats.habits`). The innovation e[t] is
independent of all before it, s[t] included, so maximum likelihood is consistent in closed loop.
System identification calls this the prediction-error method, on a Box–Jenkins model. Given φ, θ and
the inertia, a linear π is least squares on whitened columns (`stats.prediction_error`). Clipping
(`stats.censoring`) and a noisy sensor (`stats.sensor`) only add noise of known size. NUTS uses the
model as a NumPyro program (`noise_program`), and a network descends the same likelihood
(`networks.noise_loss`).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from causalseq.diagnosis.check import Code, failure
from causalseq.diagnosis.explanation_graphs import has_sensor
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.weighing.decision import Decision, close_to
from causalseq.diagnosis.weighing.noise_checks import hausman_check, innovation_check
from causalseq.diagnosis.weighing.noise_search import Family
from causalseq.diagnosis.weighing.ranking import rank
from causalseq.diagnosis.weighing.rivals import range_note, untold
from causalseq.diagnosis.weighing.screening import LONGEST
from causalseq.errors import InputError, check_sampler, whole_number
from causalseq.methods.by_likelihood import by_likelihood
from causalseq.methods.by_route import by_graph
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.networks.noise_loss import maximise_likelihood
from causalseq.methods.offline import Offline
from causalseq.stats.arma import Noise
from causalseq.stats.habits import NO_HABITS, Wanted


@dataclass(frozen=True)
class NoiseModel(Offline):
    """The policy and its noise, fitted together by exact likelihood (the prediction-error method).

    It is more accurate than instruments when the model is right, and is tested against them. With
    `policy=Dynamic()` it fits the expert's habits too.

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
    _takes_habits: ClassVar = True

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
        traits = problem.traits
        if (traits.parametric or not traits.linear) and traits.deconfoundable:
            if self.sampler and not traits.parametric:
                raise InputError(
                    "sampler='nuts' is for linear policies and laws. Leave it out for a network."
                )
            if self.sensor_noise or has_sensor(problem.graph):
                raise InputError(
                    "NoiseModel allows for a noisy sensor only with a linear policy. Use "
                    "policy=Linear(), or fit by DoubIL or ResiduIL."
                )
        return super()._estimate(problem)

    def _linear(self, problem: Problem) -> Estimate:
        settings = self if problem.graph is None else self._under_graph(problem)
        if settings is None:
            return by_graph(problem, "NoiseModel", [])
        decision = settings._decision(problem)
        sampler = None if problem.tangent else settings.sampler  # the law itself is sampled later
        return by_likelihood(problem, "NoiseModel", decision, sampler)

    def _network(self, problem: Problem, clone: Clone, linear: Estimate) -> NetworkFit:
        if linear.fitted is None or not linear.noise.size:
            return clone.fit
        guess = clone.sample.action_units.standard(linear.policy(clone.sample.demos.states))
        return maximise_likelihood(clone, linear.noise, guess, linear.fitted.design.given)

    def _pilot(self, problem: Problem) -> Estimate | None:
        return NoiseModel(lag=1)._linear(problem) if self == NoiseModel() else None

    def _under_graph(self, problem: Problem) -> NoiseModel | None:
        """These settings completed from the graph; None if it has no such noise."""
        sensor = has_sensor(problem.graph)
        if problem.drawn and needs_likelihood(problem):
            if problem.drawn.explanation.disturbance == "shared":
                return None
            noise = problem.drawn.explanation.noise
        else:
            graph = problem.routes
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
        demos, order, wanted = problem.demos, self.lag, _wanted(problem)
        if self.offset and len(set(demos.episode[demos.usable])) < 2:
            raise InputError(
                "One episode's offset cannot be told from the intercept. Give several."
            )
        named = order is not None or self.autoregressive is not None or self.offset
        if not (named or self.sensor_noise):
            if (decision := problem.weighed(wanted)).fitted is not None:
                return decision
            order, named = decision.lag, True
        family = Family(Noise(order or 0, self.autoregressive or 0, self.offset), order is None)
        design = problem.design(wanted or NO_HABITS, clipped=wanted is not None)
        ranked = rank(design.sampled(), demos, family if named else None, self.sensor_noise)
        fitted = ranked[0][0]
        explanation, sensor = fitted.explanation, fitted.design.sensor
        exact = problem.dynamics.exact if sensor is None else sensor.exact
        claims = [
            Note("likelihood", explanation=explanation),
            Note("model_is_true", explanation=explanation),
        ]
        if sensor:
            claims = [Note("sensor_model", explanation=replace(explanation, sensor=False))]
        findings = Findings().adding(
            *claims,
            innovation_check(fitted),
            hausman_check(fitted) if explanation.finite else None,
            untold(fitted, exact, False, declared=problem.graph is not None),
            range_note(fitted) if order is None else None,
        )
        drawn = problem.drawn if wanted and problem.drawn and problem.drawn.habitual else None
        if drawn and not all(drawn.draws(explanation.habits_of(a)) for a in design.actions):
            findings = findings.adding(failure(Code.DRAWN_LAGS, explanation=explanation))
        explanation = replace(explanation, disturbance="none" if exact else "own")
        return Decision(findings, explanation, fitted, others=close_to(fitted, ranked))


def needs_likelihood(problem: Problem) -> bool:
    """Whether, under a graph, there is something that no instrument or adjustment allows for."""
    drawn = problem.drawn
    if problem.traits.habits or drawn is None or drawn.explanation.disturbance == "shared":
        return problem.traits.habits is not None
    if problem.policy is None and (drawn.habitual or problem.sides is not None):
        return True
    noise, sensor = drawn.explanation.noise, drawn.explanation.sensor
    endless = noise.offset or (sensor and noise.autoregressive)
    return bool(endless) and not drawn.habitual and not (sensor and problem.curved)


def _wanted(problem: Problem) -> Wanted | None:
    """The habits that the policy class and the graph allow; None if the policy can have none."""
    said, drawn = problem.traits.habits, problem.drawn
    if drawn is None or (said is None and problem.policy is not None):
        return said
    if not drawn.habitual:
        return said or drawn.wanted
    said, width = said or Wanted(), len(problem.demos.state_names)
    merged = Wanted(
        *(
            ours if ours is not None else theirs
            for ours, theirs in zip(said, drawn.wanted, strict=True)
        )
    )
    if said.delay is True and drawn.wanted.delay:
        merged = merged._replace(delay=drawn.wanted.delay)
    if not drawn.wanted.allows(merged.fewest(width)):
        raise InputError(
            "The graph draws other habits than the policy class has. Make them agree, or leave the "
            "habits out of one of them."
        )
    return merged
