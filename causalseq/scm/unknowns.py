"""A model's unknown parameters, and the coordinates in which they are searched and sampled.

A `position` holds them flat, on their priors' unconstrained scales, less those priors' medians and
over their spreads.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, ImproperUniform, biject_to

from causalseq.errors import InputError
from causalseq.policies.priors import located
from causalseq.policies.shapes import labels_of, unpacked
from causalseq.scm.system import System, Values

_DRAWS = 4000


def unknown_names(system: System) -> tuple[str, ...]:
    """Refused if there are none."""
    if system.unknowns:
        return system.unknowns
    raise InputError(
        "The model has no unknown parameter to infer. Declare one with priors=, as in "
        'priors={"K": dist.Normal(0, 1)}.'
    )


def through_priors(system: System, choose: Callable[[str, Distribution], Any]) -> Values:
    """The unknowns, each chosen from its prior. A prior may read the parameters before it."""
    values: Values = {}
    for name in system.parameters:
        outcome = system.outcome(system[name], values)
        values[name] = choose(name, outcome) if system[name].words else outcome
    return {name: values[name] for name in system.unknowns}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Unknowns:
    """`shapes` are those of the unconstrained forms. A simplex has one number fewer."""

    system: System
    centre: Any
    scale: Any
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, system: System, seed: int) -> tuple[Unknowns, np.ndarray]:
        """With (draw, position) draws from the priors."""
        free = _free_draws(system, jax.random.split(jax.random.key(seed, impl="rbg"), _DRAWS))
        shapes = {name: free[name].shape[1:] for name in unknown_names(system)}
        centre, scale, draws = located(free, shapes, "give a parameter that you know as a number")
        return cls(system, centre, scale, tuple(shapes.items())), draws

    @property
    def labels(self) -> list[str]:
        """Of each number in a position."""
        return list(labels_of(dict(self.shapes)))

    @property
    def proper(self) -> bool:
        """Whether every prior can be drawn from."""
        return all(self.system[name].family is not ImproperUniform for name, _ in self.shapes)

    def at(self, position: Any) -> tuple[Values, Values, jax.Array]:
        """By name the values and their log priors, and the position's own log density."""
        free = unpacked(self.centre + self.scale * position, dict(self.shapes))
        priors, volumes = {}, []

        def constrained(name: str, prior: Distribution) -> jax.Array:
            transform = biject_to(prior.support)
            value = transform(free[name])
            priors[name] = prior.log_prob(value).sum()
            volumes.append(transform.log_abs_det_jacobian(free[name], value).sum())
            return value

        values = through_priors(self.system, constrained)
        return values, priors, sum(priors.values()) + sum(volumes, jnp.zeros(()))

    def named(self, positions: np.ndarray) -> tuple[Values, Values]:
        """The values and the log priors at (..., position) positions, as NumPy's arrays."""
        found = _named(self, positions.reshape(-1, positions.shape[-1]))
        return jax.tree.map(
            lambda x: np.reshape(np.array(x), positions.shape[:-1] + x.shape[1:]), found
        )


@jax.jit
def _named(unknowns: Unknowns, positions: jax.Array) -> tuple[Values, Values]:
    return jax.vmap(unknowns.at)(positions)[:2]


@jax.jit
def _free_draws(system: System, keys: jax.Array) -> Values:
    def one(key: jax.Array) -> Values:
        free: Values = {}

        def drawn(name: str, prior: Distribution) -> jax.Array:
            transform, own = biject_to(prior.support), jax.random.fold_in(key, len(free))
            try:
                free[name] = transform.inv(prior.sample(own))
            except NotImplementedError:  # an improper prior, for which any scale will do
                free[name] = jax.random.normal(own, transform.inverse_shape(prior.shape()))
            return transform(free[name])

        through_priors(system, drawn)
        return free

    return jax.vmap(one)(keys)
