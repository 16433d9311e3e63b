"""Climb through the explanations of a log: the noise given the habits, and the habits given it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.weighing import screening
from causalseq.diagnosis.weighing.design import Design
from causalseq.diagnosis.weighing.habit_search import HabitSearch
from causalseq.diagnosis.weighing.ledger import Ledger
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.diagnosis.weighing.noise_search import Family, NoiseSearch
from causalseq.errors import TooFewSteps
from causalseq.stats.arma import Noise
from causalseq.stats.habits import Habits
from causalseq.stats.prediction_error import Equation

_MOST_MOVES = 5
# With a p-value above this, an explanation leaves no sign of anything more.
_WHITE = 0.05
_MANY_EPISODES = 8
_MOST_COLUMNS = 10  # that may each have a delay of their own


class Search:
    """A greedy search by BIC. Every explanation that it visits stays in its `ledger`."""

    def __init__(self, design: Design, family: Family | None = None) -> None:
        self.design, self.family, self.ledger = design, family, Ledger(design)
        self.noise, self.habits = NoiseSearch(self.ledger, family), HabitSearch(self.ledger)
        self._passed_over: set[Explanation] = set()
        self._offset: set[Explanation] = set()
        plain = Explanation(sensor=design.sensor is not None, limits=design.sides is not None)
        for action in design.actions:
            white = Equation(Noise(), np.zeros(0), design.regression(action, Habits()))
            self.ledger.fit(action, Habits(), [white])
        fewest = design.wanted.fewest(design.states.shape[1])
        self._plain = self.habits.opened([fewest] * len(design.actions), self.ledger.enter(plain))
        if fewest:  # then a plain regression is no candidate, and must not set the pace
            del self.ledger.fitted[plain]

    def everything(self) -> Fitted:
        """The best explanation that can be reached from the likely starts."""
        if not (screening.longest_order(self.design) or self.family):
            return self._plain
        first = self.noise.best(self._plain, quick=True)
        self.ledger.racing = self.family is None
        white = thresholds.LEVEL if self.design.wide else _WHITE
        if first.whiteness.p_value < white:
            seed = self.habits.best(self.ledger.best(self._seeds(first)))
            if self._gives_up(seed):
                return self.best()
            lead = self.around(self.ledger.best([seed, self.noise.best(seed)]))
            if self.ledger.hopeless(first) and lead.whiteness.p_value >= white:
                return lead
            if self._gives_up(lead):
                return self.best()
        plain = self.noise.best(self._plain)
        if not self.ledger.hopeless(plain):
            self.around(plain)
            # Fading noise and inertia can stand for each other, and no single move joins them.
            for noise in (Noise(), Noise(0, 1)) if plain.explanation.noise.autoregressive else ():
                self.habits.smoother(self.noise.visit(self.noise.with_noise(plain, noise), plain))
        best = self.around(self.best())
        return best if best.white else self._by_column(best)

    def around(self, best: Fitted) -> Fitted:
        """Alternate between the habits and the noise until neither changes."""
        for _ in range(_MOST_MOVES):
            before, best = best, self.habits.best(best)
            if best.explanation.habits not in self.noise.searched:
                look = self.noise.nearby if best.white else self.noise.best
                best = self.ledger.best([best, look(best)])
            if self._gives_up(best):
                break
            best = self.ledger.best(self._with_offsets(best))
            if best.explanation == before.explanation or self.ledger.spent:
                break
        return best

    def resume(self, start: Fitted, vetted: bool = False) -> Fitted:
        """Look around an explanation that another search found; if `vetted`, only at its habits."""
        start = self.noise.visit(start.explanation, start)
        self.ledger.racing = self.family is None
        return self.habits.best(start) if vetted else self.around(start)

    def prefer_white(self, other: Fitted) -> None:
        """If it is white and the leader is not, pass over all that outrank it.

        BIC charges every action for the noise of any, so it can overlook noise that few have.
        """
        if other.white and not self.best().white:
            bound = self.ledger.score(other)
            ahead = (each for each in self.candidates() if self.ledger.score(each) < bound)
            self._passed_over |= {each.explanation for each in ahead}

    def best(self) -> Fitted:
        return self.ledger.best(self.candidates())

    def candidates(self) -> list[Fitted]:
        """All that were visited, but for those that only served as starts."""
        return [
            fitted
            for explanation, fitted in self.ledger.fitted.items()
            if self.noise.with_noise(fitted, explanation.noise) == explanation
            and explanation not in self._passed_over
        ]

    def _gives_up(self, best: Fitted) -> bool:
        """In a wide or a long log, once neither habits nor noise can mend the best explanation."""
        stuck = (
            best.beyond_noise if self.design.wide else self.ledger.crawled and best.beyond_mending
        )
        return stuck and self.habits.best(best) is best

    def _seeds(self, first: Fitted) -> list[Fitted]:
        """Each delay that screening suggests, with and without inertia, under supple noise."""
        design, width = self.design, self.design.states.shape[1]
        start = self.noise.visit(self.noise.with_noise(first, Noise(0, 2)), self._plain, fresh=True)
        suggested: set[tuple[tuple[int, ...], ...]] = {((),) * len(design.actions)}
        if design.wanted.value("delay") is None and design.wanted.delay is not False:
            suggested.add(tuple((delay,) * width for delay in screening.first_responses(design)))
            screened = screening.likeliest_delays(
                design.features,
                design.targets,
                design.runs,
                screening.longest_delay(design),
                alike=True,
            )
            suggested.add((screened[:1] * width,) * len(design.actions))
        seeds, own = [start], self._plain.explanation.habits_of(0)
        for delays in sorted(suggested):
            habits = [replace(own, delays=each if any(each) else own.delays) for each in delays]
            with suppress(TooFewSteps):
                late = self.habits.opened(habits, self._plain)
                late = self.noise.visit(
                    self.noise.with_noise(late, start.explanation.noise), late, True
                )
                seeds += [late, self.habits.smoother(late)]
        return seeds

    def _by_column(self, best: Fitted) -> Fitted:
        """A delay for each state. Any smooth log fits that better, so it must fit well."""
        before, found = set(self.ledger.fitted), []
        for source in (self._plain, best) if self.design.states.shape[1] <= _MOST_COLUMNS else ():
            habits = [
                replace(
                    own := source.explanation.habits_of(a),
                    delays=self.habits.delays(a, own, e, False),
                )
                for a, e in enumerate(source.equations)
            ]
            uneven = any(len(set(each.delays)) > 1 for each in habits)
            if uneven and all(map(self.design.wanted.allows, habits)) and not self.ledger.spent:
                with suppress(TooFewSteps):
                    found.append(self.around(self.noise.best(self.habits.opened(habits, source))))
        if (lead := self.ledger.best([best, *found])).white:
            return lead
        self._passed_over = set(self.ledger.fitted) - before
        return best

    def _with_offsets(self, source: Fitted) -> list[Fitted]:
        """An offset, and an integral that was already running, each give an episode a constant.

        No single move leads to them, or from one to the other.
        """
        design, wanted, found = self.design, self.design.wanted, [source]
        habits = [source.explanation.habits_of(action) for action in design.actions]
        many = len(set(design.demos.episode[design.rows])) >= _MANY_EPISODES
        explanation = self.noise.with_noise(source, replace(source.explanation.noise, offset=True))
        if (
            not (many and explanation.noise.offset)
            or explanation in self._offset
            or source.noise_free
        ):
            return found
        self._offset.add(explanation)
        offset = self.noise.visit(explanation, source)
        with suppress(TooFewSteps):
            if wanted.integral is None and source.explanation.all_habits.integral:
                found.append(
                    self.habits.opened([replace(h, integral=False) for h in habits], offset)
                )
            if wanted.integral is not False and not design.wide:
                summing = [replace(each, integral=True) for each in habits]
                found.append(self.habits.opened(summing, offset, ["drawn"]))
        return found
