"""Exact posteriors over a discrete context, and whether a learner's history settles them."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax.nn import logsumexp

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.policies.belief import BeliefPolicy
from causalseq.scm import filtering
from causalseq.scm.elimination import Plan, checked, make_plan, options
from causalseq.scm.entries import Masked, MaskedValues, first_given, masked, values_in
from causalseq.scm.environment import check_interactive
from causalseq.scm.filtering import Branches, Hypotheses
from causalseq.scm.logs import columns, from_demonstrations
from causalseq.scm.system import ModelVariable, System, name_of
from causalseq.scm.truth import noise_free

_DECISIVE = np.log(1000.0)
_TIE = 1e-4


def belief(system: System, demos: Demonstrations, on_policy: bool) -> xr.DataArray:
    """See `Model.belief`."""
    logged = from_demonstrations(system, demos)
    chances = np.exp(_log_beliefs(system, logged, on_policy))
    episodes, steps = chances.shape[:2]
    last = demos.step[np.searchsorted(demos.episode, np.arange(episodes), side="right") - 1]
    chances[np.arange(steps) > last[:, None]] = np.nan
    coordinates = {"episode": list(demos.episode_labels), "step": np.arange(steps)}
    coordinates |= {variable.name: _labels(variable) for variable in _contexts(system)}
    return xr.DataArray(chances, coordinates, tuple(coordinates), "belief")


def belief_policy(system: System, on_policy: bool, likeliest: bool) -> BeliefPolicy:
    """See `Model.belief_policy`."""
    check_interactive(system, "A belief policy")
    plan = _plan(system, (*system.state, system.action), on_policy, deciding=True)
    return tracking(system, plan, columns(system, *system.state), bool(likeliest))


def tracking(
    system: System, plan: Plan, state_names: tuple[str, ...], likeliest: bool = False
) -> BeliefPolicy:
    """The policy that acts on the belief of a plan in which nothing is sampled."""
    tracker = _Filter(system, plan, likeliest)
    return BeliefPolicy(state_names, system.actions, tracker, tracker.start())


@dataclass(frozen=True)
class Revelation:
    """Whether history reveals the context. It is true if so.

    Attributes:
        share: The share of episodes in which every wrong context was ruled out, or was still
            meeting new evidence at the end. Revealed means 0.95 or more.
        confidence: By step, the mean posterior probability of the true context.
    """

    share: float
    confidence: xr.DataArray

    def __bool__(self) -> bool:
        return self.share >= 0.95

    def __repr__(self) -> str:
        answer = "reveals" if self else "does not reveal"
        return (
            f"History {answer} the context. After {len(self.confidence):,} steps the true one has "
            f"probability {float(self.confidence[-1]):.2f} on average, and in {self.share:.0%} of "
            "episodes every other is ruled out or still being tested."
        )


def reveals(system: System, arrays: dict[str, np.ndarray]) -> Revelation:
    """See `Model.reveals_context`. `arrays` is a learner's own run."""
    logged = {name: arrays[name].astype(float) for name in (*system.state, system.action)}
    beliefs = _log_beliefs(system, logged, on_policy=True)
    episodes, steps = beliefs.shape[:2]
    picks = []
    for context in _contexts(system):
        levels = np.asarray(context.levels)
        digits = arrays[context.name][:, 0].reshape(episodes, -1) - levels[0]
        picks.append(np.ravel_multi_index(tuple(digits.T), (len(levels),) * context.size))
    true = np.ravel_multi_index(picks, beliefs.shape[2:])
    beliefs = np.maximum(beliefs.reshape(episodes, steps, -1), -1e4)
    of_truth = beliefs[np.arange(episodes), :, true]
    odds = of_truth[..., None] - beliefs
    # Two contexts are told apart in the end just if the squared changes in their odds diverge.
    early, late = (half.sum(1) for half in np.array_split(np.diff(odds, axis=1) ** 2, 2, axis=1))
    settled = (odds[:, -1] > _DECISIVE) | (late > early / 4 + 1e-6)
    settled[np.arange(episodes), true] = True
    confidence = xr.DataArray(np.exp(of_truth).mean(0), {"step": np.arange(steps)}, "step")
    return Revelation(float(settled.all(axis=1).mean()), confidence)


def _contexts(system: System) -> list[ModelVariable]:
    hidden = [v for v in system.variables if v.latent and v.words and not (v.timed or v.shared)]
    if contexts := [variable for variable in hidden if variable.levels is not None]:
        return contexts
    raise InputError(
        "A belief needs a context: a latent variable with no time index and a discrete "
        "distribution, such as dist.Categorical. Put a continuous one on a grid."
    )


def _labels(context: ModelVariable) -> list[Any]:
    joint = itertools.product(context.levels or (), repeat=context.size)
    return [values[0] if context.size == 1 else str(values) for values in joint]


