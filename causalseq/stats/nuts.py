"""Chains of NUTS, and what every run of it records."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from operator import attrgetter
from threading import Event, Semaphore
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer import init_to_median, init_to_value
from numpyro.infer.hmc import hmc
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
    program: Callable[..., None],
    seed: int,
    draws: int,
    warmup: int,
    chains: int,
    dense: tuple[str, ...] = (),
    starts: Arrays | None = None,
    deterministic: bool = False,
    acceptance: float = 0.8,
    depth: int = 10,
    arguments: tuple[Any, ...] = (),
) -> tuple[Arrays, Arrays]:
    """The sites' draws and the sampler's statistics, each shaped (chain, draw, ...).

    NumPyro's `MCMC` compiles its start one operation at a time, which takes longer than the
    sampling. Here the start and the step are compiled once each, and Ctrl-C gets in between steps.
    The chains run side by side, in threads.

    Args:
        dense: The sites that share a dense mass matrix.
        starts: Where every chain starts, by site. Left out, each starts near the priors' medians.
        deterministic: Whether to keep the program's deterministic sites too.
        acceptance: The target of the step size's adaptation.
        depth: The most doublings of a trajectory.
        arguments: The program's, as pytrees. Others of the same shapes compile nothing again.
    """
    build = _kept_kernel if arguments else _kernel
    start, step = build(program, warmup, dense, deterministic, acceptance, depth)
    arguments, x64 = jax.device_put(arguments), jax.config.read("jax_enable_x64")
    keys = (jax.random.fold_in(jax.random.key(seed), chain) for chain in range(chains))
    states = [start(key, starts, arguments) for key in keys]
    if not all(np.isfinite(state.potential_energy) for state in states):
        raise UndefinedDensity
    step(states[0], arguments)  # so that it is compiled once, and not by each thread
    taken, stopped = Semaphore(0), Event()

    def chain(state: Any) -> list[Any]:
        records: list[Any] = []
        try:
            with jax.enable_x64(x64):  # the caller's precision does not reach a thread by itself
                while len(records) < warmup + draws and not stopped.is_set():
                    state, record = step(state, arguments)
                    records.append(jax.tree.map(np.array, record))
                    taken.release()
        except BaseException:
            taken.release(chains * (warmup + draws))
            raise
        return records[warmup:]

    with ThreadPoolExecutor(min(chains, os.cpu_count() or 1)) as pool:
        try:
            running = [pool.submit(chain, state) for state in states]
            for _ in track(range(chains * (warmup + draws)), "Sampling"):
                taken.acquire()
        finally:
            stopped.set()
    kept = [record for each in running for record in each.result()]
    return jax.tree.map(lambda *each: np.stack(each).reshape(chains, draws, *each[0].shape), *kept)


def _kernel(
    program: Callable[..., None],
    warmup: int,
    dense: tuple[str, ...],
    deterministic: bool,
    acceptance: float,
    depth: int,
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The compiled start of a chain, and its step."""
    begin, advance = hmc(
        potential_fn_gen=lambda *arguments: partial(potential_energy, program, arguments, {})
    )

    @jax.jit
    def start(key: jax.Array, starts: Arrays | None, arguments: Any) -> Any:
        placing, moving = jax.random.split(key)
        strategy = init_to_value(values=starts) if starts else init_to_median
        found = initialize_model(placing, program, init_strategy=strategy, model_args=arguments)
        state = begin(
            found.param_info,
            warmup,
            dense_mass=[dense] if dense else False,
            target_accept_prob=acceptance,
            trajectory_length=None,
            max_tree_depth=depth,
            model_args=arguments,
            rng_key=moving,
        )
        return _strongly_typed(state)

    @jax.jit
    def step(state: Any, arguments: Any) -> tuple[Any, Any]:
        state = advance(state, arguments)
        statistics = {name: attrgetter(field)(state) for field, name in STATISTICS.items()}
        statistics["lp"] = -state.potential_energy
        sites = constrain_fn(program, arguments, {}, state.z, return_deterministic=deterministic)
        return _strongly_typed(state), (sites, statistics)

    return start, step


_kept_kernel = lru_cache(maxsize=8)(_kernel)


def _strongly_typed(state: Any) -> Any:
    """Without weak types, which differ after the first step and would compile it again."""
    return jax.tree.map(
        lambda x: jax.numpy.asarray(x, jax.typeof(x).dtype) if jax.typeof(x).weak_type else x, state
    )
