"""Find each variable's shape, type and inputs by tracing its mechanism, and refuse faulty ones."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist

from causalseq.errors import InputError
from causalseq.scm.noise import family, words_for
from causalseq.scm.system import Given, ModelVariable, Parents, Steered, name_of

Known = Mapping[str, ModelVariable]
_KINDS = (bool, int, float)
_GUESSES = [(), *((size,) for size in range(1, 13))]
_MOST_GUESSES = 200
_SHAPE_ERRORS = (TypeError, ValueError, IndexError)


def settle(variables: Sequence[ModelVariable]) -> tuple[ModelVariable, ...]:
    """The variables, in the same order, with all that tracing tells filled in.

    A mechanism may read the past of a variable that comes later, or its own. Without an `initial`
    that shape is guessed, and the steps are traced again until nothing changes.
    """
    known = {v.name: v for v in variables if v.mechanism in (Given, Steered)}
    timed = []
    for variable in (v for v in variables if v.name not in known):
        if not variable.timed:
            known[variable.name] = trace(variable, known)
        elif variable.initial:
            known[variable.name] = trace(variable.initial, known)
            timed.append(replace(variable, initial=known[variable.name]))
        else:
            timed.append(variable)
    inputs: dict[str, Any] = {}
    for _ in range(len(timed) + 3):
        stale = []
        for variable in timed:
            now = _signature(variable, known)
            if inputs.get(variable.name) != now:
                inputs[variable.name] = now
                known[variable.name] = _with_initial(_trace_guessing(variable, known))
                stale.append(variable.name)
        if not stale:
            return tuple(known[variable.name] for variable in variables)
    raise InputError(
        f"The shape of {stale[0]!r} changes from step to step: its mechanism last returned "
        f"{known[stale[0]].shape}. Return the same shape that the variable had a step earlier."
    )


def trace(variable: ModelVariable, known: Known) -> ModelVariable:
    """The variable with what its mechanism reads and returns, given its parents' shapes."""
    found: dict[str, Any] = {"words": 0, "levels": None, "family": None}
    reads: dict[str, None] = {}

    def read(key: str) -> jax.Array:
        reads[key] = None
        return known[name_of(key)].zeros()

    def run() -> Any:
        parameters = [name for name, other in known.items() if other.shared]
        outcome = variable.mechanism(Parents(variable, parameters, read))
        if not isinstance(outcome, dist.Distribution):
            return jnp.asarray(outcome), ()
        found.update(words=words_for(outcome), levels=_levels(outcome), family=family(outcome))
        kind = int if outcome.support.is_discrete else float
        return jnp.zeros(outcome.shape(), kind), jax.tree.leaves(outcome)

    try:
        traced, (result, _) = jax.make_jaxpr(run, return_shape=True)()
    except InputError as error:
        raise InputError(*error.args) from None  # without the note that JAX appends
    except Exception as error:
        raise InputError(
            _failure(variable, {k: known[name_of(k)] for k in reads}, error)
        ) from error
    if found["words"] and variable.deterministic:
        raise InputError(
            f"The graph marks {variable.name!r} as deterministic, but its mechanism returns a "
            "distribution. Return an array, or remove the mark."
        )
    found["holds_arrays"] = any(isinstance(each, np.ndarray) for each in traced.consts)
    kind = kind_of(result.dtype)
    if kind is bool:
        found["levels"] = range(2)
    return replace(variable, reads=tuple(reads), shape=result.shape, kind=kind, **found)


def kind_of(dtype: Any) -> type:
    return bool if dtype == jnp.bool_ else int if jnp.issubdtype(dtype, jnp.integer) else float


def wider(*kinds: type) -> type:
    return max(kinds, key=_KINDS.index)


def _signature(variable: ModelVariable, known: Known) -> list[Any]:
    parents = (known.get(name_of(key)) for key in variable.parents)
    return [parent and (parent.shape, parent.kind) for parent in parents]


def _trace_guessing(variable: ModelVariable, known: Known) -> ModelVariable:
    unknown = sorted({name_of(key) for key in variable.parents} - set(known))
    if not unknown:
        return trace(variable, known)
    guesses = itertools.product(_GUESSES, repeat=len(unknown))
    for shapes in itertools.islice(guesses, _MOST_GUESSES):
        guessed = {
            n: ModelVariable(n, Given, shape=s) for n, s in zip(unknown, shapes, strict=True)
        }
        try:
            return trace(variable, {**known, **guessed})
        except InputError as error:
            cause = error.__cause__
            if isinstance(cause, jax.errors.JAXTypeError) or not isinstance(cause, _SHAPE_ERRORS):
                raise
            last = error
    raise InputError(
        f"{last} The shape of {' and '.join(map(repr, unknown))} had to be guessed: "
        "give a value of the right shape in initial=."
    ) from last.__cause__


def _with_initial(variable: ModelVariable) -> ModelVariable:
    initial = variable.initial
    if initial is None:
        return variable
    if initial.shape != variable.shape:
        raise InputError(
            f"The mechanism of {variable.name!r} returns shape {variable.shape}, but its initial "
            f"value has shape {initial.shape}. Make the two the same."
        )
    kind = variable.kind if variable.kind is bool else wider(variable.kind, initial.kind)
    return replace(variable, kind=kind, initial=replace(initial, kind=kind))


def _levels(distribution: dist.Distribution) -> range | None:
    support = distribution.support
    if isinstance(support, type(dist.constraints.boolean)):
        return range(2)
    if isinstance(support, dist.constraints.integer_interval):
        bounds = (support.lower_bound, support.upper_bound)
        if not any(isinstance(bound, jax.core.Tracer) or jnp.ndim(bound) for bound in bounds):
            return range(int(bounds[0]), int(bounds[1]) + 1)
    return None


def _failure(variable: ModelVariable, reads: Known, error: Exception) -> str:
    cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0].rstrip('.')}"
    if isinstance(error, jax.errors.JAXTypeError):
        fix = "Mechanisms are compiled: use jax.numpy for NumPy, and jnp.where for `if`."
    else:
        shapes = ", ".join(f"{key} has shape {parent.shape}" for key, parent in reads.items())
        fix = "It must take the parents, and return an array or a NumPyro distribution"
        fix += f"; {shapes}." if shapes else "."
    return f"The mechanism of {variable.name!r} failed ({cause}). {fix}"
