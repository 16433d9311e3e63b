"""The class of policies that follow the user's own law."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpyro import distributions as dist

from causalseq.data import Demonstrations
from causalseq.errors import InputError, check_sampler, suggest
from causalseq.policies.formula import Formula, affine, affine_logits
from causalseq.policies.policy_class import PolicyClass, Traits
from causalseq.policies.priors import Priors
from causalseq.stats.least_squares import Units

_WIDE = 5.0  # in standard deviations of the action, for one of the state


class Declared(NamedTuple):
    """A law laid over a log. `dimensions` name the axes of those parameters that have labels."""

    formula: Formula
    priors: Priors
    varying: tuple[str, ...]
    sampler: str | None = None
    dimensions: Mapping[str, Mapping[str, Sequence[Any]]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Parametric(PolicyClass):
    """The class of policies that follow your own law, with named parameters.

    Args:
        law: `law(s, p)` gives one step's action in the log's units, written in `jax.numpy`.
            `s["gap"]` is a state column, and `p["headway"]` a parameter. Several actions come as a
            list, or as a dictionary by name. For discrete actions it gives each label's logit.
        priors: A NumPyro distribution for each parameter.
        varying: The parameters that differ between the log's groups, or between its episodes if it
            has none. They are normal on their priors' unconstrained scales.
        sampler: `"nuts"` for a Markov chain. Left out, the posterior is an approximation that
            checks itself.

    Examples:
        >>> law = lambda s, p: -p["push"] * s["error"] ** 3
        >>> Parametric(law, {"push": dist.LogNormal(0, 1)}, varying="push").varying
        ('push',)
    """

    law: Callable[[Mapping[str, Any], Mapping[str, Any]], Any]
    priors: Mapping[str, Any]
    varying: str | Sequence[str] = ()
    _: KW_ONLY
    sampler: Literal["nuts"] | None = None

    def __post_init__(self) -> None:
        if not callable(self.law):
            raise InputError(f"The law must be a function law(s, p), not {self.law!r:.80}.")
        if not isinstance(self.priors, Mapping) or not self.priors:
            raise InputError(
                'priors= takes a distribution for each parameter, as in {"k": dist.Normal(0, 1)}.'
            )
        for name, prior in self.priors.items():
            if not (isinstance(name, str) and isinstance(prior, dist.Distribution)):
                raise InputError(
                    f"The prior of {name!r} must be a NumPyro distribution under a name, not "
                    f"{prior!r:.80}. Write a parameter that you know into the law as a number."
                )
        varying: Any = (self.varying,) if isinstance(self.varying, str) else self.varying or ()
        if not np.iterable(varying):
            raise InputError(f"varying= takes the names of parameters, not {varying!r}.")
        object.__setattr__(self, "varying", tuple(varying))
        for name in self.varying:
            if name not in list(self.priors):
                raise InputError(
                    f"varying= names {name!r}, which has no prior. "
                    + suggest(str(name), self.priors)
                )
        check_sampler(self.sampler)

    def __repr__(self) -> str:
        return f"Parametric({', '.join(self.priors)})"

    @property
    def traits(self) -> Traits:
        return Traits(parametric=True)

    def _declared(self, demos: Demonstrations) -> Declared:
        priors = Priors(self.priors)
        varying = tuple(name for name in self.priors if name in self.varying)
        return Declared(Formula.of(self.law, priors, demos), priors, varying, self.sampler)


def linear_law(demos: Demonstrations) -> Declared:
    """`Linear(varying=True)`. What varies with the gains is the action at the mean state."""
    states = Units.of(demos.states[demos.usable], keep_constants=True)
    if demos.action_labels is None:
        law, outputs = affine, {"action": demos.action_names}
        actions = Units.of(demos.actions[demos.usable], keep_constants=True)
    else:
        law, outputs = affine_logits, {"choice": demos.action_labels[1:]}
        actions = Units(np.zeros(len(outputs["choice"])), np.ones(len(outputs["choice"])))
    distributions = {
        "coefficients": dist.Normal(0, _WIDE * np.outer(actions.spread, states.gain)),
        "intercepts": dist.Normal(actions.centre, _WIDE * actions.spread),
    }
    priors = Priors(distributions, partial(_from_the_origin, states.centre))
    dimensions = {"coefficients": outputs | {"state": demos.state_names}, "intercepts": outputs}
    return Declared(Formula.of(law, priors, demos), priors, tuple(distributions), None, dimensions)


def _from_the_origin(centre: np.ndarray, named: dict[str, Any]) -> dict[str, Any]:
    return named | {"intercepts": named["intercepts"] - named["coefficients"] @ centre}
