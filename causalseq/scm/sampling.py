"""NUTS on a model's parameters, and on the latent variables that cannot be summed out.

With none of those, the chains start around the highest mode, in coordinates that are round there.
Otherwise a short pilot run decides which to leave non-centred: those of which the log says little.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro
from numpyro import distributions as dist

from causalseq.errors import InputError, whole_number
from causalseq.progress import track
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.marginal import Marginal, integrable
from causalseq.scm.modes import Mode, modes
from causalseq.scm.noise import as_key
from causalseq.scm.system import Values
from causalseq.scm.unknowns import Unknowns
from causalseq.stats.nuts import Arrays, factor, run_chains

_MOST_DENSE = 50  # parameters whose correlations the sampler learns
_PILOT_DRAWS = 100
# Shocks that keep less of their variance than this are pinned down, and mix better centred.
_LEAST_FREEDOM = 0.25
_MOVES = "[moves]"  # no variable can have this name


class Settings(NamedTuple):
    """As for `run_chains`."""

    seed: int
    draws: int
    warmup: int
    chains: int
    acceptance: float = 0.8
    depth: int = 10

    def checked(self) -> Settings:
        """Refused under the names that `Model.infer` gives them."""
        if not (isinstance(self.acceptance, Real) and 0 < self.acceptance < 1):
            raise InputError(
                f"target_accept_prob must lie between 0 and 1, not {self.acceptance!r}."
            )
        return Settings(
            whole_number("seed", self.seed, least=0, most=2**32 - 1),
            whole_number("draws", self.draws),
            whole_number("warmup", self.warmup),
            whole_number("chains", self.chains, most=64),
            float(self.acceptance),
            whole_number("max_tree_depth", self.depth, most=20),
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """A posterior's draws, each shaped (chain, draw, ...). Use it under 64-bit JAX.

    Attributes:
        prior: (draw, position) draws from the priors.
        modes: Those that were found, if nothing but the parameters was sampled.
    """

    likelihood: Likelihood
    unknowns: Unknowns
    settings: Settings
    prior: np.ndarray
    modes: list[Mode]
    positions: np.ndarray
    own: Arrays
    statistics: Arrays

    @cached_property
    def parameters(self) -> Arrays:
        named = self.unknowns.named(self.positions)[0]
        return {name: named[name] for name, _ in self.unknowns.shapes}

    @cached_property
    def marginal(self) -> Marginal | None:
        """None if the sampled latent variables cannot be integrated."""
        if not integrable(self.likelihood):
            return None
        return Marginal(self.likelihood, self.unknowns).near(self.positions.mean((0, 1)), self.own)

    def at(self, draw: tuple[int, ...]) -> tuple[Values, Values, jax.Array]:
        return draw_at(self.parameters, self.own, self.settings.seed, draw)

    def over_draws(self, function: Callable[..., Any], label: str) -> Any:
        """(chain, draw, ...) results of `function(likelihood, parameters, own, key)`."""
        shape = self.positions.shape[:2]
        draws = track(list(np.ndindex(shape)), label)
        found = [jax.tree.map(np.array, function(self.likelihood, *self.at(x))) for x in draws]
        return jax.tree.map(lambda *each: np.reshape(each, shape + each[0].shape), *found)


def draw_at(
    parameters: Arrays, own: Arrays, seed: int, draw: tuple[int, ...]
) -> tuple[Values, Values, jax.Array]:
    """One draw's parameters and sampled variables, and the key that draws its other latent ones."""
    key = as_key(np.array([seed, (draw[0] << 24) + draw[1]], np.uint32))
    parameters, own = jax.tree.map(lambda each: each[draw], (parameters, own))
    return parameters, own, key


def sample(
    likelihood: Likelihood, unknowns: Unknowns, prior: np.ndarray, settings: Settings
) -> Sample:
    centre, root, found = np.zeros(prior.shape[1]), np.eye(prior.shape[1]), []
    if not likelihood.sampled:
        found = modes(Marginal(likelihood, unknowns), prior)
        centre, root = found[0].position, found[0].root

    def run(likelihood: Likelihood, settings: Settings) -> tuple[Arrays, Arrays]:
        dense = (_MOVES,) if not found and len(centre) <= _MOST_DENSE else ()
        arguments = likelihood, unknowns, centre, root
        return run_chains(_program, **settings._asdict(), dense=dense, arguments=arguments)

    if shiftable := likelihood.shiftable:
        brief = settings._replace(draws=_PILOT_DRAWS, chains=1)
        pilot = run(replace(likelihood, non_centred=shiftable), brief)[0]
        free = (name for name in shiftable if pilot[name].var(1).mean() > _LEAST_FREEDOM)
        likelihood = replace(likelihood, non_centred=frozenset(free))
    own, statistics = run(likelihood, settings)
    positions = centre + own.pop(_MOVES) @ root.T
    return Sample(likelihood, unknowns, settings, prior, found, positions, own, statistics)


def _program(likelihood: Likelihood, unknowns: Unknowns, centre: Any, root: Any) -> None:
    def coordinates(name: str, shape: tuple[int, ...], spread: float) -> jax.Array:
        # The normal only places the chains' starts; masked, it adds nothing to the density.
        return numpyro.sample(name, dist.Normal(np.zeros(shape), spread).mask(False))

    moves = coordinates(_MOVES, centre.shape, 1.0 if likelihood.sampled else 5.0)
    parameters, _, log_prior = unknowns.at(centre + root @ moves)
    own: Values = {
        name: coordinates(name, (len(likelihood.acted), *shape), 1.0)
        for name, shape in likelihood.own_shapes().items()
    }
    terms = likelihood.each(lambda episode, own: episode.terms(parameters, own), own)
    factor("[log]", log_prior + terms.sum())
