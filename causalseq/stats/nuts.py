"""Chains of NUTS, and what every run of it records."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer import NUTS, init_to_median, init_to_value
from numpyro.infer.util import constrain_fn, initialize_model, potential_energy

from causalseq.errors import UndefinedDensity
from causalseq.progress import track

Arrays = dict[str, np.ndarray]

# NumPyro's extra fields, and ArviZ's name for each in the group `sample_stats`.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "num_steps": "n_steps",
    "accept_prob": "acceptance_rate",
    "adapt_state.step_size": "step_size",
}


def factor(name: str, log_density: Any) -> None:
    """`numpyro.factor`, which itself can fail once ArviZ has set NumPyro up to load lazily."""
    unit = dist.Unit(log_density)
    numpyro.sample(name, unit, obs=unit.sample(None), infer={"is_auxiliary": True})


def run_chains(
    program: Callable[[], None],
    seed: int,
    draws: int,
    warmup: int,
    chains: int,
    dense: tuple[str, ...] = (),
    starts: Arrays | None = None,
    deterministic: bool = False,
    acceptance: float = 0.8,
) -> tuple[Arrays, Arrays]:
    """The sites' draws and the sampler's statistics, each shaped (chain, draw, ...).

    NumPyro's `MCMC` compiles its start one operation at a time, which takes longer than the
    sampling. Here the start and the step are compiled once each, and Ctrl-C gets in between steps.

    Args:
        dense: The sites that share a dense mass matrix.
        starts: Where every chain starts, by site. Left out, each starts near the priors' medians.
        deterministic: Whether to keep the program's deterministic sites too.
        acceptance: The target of the step size's adaptation.
    """
    energy = partial(potential_energy, program, (), {})
    kernel = NUTS(
        potential_fn=energy, dense_mass=[dense] if dense else False, target_accept_prob=acceptance
    )

    @jax.jit
    def start(chain: int) -> Any:
        placing, moving = jax.random.split(jax.random.fold_in(jax.random.key(seed), chain))
        strategy = init_to_value(values=starts) if starts else init_to_median
        found = initialize_model(placing, program, init_strategy=strategy)
        return _strongly_typed(kernel.init(moving, warmup, found.param_info))

    @jax.jit
    def step(state: Any) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        statistics = {name: attrgetter(field)(state) for field, name in STATISTICS.items()}
        statistics["lp"] = -state.potential_energy
        sites = constrain_fn(program, (), {}, state.z, return_deterministic=deterministic)
        return _strongly_typed(state), (sites, statistics)

    kept = []
    for index in track(range(chains * (warmup + draws)), "Sampling"):
        chain, taken = divmod(index, warmup + draws)
        if taken == 0:
            state = start(chain)
            if not np.isfinite(state.potential_energy):
                raise UndefinedDensity
        state, record = step(state)
        record = jax.tree.map(np.array, record)
        if taken >= warmup:
            kept.append(record)
    return jax.tree.map(lambda *each: np.stack(each).reshape(chains, draws, *each[0].shape), *kept)


def _strongly_typed(state: Any) -> Any:
    """Without weak types, which differ after the first step and would compile it again."""
    return jax.tree.map(
        lambda x: jax.numpy.asarray(x, jax.typeof(x).dtype) if jax.typeof(x).weak_type else x, state
    )
