"""The explanations that have been fitted to one design, and their BIC."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.weighing.design import Design
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.stats.arma import Noise
from causalseq.stats.habits import OPENINGS, Habits
from causalseq.stats.prediction_error import Equation, maximised

# An explanation that trails the best by this many parameters' worth is not pursued.
_HOPELESS = 6
# In a short log, a habit costs what it would in 8,000 steps. Many could fit it by luck.
_LEAST_PRICE = 9.0
# In rows times columns times parameters; or, for a wide log, in fits of each action. Only a log
# that nothing explains uses it all.
_MOST_WORK, _MOST_FITS = 1e8, 40
# Noise that is rationed gets so many steps a fit, and so many derivatives an action.
_LONG_STEPS, _MOST_DERIVATIVES = 8, 500
_FIRST_FEW = 3
_SLOW = 0.15  # of the way that inertia lets an action move in a step
# In parameters. Among openings that fit alike the first is preferred, and one in mid-run least.
_OPENING_PRICES = dict(zip(OPENINGS, (0, 0.05, 0.1, 0.2, 0.25, 1, 0.5), strict=True))


class Ledger:
    """Given the shape of the noise, each action is fitted and scored alone."""

    def __init__(self, design: Design) -> None:
        self.design, self.price = design, float(np.log(len(design.rows)))
        self.fitted: dict[Explanation, Fitted] = {}
        self.racing, self._work, self._fits = False, 0, 0
        self._equations: list[dict[tuple[Habits, Noise], Equation]] = [{} for _ in design.actions]
        self._credits: dict[int, dict[int, float]] = {}
        self._derivatives = [0] * len(design.actions)
        self._parts: list[dict[Equation, float]] = [{} for _ in design.actions]

    def fit(
        self, action: int, habits: Habits, starts: Sequence[Equation], roughly: bool = False
    ) -> Equation:
        """From the best start. An earlier fit stands, unless a start is already better."""
        start = likeliest(starts)
        key, known = (habits, start.noise), self._equations[action]
        if key not in known or start.deviance < known[key].deviance:
            needed = self._needed(action, habits, start)
            if self.design.rations(start.noise):
                known[key] = maximised(start, needed, roughly, self._rationed(action, start))
            else:
                known[key] = maximised(start, needed, roughly)
            self._credits.pop(action, None)
            self._parts[action].clear()
            self._fits += 1
            self._work += (
                len(self.design.rows)
                * (len(start.parameters) + 2)
                * start.regression.inputs.shape[1]
            )
        return self.design.done_with(known[key])

    def _rationed(self, action: int, start: Equation) -> Iterator[None]:
        """Steps for long noise. Where it is right it needs few, and where it is not it crawls."""
        for _ in range(_LONG_STEPS):
            if self._derivatives[action] > _MOST_DERIVATIVES:
                return
            self._derivatives[action] += len(start.parameters)
            yield

    @property
    def crawled(self) -> bool:
        """Whether long noise has used up its ration."""
        return min(self._derivatives) > _MOST_DERIVATIVES

    @property
    def spent(self) -> bool:
        """Whether the search should finish now. It counts work, not time, to be repeatable."""
        if self.design.wide:
            return self._fits > _MOST_FITS * len(self.design.actions)
        return self._work > _MOST_WORK

    @property
    def plain(self) -> list[Equation]:
        """Each action's regression on the state, with which a search begins."""
        return [known[Habits(), Noise()] for known in self._equations]

    def known(self, action: int, habits: Habits, noise: Noise) -> Equation | None:
        return self._equations[action].get((habits, noise))

    def enter(self, explanation: Explanation) -> Fitted:
        """An explanation whose every action has been fitted."""
        equations = tuple(
            known[explanation.habits_of(action), explanation.noise]
            for action, known in enumerate(self._equations)
        )
        if explanation not in self.fitted or self.fitted[explanation].equations != equations:
            self.fitted[explanation] = Fitted(explanation, self.design, equations)
        return self.fitted[explanation]

    def score(self, fitted: Fitted, inflation: float = 1.0) -> float:
        """BIC, but for a constant."""
        total = self._surcharge(fitted.explanation)
        for action, equation in enumerate(fitted.equations):
            parts = self._parts[action] if inflation == 1 else {}
            if equation not in parts:
                habits = fitted.explanation.habits_of(action)
                parts[equation] = self.part(action, habits, equation, inflation)
            total += parts[equation]
        return total

    def part(self, action: int, habits: Habits, equation: Equation, inflation: float = 1) -> float:
        """One action's part of the score."""
        hidden = self.design.hidden[action].deviance if self.design.hidden else 0
        deviance = equation.deviance + self._credit(action, habits, equation) + hidden
        return deviance / inflation + self._penalty(action, habits, equation)

    def best(self, candidates: Iterable[Fitted] | None = None) -> Fitted:
        """Of all, or of these as they now stand."""
        if candidates is not None:
            return min((self.enter(each.explanation) for each in candidates), key=self.score)
        return min(self.fitted.values(), key=self.score)

    def hopeless(self, fitted: Fitted) -> bool:
        deficit = self.score(fitted) - self.score(self.best())
        return self.racing and deficit > _HOPELESS * self.price * len(fitted.equations)

    def _surcharge(self, explanation: Explanation) -> float:
        """In a wide log, what the first few actions that have habits pay beyond their price.

        Any of many actions may fit one by luck, and by more the more gains a habit can refit.
        """
        if not self.design.wide:
            return 0.0
        luck = 2 * np.log(self.design.all_targets.shape[1]) + self.design.states.shape[1] ** 0.5
        return luck * min(sum(map(bool, explanation.habits)), _FIRST_FEW)

    def _penalty(self, action: int, habits: Habits, equation: Equation) -> float:
        opening = _OPENING_PRICES[habits.opening]
        parts = len(equation.parameters) + len(set(habits.delays) - {0}) / 2 + opening
        # An integral or a derivative is one idea, however many gains it has. At BIC's price for
        # each, plain ones are missed, and the policy is then far off.
        blocks = habits.integral + habits.derivative
        gains = 2.5 * equation.regression.inputs.shape[1]
        if habits.derivative and self.design.wanted.derivative is True:
            parts += self._undoes_a_step(action, habits, equation)
        # Inertia near one is pinned down more sharply than BIC supposes, and mimics an integral.
        sharpness = 3 * max(np.log(_SLOW / (1 - equation.inertia)), 0)
        dearer = max(_LEAST_PRICE - self.price, 0) * (habits.count + habits.integral)
        return self.price * (parts + blocks) + gains + sharpness + dearer

    def _undoes_a_step(self, action: int, habits: Habits, equation: Equation) -> bool:
        """Whether a derivative that was asked for only cancels the gain, to make a longer delay."""
        law = self.design.law(action, habits, equation.slopes, 0)
        spread = self.design.state_units.spread
        at_once, settled = (
            np.linalg.norm(x * spread) for x in (law.gain + law.derivative, law.gain)
        )
        return bool(at_once < settled / 2)

    def _needed(self, action: int, habits: Habits, start: Equation) -> float:
        """The deviance at which a fit would come within reach of the best so far."""
        if not self.racing:
            return np.inf
        best = self.best()
        leader = self.part(action, best.explanation.habits_of(action), best.equations[action])
        burden = self._credit(action, habits, start) + self._penalty(action, habits, start)
        hidden = self.design.hidden[action].deviance if self.design.hidden else 0
        return leader - burden - hidden + _HOPELESS * self.price

    def _credit(self, action: int, habits: Habits, equation: Equation) -> float:
        """An equation that cannot score some rows is credited there with the best that can."""
        credits, count = self._credits.setdefault(action, {}), equation.regression.count
        if count not in credits:
            reference = self._reference(action, count)
            credits[count] = float(
                np.nansum(reference[np.isnan(self._by_row(action, habits, equation))])
            )
        return credits[count]

    def _reference(self, action: int, count: int) -> np.ndarray:
        """Each row's deviance, under the best equation that scores more rows than `count`."""
        fuller = [
            (habits, equation)
            for (habits, _), equation in self._equations[action].items()
            if equation.regression.count > count
        ]
        if not fuller:
            return np.zeros(len(self.design.rows))
        habits, best = min(fuller, key=lambda pair: self.part(action, *pair))
        own = self._by_row(action, habits, best)
        return np.where(np.isnan(own), self._reference(action, best.regression.count), own)

    def _by_row(self, action: int, habits: Habits, equation: Equation) -> np.ndarray:
        deviances = np.full(len(self.design.rows), np.nan)
        deviances[self.design.inputs(action, habits).rows] = equation.deviances()
        return deviances


def likeliest(starts: Sequence[Equation]) -> Equation:
    """The others keep no tables, since there may be many."""
    best = starts[0]
    for start in starts[1:]:
        best, beaten = (start, best) if start.deviance < best.deviance else (best, start)
        beaten.lighten()
    return best


def carried(
    source: Equation, noise: Noise, design: Design, action: int, habits: Habits
) -> list[Equation]:
    """Starts for other noise or habits. New weights start small, and a new inertia at several."""
    sizes = (noise.autoregressive, noise.order, int(noise.offset))
    parts = source.noise.split(source.parameters[: source.noise.size])
    own = np.concatenate(
        [
            np.pad(part[:size], (0, max(size - len(part), 0)), constant_values=fill)
            for part, size, fill in zip(parts, sizes, (0.0, 0.0, -1.0), strict=True)
        ]
    )
    start = Equation(noise, own, design.regression(action, habits))
    if start.regression.memory.inertia is not None:
        return [start]
    inertias = [source.inertia] if source.inertia > 0 else [0.2, 0.6, 0.88]
    return [replace(start, parameters=np.append(own, np.arctanh(each))) for each in inertias]
