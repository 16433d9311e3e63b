"""Posterior draws of a model's expert, who sees the latent variables that the policy must infer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.data import Demonstrations
from causalseq.policies.base import ExpertDraws, Policy
from causalseq.policies.choice import as_probabilities
from causalseq.policies.storage import fields_of
from causalseq.progress import track
from causalseq.scm.deciding import on_readings
from causalseq.scm.elimination import Plan, make_plan
from causalseq.scm.entries import MaskedValues, all_known, unrolled, values_in
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.logs import from_demonstrations
from causalseq.scm.model_policy import ModelPolicy
from causalseq.scm.sampling import draw_at
from causalseq.scm.system import ModelVariable, System, Values
from causalseq.scm.truth import noise_free
from causalseq.stats.nuts import Arrays


def scored_for_a_policy(system: System) -> list[str]:
    """The action counts even if it tells nothing of the unknowns, and so does a logged decision."""
    return [name for name in {system.action, system.decision} if not system[name].latent]


def expert_plan(system: System, logged: Sequence[str]) -> tuple[Plan, list[ModelVariable]]:
    """How to compute the decision, and the random latent variables that it takes."""
    plan = make_plan(system, logged, (), logged, deciding=True, integrating=False)
    hidden = [variable for variable in (*plan.summed, *plan.sampled) if not variable.shared]
    return replace(plan, summed=(), reach=0), hidden


@dataclass(frozen=True, eq=False)
class ModelDraws(ExpertDraws):
    """`parameters`, `own` and `seed` are a `Sample`'s. `own` is empty if it is not needed."""

    fitted: ModelPolicy
    parameters: Arrays
    own: Arrays
    non_centred: tuple[str, ...]
    seed: int
    _known: dict[Any, np.ndarray] = field(default_factory=dict, repr=False)

    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        return self._squared(demos, [actions])[0]

    def squared_errors_by_policy(
        self, demos: Demonstrations, policies: Sequence[Policy]
    ) -> Iterator[np.ndarray]:
        """Every draw must be run along the log, so the policies share one pass, which is kept."""
        if (key := (demos, *policies)) not in self._known:
            self._known[key] = self._squared(demos, [policy.predict(demos) for policy in policies])
        return iter(self._known[key])

    def policy(self, draw: tuple[int, int], state_names: tuple[str, ...]) -> Policy:
        return self.fitted._at({name: each[draw] for name, each in self.parameters.items()})

    def _squared(self, demos: Demonstrations, each: list[np.ndarray]) -> np.ndarray:
        model, labels, rows = self.fitted.model, self.fitted.labels, np.flatnonzero(demos.usable)
        logged = from_demonstrations(model._system, demos)
        theirs = np.array([as_probabilities(x[rows], labels) if labels else x[rows] for x in each])
        shape = next(iter(self.parameters.values())).shape[:2]
        with jax.enable_x64(True):
            required = scored_for_a_policy(model._system)
            likelihood = Likelihood.of(model._system, logged, required=required)
            likelihood = replace(likelihood, non_centred=frozenset(self.non_centred))
            system = on_readings(model.graph, model._system)
            # A run that is being opened tries only the start of its log.
            sizes = {
                name: (*shape, demos.episodes, *x) for name, x in likelihood.own_shapes().items()
            }
            own = {name: x[tuple(map(slice, sizes[name]))] for name, x in self.own.items()}
            fixed = jax.device_put(
                (likelihood, system, demos.episode[rows], demos.step[rows], theirs)
            )
            squared = [
                _squared(*fixed, *draw_at(self.parameters, own, self.seed, draw))
                for draw in track(list(np.ndindex(shape)), "Measuring the policy's error")
            ]
            return np.stack(list(map(np.asarray, squared)), axis=1).reshape(len(each), *shape, -1)

    def _saved(self) -> dict[str, Any]:
        return {name: value for name, value in fields_of(self).items() if name != "_known"}


@jax.jit
def _squared(
    likelihood: Likelihood,
    system: System,
    episode: jax.Array,
    step: jax.Array,
    theirs: jax.Array,
    parameters: Values,
    own: Values,
    key: jax.Array,
) -> jax.Array:
    """(policy, action) mean squared distances from one draw of the expert, at these rows."""
    plan, hidden = expert_plan(system, tuple(likelihood.logged))

    def drawn(entries: MaskedValues, *_: Any) -> MaskedValues:
        return {variable.name: entries[variable.key] for variable in hidden if variable.timed}

    def decided(entries: MaskedValues, step: Any) -> tuple[jax.Array, jax.Array]:
        informed = all_known(entries, system[system.decision].reads)
        return noise_free(system, values_in(entries), step), informed

    def along(log: Likelihood, lasting: MaskedValues, changing: MaskedValues) -> Any:
        constants, series = log.given(parameters, {})
        return unrolled(system, plan, constants | lasting, series | changing, decided)[1]

    first, paths = likelihood.completed(parameters, own, key, drawn) if hidden else ({}, {})
    lasting = {variable.name: first[variable.name] for variable in hidden if not variable.timed}
    expert, informed = (x[episode, step] for x in likelihood.each(along, lasting, paths))
    misses = expert - theirs
    if system.actions:
        misses = jnp.abs(misses).sum(-1, keepdims=True) / 2
    return jnp.mean(misses**2, axis=1, where=informed[:, None])
