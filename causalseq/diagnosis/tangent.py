"""A law near some values of its parameters, where it is linear in them:

    π(s; θ) ≈ π(s; θ₀) + J(s) (θ − θ₀)

With J in place of the state, a law has the search, the routes and the checks of a linear policy.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.policies.parametric_policy import ParametricPolicy
from causalseq.policies.shapes import labels_of
from causalseq.stats.least_squares import Units, orthonormal, residualise, standardised
from causalseq.stats.route import Route, Term, terms, values_of


def groups_of(demos: Demonstrations) -> tuple[tuple[Any, ...], np.ndarray]:
    """The groups that have usable rows, or else such episodes; and each episode's, or −1."""
    labels = demos.group_labels or demos.episode_labels
    names = tuple(dict.fromkeys(labels[index] for index in np.unique(demos.episode[demos.usable])))
    return names, _places(demos, names)


def _places(demos: Demonstrations, names: tuple[Any, ...]) -> np.ndarray:
    places = {name: at for at, name in enumerate(names)}
    return np.array([places.get(each, -1) for each in demos.group_labels or demos.episode_labels])


@dataclass(frozen=True, eq=False)
class Tangent:
    """At the values that `policy` has for each group."""

    policy: ParametricPolicy

    def at(
        self, demos: Demonstrations, rows: Any, states: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(row, action) π and (row, action, parameter) J, were these the rows' `states`."""
        policy = self.policy
        values = policy.values[None]
        if policy.by_group is not None:
            own = _places(demos, policy.groups)[demos.episode[rows]]
            values = np.vstack([policy.by_group, values])[own]
        known = 0 * states.sum(1, keepdims=True)
        slopes = policy.formula.slopes(values, states) + known[..., None]
        return policy.formula(values, states) + known, slopes

    @cached_property
    def names(self) -> list[str]:
        return labels_of(self.policy.formula.shapes)

    @cached_property
    def defined_at_zero(self) -> bool:
        return bool(np.isfinite(self.policy(np.zeros(len(self.policy.state_names)))).all())

    def residuals(self, demos: Demonstrations) -> np.ndarray:
        return demos.actions - self.at(demos, slice(None), demos.states)[0]

    def log(self, demos: Demonstrations) -> Demonstrations:
        """The log whose linear policy is θ − θ₀. The real columns are among its extras."""
        names, slopes = self._columns(demos, demos.states, "")
        return replace(
            demos,
            states=slopes,
            state_names=names,
            actions=self.residuals(demos),
            action_names=tuple(f"{name} less the law" for name in demos.action_names),
            extras=np.hstack([demos.states, demos.actions, demos.extras]),
            extra_names=demos.state_names + demos.action_names + demos.extra_names,
        )

    def along(self, demos: Demonstrations, route: Route) -> tuple[Demonstrations, Route]:
        """That log, and the same route through it.

        Any function of the instruments is an instrument. The best is near J at the state that they
        predict. Likewise J at the state that the given terms predict is given, or curvature alone
        would seem to identify the law where the state has no fresh variation.
        """
        log, added = self.log(demos), {}
        own = terms(log.state_names, [0])
        instruments, given = route.instruments, route.given
        if given:
            added["given"] = self._columns(demos, _predicted(demos, given), ", as held fixed")
            given += terms(added["given"][0], [0])
            step = demos.state_names + demos.action_names
            lags = [k for k in {t.lag for t in given} if set(terms(step, [k])) <= set(given)]
            given += terms(log.state_names + log.action_names, sorted(lags))  # the noise itself
        if route.is_regression:
            instruments = own
        elif not route.conditions:
            expected = _predicted(demos, instruments + route.given)
            added["expected"] = self._columns(demos, expected, ", as predicted")
            instruments += terms(added["expected"][0], [0])
        for names, columns in added.values():
            extras = np.hstack([log.extras, columns])
            log = replace(log, extras=extras, extra_names=log.extra_names + names)
        return log, replace(route, regressors=own, instruments=instruments, given=given)

    def _columns(
        self, demos: Demonstrations, states: np.ndarray, suffix: str
    ) -> tuple[tuple[str, ...], np.ndarray]:
        """J for all the actions, with each distinct column once."""
        slopes = self.at(demos, slice(None), states)[1].reshape(len(states), -1)[:, self._distinct]
        count, outputs = len(self.names), self.policy.formula.outputs
        names = (
            f"{outputs[at // count]}'s slope in {self.names[at % count]}{suffix}"
            for at in self._distinct
        )
        return tuple(names), slopes

    @cached_property
    def _distinct(self) -> np.ndarray:
        """Under a linear law, each action has the same columns, and zeros for the others' gains."""
        formula = self.policy.formula
        if not formula.linear:
            return np.arange(len(formula.outputs) * len(self.names))
        return np.arange(len(formula.state_names))


def _predicted(demos: Demonstrations, known: tuple[Term, ...]) -> np.ndarray:
    """The states' regression on some terms, kept within their range. NaN where a term is."""
    values, predicted = values_of(demos, known), np.full(demos.states.shape, np.nan)
    rows = np.flatnonzero(~np.isnan(values.sum(1) + demos.states.sum(1)))
    if len(rows):
        states = demos.states[rows]
        missed = residualise(
            states - Units.of(states).centre, orthonormal(standardised(values[rows]))
        )
        predicted[rows] = np.clip(states - missed, states.min(0), states.max(0))
    return predicted
