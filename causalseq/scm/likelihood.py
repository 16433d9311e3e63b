"""A log's probability under a model, given its parameters and its sampled latent variables.

Those latent variables are each episode's `own`. They are held on their unconstrained scales or, if
non-centred, as the standard normal shocks that their mechanisms turn into values.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from numpyro import distributions as dist

from causalseq.scm import filtering
from causalseq.scm.elimination import Plan, checked, make_plan
from causalseq.scm.entries import Masked, MaskedValues, first_given, masked, shock_of, unrolled
from causalseq.scm.kalman_step import shaken
from causalseq.scm.noise import SHOCKED
from causalseq.scm.system import ModelVariable, System, Values, name_of


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Likelihood:
    """`logged` is shaped (episode, step, ...). Its terms are for the one episode of `each`."""

    system: System
    plan: Plan
    logged: MaskedValues
    non_centred: frozenset[str] = field(default=frozenset(), metadata={"static": True})

    @classmethod
    def of(cls, system: System, logged: dict[str, np.ndarray], **options: Any) -> Likelihood:
        """From padded arrays. `options` are those of `make_plan`."""
        plan = checked(system, make_plan(system, tuple(logged), system.unknowns, **options))
        entries = masked(system, logged)
        return cls(system, replace(plan, gapless=_is_gapless(system, entries)), entries)

    @property
    def sampled(self) -> list[ModelVariable]:
        """The variables that `own` holds."""
        return [variable for variable in self.plan.sampled if not variable.shared]

    @property
    def acted(self) -> Any:
        """Where the log has the action."""
        return self.logged[self.system.action].known

    @property
    def shiftable(self) -> frozenset[str]:
        """Those that can be non-centred: their values would not differ between hypotheses."""
        summed = self.plan.gaussian.latent | {variable.name for variable in self.plan.summed}
        return frozenset(
            variable.name
            for variable in self.sampled
            if variable.family in SHOCKED
            and summed.isdisjoint(self.system.hidden_causes(variable.name, self.plan.logged))
        )

    def own_shapes(self) -> dict[str, tuple[int, ...]]:
        """Without the axis of episodes."""
        steps = self.acted.shape[-1:]
        return {
            v.name: (steps if v.timed else ()) + tuple(self._transform(v).inverse_shape(v.shape))
            for v in self.sampled
        }

    def each(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(episode, ...)` for each episode's own likelihood, and its part of the rest."""

        def one(logged: MaskedValues, *own: Any) -> Any:
            return function(replace(self, logged=logged), *own)

        return jax.vmap(one)(self.logged, *arguments)

    def terms(self, parameters: Values, own: Values, by_step: bool = False) -> jax.Array:
        """Terms whose sum is the log density of the episode, and of `own` in its coordinates."""
        values, volume = self._values(own)
        return self.terms_at(parameters, values, by_step).at[0].add(volume)

    def terms_at(self, parameters: Values, values: Values, by_step: bool = False) -> jax.Array:
        """The same, from the sampled variables' values. Any under `shock_of` add no term."""
        given = self.given(parameters, values)
        scored = self.plan.scored | self._latent(values)
        return filtering.log_probabilities(self.system, self.plan, *given, scored, by_step)

    def given_own(self, parameters: Values, own: Values) -> jax.Array:
        """The episode's log probability given `own`."""
        values = self._values(own)[0]
        given, latent = self.given(parameters, values), self._latent(values)
        prior = filtering.log_probabilities(self.system, self.plan, *given, latent)
        return self.terms_at(parameters, values).sum() - prior.sum()

    def completed(
        self, parameters: Values, own: Values, key: jax.Array, read: Callable[..., Any]
    ) -> tuple[MaskedValues, Any]:
        """For every episode, `unrolled` at a joint posterior draw of all that is summed out.

        `read` takes the entries, the step and a key of the episode's own.
        """

        def one(episode: Likelihood, own: Values, key: jax.Array) -> Any:
            return episode._completed(parameters, own, key, read)

        return self.each(one, own, jax.random.split(key, len(self.acted)))

    def _completed(
        self, parameters: Values, own: Values, key: jax.Array, read: Callable[..., Any]
    ) -> tuple[MaskedValues, Any]:
        system, plan, values = self.system, self.plan, self._values(own)[0]
        given, scored = self.given(parameters, values), plan.scored | self._latent(values)
        discrete, normal, spare = jax.random.split(key, 3)
        if plan.summed:
            drawn = filtering.draw_summed(system, plan, *given, scored, discrete)
            given, plan = _joined(given, drawn), replace(plan, summed=(), reach=0)
            scored -= {variable.name for variable in self.plan.summed}
        if plan.gaussian.latent:
            given = _joined(given, self._shocks(plan, given, scored, normal))
        return unrolled(system, plan, *given, lambda entries, step: read(entries, step, spare))

    def _shocks(self, plan: Plan, given: Any, scored: frozenset[str], key: jax.Array) -> Any:
        """Matheron's rule: a prior draw e, plus the gradient of log p(log | shocks' mean = e)."""
        noisy = shaken(plan, (*plan.constants, *plan.timed))
        prior = {
            shock_of(v.name): jax.random.normal(own, self.acted.shape * v.timed + v.shape)
            for v, own in zip(noisy, jax.random.split(key, len(noisy)), strict=True)
        }

        def log_probability(means: Values) -> jax.Array:
            shifted = _joined(given, self._split(means))
            return filtering.log_probabilities(self.system, plan, *shifted, scored).sum()

        return self._split(jax.tree.map(jnp.add, prior, jax.grad(log_probability)(prior)))

    def _latent(self, values: Values) -> frozenset[str]:
        centred = (variable for variable in self.sampled if variable.name in values)
        return frozenset(variable.name for variable in (*self.plan.summed, *centred))

    def _values(self, own: Values) -> tuple[Values, jax.Array]:
        """The values or shocks, and what their coordinates add to the log density."""
        values, volume = {}, jnp.zeros(())
        for variable in self.sampled:
            free = own[variable.name]
            if variable.name in self.non_centred:
                values[shock_of(variable.name)] = free
                volume += norm.logpdf(free).sum()
            else:
                values[variable.name] = value = (transform := self._transform(variable))(free)
                volume += transform.log_abs_det_jacobian(free, value).sum()
        return values, volume

    def given(self, parameters: Values, values: Values) -> tuple[MaskedValues, MaskedValues]:
        """The constants, and the series."""
        first = first_given(self.system, jax.tree.map(lambda x: x[0], self.logged))
        shared = {name: Masked(value) for name, value in parameters.items()}
        return _joined((shared | first, self.logged), self._split(values))

    def _split(self, values: Values) -> tuple[MaskedValues, MaskedValues]:
        timed = {key for v in self.plan.timed for key in (v.name, shock_of(v.name))}
        always = jnp.ones(self.acted.shape, bool)
        return (
            {name: Masked(value) for name, value in values.items() if name not in timed},
            {name: Masked(value, always) for name, value in values.items() if name in timed},
        )

    def _transform(self, variable: ModelVariable) -> Any:
        return dist.biject_to(support_of(self.system, variable))


