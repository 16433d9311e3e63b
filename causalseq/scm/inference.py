"""The likelihood of a log as a NumPyro program, and the posterior of a model's unknowns."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import xarray as xr
from numpyro import distributions as dist

from causalseq.data import Demonstrations
from causalseq.errors import InputError, whole_number
from causalseq.scm import filtering
from causalseq.scm.elimination import Plan, make_plan
from causalseq.scm.filtering import Masked, MaskedValues
from causalseq.scm.logs import axes, from_demonstrations
from causalseq.scm.system import ModelVariable, System, Values, name_of
from causalseq.stats.chains import chain_dataset
from causalseq.stats.nuts import factor, run_chains

_MOST_DENSE = 50  # parameters whose correlations the sampler learns


def prepare(system: System, demos: Demonstrations) -> tuple[Plan, MaskedValues]:
    logged = from_demonstrations(system, demos)
    unknowns = [name for name in system.parameters if system[name].words]
    return make_plan(system, tuple(logged), unknowns), filtering.masked(system, logged)


def conditioned(system: System, plan: Plan, logged: MaskedValues) -> None:
    """Sample the parameters and the continuous latent variables, and score the log."""
    episodes, steps = logged[system.action].known.shape
    unknowns: Values = {}
    for variable in (system[name] for name in system.parameters):
        outcome = system.outcome(variable, unknowns)
        name = variable.name
        unknowns[name] = numpyro.sample(name, outcome.to_event()) if variable.words else outcome
    for variable in plan.sampled:
        if not variable.shared:  # its own density depends on the hypothesis, so the factor has it
            shape = (episodes, *([steps] if variable.timed else []), *variable.shape)
            flat = dist.ImproperUniform(_support(system, variable), (), shape)
            unknowns[variable.name] = numpyro.sample(variable.name, flat)
    factor("log", _by_episode(system, plan, logged, unknowns, True).sum())


def infer(
    system: System, demos: Demonstrations, seed: int, draws: int, warmup: int, chains: int
) -> xr.DataTree:
    """See `Model.infer`."""
    plan, logged = prepare(system, demos)
    names = tuple(variable.name for variable in plan.sampled if variable.shared)
    if not names:
        raise InputError(
            "The model has no unknown parameter to infer. Declare one with priors=, as in "
            'priors={"K": dist.Normal(0, 1)}.'
        )
    samples, statistics = run_chains(
        partial(conditioned, system, plan, logged),
        dense=names if sum(system[name].size for name in names) <= _MOST_DENSE else (),
        seed=whole_number("seed", seed, least=0, most=2**32 - 1),
        draws=whole_number("draws", draws),
        warmup=whole_number("warmup", warmup),
        chains=whole_number("chains", chains, most=64),
    )
    pointwise = np.asarray(_log_likelihood(system, plan, logged, samples))
    if not filtering.possible(pointwise.max(axis=(0, 1))).all():
        label = demos.episode_labels[int(pointwise.max(axis=(0, 1)).argmin())]
        raise InputError(
            f"The model cannot produce episode {label!r}, whatever its parameters. Widen the "
            "distribution of the variable that it rules out."
        )

    groups = {
        "posterior": chain_dataset({n: (tuple(axes(system[n])), samples[n]) for n in names}),
        "sample_stats": chain_dataset({name: ((), values) for name, values in statistics.items()}),
        "log_likelihood": chain_dataset(
            {"log": (("episode",), pointwise)}, episode=list(demos.episode_labels)
        ),
    }
    return xr.DataTree.from_dict(
        {name: group.assign_attrs(inference_library="numpyro") for name, group in groups.items()}
    )


@partial(jax.jit, static_argnames="with_log")
def _by_episode(
    system: System, plan: Plan, logged: MaskedValues, unknowns: Values, with_log: bool
) -> jax.Array:
    """Each episode's log probability of its continuous latent variables, and of its log too."""
    latent = [variable for variable in (*plan.summed, *plan.sampled) if not variable.shared]
    scored = {*(variable.name for variable in latent), *(plan.scored if with_log else ())}
    shared = {v.name: Masked(unknowns[v.name]) for v in plan.sampled if v.shared}
    steps = logged[system.action].known.shape[1]

    def episode(logged: MaskedValues, own: Values) -> jax.Array:
        constants = shared | filtering.first_given(system, jax.tree.map(lambda x: x[0], logged))
        series = dict(logged)
        for name, value in own.items():
            if system[name].timed:
                series[name] = Masked(value, jnp.ones(steps, bool))
            else:
                constants[name] = Masked(value)
        return filtering.log_probability(system, plan, constants, series, scored, steps)

    own = {v.name: unknowns[v.name] for v in plan.sampled if not v.shared}
    return jax.vmap(episode)(logged, own)


@jax.jit
def _log_likelihood(system: System, plan: Plan, logged: MaskedValues, samples: Values) -> jax.Array:
    """(chain, draw, episode), given each draw's parameters and continuous latent variables."""

    def one(unknowns: Values) -> jax.Array:
        joint = _by_episode(system, plan, logged, unknowns, True)
        if all(variable.shared for variable in plan.sampled):
            return joint
        return joint - _by_episode(system, plan, logged, unknowns, False)

    return jax.lax.map(lambda chain: jax.lax.map(one, chain), samples)


def _support(system: System, variable: ModelVariable) -> Any:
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
