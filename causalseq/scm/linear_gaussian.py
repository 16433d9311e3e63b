"""Which latent variables a Kalman filter can sum out exactly.

They are normal, and all that they reach on the way to the log is affine in them: a sum, or the mean
of a normal whose spread they leave alone. The coefficients may be any function of the parameters,
of the log, of a discrete context and of the latent variables that are sampled.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp

from causalseq.scm.affine import AFFINE, CONSTANT, degrees
from causalseq.scm.noise import GAUSSIAN, normal_parts
from causalseq.scm.system import ModelVariable, System, Values, name_of


@dataclass(frozen=True)
class GaussianPart:
    """What the filter does in a `Plan`.

    Attributes:
        latent: The names of the variables that it sums out.
        observed: The names of those that it conditions on.
        carried: The keys that it is unsure of between two steps: its state.
        twins: Pairs of an initial value and the carried key that equals it at step 0.
    """

    latent: frozenset[str] = frozenset()
    observed: frozenset[str] = frozenset()
    carried: tuple[str, ...] = ()
    twins: tuple[tuple[str, str], ...] = ()


def gaussian_part(
    system: System,
    needed: Sequence[ModelVariable],
    logged: Collection[str],
    scored: Collection[str],
    past: Sequence[tuple[str, str | None]],
) -> GaussianPart:
    """As much as can be summed out. Chains come first, as they would cost most to sample."""
    bearing = {cause for name in scored for cause in system.hidden_causes(name, logged)}
    terms = [v for v in needed if v.name in bearing or v.name in scored]
    switches = {v.name for v in terms if v.timed and v.words and v.kind is not float}
    switching = _reached(system, needed, logged, switches.difference(logged))

    def exact(latent: set[str]) -> bool:
        unsure = _reached(system, needed, logged, latent)
        for variable in terms:
            moved = variable.name in latent or not unsure.isdisjoint(system.causes(variable.name))
            # Under a switch that may flip at each step, the belief is an ever larger mixture.
            if moved and not switching.isdisjoint(system.causes(variable.name)):
                return False
            opening = variable.starts and f"{variable.name}[0]" in unsure
            if moved and not _is_affine(system, variable, unsure):
                return False
            if opening and variable.name not in unsure:
                return False
        return True

    latent: set[str] = set()
    for variable in sorted(terms, key=lambda v: not v.timed):
        normal = variable.words and variable.family in GAUSSIAN and not variable.shared
        if normal and variable.name not in logged and exact(latent | {variable.name}):
            latent.add(variable.name)

    unsure = _reached(system, needed, logged, latent)
    observed = {v.name for v in terms if _unsure_reads(system, v, unsure)} - unsure
    carried = [key for key, _ in past if not unsure.isdisjoint(system.sources(key))]
    first = {origin: key for key, origin in past if key in carried and origin in unsure}
    timed = [v for v in (*needed, system[system.decision]) if v.timed]
    read = {key for v in timed for key in (*v.reads, f"{v.name}[0]")} & unsure
    twins = sorted((name, first[name]) for name in read & first.keys())
    carried += sorted(read - first.keys())
    return GaussianPart(frozenset(latent), frozenset(observed), tuple(carried), tuple(twins))


def _reached(
    system: System, needed: Sequence[ModelVariable], logged: Collection[str], names: set[str]
) -> set[str]:
    """`names`, and the variables that are computed from them."""
    computed = (v.name for v in needed if not v.words and v.name not in logged)
    return names | {n for n in computed if names & system.hidden_causes(n, logged, False)}


def _unsure_reads(system: System, variable: ModelVariable, unsure: set[str]) -> list[str]:
    return [key for key in variable.reads if not unsure.isdisjoint(system.sources(key))]


def _is_affine(system: System, variable: ModelVariable, unsure: set[str]) -> bool:
    if variable.kind is not float or (variable.words and variable.family not in GAUSSIAN):
        return False
    moving = _unsure_reads(system, variable, unsure)
    held = {key: system[name_of(key)].zeros() for key in variable.reads}
    moved = {key: held.pop(key) for key in moving}
    mean, spread = degrees(partial(_parts, system, variable), moved, held)
    return mean <= AFFINE and spread == CONSTANT


def _parts(
    system: System, variable: ModelVariable, moved: Values, held: Values
) -> tuple[jax.Array, jax.Array]:
    outcome = system.outcome(variable, moved | held)
    mean, spread = normal_parts(outcome) if variable.words else (outcome, 0.0)
    return jnp.asarray(mean), jnp.asarray(spread)
