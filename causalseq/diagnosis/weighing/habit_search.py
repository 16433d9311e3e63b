"""The best habits under some noise: each action adds, drops or swaps one at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.weighing import screening
from causalseq.diagnosis.weighing.ledger import Ledger, carried, likeliest
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.errors import TooFewSteps
from causalseq.stats.habits import OPENINGS, Habits, Opening
from causalseq.stats.prediction_error import Equation

_MOST_MOVES = 10
# Squared t statistics: of a sum that can be spared, of a change that is worth a fit, and of an
# inertia that is plainly needed.
_SPARE, _PROMISING, _NEEDED = 4, 2.5, 40
_FREE = OPENINGS[:-1]  # the last needs an offset in the noise


class HabitSearch:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.design = ledger, ledger.design
        self._longest_delay = screening.longest_delay(ledger.design)
        self._climbed: dict[Explanation, Fitted] = {}

    def best(self, start: Fitted) -> Fitted:
        """The best habits under this noise. Each action climbs on its own."""
        if start.explanation in self._climbed:
            return self.ledger.best([start, self._climbed[start.explanation]])
        found, tried = [], []
        for action, equation in enumerate(start.equations):
            best = start.explanation.habits_of(action), equation
            for _ in range(_MOST_MOVES):
                options = [best]
                for habits in dict.fromkeys(self._worth_trying(start, action, *best)):
                    with suppress(TooFewSteps):
                        options.append(
                            self._tried(action, habits, best[1], _openings(best[0], habits))
                        )
                before, best = best, min(options, key=lambda pair: self.ledger.part(action, *pair))
                gain = self.ledger.part(action, *before) - self.ledger.part(action, *best)
                if (
                    best[0] == before[0]
                    or self.ledger.spent
                    or self._futile(start, action, best, gain)
                ):
                    break
            found.append(best[0])
            tried += [(action, habits) for habits, _ in options]
        for action, habits in tried:  # so that the nearest rivals are ranked
            self.ledger.enter(
                start.explanation.with_habits([*found[:action], habits, *found[action + 1 :]])
            )
        top = self.ledger.enter(start.explanation.with_habits(found))
        self._climbed[start.explanation] = self._climbed[top.explanation] = top
        return top

    def opened(
        self, habits: Sequence[Habits], source: Fitted, openings: Sequence[Opening] = _FREE
    ) -> Fitted:
        """These habits under the noise of `source`, each with the opening that suits it."""
        opened = [
            self._tried(a, each, source.equations[a], openings)[0] for a, each in enumerate(habits)
        ]
        return self.ledger.enter(source.explanation.with_habits(opened))

    def smoother(self, source: Fitted) -> Fitted:
        """With inertia in every action, if that is allowed."""
        habits = [
            replace(source.explanation.habits_of(a), inertia=True) for a in self.design.actions
        ]
        if self.design.wanted.allows(habits[0]):
            with suppress(TooFewSteps):
                return self.opened(habits, source)
        return source

    def delays(
        self, action: int, habits: Habits, equation: Equation, alike: bool = True
    ) -> tuple[int, ...]:
        """The likeliest under the noise of this `equation`."""
        design, regression = self.design, equation.regression
        columns = design.features if alike else design.states
        columns = (columns - columns.mean(0))[design.inputs(action, habits).rows]
        white = equation.whitened(np.column_stack([columns, regression.action]))[0]
        found = screening.likeliest_delays(
            white[:, :-1], white[:, -1:], regression.runs, self._longest_delay, alike
        )
        return found[:1] * design.states.shape[1] if alike else found

    def _tried(
        self, action: int, habits: Habits, source: Equation, openings: Sequence[Opening]
    ) -> tuple[Habits, Equation]:
        """Fit these habits, with the best of these openings."""
        design, noise, ledger = self.design, source.noise, self.ledger
        if design.cut:
            openings = ["drawn" if "drawn" in openings else "unknown"]
        elif design.sides is not None and not design.hidden:
            # Until clipping is allowed for, it makes any opening look wrong.
            openings = [each for each in openings if each != "unknown"] or [habits.opening]
        if design.tangent and not design.tangent.defined_at_zero:
            openings = [each for each in openings if each != "zero"] or [habits.opening]
        first, *others = dict.fromkeys(habits.opened(each) for each in openings)

        def start(habits: Habits, source: Equation) -> tuple[Habits, Equation]:
            known = ledger.known(action, habits, noise)
            starts = [known] if known else carried(source, noise, design, action, habits)
            return habits, likeliest(starts)

        options = [start(first, source)]
        for each in others:
            with suppress(TooFewSteps):
                options.append(start(each, options[0][1]))
        habits, best = min(options, key=lambda pair: ledger.part(action, *pair))
        return habits, ledger.fit(action, habits, [best])

    def _sparser(self, action: int, habits: Habits, equation: Equation) -> list[tuple[int, ...]]:
        """Other columns for the integral to leave out: none, or those that Wald's test can spare.

        A controller seldom sums more than one error, and each needless sum costs much precision.
        """
        slopes = len(equation.slopes)
        effects = self.design.law(action, habits, np.eye(slopes), 0.0, change=True)
        terms = np.column_stack([effects.integral, effects.drift])
        values = equation.slopes @ terms
        covariance = equation.shock**2 * terms.T @ equation.inverse[:slopes, :slopes] @ terms
        dropped = set(habits.unsummed) | set(np.flatnonzero(np.diag(covariance) <= 0).tolist())
        while len(kept := [at for at in range(len(values)) if at not in dropped]) > 1:
            squared_t = values[kept] ** 2 / np.maximum(np.diag(covariance)[kept], 1e-300)
            at = kept[squared_t.argmin()]
            if squared_t.min() > _SPARE or kept == [at, len(values) - 1]:
                break
            shared = covariance[at] / covariance[at, at]
            values, covariance = (
                values - shared * values[at],
                covariance - np.outer(shared, covariance[at]),
            )
            dropped.add(at)
        return [(), tuple(sorted(dropped))]

    def _futile(
        self, start: Fitted, action: int, best: tuple[Habits, Equation], gain: float
    ) -> bool:
        """In a wide log, whether a move's `gain` is too small for more like it to mend the fit."""
        if not self.design.wide:
            return False
        left = max(test.effect_size for test in _with(start, action, *best).tests(action).whiteness)
        return left > thresholds.BEYOND_MENDING and 2 * gain < left * best[1].regression.count

    def _worth_trying(
        self, start: Fitted, action: int, habits: Habits, equation: Equation
    ) -> Iterable[Habits]:
        """In a wide log, score tests stand in for the moves that could not nearly win."""
        moves = self._moves(action, habits, equation)
        if not self.design.wide:
            return moves
        tests = _with(start, action, habits, equation).tests(action)
        if min(test.p_value for test in tests.whiteness) < thresholds.LEVEL:
            late = replace(habits, delays=self.delays(action, habits, equation))
            return [*moves, *filter(self.design.wanted.allows, [late])]
        if not habits:
            return moves if tests.timing > _PROMISING else []
        doubtful = habits.inertia and equation.squared_t()[-1:].sum() < _NEEDED
        return moves if doubtful or tests.timing > self.ledger.price else [habits]

    def _moves(self, action: int, habits: Habits, equation: Equation) -> Iterator[Habits]:
        design, width = self.design, self.design.states.shape[1]
        delays = np.array(habits.delays or [0] * width)

        def late(steps: np.ndarray, **changes: Any) -> Habits:
            kept = np.clip(steps, 0, max(self._longest_delay, delays.max(initial=0)))
            return replace(habits, delays=tuple(kept.tolist()) if kept.any() else (), **changes)

        moves = [
            habits,
            late(delays, inertia=not habits.inertia),
            late(delays - 1),
            late(delays + 1),
        ]
        if not design.wide:
            moves.append(late(delays, integral=not habits.integral))
            moves.append(late(delays, derivative=not habits.derivative))
            moves.append(replace(habits, delays=self.delays(action, habits, equation)))
        if habits.derivative:  # it can pass for a step more of delay, or for inertia
            moves.append(late(delays + 1, derivative=False))
            moves.append(late(delays, derivative=False, inertia=True))
        if habits.inertia:  # and this for an integral, or for a delay
            moves.append(late(delays + 1, inertia=False))
            if not design.wide:  # there, an integral and a derivative must be asked for
                moves.append(late(delays, inertia=False, integral=True))
                moves.append(late(delays, inertia=False, integral=True, derivative=False))
        elif habits.delays:
            moves.append(late(delays - 1, inertia=True))
        if habits.integral and design.wanted.value("integral") is None:
            moves += [
                replace(habits, unsummed=each) for each in self._sparser(action, habits, equation)
            ]
        if len(set(habits.delays)) > 1:
            moves += [late(np.full(width, delay)) for delay in set(habits.delays)]
        return filter(design.wanted.allows, moves)


def _with(fitted: Fitted, action: int, habits: Habits, equation: Equation) -> Fitted:
    """With one action changed."""
    every = [fitted.explanation.habits_of(each) for each in fitted.design.actions]
    equations = list(fitted.equations)
    every[action], equations[action] = habits, equation
    return Fitted(fitted.explanation.with_habits(every), fitted.design, tuple(equations))


def _openings(before: Habits, after: Habits) -> Sequence[Opening]:
    """Those to try in a move: all if it brings a new habit, and the others if it brings nothing."""
    if after == before:
        return [each for each in _FREE if after.opened(each) != before] or [before.opening]
    new = after.inertia > before.inertia or after.integral > before.integral
    return _FREE if new or (after.reach and not before.reach) else [after.opening]
