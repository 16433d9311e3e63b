"""A plant learned from the log: for each state, the simplest form that held-out steps allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.position_targets import position_targets
from causalseq.errors import TooFewSteps
from causalseq.lags import unlagged
from causalseq.replay.plant import Kind, Plant, Transitions, logged_inputs
from causalseq.replay.roles import Roles
from causalseq.stats.least_squares import Curves, Units, held_out_error, ridge_slopes
from causalseq.stats.route import Term, terms, values_of, whole_steps

_DEAD_TIMES, _STEPS_PER_INPUT = (4, 12, 36), 20
_MOST_CURVED_INPUTS, _MOST_CURVES, _RIDGE = 24, 160, 1e-5


def learned_plant(demos: Demonstrations, roles: Roles) -> Plant:
    """Least squares on the present step, and on more for each state whose held-out steps need it.

    It never reads older states. They would predict a smooth expert's next move, and so take the
    credit for what its actions do.
    """
    present, (rows, motion) = present_inputs(demos, roles), Transitions.of(demos, roles.own)
    if len(rows) < (needed := 2 * len(present) + 4):
        raise TooFewSteps(needed, len(rows))
    scale = Units.of(motion)
    forms = _Forms(demos, roles, rows, present, scale.standard(motion))
    chosen, least = np.zeros(len(roles.own), int), forms.errors(forms.all[0])
    prompt, idle = least.copy(), forms.errors(forms.idle)
    for index, form in enumerate(forms.all[1:], 1):
        if not (wanting := least > thresholds.ACCURATE_PLANT).any():
            break
        error = forms.errors(form)
        late = (index < forms.dead_times) & (prompt - error > idle - prompt)
        needed_share = np.where(late, thresholds.LATE_PLANT, thresholds.RICHER_PLANT)
        better = wanting & (error < needed_share * least)
        chosen[better], least[better] = index, error[better]

    used = {index: forms.all[index] for index in np.unique(chosen).tolist()}
    inputs = max((form.inputs for form in used.values()), key=len, default=present)
    slopes = {index: forms.slopes(form)[:, chosen == index] for index, form in used.items()}

    def predict(values: np.ndarray) -> np.ndarray:
        moves = np.empty((len(values), len(chosen)))
        for index, form in used.items():
            moves[:, chosen == index] = form.features(values) @ slopes[index]
        return values[:, roles.own] + scale.natural(moves)

    curved = any(form.curves for form in used.values())
    kind: Kind = "nonlinear" if curved else "linear" if inputs == present else "delayed"
    return Plant(kind, inputs, predict, least)


def present_inputs(demos: Demonstrations, roles: Roles) -> tuple[Term, ...]:
    """The step itself, and the next exogenous values, which a state may answer within a step.

    A column that is logged late answers the steps that it is late by.
    """
    exogenous = [name for name in demos.exogenous_names if not unlagged(name)[1]]
    late = {unlagged(demos.state_names[column])[1] for column in roles.own}
    steps = whole_steps(demos, sorted({0, *late}))
    return tuple(dict.fromkeys(steps + terms(exogenous, [0, -1])))


class _Form(NamedTuple):
    """A regression that a plant may use. Its inputs are the first of any longer form's.

    `reads` broadcasts to (own column, feature): whether that column reads that feature.
    """

    inputs: tuple[Term, ...]
    units: Units
    curves: Curves | None = None
    reads: np.ndarray | bool = True

    def features(self, values: np.ndarray) -> np.ndarray:
        standard = self.units.standard(values[:, : len(self.inputs)])
        bends = [self.curves(standard)] if self.curves else []
        return np.hstack([standard, np.ones((len(values), 1)), *bends])

    @property
    def ridge(self) -> np.ndarray | float:
        if self.curves is None:
            return 0.0
        return np.repeat([0, _RIDGE], [len(self.inputs) + 1, len(self.curves.offsets)])


class _Forms:
    """Lines in the present step; then in earlier actions too, for dead time; then curves.

    Before those come lines in which a position reads only itself and its target. Joints move
    together, so a line in them all finds couplings that are not there, and may be unstable.
    """

    def __init__(
        self,
        demos: Demonstrations,
        roles: Roles,
        rows: np.ndarray,
        present: tuple[Term, ...],
        targets: np.ndarray,
    ) -> None:
        room = min(len(rows) // _STEPS_PER_INPUT, _MOST_CURVES)
        longer = (
            tuple(dict.fromkeys(present + terms(demos.action_names, range(1, lag + 1))))
            for lag in _DEAD_TIMES
            if lag <= np.median(demos.step)
        )
        inputs = [present, *(each for each in longer if len(each) <= room)]
        self.values, self.targets = logged_inputs(demos, inputs[-1])[rows], targets
        self.lacking = np.isnan(values_of(demos, inputs[-1])[rows])
        lines = [_Form(each, Units.of(self.values[:, : len(each)])) for each in inputs]
        servos = {
            roles.own.tolist().index(state): {demos.state_names[state], demos.action_names[action]}
            for action, state in position_targets(demos).items()
            if state in roles.own
        }

        def reading(form: _Form, without: Sequence[str] = ()) -> _Form:
            reads = np.ones((len(roles.own), len(form.inputs) + 1), bool)
            reads[:, :-1] = [term.column not in without for term in form.inputs]
            for column, names in servos.items():
                reads[column, :-1] &= [term.column in names for term in form.inputs]
            return form._replace(reads=reads)

        self.all = [*(map(reading, lines) if servos else ()), *lines]
        self.dead_times, self.idle = len(lines), reading(lines[0], without=demos.action_names)
        if len(present) <= min(_MOST_CURVED_INPUTS, room // 2):
            self.all.append(lines[0]._replace(curves=Curves.drawn(len(present), room)))

    def errors(self, form: _Form) -> np.ndarray:
        found = np.zeros(self.targets.shape[1])
        for _, columns, regression in self._regressions(form):
            found[columns] = held_out_error(*regression)
        return found

    def slopes(self, form: _Form) -> np.ndarray:
        """(feature, own column)."""
        found = np.zeros((form.features(self.values[:1]).shape[1], self.targets.shape[1]))
        for reads, columns, regression in self._regressions(form):
            found[np.ix_(reads, columns)] = ridge_slopes(*regression)
        return found

    def _regressions(self, form: _Form) -> Iterator[tuple[np.ndarray, np.ndarray, tuple]]:
        """Some features, the own columns that read just those, and a design, targets and ridge."""
        # Stand-ins would bias a regression, so it avoids them if it can.
        whole = ~self.lacking[:, : len(form.inputs)].any(axis=1)
        rows = whole if whole.mean() >= 0.5 else slice(None)
        design, targets = form.features(self.values[rows]), self.targets[rows]
        every = np.broadcast_to(form.reads, (targets.shape[1], design.shape[1]))
        for reads in np.unique(every, axis=0):
            columns = (every == reads).all(axis=1)
            yield reads, columns, (design[:, reads], targets[:, columns], form.ridge)
