"""`fit(demos, model=model)`: the posterior of the user's own model, and the checks of it.

The policy is the decision's mechanism at the posterior's centre. `scm.likelihood` says how the log
is scored, and `scm.deciding` what the policy does about latent variables.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import jax
import numpy as np
from scipy.stats import mode

from causalseq.data import Demonstrations, select_rows, with_state_order
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure, judged, skipped
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.model_checks import (
    gap_check,
    prior_check,
    residual_checks,
    simulation_check,
)
from causalseq.diagnosis.posterior_checks import precision_check, sampler_check, step_count_check
from causalseq.errors import InputError
from causalseq.graph.causal_graph import with_variables
from causalseq.methods.cloning import plain_clone
from causalseq.methods.estimate import Estimate, Posterior
from causalseq.methods.method import Method, Problem
from causalseq.policies.base import Policy
from causalseq.policies.choice import distance
from causalseq.replay.model_plant import ModelPlant
from causalseq.replay.roles import with_exogenous
from causalseq.scm import inference
from causalseq.scm.deciding import on_readings
from causalseq.scm.information import Information
from causalseq.scm.logs import (
    alphabetical_actions,
    check_widths,
    columns,
    from_demonstrations,
    logged_columns,
)
from causalseq.scm.model import Model
from causalseq.scm.model_draws import ModelDraws, expert_plan, scored_for_a_policy
from causalseq.scm.model_policy import ModelPolicy
from causalseq.scm.modes import descended
from causalseq.scm.residuals import residuals
from causalseq.scm.sampling import Sample, Settings
from causalseq.scm.system import name_of
from causalseq.scm.unknowns import unknown_names
from causalseq.stats.subsamples import study_sample

_CHAINS, _WARMUP, _DRAWS = 4, 250, 500
# A second try takes smaller steps and more draws, unless the first was already slow.
_ACCEPTANCE, _SLOW_STEPS = (0.8, 0.97), 100
_CHECKED_DRAWS, _SPREAD_DRAWS, _TWIN_STARTS, _NUDGE = 5, 40, 8, 0.01
_TAKEN = {"action", "chain", "draw", "coefficients", "intercepts"}
_TAKEN |= {f"{whose}_error{end}" for whose in ("policy", "bc") for end in ("", "_by_action")}


def as_modelled(model: Model, demos: Demonstrations) -> Demonstrations:
    """The log with the model's order of states, its actions, and its exogenous columns."""
    system = model._system
    check_widths(system, demos)
    demos = with_state_order(demos, columns(system, *system.state))
    numbers, labels = from_demonstrations(system, demos)[system.action], demos.action_labels
    if labels is not None and not system.actions:
        raise InputError(
            f"The log's action is a label, but the model's {system.action!r} is not one of a few "
            "numbered from 0. Read the log without discrete=, or give Model actions=."
        )
    if system.actions:
        if labels is None or np.asarray(labels).dtype.kind in "iuf":
            labels = tuple(range(system.actions))
        if len(labels) != system.actions:
            raise InputError(
                f"The model has {system.actions} actions, and the log names {len(labels)}. List "
                "them all, in the model's order, in discrete=."
            )
        actions = numbers[demos.episode, demos.step].reshape(-1, 1)
        demos = replace(demos, actions=actions, action_labels=labels)
    return with_exogenous(demos, ModelPlant(model, demos).exogenous)


@dataclass(frozen=True)
class ByModel(Method):
    """It takes a log that is `as_modelled`."""

    model: Model

    def _estimate(self, problem: Problem) -> Estimate:
        demos, system = problem.demos, self.model._system
        for name in _TAKEN.intersection(
            v.name for v in system.variables if not v.timed and v.latent
        ):
            raise InputError(f"The posterior has its own {name!r}. Rename the model's.")
        zeros = {name: np.zeros(system[name].shape) for name in unknown_names(system)}
        blank = ModelPolicy(demos.state_names, self.model, zeros, demos.action_labels)
        blank = blank._probing(demos)
        assert blank._planned  # a decision that no policy can follow is refused before sampling
        with jax.enable_x64(True):
            return _Fitting(demos, blank, *self._sampled(problem)).estimate()

    def _sampled(self, problem: Problem) -> tuple[Sample, Check]:
        system = self.model._system
        for tries, acceptance in enumerate(_ACCEPTANCE, 1):
            settings = Settings(problem.seed, tries * _DRAWS, tries * _WARMUP, _CHAINS, acceptance)
            drawn = inference.sampled(
                system, problem.demos, settings, required=scored_for_a_policy(system)
            )
            check = sampler_check([drawn.positions], drawn.statistics["diverging"])
            if not check.failed or drawn.statistics["n_steps"].mean() > _SLOW_STEPS:
                break
        return drawn, replace(check, facts={**check.facts, "model": True})


