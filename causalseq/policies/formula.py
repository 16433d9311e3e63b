"""A user's law as a compiled function of flat parameters and a state."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError, WrongModule, suggest
from causalseq.phrases import counted, listed
from causalseq.policies.priors import Priors
from causalseq.policies.shapes import Shapes, labels_of, unpacked
from causalseq.policies.storage import fields_of
from causalseq.stats.rowwise import Rowwise
from causalseq.stats.subsamples import at_most
from causalseq.stats.tracing import on_copies

_PROBES = 64


def affine(s: Mapping[str, Any], p: Mapping[str, Any]) -> jax.Array:
    """The law of `Linear(varying=True)`."""
    return p["coefficients"] @ jnp.stack(list(s.values())) + p["intercepts"]


def affine_logits(s: Mapping[str, Any], p: Mapping[str, Any]) -> jax.Array:
    """The same for discrete actions, against the first of them."""
    return jnp.append(0.0, affine(s, p))


_OWN = {"affine": affine, "affine_logits": affine_logits}


@dataclass(frozen=True, eq=False)
class Formula:
    """It is compiled anew for each fit, so a constant that the user has changed since is seen.

    Attributes:
        outputs: The actions' names or, if the law gives logits, their labels.
        probe: Some values and states, by which a saved run knows its law again.
    """

    function: Callable[[Any, Any], Any]
    state_names: tuple[str, ...]
    shapes: Shapes
    outputs: tuple[Any, ...]
    probe: tuple[np.ndarray, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, function: Callable, priors: Priors, demos: Demonstrations) -> Formula:
        """Refused unless it gives each usable row its actions, at the priors' medians."""
        outputs = demos.action_labels or demos.action_names
        formula = cls(function, demos.state_names, priors.shapes, outputs)
        formula._check_call()
        rows, values = np.flatnonzero(demos.usable), priors.at(np.zeros((1, len(priors))))[0]
        for row in rows[~np.isfinite(formula(values, demos.states[rows])).all(1)][:1]:
            raise InputError(
                f"The law gives NaN or infinity at step {demos.step[row]} of episode "
                f"{demos.episode_labels[demos.episode[row]]!r}, where "
                f"{_spelt(demos.state_names, demos.states[row])}, with the priors' medians "
                f"{_spelt(labels_of(priors.shapes), values[0])}. Guard it with jnp.maximum, change "
                "the priors, or leave such rows out with where= (--where)."
            )
        states = demos.states[at_most(rows, _PROBES)]
        return replace(formula, probe=(priors.at(priors.draws[: len(states)] / 2)[0], states))

    def __call__(self, values: np.ndarray, states: np.ndarray) -> np.ndarray:
        """(row, output), from (row, value) values, or from one row of them for all."""
        return self._call(values, states)

    def slopes(self, values: np.ndarray, states: np.ndarray) -> np.ndarray:
        """(row, output, value). At a point with no slope, such as a root's zero, it is zero."""
        return self._differentiate(values, states)

    @property
    def linear(self) -> bool:
        return self.function is affine

    def step(self, values: Any, state: Any) -> jax.Array:
        """One row, in traced code."""
        columns = _Named("state column", zip(self.state_names, state, strict=True))
        parameters = _Named("prior", unpacked(values, self.shapes).items())
        return on_copies(lambda: self._as_array(self.function(columns, parameters), values.dtype))

    def _as_array(self, returned: Any, dtype: Any) -> jax.Array:
        if isinstance(returned, Mapping):
            if missing := [name for name in self.outputs if name not in returned]:
                raise InputError(f"The law returns a dictionary that lacks {missing[0]!r}.")
            returned = [returned[name] for name in self.outputs]
        return jnp.atleast_1d(jnp.asarray(returned, dtype))

    def step_slopes(self, values: Any, state: Any) -> jax.Array:
        slopes = jax.jacfwd(self.step)(values, state)
        return jnp.where(jnp.isfinite(slopes), slopes, 0)

    @cached_property
    def _call(self) -> Rowwise:
        return Rowwise(self.step)

    @cached_property
    def _differentiate(self) -> Rowwise:
        return Rowwise(self.step_slopes)

    def __getstate__(self) -> dict[str, Any]:
        return fields_of(self)

    def _check_call(self) -> None:
        sizes = len(labels_of(self.shapes)), len(self.state_names)
        try:
            with jax.enable_x64(True):
                shape = jax.eval_shape(self.step, *map(np.zeros, sizes)).shape
        except InputError:
            raise
        except Exception as error:  # the user's code, which may raise anything
            traced = isinstance(error, jax.errors.JAXTypeError)
            raise InputError(
                f"Calling law(s, p) raised {type(error).__name__}: "
                f"{str(error).partition(chr(10))[0]:.200}\n"
                + (
                    "Use jax.numpy for numpy and math, and jnp.where for if, min and max."
                    if traced
                    else 'It takes one step\'s columns as s["name"], and parameters as p["name"].'
                )
            ) from error
        if shape != (len(self.outputs),):
            raise InputError(
                f"The law returns shape {shape} for one step. It must return "
                f"{counted(len(self.outputs), 'number')}, for {listed(self.outputs)}: each action "
                "or, if they are discrete, each one's logit."
            )

    def _saved(self) -> dict[str, Any]:
        own = next((name for name, each in _OWN.items() if each is self.function), None)
        return fields_of(self) | {"function": own, "answers": self(*self.probe)}

    @classmethod
    def _restored(cls, fields: dict[str, Any], like: Any) -> Formula:
        answers, given = fields.pop("answers"), getattr(like, "_inner", like)
        function = _OWN.get(fields["function"]) or getattr(given, "law", given)
        if not callable(function):
            raise WrongModule(
                "This run's policy is your own law, and a run holds no code. Open it with "
                "causalseq.load(path, like=policy), or --policy LAW.py, giving the Parametric that "
                "was fitted."
            )
        fields["function"] = function
        formula = cls(**fields)
        try:
            formula._check_call()
        except InputError as error:
            raise WrongModule(f"This is not the law that was fitted. {error}") from error
        if not np.allclose(formula(*formula.probe), answers, 1e-6, 1e-9, equal_nan=True):
            raise WrongModule(
                "This is not the law that was fitted: it gives other actions for the same states "
                "and parameters. Give the same code, with the same constants."
            )
        return formula


class _Named(dict):
    """What the law reads, by name."""

    def __init__(self, kind: str, items: Any) -> None:
        super().__init__(items)
        self._kind = kind

    def __missing__(self, name: Any) -> Any:
        raise InputError(
            f"The law reads {name!r}, and there is no {self._kind} of that name. "
            + suggest(str(name), self)
            + " A lagged column must be listed in state= too." * ("[t" in str(name))
        )


def _spelt(names: Any, numbers: np.ndarray) -> str:
    return listed([f"{name} = {number:.4g}" for name, number in zip(names, numbers, strict=True)])
