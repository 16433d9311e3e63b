"""Test an estimator against a graph: what `identify` promises, it must recover."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from hypothesis import strategies as st
from numpyro import distributions as dist

from causalseq.data import Demonstrations, select_episodes
from causalseq.errors import InputError, whole_number
from causalseq.fitting import fit
from causalseq.graph import Graph, identify
from causalseq.graph.causal_graph import as_graph, with_variables
from causalseq.graph.identification import Identification
from causalseq.graph.structure import Node, Variable, split_node
from causalseq.methods.adjustment import Adjustment
from causalseq.methods.auto import Auto
from causalseq.methods.doubil import DoubIL
from causalseq.methods.method import Method
from causalseq.methods.residuil import ResiduIL
from causalseq.policies.contextual import ContextPolicy
from causalseq.replay.contenders import contender
from causalseq.replay.rollout import show_history
from causalseq.scm.logs import to_demonstrations
from causalseq.scm.model import Model
from causalseq.scm.simulation import simulate

_SIZES = (0.4, 1.0)  # of a weight: none so small that its edge might as well be absent
_RADIUS = 0.85
_BURN_IN = 20
_DEVIATIONS = 5.0
_PARTS = 8


def linear_models(graph: Graph) -> st.SearchStrategy[Model]:
    """Stable linear models of a graph, in which every variable is one number.

    Each edge has a weight, and each variable that is not deterministic adds standard normal noise.
    The state and the action are the treatment and the outcome of `identify(graph)`.
    """
    family = _family(as_graph(graph))
    size = st.floats(*_SIZES)
    weight = st.one_of(size, size.map(lambda x: -x))
    count = len(family.edges)
    return st.lists(weight, min_size=count, max_size=count).map(family.model)


def check_recovery(
    graph: Graph,
    method: Method | Callable[[Demonstrations], Any],
    *,
    truth: Graph | None = None,
    models: int = 3,
    rows: int = 20_000,
    tolerance: float = 0.05,
    seed: int = 0,
) -> pd.DataFrame:
    """Assert that a method recovers the effects that a graph identifies, in random linear models.

    A gain may be off by `tolerance` or by five standard errors, whichever is more, and by any
    amount under the verdict `weak`. `Adjustment` is held to this where there is an adjustment set,
    `DoubIL` and `ResiduIL` where there is an instrument, and any other method where there is
    either. Elsewhere, a method fails only if it is wrong and says `identified`.

    Args:
        graph: The graph that the method is told.
        method: A method for `fit`, or a function from `Demonstrations` to a policy, which maps
            `(n, state)` arrays to `(n, action)`.
        truth: The graph that makes the data, to see what a wrong belief costs. `graph` if left out.
        models: How many models to try.
        rows: How many steps each log holds.

    Returns:
        For each model: the `verdict`, the largest `error` of a gain, and the error `allowed`.

    Raises:
        AssertionError: With the model's weights, the true gains and the estimate.
    """
    if isinstance(method, type) or not (isinstance(method, Method) or callable(method)):
        raise InputError(f"The method must be one such as causalseq.DoubIL(), not {method!r}.")
    family = _family(as_graph(graph if truth is None else truth))
    promised = _promised(identify(as_graph(graph)), method)
    # Where no policy of its classes has the expert's memory, Auto returns what replays best.
    excused = ["weak", *["contradicted"] * (isinstance(method, Auto) and family.remembers)]
    random = np.random.default_rng(whole_number("seed", seed, least=0))
    results = []
    for number in range(whole_number("models", models)):
        count = len(family.edges)
        weights = family.stable(random.uniform(*_SIZES, count) * random.choice([-1, 1], count))
        demos = family.demonstrate(weights, whole_number("rows", rows, least=400), seed + number)
        wanted = family.effects(weights)
        verdict, gains, spread = _estimate(method, demos, graph, seed)
        errors, allowed = np.abs(gains - wanted), np.maximum(tolerance, _DEVIATIONS * spread)
        results.append({"verdict": verdict, "error": errors.max(), "allowed": allowed.max()})
        answerable = np.linalg.matrix_rank(demos.states - demos.states.mean(0), 1e-3) == len(wanted)
        held = answerable and (verdict == "identified" or (promised and verdict not in excused))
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


def _promised(found: Identification, method: Any) -> bool:
    if isinstance(method, Adjustment):
        return found.adjustment is not None
    if isinstance(method, DoubIL | ResiduIL):
        return bool(found.instruments)
    return found.identified


def _estimate(
    method: Any, demos: Demonstrations, graph: Graph, seed: int
) -> tuple[str | None, np.ndarray, np.ndarray]:
    """The verdict, the gains and their standard errors."""
    if not isinstance(method, Method):
        parts = np.array_split(np.arange(demos.episodes), _PARTS)
        others = [_gains(method(select_episodes(demos, part)), demos) for part in parts]
        return None, _gains(method(demos), demos), np.std(others, axis=0, ddof=1) / _PARTS**0.5
    result = fit(demos, method, graph=graph, seed=seed)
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


class _Family:
    """The linear models of one graph. They differ in a known parameter, so they compile once."""

    def __init__(self, graph: Graph) -> None:
        found = identify(graph)
        state, outcome = ([split_node(n) for n in ns] for ns in (found.treatment, found.outcome))
        if len(outcome) > 1 or any(node.lag for node in (*state, *outcome)):
            raise InputError("A linear model needs one outcome, and treatments at the same step.")
        self.state, self.action = [node.name for node in state], outcome[0].name
        self.graph = _with_named_confounders(graph)
        variables = self.graph.variables
        self.edges = [(cause, v.now) for v in variables.values() for cause in v.parents]
        self._base = Model(
            self.graph,
            {name: self._mechanism(variable) for name, variable in variables.items()},
            priors={"weights": np.ones(len(self.edges))},
            state=self.state,
            action=self.action,
            decision="pi" if "pi" in variables else None,
        )

    @property
    def remembers(self) -> bool:
        """Whether an earlier observed value reaches the action by latent variables alone."""
        variables, reached = self.graph.variables, {(self.action, False)}
        for _ in range(2 * len(variables)):
            reached |= {
                (cause.name, earlier or bool(cause.lag))
                for name, earlier in reached
                if variables[name].latent or (name, earlier) == (self.action, False)
                for cause in variables[name].parents
            }
        return any(earlier and not variables[name].latent for name, earlier in reached)

    def model(self, weights: Any) -> Model:
        return self._base.do(weights=self.stable(weights))

    def demonstrate(self, weights: np.ndarray, rows: int, seed: int) -> Demonstrations:
        """A log that has forgotten its start. Episodes are short, so that constants vary."""
        system = self._base.do(weights=weights)._system
        steps, skipped = (50, _BURN_IN) if system[self.action].timed else (1, 0)
        arrays = simulate(system, rows // steps, skipped + steps, seed)
        del arrays["weights"]
        return to_demonstrations(system, {name: x[:, skipped:] for name, x in arrays.items()})

    def stable(self, weights: Any) -> np.ndarray:
        """The weights, with those of lagged edges shrunk until every disturbance dies out."""
        variables = self.graph.variables
        sensors = [
            cause.name == variables[e.name].measures and not cause.lag for cause, e in self.edges
        ]
        weights = np.where(sensors, 1.0, weights)
        present, *past = self._matrices(weights)
        if not past:
            return weights
        size = len(present)
        companion = np.eye(size * len(past), k=-size)
        companion[:size] = np.linalg.solve(np.eye(size) - present, np.hstack(past))
        shrink = _RADIUS / max(np.abs(np.linalg.eigvals(companion)).max(), _RADIUS)
        return weights * shrink ** np.array([cause.lag or 0 for cause, _ in self.edges])

    def effects(self, weights: np.ndarray) -> np.ndarray:
        """Each state's total effect on the action; for a reading, that of what it measures."""
        variables = self.graph.variables
        names = list(variables)
        causes = [names.index(variables[name].measures or name) for name in self.state]
        present = self._matrices(weights)[0]
        present[causes] = 0.0
        return np.linalg.inv(np.eye(len(names)) - present)[names.index(self.action), causes]

    def _matrices(self, weights: np.ndarray) -> np.ndarray:
        """(lag, effect, cause)."""
        names = list(self.graph.variables)
        longest = max((cause.lag or 0 for cause, _ in self.edges), default=0)
        matrices = np.zeros((longest + 1, len(names), len(names)))
        for (cause, effect), weight in zip(self.edges, weights, strict=True):
            matrices[cause.lag or 0, names.index(effect.name), names.index(cause.name)] = weight
        return matrices

    def _mechanism(self, variable: Variable) -> Callable[[Mapping[str, Any]], Any]:
        own = {str(c): i for i, (c, effect) in enumerate(self.edges) if effect == variable.now}

        def mechanism(v: Mapping[str, Any]) -> Any:
            mean = sum((v["weights"][index] * v[key] for key, index in own.items()), jnp.zeros(()))
            return mean if variable.deterministic else dist.Normal(mean, 1.0)

        return mechanism


_family = lru_cache(maxsize=16)(_Family)


def _with_named_confounders(graph: Graph) -> Graph:
    """The graph with a latent parent in the place of each bidirected edge."""
    variables = dict(graph.variables)
    for number, ends in enumerate(graph.bidirected):
        name, timed = f"confounder_{number}", all(end.lag is not None for end in ends)
        variables[name] = Variable(name, indexed=timed, latent=True)
        longest = max(end.lag or 0 for end in ends)
        for end in ends:
            parent = Node(name, longest - (end.lag or 0) if timed else None)
            child = variables[end.name]
            variables[end.name] = replace(child, parents=(*child.parents, parent))
    return with_variables(graph, variables.values())
