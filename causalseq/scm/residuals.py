"""Each random variable's residuals given its parents, at one posterior draw of all that is unknown.

If the model is right, that draw and the log are together a draw from the model. So the residuals
are independent, and of a known distribution, with no allowance for fitting (Johnson, 2007). They
come from a value's rank among fresh draws of its mechanism, so any distribution serves.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri

from causalseq.scm.entries import MaskedValues, all_known, values_in
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.system import ModelVariable, Values, name_of

_FRESH, _MOST_LEVELS = 200, 8


class Residuals(NamedTuple):
    """One variable's, each (episode, step, column). A constant has one step.

    Attributes:
        values: Normal scores; or for labels, indicators less their chances.
        variances: What theirs should be.
        ranks: Between 0 and 1, and uniform. Labels have none.
        inputs: The mechanism's own, and whatever is logged at that step and does not depend on it.
        counted: (episode, step): where the log gives the variable and its parents.
    """

    values: Any
    variances: Any
    ranks: Any
    inputs: Any
    counted: Any


def residuals(likelihood: Likelihood, *draw: Any) -> dict[str, Residuals]:
    """By name, at a draw's parameters, sampled variables and key."""
    return jax.tree.map(np.asarray, _residuals(likelihood, *draw))


@jax.jit
def _residuals(
    likelihood: Likelihood, parameters: Values, own: Values, key: jax.Array
) -> dict[str, Residuals]:
    plan = likelihood.plan
    random = [
        v
        for v in (*plan.constants, *plan.timed)
        if v.words and not v.shared and v.name == name_of(v.name)
        if v.name in plan.scored or v.name not in plan.logged
    ]

    def of(timed: bool, entries: MaskedValues, step: Any, key: jax.Array) -> dict[str, Residuals]:
        keys = jax.random.split(jax.random.fold_in(key, step), len(random))
        pairs = ((v, own) for v, own in zip(random, keys, strict=True) if v.timed == timed)
        return {v.name: _of(likelihood, v, entries, step, own) for v, own in pairs}

    first, timed = likelihood.completed(parameters, own, key, lambda *at: of(True, *at))
    keys = jax.random.split(jax.random.fold_in(key, 1), len(likelihood.acted))
    constants = jax.vmap(lambda entries, key: of(False, entries, 1, key))(first, keys)
    # Past an episode's end, a latent variable is only a draw from its prior.
    within = jnp.cumsum(likelihood.acted[:, ::-1], axis=1)[:, ::-1] > 0
    timed = {name: each._replace(counted=each.counted & within) for name, each in timed.items()}
    return timed | jax.tree.map(lambda x: x[:, None], constants)


def _of(
    likelihood: Likelihood,
    variable: ModelVariable,
    entries: MaskedValues,
    step: Any,
    key: jax.Array,
) -> Residuals:
    system, plan = likelihood.system, likelihood.plan
    drawing, breaking = jax.random.split(key)
    outcome = system.outcome(variable, values_in(entries))
    fresh = outcome.sample(drawing, (_FRESH,)).reshape(_FRESH, -1)
    value = entries[variable.key].value.ravel()
    if variable.levels is not None and len(variable.levels) <= _MOST_LEVELS:
        levels = np.array(variable.levels[1:])[:, None]
        chances = jnp.mean(fresh[:, None] == levels, axis=0).ravel()
        values, ranks = (value == levels).ravel() - chances, jnp.zeros(0)
        variances = chances * (1 - chances) + 1 / _FRESH / 4
    else:
        ties = jax.random.uniform(breaking, value.shape) * (1 + jnp.sum(fresh == value, axis=0))
        ranks = (jnp.sum(fresh < value, axis=0) + ties) / (_FRESH + 1)
        values, variances = ndtri(ranks), jnp.ones(value.shape)
    later = system.after(variable.name)
    alongside = plan.timed if variable.timed else plan.constants
    logged = (v.key for v in alongside if v.name in likelihood.logged and v.name not in later)
    keys = [
        key for key in dict.fromkeys([*variable.reads, *logged]) if key not in system.parameters
    ]
    inputs = jnp.concatenate([jnp.zeros(0), *(entries[key].value.ravel() for key in keys)])
    counted = all_known(entries, [*keys, variable.key]) & ((step != 0) | (not variable.starts))
    return Residuals(values, variances, ranks, inputs, counted)
