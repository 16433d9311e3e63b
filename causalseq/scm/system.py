"""A checked model in the form that compiled code takes: variables in order, and their settings.

Values travel in one flat dictionary, under the names that mechanisms read: `K` or `c` for what is
constant, `s[t]` and `s[t-2]` for what is not. What an episode starts from is constant too: `s[0]`
is the draw from `initial`, and `u[-1]` is a parentless variable's draw for the step before 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp

from causalseq.errors import InputError, suggest
from causalseq.lags import index_text, split_index
from causalseq.stats.tracing import on_copies

Values = dict[str, Any]


def node(name: str, lag: int = 0) -> str:
    return name + index_text(lag)


def name_of(key: str) -> str:
    return key.partition("[")[0]


def lag_of(key: str) -> int:
    """How many steps back a key looks; 0 for the present and for what is constant."""
    return split_index(key)[1] or 0


def lags_to(key: str) -> list[str]:
    """The past keys through which a value moves until it stands under this one."""
    return [node(name_of(key), lag) for lag in range(1, lag_of(key) + 1)]


class Given:
    """The mechanism of a variable whose value is in `System.settings`."""


class Steered:
    """The mechanism of a variable whose `Controller` is in `System.settings`."""


@dataclass(frozen=True)
class ModelVariable:
    """One structural equation.

    Attributes:
        parents: The keys that the graph lets the mechanism read.
        reads: The keys that it does read, parameters included.
        shared: Whether it is a parameter, with one value for all episodes.
        kind: `bool`, `int` or `float`.
        words: How many random 32-bit words one draw takes; 0 if the mechanism is not random.
        levels: The values of a discrete distribution with finitely many.
        family: The class of its distribution, if it has one.
        holds_arrays: Whether its mechanism closes over NumPy arrays.
    """

    name: str
    mechanism: Callable[..., Any]
    parents: tuple[str, ...] = ()
    timed: bool = False
    shared: bool = False
    latent: bool = False
    deterministic: bool = False
    initial: ModelVariable | None = None
    reads: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()
    kind: type = int
    words: int = 0
    levels: range | None = None
    family: type | None = None
    holds_arrays: bool = False

    @property
    def key(self) -> str:
        return node(self.name) if self.timed else self.name

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def starts(self) -> bool:
        """Whether `initial` takes the mechanism's place at step 0."""
        return self.initial is not None and self.mechanism is not Steered

    def zeros(self) -> jax.Array:
        return jnp.zeros(self.shape, self.kind)

    def cast(self, value: Any) -> jax.Array:
        array = jnp.reshape(jnp.asarray(value), self.shape)
        if self.kind is not float and jnp.issubdtype(array.dtype, jnp.floating):
            array = jnp.round(array)
        return array.astype(jax.dtypes.canonicalize_dtype(self.kind))


class Parents(Mapping[str, Any]):
    """What a mechanism is handed. It iterates over the parents, and also yields parameters."""

    def __init__(
        self, variable: ModelVariable, parameters: Iterable[str], read: Callable[[str], Any]
    ) -> None:
        self._variable, self._read = variable, read
        self._allowed = (*variable.parents, *parameters)

    def __getitem__(self, key: str) -> Any:
        if key in self._allowed:
            return self._read(key)
        target = self._variable.key
        nearest = suggest(str(key), self._allowed) if self._allowed else "It has no parents."
        fix = f"{nearest} Or add the edge {key} -> {target} to the graph."
        if "[" not in str(key):
            timed = [parent for parent in self._variable.parents if name_of(parent) == key]
            fix = f"Did you mean {timed[0]!r}?" if timed else f"{fix} A parameter goes in priors=."
        raise InputError(
            f"The mechanism of {self._variable.name!r} reads {key!r}, which is not a parent of "
            f"{target}. {fix}"
        )

    def __contains__(self, key: object) -> bool:
        return key in self._allowed

    def __iter__(self) -> Iterator[str]:
        return iter(self._variable.parents)

    def __len__(self) -> int:
        return len(self._variable.parents)


