"""Which terms of a model bear on some unknowns, and what to do with each variable they read."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import jax

from causalseq.errors import InputError
from causalseq.scm.linear_gaussian import GaussianPart, gaussian_part
from causalseq.scm.system import ModelVariable, Steered, System, lag_of, lags_to, name_of

MOST_HYPOTHESES = 10_000


@jax.tree_util.register_static
@dataclass(frozen=True)
class Plan:
    """The part of a model that a likelihood needs: logged, summed, sampled, or else computed.

    Attributes:
        logged: The names whose values the log holds.
        scored: The logged names whose probability depends on the unknowns.
        summed: Discrete latent variables, whose values are enumerated.
        gaussian: The continuous ones that a Kalman filter sums out.
        sampled: The other continuous latent variables, and the parameters. A sampler supplies them.
        past: Each remembered key with the constant that fills it at step 0, as `System.origins`.
        reach: For how many steps a summed variable stays relevant.
        gapless: Whether each episode is whole until it ends. Then all share one covariance.
    """

    constants: tuple[ModelVariable, ...]
    timed: tuple[ModelVariable, ...]
    logged: frozenset[str]
    scored: frozenset[str]
    summed: tuple[ModelVariable, ...]
    gaussian: GaussianPart
    sampled: tuple[ModelVariable, ...]
    past: tuple[tuple[str, str | None], ...]
    reach: int
    gapless: bool = False


def options(variable: ModelVariable) -> int:
    return len(variable.levels or ()) ** variable.size


def make_plan(
    system: System,
    logged: Collection[str],
    unknowns: Iterable[str],
    cut: Collection[str] = (),
    deciding: bool = False,
    *,
    required: Collection[str] = (),
    integrating: bool = True,
) -> Plan:
    """The plan for learning about `unknowns` from the `logged` variables, to be `checked`.

    Args:
        cut: Logged variables that were set from outside, and so are no evidence.
        deciding: Whether the decision's parents are needed too.
        required: Logged variables to score even if they tell nothing of the unknowns.
        integrating: Whether to sum out linear-Gaussian variables, and not sample them.
    """
    logged = {*logged, *(f"{name}[0]" for name in logged if system[name].starts)}
    evidence = {name for name in logged if name_of(name) not in cut}
    hidden = {name: system.hidden_causes(name, logged) for name in evidence}
    active = set(unknowns) | (system.hidden_causes(system.decision, logged) if deciding else set())
    active |= {cause for name in tuple(active) for cause in system.hidden_causes(name, logged)}
    scored = set(required)
    active = active.union(*(hidden[name] for name in scored))
    while linked := {
        name for name in evidence - scored if any(system[c].words for c in hidden[name] & active)
    }:
        scored |= linked
        active = active.union(*(hidden[name] for name in linked))

    needed = [v for v in (*system.constants, *system.timed) if v.name in active | logged]
    random = [v for v in needed if v.name in active and v.words]
    summed = tuple(v for v in random if v.kind is not float)
    readers = [system[name] for name in (*active, *scored, *([system.decision] * deciding))]
    remembered = {key for reader in readers for read in reader.reads for key in lags_to(read)}
    past = tuple(
        (key, origin if origin in active | logged else None)
        for key, origin in system.origins.items()
        if key in remembered
    )
    gaussian = (
        gaussian_part(system, needed, logged, scored, past) if integrating else GaussianPart()
    )
    return Plan(
        constants=tuple(v for v in needed if not v.timed),
        timed=tuple(v for v in needed if v.timed),
        logged=frozenset(logged),
        scored=frozenset(scored),
        summed=summed,
        gaussian=gaussian,
        sampled=tuple(v for v in random if v.kind is float and v.name not in gaussian.latent),
        past=past,
        reach=_reach(system, readers, summed, logged),
    )


def exact_relations(system: System, plan: Plan) -> dict[str, str]:
    """The logged variables that are exact functions of what is sampled, each with a cause."""
    found = {}
    for name in sorted(plan.scored - plan.gaussian.observed):
        causes = system.hidden_causes(name, plan.logged, past_noise=False)
        smooth = [variable.name for variable in plan.sampled if variable.name in causes]
        if smooth and not system[name].words:
            found[name] = min(smooth, key=lambda cause: system[cause].shared)
    return found


def _reach(
    system: System,
    readers: list[ModelVariable],
    summed: Iterable[ModelVariable],
    logged: Collection[str],
) -> int:
    """The longest lag at which a summed variable is read, directly or through computed ones."""
    delay = {variable.name: 0 for variable in summed if variable.timed}
    longest = 0
    for _ in range(len(readers) + 1):
        changed = None
        for reader in readers:
            lags = [lag_of(k) + delay[name_of(k)] for k in reader.reads if name_of(k) in delay]
            longest = max([longest, *lags])
            computed = not reader.words and reader.name not in logged
            if computed and max(lags, default=-1) > delay.get(reader.name, -1):
                delay[reader.name], changed = max(lags), reader.name
        if changed is None:
            return longest
    raise InputError(
        f"{changed!r} depends on the whole past of a discrete latent variable, which is too much "
        "to sum over. Record it in the log, or give it a discrete distribution of its own."
    )


def checked(system: System, plan: Plan) -> Plan:
    """The plan, refused unless it gives the log a likelihood."""
    for variable in (*plan.constants, *plan.timed):
        if variable.mechanism is Steered and variable.name not in plan.logged:
            raise InputError(
                f"A policy sets {variable.name!r}, and the log does not hold it, so there is no "
                "likelihood. Use the model as it was before do."
            )
    for name, cause in exact_relations(system, plan).items():
        raise InputError(
            f"Inference needs a distribution on {name_of(name)!r}: it is observed and depends on "
            f"the unknown {name_of(cause)!r}, but its mechanism returns an array to which no "
            "normal latent variable adds. Return a distribution around that value, such as "
            "dist.Normal(value, scale)."
        )
    for variable in plan.summed:
        if variable.levels is None or variable.shared:
            raise InputError(
                f"{variable.name!r} is discrete and cannot be summed out: that takes a variable of "
                "the graph with finitely many values. Fix it with do, or make it continuous."
            )
    count = math.prod(options(v) ** (plan.reach + 1 if v.timed else 1) for v in plan.summed)
    if count > MOST_HYPOTHESES:
        raise InputError(
            f"The discrete latent variables ({', '.join(v.name for v in plan.summed)}) have more "
            f"than {MOST_HYPOTHESES:,} joint values, which is the limit. Give them fewer."
        )
    return plan
