"""Which terms of a model bear on some unknowns, and what to do with each variable they read."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import jax

from causalseq.errors import InputError
from causalseq.scm.system import ModelVariable, Steered, System, lag_of, name_of, node

MOST_HYPOTHESES = 10_000


@jax.tree_util.register_static
@dataclass(frozen=True)
class Plan:
    """The part of a model that a likelihood needs: logged, summed, sampled, or else computed.

    Attributes:
        logged: The names whose values the log holds.
        scored: The logged names whose probability depends on the unknowns.
        summed: Discrete latent variables, whose values are enumerated.
        sampled: Continuous latent variables and parameters, whose values a sampler supplies.
        past: Each remembered key with the constant that fills it at step 0, as `System.origins`.
        reach: For how many steps a summed variable stays relevant.
    """

    constants: tuple[ModelVariable, ...]
    timed: tuple[ModelVariable, ...]
    logged: frozenset[str]
    scored: frozenset[str]
    summed: tuple[ModelVariable, ...]
    sampled: tuple[ModelVariable, ...]
    past: tuple[tuple[str, str | None], ...]
    reach: int


def options(variable: ModelVariable) -> int:
    return len(variable.levels or ()) ** variable.size


def make_plan(
    system: System,
    logged: Collection[str],
    unknowns: Iterable[str],
    cut: Collection[str] = (),
    deciding: bool = False,
) -> Plan:
    """The plan for learning about `unknowns` from the `logged` variables.

    Args:
        cut: Logged variables that were set from outside, and so are no evidence.
        deciding: Whether the decision's parents are needed too.
    """
    logged = {*logged, *(f"{name}[0]" for name in logged if system[name].starts)}
    evidence = {name for name in logged if name_of(name) not in cut}
    hidden = {name: _hidden_causes(system, name, logged) for name in evidence}
    active = set(unknowns) | (
        _hidden_causes(system, system.decision, logged) if deciding else set()
    )
    active |= {cause for name in tuple(active) for cause in _hidden_causes(system, name, logged)}
    scored: set[str] = set()
    while linked := {
        name for name in evidence - scored if any(system[c].words for c in hidden[name] & active)
    }:
        scored |= linked
        active = active.union(*(hidden[name] for name in linked))

    needed = [v for v in (*system.constants, *system.timed) if v.name in active | logged]
    random = [v for v in needed if v.name in active and v.words]
    summed = tuple(v for v in random if v.kind is not float)
    readers = [system[name] for name in (*active, *scored, *([system.decision] * deciding))]
    remembered = {key for reader in readers for read in reader.reads for key in _lags_to(read)}
    plan = Plan(
        constants=tuple(v for v in needed if not v.timed),
        timed=tuple(v for v in needed if v.timed),
        logged=frozenset(logged),
        scored=frozenset(scored),
        summed=summed,
        sampled=tuple(v for v in random if v.kind is float),
        past=tuple(item for item in system.origins.items() if item[0] in remembered),
        reach=_reach(system, readers, summed, logged),
    )
    _check(system, plan)
    return plan


def _lags_to(key: str) -> list[str]:
    return [node(name_of(key), lag) for lag in range(1, lag_of(key) + 1)]


def _causes(system: System, name: str) -> set[str]:
    """The names that a variable's value is made from, with their stand-ins before step 0."""
    variable = system[name]
    causes = {name_of(key) for key in variable.reads}
    causes |= {system.origins[key] or name_of(key) for r in variable.reads for key in _lags_to(r)}
    return causes | ({f"{name}[0]"} if variable.starts else set())


def _hidden_causes(
    system: System, name: str, logged: Collection[str], past_noise: bool = True
) -> set[str]:
    """The ancestors that reach a variable through nothing logged; or nothing random either."""
    found: set[str] = set()
    pending = [name]
    while pending:
        fresh = _causes(system, pending.pop()) - found - set(logged)
        found |= fresh
        pending += [cause for cause in fresh if past_noise or not system[cause].words]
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


def _check(system: System, plan: Plan) -> None:
    for variable in (*plan.constants, *plan.timed):
        if variable.mechanism is Steered and variable.name not in plan.logged:
            raise InputError(
                f"A policy sets {variable.name!r}, and the log does not hold it, so there is no "
                "likelihood. Use the model as it was before do."
            )
    for name in sorted(plan.scored):
        causes = _hidden_causes(system, name, plan.logged, past_noise=False)
        smooth = [variable.name for variable in plan.sampled if variable.name in causes]
        if smooth and not system[name].words:
            raise InputError(
                f"Inference needs a distribution on {name_of(name)!r}: it is observed and depends "
                f"on the unknown {name_of(smooth[0])!r}, but its mechanism returns an array. "
                "Return a distribution around that value, such as dist.Normal(value, scale)."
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
