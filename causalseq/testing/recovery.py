"""Test an estimator against a graph: what `identify` promises, it must recover."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from causalseq.data import Demonstrations, select_episodes
from causalseq.errors import InputError, whole_number
from causalseq.fitting import fit
from causalseq.graph import Graph, identify
from causalseq.graph.causal_graph import as_graph
from causalseq.methods.auto import Auto
from causalseq.methods.method import Method
from causalseq.policies.contextual import ContextPolicy
from causalseq.replay.contenders import contender
from causalseq.replay.rollout import show_history
from causalseq.scm.model import Model
from causalseq.testing.linear_family import family_of
from causalseq.testing.model_recovery import check_model
from causalseq.testing.promises import DEVIATIONS, PARTS, promised


def check_recovery(
    graph: Graph | Model,
    method: Method | Model | Callable[[Demonstrations], Any],
    *,
    truth: Graph | None = None,
    models: int = 3,
    rows: int = 20_000,
    tolerance: float = 0.05,
    seed: int = 0,
    **keywords: Any,
) -> pd.DataFrame:
    """Assert that a method recovers the effects that a graph identifies, in random linear models.

    A gain may be off by `tolerance` or by five standard errors, whichever is more, and by any
    amount under the verdict `weak`. `Adjustment` is held to this where there is an adjustment set,
    `DoubIL` and `ResiduIL` where there is an instrument, and any other method where there is
    either. Elsewhere, a method fails only if it is wrong and says `identified`.

    Given a `Model`, linear or not, it draws the unknowns from the priors. It then judges the
    policy's error, with `tolerance` as a share of the expert's spread, and shrinks any failure.

    Args:
        graph: The graph that the method is told; or a `Model`, whose graph it is told.
        method: A method for `fit`, or a function from `Demonstrations` to a policy, which maps
            `(n, state)` arrays to `(n, action)`. A `Model` stands for `fit(demos, model=...)`.
        truth: The graph that makes the data, to see what a wrong belief costs. `graph` if left out.
        models: How many models to try.
        rows: How many steps each log holds.
        **keywords: Further keywords of `fit`, such as `policy`.

    Returns:
        For each model: the `verdict`, the largest `error` of a gain, and the error `allowed`.
        For a `Model`, the error is the policy's.

    Raises:
        AssertionError: With the model's weights, the true gains and the estimate. For a `Model`,
            with the call that makes the smallest log that was found to fail.
    """
    if isinstance(method, type) or not (isinstance(method, Method | Model) or callable(method)):
        raise InputError(f"The method must be one such as causalseq.DoubIL(), not {method!r}.")
    rows, seed = whole_number("rows", rows, least=400), whole_number("seed", seed, least=0)
    seeds = range(seed, seed + whole_number("models", models))
    if isinstance(graph, Model):
        if truth is not None:
            raise InputError("A Model makes the data itself. Leave out truth=.")
        return check_model(graph, method, rows, tolerance, seeds, keywords)
    if isinstance(method, Model):
        raise InputError("To test the fit of a Model, give a Model that makes the data too.")
    family = family_of(as_graph(graph if truth is None else truth))
    bound = promised(identify(as_graph(graph)), method)
    # Where no policy of its classes has the expert's memory, Auto returns what replays best.
    excused = ["weak", *["contradicted"] * (isinstance(method, Auto) and family.remembers)]
    random = np.random.default_rng(seed)
    results = []
    for own_seed in seeds:
        weights = family.random_weights(random)
        demos = family.demonstrate(weights, rows, own_seed)
        wanted = family.effects(weights)
        verdict, gains, spread = _estimate(method, demos, graph, seed, keywords)
        errors, allowed = np.abs(gains - wanted), np.maximum(tolerance, DEVIATIONS * spread)
        results.append({"verdict": verdict, "error": errors.max(), "allowed": allowed.max()})
        answerable = np.linalg.matrix_rank(demos.states - demos.states.mean(0), 1e-3) == len(wanted)
        held = answerable and (verdict == "identified" or (bound and verdict not in excused))
        if held and not (errors <= allowed).all():
            name = type(method).__name__ if isinstance(method, Method) else "The method"
            edges = (
                f"{c} -> {e}: {w:.2f}" for (c, e), w in zip(family.edges, weights, strict=True)
            )
            raise AssertionError(
                f"{name} estimated the effect of {', '.join(demos.state_names)} on "
                f"{demos.action_names[0]} as {gains.round(3)}, but it is {wanted.round(3)} "
                f"(allowed error {allowed.round(3)}, verdict {verdict}). "
                f"The model's weights were {'; '.join(edges)}."
            )
    return pd.DataFrame(results)


def _estimate(
    method: Any, demos: Demonstrations, graph: Graph, seed: int, keywords: Mapping[str, Any]
) -> tuple[str | None, np.ndarray, np.ndarray]:
    """The verdict, the gains and their standard errors."""
    if not isinstance(method, Method):
        parts = np.array_split(np.arange(demos.episodes), PARTS)
        others = [_gains(method(select_episodes(demos, part)), demos) for part in parts]
        return None, _gains(method(demos), demos), np.std(others, axis=0, ddof=1) / PARTS**0.5
    result = fit(demos, method, graph=graph, seed=seed, **keywords)
    gains = _gains(result.policy, demos)
    if result.posterior is None or "coefficients" not in result.posterior["posterior"]:
        return result.verdict, gains, np.zeros_like(gains)
    spread = result.posterior["posterior"]["coefficients"].std(("chain", "draw"))
    return result.verdict, gains, spread.to_numpy()[0]


def _gains(policy: Any, demos: Demonstrations) -> np.ndarray:
    """The slopes of a policy in the present state, by changing that and keeping its history."""
    if isinstance(policy, ContextPolicy):  # what a state says of the context is not its effect
        return _gains(lambda states: policy.prior @ policy._contexts.actions(states), demos)
    twins = np.tile(np.arange(len(demos.states)), 2)
    agents = contender("The method's policy", policy, demos).agents(twins)
    show_history(agents, demos, twins, agents.remembers)
    changes = demos.states - demos.states.mean(0)
    states = np.vstack([demos.states, demos.states - changes])
    logged, changed = np.split(agents.act(np.arange(len(twins)), states)[:, 0], 2)
    return np.linalg.lstsq(changes, logged - changed)[0]
