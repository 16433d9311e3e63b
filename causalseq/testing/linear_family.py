"""The stable linear models of a graph, whose true effects are known."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st
from numpyro import distributions as dist

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.graph import Graph, identify
from causalseq.graph.causal_graph import as_graph, with_variables
from causalseq.graph.structure import Node, Variable, split_node
from causalseq.scm.logs import to_demonstrations
from causalseq.scm.model import Model
from causalseq.scm.simulation import simulate

SIZES = (0.4, 1.0)  # of a weight: none so small that its edge might as well be absent
_RADIUS = 0.85
_BURN_IN = 20


def linear_models(graph: Graph) -> st.SearchStrategy[Model]:
    """Stable linear models of a graph, in which every variable is one number.

    Each edge has a weight, and each variable that is not deterministic adds standard normal noise.
    The state and the action are the treatment and the outcome of `identify(graph)`.
    """
    family = family_of(as_graph(graph))
    size = st.floats(*SIZES)
    weight = st.one_of(size, size.map(lambda x: -x))
    count = len(family.edges)
    return st.lists(weight, min_size=count, max_size=count).map(family.model)


class Family:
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

    def random_weights(self, random: np.random.Generator) -> np.ndarray:
        count = len(self.edges)
        return self.stable(random.uniform(*SIZES, count) * random.choice([-1, 1], count))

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


family_of = lru_cache(maxsize=16)(Family)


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
