"""An offline method with a network as its policy.

With a network's curvature taken out of the actions, what is left of the expert is linear. So the
method itself, run with a linear policy on that straightened log, chooses the lag or the noise
model, reads the graph and runs its checks. A confounded network has the wrong curvature, so the
linear estimate and the network's fit alternate until they agree on the route.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Protocol

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.explanation_graphs import has_sensor
from causalseq.diagnosis.findings import Note
from causalseq.diagnosis.posterior_checks import precision_check, step_count_check
from causalseq.methods.estimate import Estimate, Posterior
from causalseq.methods.method import Problem
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.networks.half_samples import squared_errors, with_remainder
from causalseq.methods.networks.network_checks import network_findings
from causalseq.policies.last_layer import LastLayerDraws
from causalseq.policies.linear import Linear
from causalseq.stats.chains import Variables
from causalseq.stats.subsamples import study_sample
from causalseq.training.sample import Sample

MOST_ROWS = 200_000
_ATTEMPTS = 3
_TINY = 0.01  # of an action's variance


class NetworkMethod(Protocol):
    """The hooks of `Offline`, which describes them."""

    def _linear(self, problem: Problem) -> Estimate: ...

    def _network(self, problem: Problem, clone: Clone, linear: Estimate) -> NetworkFit: ...

    def _pilot(self, problem: Problem) -> Estimate | None: ...


def fit_network(method: NetworkMethod, problem: Problem) -> Estimate:
    assert problem.policy is not None
    sample = Sample(study_sample(problem.demos, MOST_ROWS), problem.seed)
    sizes = sample.states.shape[1], sample.actions.shape[1]
    untrained = problem.policy._network(*sizes, sample.random)
    if problem.graph is not None:  # whatever the graph refuses is refused before any training
        method._linear(_straightened(problem, sample, np.zeros_like(sample.actions)))
    clone = Clone(sample, untrained)
    linear, fit = _alternate(method, problem, clone)
    return checked(problem, linear, with_posterior(linear, clone, fit), clone, fit)


def checked(
    problem: Problem, linear: Estimate, estimate: Estimate, clone: Clone, fit: NetworkFit
) -> Estimate:
    """The `estimate` with the checks of the straightened log, and those of its network."""
    sample = clone.sample
    errors = next(estimate.squared_errors(problem.demos))
    findings = network_findings(linear, clone, fit, np.quantile(errors, 0.95, axis=(0, 1)))
    if has_sensor(problem.graph or linear.graph):
        findings = findings.adding(Note("noisy_network_inputs"))
    if sample.demos is not problem.demos:
        sampled = Note("subsampled", used=len(sample.rows), steps=problem.demos.steps)
        findings = findings.adding(sampled)
    if findings.objection is None:
        error = np.sqrt(errors.sum(-1)).mean()
        spread = float(np.linalg.norm(sample.action_units.spread))
        findings = findings.adding(
            step_count_check(len(fit.rows), thresholds.FEWEST_NETWORK_STEPS)
            or precision_check(error, spread, thresholds.IMPRECISE_NETWORK)
        )
    return replace(estimate, findings=findings)


def _alternate(
    method: NetworkMethod, problem: Problem, clone: Clone
) -> tuple[Estimate, NetworkFit]:
    """The last linear estimate, and the network on the route that it took."""
    sample, latest = clone.sample, clone.fit
    if _noise_free(clone):  # then the actions themselves show the curvature
        linear = method._linear(_straightened(problem, sample, sample.actions))
        return linear, method._network(problem, clone, linear)
    fits: dict[Hashable, NetworkFit] = {}
    # Weighing every explanation is costly, so the commonest is fitted before the first time.
    lasting = problem.graph is None and _noise_lasts(sample, latest.outputs)
    if lasting and (pilot := method._pilot(_straightened(problem, sample, latest.outputs))):
        latest = fits[_essence(pilot)] = method._network(problem, clone, pilot)
    for _ in range(_ATTEMPTS):
        linear = method._linear(_straightened(problem, sample, latest.outputs))
        if _essence(linear) in fits:
            break
        fit = fits[_essence(linear)] = method._network(problem, clone, linear)
        if fit is latest:
            break
        latest = fit
    return linear, fits[_essence(linear)]


def _straightened(problem: Problem, sample: Sample, outputs: np.ndarray) -> Problem:
    """The linear problem that is left once the curvature of `outputs` is taken out of the log."""
    curvature = sample.curvature(outputs) * sample.action_units.spread
    straightened = replace(sample.demos, actions=sample.demos.actions - curvature)
    # A network's own error is correlated over time, and on all of a long log the tests would
    # take it for lasting noise. On a part, they see what is large next to that error.
    rows = max(len(sample.rows) // 8, int(np.clip(24_000 // len(curvature.T), 4000, 8000)))
    demos = study_sample(straightened, rows)
    return replace(problem, demos=demos, policy=Linear(), env=None, straightened=True)


def _essence(linear: Estimate) -> Hashable:
    """What a refit is worth: one lag of instruments or a stack of them is the same route."""
    if (route := linear.route) is None:
        return linear.noise
    return route.lag, route.given, frozenset(name for name, _ in route.instruments)


def with_posterior(linear: Estimate, clone: Clone, fit: NetworkFit) -> Estimate:
    sample, spread = clone.sample, clone.sample.action_units.spread
    units = sample.demos.state_names, sample.state_units, sample.action_units
    policy = fit.network.policy(*units)
    bc = policy if fit is clone.fit else clone.fit.network.policy(*units)
    moves, remainder = with_remainder(fit, clone.fit.outputs)
    moves, remainder = (moves * spread[:, None]).astype(np.float32), remainder * spread**2
    experts = LastLayerDraws(policy, fit.layer.basis.policy(*units), moves[None], remainder[None])
    beyond: Variables = {"error_beyond_last_layer": ((), np.sqrt(experts.remainder.sum(-1)))}
    posterior = Posterior(experts, Note("last_layer"), extras=beyond)
    return replace(linear, policy=policy, bc=bc, posterior=posterior)


def _noise_free(clone: Clone) -> bool:
    """Whether the clone's residuals are tiny, and no more than the network's own error explains."""
    sample, cloned = clone.sample, clone.fit
    residual = np.mean((sample.actions - cloned.outputs)[sample.rows] ** 2, axis=0)
    if residual.max() > _TINY:
        return False
    floor, remainder = squared_errors(cloned)
    return bool(residual.sum() < (3 * floor + 8 * remainder).sum())


def _noise_lasts(sample: Sample, outputs: np.ndarray) -> bool:
    """Whether the residuals of neighbouring steps are plainly correlated."""
    earlier, usable = sample.demos.earlier(1), sample.demos.usable
    paired = usable & (earlier >= 0) & usable[earlier]
    residuals = sample.actions - outputs
    products = residuals[paired] * residuals[earlier[paired]]
    plain = products.sum(0) ** 2 > 16 * (products**2).sum(0)
    return bool(paired.sum() > max(len(sample.rows) / 2, 100) and plain.any())