def _static() -> Any:
    return field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class System:
    """A model as a pytree. Only `settings` is traced, so changing one compiles nothing again.

    Attributes:
        settings: By variable, the value or the controller that was put in its place.
        variables: Parameters, then constants, then the rest; parents before their children.
        actions: The number of actions, if they are discrete.
    """

    settings: Values
    variables: tuple[ModelVariable, ...] = _static()
    state: tuple[str, ...] = _static()
    action: str = _static()
    decision: str = _static()
    reward: str | None = _static()
    actions: int | None = _static()

    def __getitem__(self, name: str) -> ModelVariable:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, ModelVariable]:
        return {variable.name: variable for variable in (*self.constants, *self.timed)}

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables if variable.shared)

    @cached_property
    def unknowns(self) -> tuple[str, ...]:
        """The parameters that have a prior."""
        return tuple(name for name in self.parameters if self[name].words)

    @cached_property
    def timed(self) -> tuple[ModelVariable, ...]:
        return tuple(variable for variable in self.variables if variable.timed)

    @cached_property
    def constants(self) -> tuple[ModelVariable, ...]:
        """All that is drawn before step 0, in order."""
        found = [variable for variable in self.variables if not variable.timed]
        found += [variable.initial for variable in self.timed if variable.initial]
        for key, origin in self.origins.items():
            if origin is not None and not origin.endswith("[0]"):
                source = next(v for v in self.timed if v.name == name_of(key))
                found.append(replace(source, name=origin, timed=False, initial=None))
        return tuple(found)

    @cached_property
    def origins(self) -> dict[str, str | None]:
        """For each remembered past value, the constant that fills it at step 0; None for zeros."""
        found: dict[str, str | None] = {}
        reads = [key for variable in self.timed for key in variable.reads]
        for variable in self.timed:
            depth = max((lag_of(k) for k in reads if name_of(k) == variable.name), default=0)
            for lag in range(1, depth + 1):
                start = variable.initial.name if variable.initial else None
                drawn = f"{variable.name}[-{lag}]"
                found[node(variable.name, lag)] = start if variable.parents else drawn
        return found

    def causes(self, name: str) -> set[str]:
        """The names that a variable's value is made from, with their stand-ins before step 0."""
        variable = self[name]
        found = {source for key in variable.reads for source in self.sources(key, variable.starts)}
        return found | ({f"{name}[0]"} if variable.starts else set())

    def sources(self, key: str, from_step: int = 0) -> set[str]:
        """The names whose values may stand under a key."""
        own, earlier = name_of(key), lags_to(key)
        return {own, *(self.origins[k] or own for k in earlier[: len(earlier) - from_step])}

    def hidden_causes(
        self, name: str, logged: Collection[str], past_noise: bool = True
    ) -> set[str]:
        """The ancestors that reach a variable through nothing logged; or nothing random either."""
        found: set[str] = set()
        pending = [name]
        while pending:
            fresh = self.causes(pending.pop()) - found - set(logged)
            found |= fresh
            pending += [cause for cause in fresh if past_noise or not self[cause].words]
        return found

    def after(self, *names: str) -> set[str]:
        """These variables, and those that they move within the same step."""
        keys = {self[name].key for name in names}
        for variable in self.variables:
            if keys.intersection(variable.reads):
                keys.add(variable.key)
        return set(map(name_of, keys))

    def fixing(self, values: Values) -> System:
        """The system in which some parameters or constants have these values, traced or not."""
        given = {"mechanism": Given, "reads": (), "words": 0, "family": None}
        variables = (replace(v, **given) if v.name in values else v for v in self.variables)  # type: ignore[arg-type]
        return replace(self, variables=tuple(variables), settings=self.settings | values)

    def outcome(self, variable: ModelVariable, values: Values) -> Any:
        """What the variable's mechanism returns: a distribution or an array."""
        if variable.mechanism is Given:
            return self.settings[name_of(variable.name)]
        call = partial(variable.mechanism, Parents(variable, self.parameters, values.__getitem__))
        return on_copies(call) if variable.holds_arrays else call()

    def observation(self, values: Values) -> jax.Array:
        """The state as the flat vector of floats that policies read."""
        parts = [jnp.ravel(values[self[name].key]) for name in self.state]
        return jnp.concatenate(parts).astype(jax.dtypes.canonicalize_dtype(float))

    def state_values(self, observation: Any) -> Values:
        """The inverse of `observation`."""
        values, start = {}, 0
        for variable in map(self.__getitem__, self.state):
            values[variable.key] = variable.cast(observation[start : start + variable.size])
            start += variable.size
        return values

    @property
    def observation_size(self) -> int:
        return sum(self[name].size for name in self.state)

    @cached_property
    def early(self) -> frozenset[str]:
        """The keys of the present step that come before the decision: what the expert sees."""
        keys = {self[name].key for name in self.state} | set(self[self.decision].reads)
        for variable in reversed(self.timed):
            if variable.key in keys:
                keys.update(variable.reads)
        return frozenset(variable.key for variable in self.timed if variable.key in keys)

    def require_roles(self, purpose: str) -> None:
        """Refuse a model that has not said which variables are its state and its action."""
        names = [variable.name for variable in self.variables if not variable.shared]
        for role, name in (*(("state", name) for name in self.state), ("action", self.action)):
            if name not in names:
                raise InputError(
                    f"{purpose} needs the model's {role}, but the graph has no {name!r}. "
                    f"Pass {role}= to Model. {suggest(name, names)}"
                )