def support_of(system: System, variable: ModelVariable) -> Any:
    """A latent variable's support, or all reals if that moves with its parents."""

    def support_at(level: int) -> Any:
        values = {key: system[name_of(key)].zeros() + level for key in variable.reads}
        with jax.ensure_compile_time_eval(), dist.distribution.validation_enabled(False):
            support = system.outcome(variable, values).support
        return getattr(support, "base_constraint", support)

    with jax.ensure_compile_time_eval():
        first, second = support_at(1), support_at(2)
        pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
        fixed = all(not isinstance(a, jax.core.Tracer) and np.array_equal(a, b) for a, b in pairs)
    return first if fixed else dist.constraints.real


def _joined(first: Any, second: Any) -> tuple[MaskedValues, MaskedValues]:
    return first[0] | second[0], first[1] | second[1]


def _is_gapless(system: System, logged: MaskedValues) -> bool:
    """Whether each episode is whole until it ends, perhaps with one more observation."""
    later = system.after(system.action)
    acted = logged[system.action].known
    seen = logged[system.state[0]].known
    whole = all(np.array_equal(x.known, acted if n in later else seen) for n, x in logged.items())
    in_turn = np.stack([seen, acted], axis=-1).reshape(len(acted), -1)
    return whole and bool((in_turn[:, :-1] >= in_turn[:, 1:]).all())