def _plan(system: System, logged: Any, on_policy: bool, deciding: bool = False) -> Plan:
    names = [context.name for context in _contexts(system)]
    plan = make_plan(system, logged, names, [system.action] * bool(on_policy), deciding)
    for variable in checked(system, plan).sampled:
        name = name_of(variable.name)
        raise InputError(
            f"An exact belief cannot integrate over {name!r}, which is continuous and unknown. "
            f"Fix it with model.do({name}=...), or make it discrete."
        )
    return plan


def _before_action(system: System, scores: dict[str, Any]) -> list[Any]:
    """The scores of the present step's variables that the action has not touched."""
    after = system.after(system.decision, system.action)
    return [score for name, score in scores.items() if name not in after]


def _scored(plan: Plan) -> set[str]:
    return {*plan.scored, *(variable.name for variable in plan.summed)}


def _log_beliefs(system: System, logged: dict[str, np.ndarray], on_policy: bool) -> np.ndarray:
    """(episode, step, context, ...), and NaN once no context allows the history."""
    plan = _plan(system, tuple(logged), on_policy)
    return np.asarray(_filtered(system, plan, masked(system, logged)), dtype=float)


@jax.jit
def _filtered(system: System, plan: Plan, logged: MaskedValues) -> jax.Array:
    constants = [variable for variable in plan.summed if not variable.timed]
    contexts = _contexts(system)
    others = [axis for axis, variable in enumerate(constants) if variable not in contexts]

    def step(carry: Any, given: MaskedValues) -> tuple[Any, jax.Array]:
        state, allowed = carry
        scores = (branches := filtering.branch(system, plan, state, given, _scored(plan))).scores
        before, evidence = filtering.weigh(plan, state, _before_action(system, scores))
        joint = before.reshape(*map(options, constants), -1)
        marginal = logsumexp(joint, axis=(*others, len(constants)))
        allowed &= filtering.possible(evidence)
        after, evidence = filtering.weigh(plan, state, scores.values())
        carry = filtering.merge(state, after, branches), allowed & filtering.possible(evidence)
        return carry, jnp.where(allowed, marginal, jnp.nan)

    def episode(logged: MaskedValues) -> jax.Array:
        first = first_given(system, jax.tree.map(lambda x: x[0], logged))
        state = filtering.begin(system, plan, first, _scored(plan))
        return jax.lax.scan(step, (state, True), logged)[1]

    return jax.vmap(episode)(logged)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class _Filter:
    """A model's filter, for a learner that sees only the states and its own actions."""

    system: System
    plan: Plan
    likeliest: bool = field(metadata={"static": True})

    def start(self) -> Hypotheses:
        return _unstarted(self)

    def propose(self, memory: Hypotheses, state: Masked) -> tuple[jax.Array, jax.Array]:
        unknown = Masked(self.system[self.system.action].zeros(), False)
        memory, (entries, scores, _) = self._branch(memory, state, unknown)
        weights, _ = filtering.weigh(self.plan, memory, _before_action(self.system, scores))
        values = jax.tree.map(lambda x: x.reshape(-1, *x.shape[3:]), values_in(entries))
        actions = jax.vmap(lambda values: noise_free(self.system, values, memory.step))(values)
        if not self.likeliest:
            return jnp.exp(weights).ravel(), actions
        best = weights.ravel() >= weights.max() - _TIE
        return best / best.sum(), actions

    def update(self, memory: Hypotheses, state: Masked, action: Masked) -> Hypotheses:
        memory, branches = self._branch(memory, state, action)
        weights, _ = filtering.weigh(self.plan, memory, branches.scores.values())
        return filtering.merge(memory, weights, branches)

    def _given(self, state: Masked, action: Masked) -> MaskedValues:
        system = self.system
        values = system.state_values(state[0]).values()
        given = {n: Masked(value, state[1]) for n, value in zip(system.state, values, strict=True)}
        return given | {system.action: Masked(system[system.action].cast(action[0]), action[1])}

    def _begin(self, given: MaskedValues) -> Hypotheses:
        first = first_given(self.system, given)
        return filtering.begin(self.system, self.plan, first, _scored(self.plan))

    def _branch(
        self, memory: Hypotheses, state: Masked, action: Masked
    ) -> tuple[Hypotheses, Branches]:
        given = self._given(state, action)
        # The first observation is itself evidence about the constants, so they wait for it.
        choose = memory.step == 0
        memory = jax.tree.map(lambda a, b: jnp.where(choose, a, b), self._begin(given), memory)
        return memory, filtering.branch(self.system, self.plan, memory, given, _scored(self.plan))


@jax.jit
def _unstarted(tracker: _Filter) -> Hypotheses:
    system = tracker.system
    state, action = jnp.zeros(system.observation_size), system[system.action].zeros()
    return tracker._begin(tracker._given(Masked(state), Masked(action)))