class _Fitting:
    def __init__(
        self, demos: Demonstrations, blank: ModelPolicy, drawn: Sample, mixed: Check
    ) -> None:
        self.demos, self.drawn, self.mixed, self.blank = demos, drawn, mixed, blank
        self.system, self.sample = blank.model._system, study_sample(demos)
        self.groups = inference.further_groups(drawn, demos)
        self.centre = self._centre()
        self.actions = self._policy(self.centre).predict(self.sample)
        self.spread = 1.0 if demos.discrete else np.linalg.norm(demos.actions[demos.usable].std(0))

    def estimate(self) -> Estimate:
        demos, drawn, model = self.demos, self.drawn, self.blank.model
        variables = inference.posterior_variables(drawn)
        deciding = on_readings(model.graph, self.system)
        _, hidden = expert_plan(deciding, tuple(drawn.likelihood.logged))
        by_episode = {v.name: _typical(variables[v.name][1]) for v in hidden if v.name in variables}
        policy = replace(
            self._policy(self.centre), episodes=tuple(demos.episode_labels), by_episode=by_episode
        )
        own, shifted = drawn.own if hidden else {}, tuple(sorted(drawn.likelihood.non_centred))
        experts = ModelDraws(policy, drawn.parameters, own, shifted, drawn.settings.seed)
        kind = Note("model", conditional=self.groups["log_likelihood"].attrs["conditional_on"])
        coordinates = inference.episodes_of(demos, variables)
        posterior = Posterior(experts, kind, variables, coordinates=coordinates, groups=self.groups)
        unseen = sorted({name_of(v.name) for v in hidden if v.latent})
        noisy = self.system.decision == self.system.action and any(v.timed for v in hidden)
        findings = Findings().adding(
            *self._of_the_log(),
            *self._of_the_parameters(),
            self.mixed,
            *self._of_the_gaps(),
            step_count_check(demos.steps, thresholds.FEWEST_STEPS),
            self._precision(experts),
            Note("own_model"),
            Note("unseen_inputs", names=list(map(repr, unseen)), action=noisy) if unseen else None,
            Note("numbered", names=order) if (order := alphabetical_actions(demos)) else None,
            Note("start_it") if policy._remembers else None,
        )
        logged = logged_columns(self.system, demos)
        graph = with_variables(
            model.graph,
            (replace(v, latent=v.name not in logged) for v in model.graph.variables.values()),
        )
        refits = (self._clone_without, self._without) if drawn.marginal else None
        return Estimate(
            "Model",
            policy,
            findings,
            posterior,
            plain_clone(demos),
            graph=graph,
            columns=logged,
            refits=refits,
        )

    def _centre(self) -> np.ndarray:
        """The posterior's mean or, if that lies off a curved ridge, the draw nearest to it."""
        drawn, positions = self.drawn, np.concatenate(self.drawn.positions)
        mean = positions.mean(0)
        if drawn.marginal is None:
            return mean
        totals = self.groups["log_likelihood"]["log"].sum("episode")
        if Information(drawn.marginal, mean).log_likelihood >= totals.quantile(0.25):
            return mean
        return positions[np.sum(((positions - mean) / positions.std(0)) ** 2, axis=1).argmin()]

    def _policy(self, position: np.ndarray) -> ModelPolicy:
        values = self.drawn.unknowns.named(position)[0]
        return self.blank._at({name: values[name][()] for name in self.blank.parameters})

    def _distance(self, policy: Policy) -> float:
        """From the fitted one, as a share of the actions' spread."""
        return float(
            distance(policy.predict(self.sample), self.actions, self.sample) / (self.spread or 1)
        )

    def _some_draws(self, count: int) -> list[tuple[int, int]]:
        chains, draws = self.drawn.positions.shape[:2]
        return [(index % chains, index * draws // count) for index in range(count)]

    def _of_the_log(self) -> Iterator[Check]:
        likelihood = self.drawn.likelihood
        grids = from_demonstrations(self.system, self.demos).values()
        log = np.concatenate([each.reshape(*each.shape[:2], -1) for each in grids], axis=-1)
        draws = map(self.drawn.at, self._some_draws(_CHECKED_DRAWS))
        yield from residual_checks([residuals(likelihood, *draw) for draw in draws], log)
        seen, made = (
            self.groups[f"by_step/{x}"] for x in ("observed_data", "posterior_predictive")
        )
        simulated = np.concatenate(made.to_dataarray().transpose(..., "variable").values)
        yield simulation_check(
            seen.to_dataarray().values.T, simulated, np.asarray(likelihood.acted)
        )

    def _of_the_parameters(self) -> Iterator[Check | Note | None]:
        """What the priors, and not the log, decide."""
        drawn, labels = self.drawn, np.array(self.drawn.unknowns.labels)
        for position, names in inference.rival_modes(drawn):
            moved = self._distance(self._policy(position)) > thresholds.UNTOLD_POLICY
            yield failure(Code.SINGLE_MODE, names=names) if moved else Note("twin", names=names)
        tied = np.zeros(len(labels), bool)
        if drawn.marginal and (told := Information(drawn.marginal, self.centre)).regular:
            starts = [*(each.position for each in drawn.modes), *drawn.prior[:_TWIN_STARTS]]
            twins = told.twins(np.clip(starts, -3, 3))
            moves = [(self._distance(self._policy(x.position)), x.differs) for x in twins]
            if len(told.slopes) > 3 * len(labels):
                yield prior_check(told.slopes, labels.tolist())
                blind = told.blind_pairs().diagonal()
                nudged = (self._policy(self.centre + _NUDGE * x) for x in told.blind_directions())
                moves += [(self._distance(each) / _NUDGE, blind) for each in nudged]
                tied = blind & (np.diag(told.matrix) > 1)
            share, differs = max(moves, key=lambda move: move[0], default=(0.0, tied))
            passed, names = share <= thresholds.UNTOLD_POLICY, labels[differs].tolist()
            yield judged(Code.POLICY_TOLD, passed, effect_size=share, names=names)
        else:
            yield skipped(Code.POLICY_TOLD, "no_scores")
        if tied.sum() > 1:
            yield Note("tied_parameters", names=labels[tied].tolist())
        untold = drawn.positions.var(1).mean(0) > thresholds.UNTOLD_VARIANCE * drawn.prior.var(0)
        if (untold := untold & ~tied & (np.abs(self.centre) < thresholds.UNMOVED_POSITION)).any():
            yield Note("left_at_prior", names=labels[untold].tolist())

    def _of_the_gaps(self) -> Iterator[Check | Note | None]:
        likelihood, demos = self.drawn.likelihood, self.demos
        if lost := inference.unscored(self.drawn):
            yield Note("unscored", lost=lost, steps=demos.steps)
        yield gap_check(likelihood)
        if demos.steps - lost < thresholds.FEWEST_STEPS <= demos.steps:
            yield failure(Code.STEP_COUNT, demos.steps - lost, needed=thresholds.FEWEST_STEPS)

    def _precision(self, experts: ModelDraws) -> Check:
        """Of the parameters alone: no longer log would show a policy what the expert sees."""
        draws = self._some_draws(_SPREAD_DRAWS)
        shares = [self._distance(experts.policy(draw, self.demos.state_names)) for draw in draws]
        discrete = self.demos.discrete
        share = np.mean(shares) if discrete else np.quantile(shares, 0.95)
        limit = thresholds.IMPRECISE_TABLE if discrete else thresholds.IMPRECISE_BOUND
        return precision_check(float(share * self.spread), float(self.spread), limit)

    def _clone_without(self, withheld: np.ndarray) -> Policy:
        return plain_clone(select_rows(self.demos, np.flatnonzero(~withheld)))

    def _without(self, withheld: np.ndarray) -> Policy:
        """At the posterior's mode, given the other rows."""
        marginal, demos = self.drawn.marginal, self.demos
        assert marginal is not None
        counted = np.ones(marginal.likelihood.acted.shape, bool)
        counted[demos.episode[withheld], demos.step[withheld]] = False
        with jax.enable_x64(True):
            return self._policy(descended(marginal, self.centre, counted)[0])


def _typical(draws: np.ndarray) -> np.ndarray:
    """(episode, ...): the median of (chain, draw, episode, ...) numbers, or the commonest label."""
    pooled = np.concatenate(draws)
    return np.median(pooled, axis=0) if pooled.dtype.kind == "f" else mode(pooled * 1).mode
