"""A law's parameters or a model's, and how they differ between groups."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from causalseq.policies.parametric_policy import law_of
from causalseq.policies.shapes import elements
from causalseq.stats.chains import interval

if TYPE_CHECKING:
    from causalseq.results.result import Fit


class Parameter(NamedTuple):
    """One number of a law, with (chain, draw) `draws`.

    Attributes:
        value, cloned: The policy's own, and that of the clone if it is another policy.
        spreads: The draws of its spread, if it varies. An element of a simplex has none.
        by_group: If it varies, (chain, draw, group) draws, and `values` each group's policy's.
        typical: Whether it is no parameter, but the median of the episodes' own values.
    """

    name: str
    value: float
    cloned: float | None
    draws: np.ndarray
    spreads: np.ndarray | None = None
    by_group: np.ndarray | None = None
    values: np.ndarray | None = None
    typical: bool = False

    @property
    def title(self) -> str:
        return f"{self.name}, median episode" if self.typical else self.name

    @property
    def estimate(self) -> dict[str, float]:
        return interval(self.draws) | {"mean": self.value}

    @property
    def spread(self) -> dict[str, float] | None:
        return None if self.spreads is None else interval(self.spreads)


def parameters(fit: Fit) -> list[Parameter]:
    """Empty unless the policy is a model's, `Parametric` or `Linear(varying=True)`."""
    if fit.method == "Model":
        return list(_of_model(fit))
    law, clone = law_of(fit.policy), None if fit.method == "BC" else law_of(fit.bc)
    if law is None or fit.posterior is None:
        return []
    posterior: Any = fit.posterior["posterior"]
    found: list[Parameter] = []
    for name, shape in law.formula.shapes.items():
        variable = posterior[name]
        spreads, by_group = (posterior.get(f"{name}_{end}") for end in ("spread", "by_group"))
        for index in np.ndindex(shape):
            at, own = len(found), (..., *index)
            labels = (
                variable[axis].values[i] for axis, i in zip(variable.dims[2:], index, strict=True)
            )
            each = Parameter(
                f"{name}[{', '.join(map(str, labels))}]" if shape else name,
                float(law.values[at]),
                float(clone.values[at]) if clone else None,
                variable.values[own],
            )
            if name in law.varying and law.by_group is not None:
                each = each._replace(by_group=by_group.values[own], values=law.by_group[:, at])
                if spreads.shape == variable.shape:
                    each = each._replace(spreads=spreads.values[own])
            found.append(each)
    return found


def _of_model(fit: Fit) -> Iterator[Parameter]:
    """Its unknowns; then each episode's continuous latent constants, by their median episode."""
    policy: Any = fit.policy
    groups: Any = fit.posterior
    for name, variable in groups["posterior"].data_vars.items():
        if name in policy.parameters:
            value = np.asarray(policy.parameters[name])
            for label, at in elements(name, value.shape).items():
                yield Parameter(label, float(value[at]), None, variable.values[(..., *at)])
        elif "episode" in variable.dims and variable.dtype.kind == "f":
            for label, at in elements(name, variable.shape[3:]).items():
                middle = np.median(each := variable.values[(..., *at)], axis=-1)
                own = Parameter(label, float(middle.mean()), None, middle, typical=True)
                yield own._replace(by_group=each, values=each.mean((0, 1)))


def group_names(fit: Fit) -> list[str]:
    law = law_of(fit.policy)
    return list(map(str, law.groups if law else getattr(fit.policy, "episodes", ())))


def parameters_as_json(fit: Fit) -> dict[str, Any]:
    record = {}
    for each in parameters(fit):
        by_group = None
        if each.by_group is not None and each.values is not None:
            own = zip(group_names(fit), np.moveaxis(each.by_group, -1, 0), each.values, strict=True)
            by_group = {name: interval(draws) | {"mean": float(x)} for name, draws, x in own}
        record[each.name] = each.estimate | {"spread": each.spread, "by_group": by_group}
    return record
