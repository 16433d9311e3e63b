"""A model as a plain NumPyro program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro
from numpyro import distributions as dist
from numpyro.contrib.control_flow import scan
from numpyro.primitives import _PYRO_STACK

from causalseq.data import Demonstrations
from causalseq.scm.elimination import exact_relations, make_plan
from causalseq.scm.likelihood import Likelihood, support_of
from causalseq.scm.logs import from_demonstrations
from causalseq.scm.simulation import World, checked_sizes, next_step, opened
from causalseq.scm.system import ModelVariable, Steered, System, Values
from causalseq.scm.unknowns import through_priors
from causalseq.stats.nuts import factor


def program(system: System, episodes: int, steps: int, demos: Demonstrations | None) -> Any:
    """See `Model.program`."""
    episodes, steps, _ = checked_sizes(system, episodes, steps, 0)
    likelihood = None if demos is None else _likelihood(system, demos)

    def bound() -> None:
        if likelihood is None:
            _generate(system, episodes, steps)
        else:
            _conditioned(likelihood)

    return bound() if _PYRO_STACK else bound


def _likelihood(system: System, demos: Demonstrations) -> Likelihood:
    """Continuous latent variables stay sites, unless the log is an exact function of them."""
    logged = from_demonstrations(system, demos)
    plain = make_plan(system, tuple(logged), system.unknowns, integrating=False)
    return Likelihood.of(system, logged, integrating=bool(exact_relations(system, plain)))


def _conditioned(likelihood: Likelihood) -> None:
    system, (episodes, steps) = likelihood.system, likelihood.acted.shape
    parameters = through_priors(system, lambda name, prior: numpyro.sample(name, prior.to_event()))
    values = {}
    for variable in likelihood.sampled:  # its density depends on the hypothesis: the factor has it
        shape = (episodes, *([steps] if variable.timed else []), *variable.shape)
        flat = dist.ImproperUniform(support_of(system, variable), (), shape)
        values[variable.name] = numpyro.sample(variable.name, flat)
    factor("log", _log_density(likelihood, parameters, values))


@jax.jit
def _log_density(likelihood: Likelihood, parameters: Values, values: Values) -> jax.Array:
    return likelihood.each(lambda episode, own: episode.terms_at(parameters, own), values).sum()


def _generate(system: System, episodes: int, steps: int) -> None:
    shared: Values = {}
    for variable in (system[name] for name in system.parameters):
        outcome = system.outcome(variable, shared)
        if variable.words:
            shared[variable.name] = numpyro.sample(variable.name, outcome.to_event())
        else:
            shared[variable.name] = numpyro.deterministic(variable.name, jnp.asarray(outcome))
    values = {k: jnp.broadcast_to(x, (episodes, *jnp.shape(x))) for k, x in shared.items()}
    world = World(jnp.ones(episodes, jnp.int32), values, {})
    for variable in system.constants:
        if not variable.shared:
            world = _site(system, variable, world)

    def step(world: World, _: None) -> tuple[World, None]:
        for variable in system.timed:
            world = _site(system, variable, world)
        return next_step(world), None

    world = jax.vmap(lambda values: opened(system, values), axis_size=episodes)(world.values)
    scan(step, world, None, length=steps)


def _site(system: System, variable: ModelVariable, world: World) -> World:
    """Add one variable to a world whose arrays all have a leading axis over episodes."""
    name, episodes = variable.name, len(world.step)
    memory = dict(world.memory)
    first = (world.step == 0) & variable.starts
    start = world.values[f"{name}[0]"] if variable.starts else None

    def each(function: Callable[..., Any], *arguments: Any) -> Any:
        return jax.vmap(function, axis_size=episodes)(*arguments)

    def opening(first: Any, start: Any, value: Any) -> jax.Array:
        return variable.cast(value if start is None else jnp.where(first, start, value))

    if variable.mechanism is Steered:
        blank, act = system.settings[name]
        keys = jax.random.split(_key(), episodes)
        remembered = memory.get(name, each(lambda: blank))
        memory[name], value = each(act, remembered, each(system.observation, world.values), keys)
    elif variable.words:
        initial = variable.initial if variable.initial and variable.initial.words else None
        at_start = initial and each(lambda values: system.outcome(initial, values), world.values)
        later = each(lambda values: system.outcome(variable, values), world.values)
        with numpyro.plate("episode", episodes):
            value = numpyro.sample(name, _Episodes(later, first, start, at_start))
        if at_start is not None:
            start = None  # the site holds the initial draw, or what a handler put in its place
    else:
        value = each(lambda values: jnp.asarray(system.outcome(variable, values)), world.values)
    value = each(opening, first, start, value)
    if variable.mechanism is Steered or not variable.words:
        value = numpyro.deterministic(name, value)
    return World(world.step, world.values | {variable.key: value}, memory)


def _key() -> jax.Array:
    key = numpyro.prng_key()
    return jax.random.key(0) if key is None else key


class _Episodes(dist.Distribution):
    """One mechanism's distributions, one for each episode, with its initial one at step 0.

    Mechanisms are written for a single episode, so the arrays of `later` and `at_start` have
    leading axes that those distributions do not know of.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"first": dist.constraints.boolean}
    pytree_data_fields = ("later", "first", "start", "at_start")

    def __init__(self, later: Any, first: Any, start: Any, at_start: Any) -> None:
        self.later, self.first, self.start, self.at_start = later, first, start, at_start
        super().__init__(jnp.shape(first), later.shape(), validate_args=False)

    @property
    def support(self) -> Any:  # type: ignore[override]
        return dist.constraints.independent(self.later.support, len(self.later.batch_shape))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        def one(key: Any, later: Any, first: Any, start: Any, at_start: Any) -> jax.Array:
            value = later.sample(key)
            return value if start is None else jnp.where(first, start, value)

        return self._each(one, jax.random.split(key, sample_shape + self.batch_shape), sample_shape)

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        def one(value: Any, later: Any, first: Any, start: Any, at_start: Any) -> jax.Array:
            score = later.log_prob(value).sum()
            if at_start is not None:
                return jnp.where(first, at_start.log_prob(value).sum(), score)
            # A fixed initial value has no density. Any proper one leaves the other sites alone.
            return (
                score if start is None else jnp.where(first, -jnp.sum((value - start) ** 2), score)
            )

        extra = jnp.shape(value)[: max(0, jnp.ndim(value) - len(self.shape()))]
        return self._each(one, jnp.broadcast_to(value, extra + self.shape()), extra)

    def _each(self, function: Any, arguments: Any, extra: tuple[int, ...]) -> jax.Array:
        for _ in self.batch_shape:
            function = jax.vmap(function)
        for _ in extra:
            function = jax.vmap(function, in_axes=(0, None, None, None, None))
        return function(arguments, self.later, self.first, self.start, self.at_start)
