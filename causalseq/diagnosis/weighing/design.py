"""A log as the likelihood takes it: one standardised regression for each action and its habits."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from causalseq.data import Demonstrations, select_rows
from causalseq.diagnosis.tangent import Tangent
from causalseq.diagnosis.weighing.openings import has_gaps, steps_to_condition_on
from causalseq.errors import TooFewSteps
from causalseq.stats.arma import Blur, Noise, Runs
from causalseq.stats.habits import NO_HABITS, Habits, Law, Wanted, acting, columns, seen, smoothed
from causalseq.stats.least_squares import Units, orthonormal, standardised, whitener, with_constant
from causalseq.stats.prediction_error import Equation, Memory, Regression
from causalseq.stats.sensor import Sensor
from causalseq.stats.subsamples import affordable_rows, study_rows

Kept = TypeVar("Kept")
_MOST_GAINS, _LONG_ORDER = 60, 8
PANEL = 2  # how many of a wide log's actions are searched


class Unseen(NamedTuple):
    """What clipping and a sensor hide of one action, as a fit estimates it.

    Attributes:
        action: The standardised action at each row, with stand-ins where it is clipped.
        squares: The sum of squared innovations that clipping hides.
        deviance: What makes the stand-ins' deviance that of the clipped actions.
    """

    action: np.ndarray
    blur: Blur = Blur()
    squares: float = 0.0
    deviance: float = 0.0


class Inputs(NamedTuple):
    """What an expert with some habits responds to.

    Attributes:
        rows: Those of the design's rows at which all of it is known.
        basis: The map from the regressors' slopes to those of `habits.columns`.
        known: The slopes of those columns that are fixed, and otherwise zero.
        floats: Whether every run holds an unknown integral, which then hides the intercept.
        tangents: How many of the regressors, which come first, are a law's.
    """

    rows: np.ndarray
    basis: np.ndarray
    known: np.ndarray
    floats: bool
    regression: Regression
    tangents: int = 0


@dataclass(frozen=True, eq=False)
class Design:
    """The usable rows of a log, and what the fit may assume of them.

    A likelihood takes the noise at the start of a run to be unrelated to the state there. That is
    false if the log is `running`: cut from a longer run, or broken by many gaps. The first steps
    of each run are then conditioned on. If its episodes are `cut`, their openings are unknown too.

    Attributes:
        sides: (row of the log, action) 1 or −1 where the action is clipped; None if it never is.
        sensor: If the expert saw a state of which the log has noisy readings, the plant.
        hidden: For each action, what those two keep from the log.
        exact: Whether the expert has no noise, so that its clipped steps are simply passed over.
        tangent: A law, whose slopes in its parameters take the place of the gain and intercept.
        sample: Whether its rows are only some of a long log's.
        among: If its actions are only some of the log's, the `targets` of them all.
    """

    demos: Demonstrations
    wanted: Wanted = NO_HABITS
    running: bool = False
    sides: np.ndarray | None = None
    sensor: Sensor | None = None
    hidden: tuple[Unseen, ...] = ()
    cut: bool = False
    exact: bool = False
    tangent: Tangent | None = None
    sample: bool = False
    among: np.ndarray | None = None
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What `make` gives, made once for all the explanations that ask with this key."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def shared(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """The same, for what is worth keeping only because many actions will ask for it."""
        return self.kept(key, make) if len(self.actions) > PANEL else make()

    @property
    def wide(self) -> bool:
        """Whether the log has so many gains that a search must be sparing."""
        return len(self.demos.state_names) * self.all_targets.shape[1] > _MOST_GAINS

    @property
    def by_panel(self) -> bool:
        """Whether it also has so many actions that only a panel of them is searched."""
        return self.wide and len(self.actions) > PANEL + 1 and self.tangent is None

    @property
    def hides(self) -> bool:
        """Whether clipping or a sensor keeps something from the log."""
        return self.sides is not None or self.sensor is not None

    def rations(self, noise: Noise) -> bool:
        """Whether the steps in fitting this noise are too dear to take freely."""
        return self.sample and noise.order > _LONG_ORDER

    def done_with(self, equation: Equation) -> Equation:
        """A wide log cannot afford to keep a table of its regressors for every equation."""
        if self.wide:
            equation.lighten()
        return equation

    @cached_property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.demos.usable)

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.demos.episode[self.rows], self.demos.step[self.rows])

    @cached_property
    def state_units(self) -> Units:
        return Units.of(self.demos.states[self.rows])

    @cached_property
    def units(self) -> Units:
        """The actions'."""
        return Units.of(self.demos.actions[self.rows], keep_constants=True)

    @cached_property
    def states(self) -> np.ndarray:
        """What the expert is taken to have seen, in the log's units."""
        if self.sensor is None:
            return self.demos.states[self.rows]
        return self.state_units.natural(self.sensor.smoothed)

    @cached_property
    def features(self) -> np.ndarray:
        """Columns in which the settled response is linear: the states, or a law's tangent."""
        if self.tangent is None:
            return self.states
        outputs, slopes = self.tangent.at(self.demos, self.rows, self.states)
        return np.hstack([outputs, np.unique(slopes.reshape(len(slopes), -1), axis=1)])

    @cached_property
    def linearised(self) -> Design:
        """Itself or, for a law without habits, the design of its tangent's log."""
        if self.tangent is None:
            return self
        return Design(self.tangent.log(self.demos), running=self.running, cut=self.cut)

    @cached_property
    def targets(self) -> np.ndarray:
        """The standardised actions, as logged."""
        return self.units.standard(self.demos.actions[self.rows])

    @property
    def all_targets(self) -> np.ndarray:
        return self.targets if self.among is None else self.among

    @property
    def actions(self) -> range:
        return range(len(self.demos.action_names))

    @cached_property
    def given(self) -> int:
        """How many first steps of each run can be conditioned on, and leave enough."""
        spare = max(len(self.rows) - 4 * (len(self.demos.state_names) + 4), 0)
        most = int(np.sort(self.runs.position)[spare])
        return min(steps_to_condition_on(self.demos), most) if self.running else 0

    def sampled(self) -> Design:
        """On as much of the log as many likelihoods can be fitted to in seconds."""
        if (rows := study_rows(self.demos, affordable_rows(self.demos))) is None:
            return replace(self, running=has_gaps(self.demos))
        sample, sides = select_rows(self.demos, rows), self.sides
        sides = sides if sides is None else sides[rows]
        return Design(
            sample, self.wanted, has_gaps(sample), sides, tangent=self.tangent, sample=True
        )

    def of_actions(self, actions: list[int]) -> Design:
        """On the same rows, with only these actions."""
        demos = self.demos
        own = np.where(demos.usable[:, None], demos.actions[:, actions], np.nan)
        names = tuple(demos.action_names[action] for action in actions)
        fixed = {
            habit: np.array([self._fixed(habit, action) for action in actions])
            for habit in ("inertia", "integral", "derivative")
            if self.wanted.value(habit) is not None
        }
        return replace(
            self,
            demos=replace(demos, actions=own, action_names=names),
            wanted=self.wanted._replace(**fixed),
            sides=None if self.sides is None else self.sides[:, actions],
            among=self.targets,
        )

    def with_sensor(self) -> Design:
        states = self.state_units.standard(self.demos.states[self.rows])
        return replace(self, sensor=Sensor.fitted(self.runs, states, self.targets), hidden=())

    def limits(self, action: int) -> tuple[float, float]:
        """In standard units."""
        side = np.zeros(len(self.rows)) if self.sides is None else self.sides[self.rows, action]
        logged = self.targets[:, action]
        return logged[side < 0].max(initial=-np.inf), logged[side > 0].min(initial=np.inf)

    def inputs(self, action: int, habits: Habits) -> Inputs:
        return self.kept((action, habits), lambda: self._built(action, habits))

    def regression(self, action: int, habits: Habits, hidden: Unseen | None = None) -> Regression:
        inputs = self.inputs(action, habits)
        if (hidden := hidden or (self.hidden[action] if self.hidden else None)) is None:
            return inputs.regression
        variances = hidden.blur.variances
        return replace(
            inputs.regression,
            action=hidden.action[inputs.rows],
            blur=hidden.blur._replace(
                variances=None if variances is None else variances[inputs.rows]
            ),
            hidden=hidden.squares,
        )

    def law(
        self, action: int, habits: Habits, slopes: np.ndarray, inertia: Any, change: bool = False
    ) -> Law:
        """The law with these (..., regressor) slopes, or its `change` for a change of them."""
        inputs = self.inputs(action, habits)
        natural = self.units.spread[action] * slopes @ inputs.basis.T
        if not change:
            natural += inputs.known
            natural[..., -1] += self._level(action)
        return Law.of(natural, inertia, habits, self.state_units.centre)

    def late(self, action: int, habits: Habits) -> np.ndarray:
        """The states that the expert answers, at the rows of its `inputs`."""
        return seen(self.states, self.runs, habits)[self.inputs(action, habits).rows]

    def smoothed(self, action: int, habits: Habits, values: np.ndarray, inertia: float) -> Any:
        """Functions of those states, as they show in the action."""
        inputs = self.inputs(action, habits)
        values, before = self.pushes(values, habits, inputs.rows, inputs.regression.runs)
        return smoothed(values, inertia, inputs.regression.runs, before)

    def pushes(self, values: Any, habits: Habits, rows: np.ndarray, runs: Runs) -> tuple[Any, Any]:
        """What is smoothed, and its smoothed value ahead of each run."""
        if habits.opening == "idle":
            values = values * acting(self.runs, habits)[rows]
        return values, values[runs.firsts] * habits.opens_settled

    def _level(self, action: int) -> float:
        """Where the intercept is measured from. A law has none."""
        return 0.0 if self.tangent else self.units.centre[action]

    def _columns(self, habits: Habits) -> tuple[np.ndarray, Runs, np.ndarray, np.ndarray, Any]:
        """The rows at which `habits.columns` are known, their runs, which are cut, and those."""
        runs, demos = self.runs, self.demos
        if len(self.rows) < (needed := len(demos.state_names) + 4):
            raise TooFewSteps(needed, len(self.rows))
        moving, before = columns(self.states, runs, habits, self.state_units.centre)
        cut = demos.step[self.rows] != runs.position
        cut = (cut | habits.mid_run) & bool(habits)
        rows = np.flatnonzero(~cut | (runs.position >= habits.reach))
        if len(rows) < len(cut):
            at = self.rows[rows]
            survives = runs.remaining[runs.position == 0] > habits.reach * cut[runs.position == 0]
            runs, before = Runs(demos.episode[at], demos.step[at]), before[survives]
            moving, cut = moving[rows], cut[rows]
        return rows, runs, cut, moving, before

    def _regressors(
        self, moving: np.ndarray, scored: np.ndarray, habits: Habits, free: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A basis of the `moving` columns, and its values beside a last column of zeros."""
        basis = np.pad(free @ _basis(moving[scored] @ free), ((0, 0), (0, 1)))
        basis[-1] = np.append(-moving.mean(0) @ basis[:, :-1], 1)
        if self.tangent:
            basis = basis[:, :-1] * (np.arange(len(basis)) < len(basis) - 1)[:, None]
        if habits.opening == "level":
            basis = np.column_stack([np.eye(len(basis))[-2], basis])
        return basis, (np.pad(basis, ((0, 0), (0, 1))).T @ moving.T).T

    def _built(self, action: int, habits: Habits) -> Inputs:
        rows, runs, cut, moving, before = self.shared(habits, lambda: self._columns(habits))
        integrates = habits.integral and habits.opening != "drawn"
        scored = self._scored(action, rows, runs, cut * (habits.inertia + integrates))
        if scored.sum() < (needed := moving.shape[1] + 3):
            raise TooFewSteps(needed, int(scored.sum()))

        known = self._known(action, habits)
        free = self._free(habits, known)
        known, floats = np.nan_to_num(known), integrates and bool(cut.all()) and not self.tangent
        basis, inputs = self.kept(
            (habits, scored.tobytes()), lambda: self._regressors(moving, scored, habits, free)
        )
        level, spread = self.units.centre[action], self.units.spread[action]
        if habits.opening == "level":
            known[-2] = level
        # The last input is the action's centre, less the part of the policy that is not fitted.
        unfitted = -np.append(known[:-1], self._level(action)) / spread
        before = np.column_stack([before @ basis, before @ unfitted + level / spread])
        if (last := moving @ unfitted + level / spread).any() or floats:
            inputs = inputs.copy("F")
            inputs[:, -1] = last
        if floats:
            inputs[:, -2] = before[:, -2] = 0
        if habits.opening == "drawn":  # regressors that are no part of the law
            first = self.states[rows][runs.start]
            first = (first - first.mean(0)) @ _basis(first)
            first = with_constant(first) if self.tangent else first
            inputs = np.asfortranarray(np.hstack([first, inputs]))
            before = np.hstack([first[runs.position == 0], before])
            basis = np.pad(basis, ((0, 0), (first.shape[1], 0)))
        count = 0
        if self.tangent:
            pushes, ahead = self.pushes(self._tangents(action, habits, rows), habits, rows, runs)
            inputs = np.asfortranarray(np.hstack([pushes[:, :-1], inputs]))
            inputs[:, -1] -= pushes[:, -1]
            before[:, -1] -= ahead[:, -1]
            before, count = np.hstack([ahead[:, :-1], before]), pushes.shape[1] - 1
            basis = np.pad(basis, ((0, 0), (count, 0)))
        inertia = self._fixed("inertia", action) if habits.inertia else 0.0
        memory = Memory(inertia, before, cut if cut.any() else None, integrates)
        regression = Regression(runs, scored, inputs, self.targets[rows, action], memory)
        return Inputs(rows, basis, known, floats, regression, count)

    def _tangents(self, action: int, habits: Habits, rows: np.ndarray) -> np.ndarray:
        """A basis of a law's slopes, and then its own standardised response."""
        assert self.tangent is not None
        late = seen(self.states, self.runs, habits)[rows]
        outputs, slopes = self.tangent.at(self.demos, self.rows[rows], late)
        if not np.isfinite(outputs).all():  # columns from different steps, which it cannot join
            raise TooFewSteps(len(rows), int(np.isfinite(outputs).all(1).sum()))
        sizes = np.sqrt(np.mean(slopes[:, action] ** 2, axis=0))
        basis = orthonormal(slopes[:, action, sizes > 0] / sizes[sizes > 0])
        return np.column_stack([basis, outputs[:, action] / self.units.spread[action]])

    def _scored(self, action: int, rows: np.ndarray, runs: Runs, unknown: np.ndarray) -> np.ndarray:
        """Each `unknown` of a run uses up one of its unclipped steps."""
        shown = np.ones(len(rows), int)
        if self.sides is not None:
            shown = shown * (self.sides[self.rows[rows], action] == 0)
        told = (runs.position >= self.given) & (runs.summed(shown) - shown >= unknown)
        return told & (shown > 0) if self.exact else told

    def _fixed(self, habit: str, action: int) -> Any:
        if (value := self.wanted.value(habit)) is None:
            return None
        if habit == "inertia":
            return float(np.broadcast_to(value, len(self.actions))[action])
        return np.broadcast_to(value, (len(self.actions), self.states.shape[1]))[action]

    def _free(self, habits: Habits, known: np.ndarray) -> np.ndarray:
        """(column, direction): how the slopes may move, but for the constant's."""
        free, centre = np.eye(len(known)), self.state_units.centre
        if len(centre) in habits.unsummed:  # with no drift, the states are summed from zero
            free[2 * len(centre), len(centre) : 2 * len(centre)] = centre
        kept = np.isnan(known)
        kept[[-1, *(len(centre) + column for column in habits.unsummed)]] = False
        return free[:, kept]

    def _known(self, action: int, habits: Habits) -> np.ndarray:
        """The slopes of `habits.columns` that the user fixed; NaN for the others."""
        free = np.full(self.states.shape[1], np.nan)

        def slopes(habit: str) -> np.ndarray:
            return free if (value := self._fixed(habit, action)) is None else value

        summed = [slopes("integral"), free[:1]] * habits.integral
        derivative = [slopes("derivative")] * habits.derivative
        first = [0.0] * (habits.opening == "level")
        return np.concatenate(
            [np.zeros_like(free) if self.tangent else free, *summed, *derivative, first, [np.nan]]
        )


def _basis(values: np.ndarray) -> np.ndarray:
    """The map from centred columns to uncorrelated ones of unit variance, within their rank."""
    unit = standardised(values)
    return whitener(unit.T @ unit / len(unit)) / Units.of(values).divisor[:, None]
