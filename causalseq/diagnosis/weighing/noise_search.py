"""The best noise for some habits: each family's order is found by climbing from a guess."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.weighing import screening
from causalseq.diagnosis.weighing.ledger import Ledger, carried
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.stats.arma import Noise
from causalseq.stats.habits import Habits
from causalseq.stats.prediction_error import Equation

# A last weight with a squared t above this is plainly needed.
_NEEDED = 100
_MOST_MOVES = 5
# In closed loop, first-order feedback has several local optima, so it starts from a grid.
_FEEDBACKS = np.linspace(-1.5, 2.7, 15)


class Family(NamedTuple):
    """The noise that a search is held to: this shape, with any moving-average order if `open`."""

    noise: Noise
    open: bool = False


class NoiseSearch:
    """`searched` holds the best fit for each set of habits whose noise has been looked at."""

    def __init__(self, ledger: Ledger, family: Family | None) -> None:
        self.ledger, self.design, self.family = ledger, ledger.design, family
        self.searched: dict[tuple[Habits, ...], Fitted] = {}
        self._thorough: set[tuple[Habits, ...]] = set()
        self._longest = screening.longest_order(ledger.design)

    def best(self, source: Fitted, quick: bool = False) -> Fitted:
        """The best noise for these habits. A `quick` look tries only the commonest kinds."""
        habits = source.explanation.habits
        if habits in self._thorough:
            return self.ledger.best([self.searched[habits]])

        def visit(noise: Noise, start: Fitted = source) -> Fitted:
            return self.visit(self.with_noise(start, noise), start, fresh=True)

        white = visit(Noise())
        if self.family:
            found = [white]
            if self.family.open:
                found = [self._climb([white, visit(Noise(self._likeliest_order(source)), white)])]
        else:
            first_order = visit(Noise(autoregressive=1), white)
            racing, self.ledger.racing = self.ledger.racing, True
            seeds = [white, visit(Noise(source.explanation.noise.order))]
            seeds.append(visit(Noise(self._likeliest_order(source))))
            found = [first_order, self.ledger.best(seeds) if quick else self._climb(seeds)]
            self.ledger.racing = racing
            lead = self.ledger.best(found)
            if quick or self.ledger.spent:
                return lead
            if self.design.wide and lead.white:
                found.append(self.nearby(lead))
            elif not (self.design.wide and lead.beyond_noise):
                found += self._richer_noises(white, *found)
        self._thorough.add(habits)
        self.searched[habits] = self.ledger.best(found)
        return self.searched[habits]

    def nearby(self, source: Fitted) -> Fitted:
        """The best noise within a move or two of one that already leaves nothing to explain."""
        noise, found = source.explanation.noise, [source]
        if self.family is None or self.family.open:
            found.append(self._climb([source]))
        moves = [replace(noise, autoregressive=order) for order in range(3)]
        moves += [replace(noise, offset=False), Noise(autoregressive=1), Noise()]
        for each in dict.fromkeys(moves):
            if abs(each.autoregressive - noise.autoregressive) < 2:
                found.append(self.visit(self.with_noise(source, each), source))
        best = self.ledger.best(found)
        if best is not source and (self.family is None or self.family.open):
            best = self._climb([best])
        self.searched[source.explanation.habits] = best
        return best

    def with_noise(self, fitted: Fitted, noise: Noise) -> Explanation:
        """With this noise, or as near to it as the family allows."""
        if self.family:
            order = noise.order if self.family.open else self.family.noise.order
            noise = replace(self.family.noise, order=order)
        return replace(fitted.explanation, noise=noise)

    def visit(self, explanation: Explanation, source: Fitted, fresh: bool = False) -> Fitted:
        """Fit it from the parameters of a `source`; if `fresh`, from the screening's too."""
        noise = explanation.noise
        for action, equation in enumerate(source.equations):
            habits = explanation.habits_of(action)
            starts = carried(equation, noise, self.design, action, habits)
            if fresh and self.ledger.known(action, habits, noise) is None:
                starts += screened(starts[0], equation)
            self.ledger.fit(action, habits, starts)
        return self.ledger.enter(explanation)

    def _richer_noises(self, white: Fitted, first_order: Fitted, finite: Fitted) -> list[Fitted]:
        def alongside(source: Fitted, noise: Noise) -> Fitted:
            """Another family at the order that `source` found, and started from there."""
            noise = replace(noise, order=source.explanation.noise.order)
            return self.visit(self.with_noise(source, noise), source)

        fading = self._climb([first_order, alongside(finite, Noise(autoregressive=1))])
        found = [fading, self._climb([alongside(fading, Noise(autoregressive=2))])]
        if len(set(self.design.demos.episode[self.design.rows])) > 1:
            found.append(self._climb([alongside(x, Noise(offset=True)) for x in (white, finite)]))
        # A richer family may have won only by escaping a local optimum of the plain one.
        if (best := self.ledger.best([finite, *found])) is not finite:
            found.append(self._climb([alongside(best, Noise())]))
        return found

    def _likeliest_order(self, source: Fitted) -> int:
        """The moving-average order with the best BIC before any of them is optimised."""
        scores: dict[int, float] = {}
        for order in range(1, self._longest + 1):
            scores[order] = order * self.ledger.price * len(source.equations)
            for equation in source.equations:
                weights = screening.moving_average_start(equation, order)
                parameters = np.append(weights, equation.parameters[equation.noise.size :])
                scores[order] += Equation(Noise(order), parameters, equation.regression).deviance
            if order > 2 * min(scores, key=scores.__getitem__) + 8:
                break
        return min(scores, key=scores.__getitem__, default=0)

    def _climb(self, seeds: Sequence[Fitted]) -> Fitted:
        """The best moving-average order."""
        best = self.ledger.best(seeds)
        for direction in (1, -1):
            for _ in range(_MOST_MOVES):
                if (order := self._next_order(best, direction)) is None:
                    break
                before = best.explanation.noise.order
                neighbour = self.visit(best.explanation.with_order(order), best, fresh=True)
                if self.ledger.best([best, neighbour]) is neighbour:
                    best = neighbour
                elif abs(order - before) == 1:
                    break
        return best

    def _next_order(self, fitted: Fitted, direction: int) -> int | None:
        """The order to try next, above or below this one; None if that is not worth the time."""
        noise = fitted.explanation.noise
        if self.design.rations(noise) and self.ledger.crawled and not fitted.white:
            return None
        hopeless = noise.order >= 2 and self.ledger.hopeless(fitted)
        if direction > 0:
            return None if hopeless or noise.order >= self._longest else noise.order + 1
        if not noise.order:
            return None
        weights = slice(noise.autoregressive, noise.autoregressive + noise.order)
        squared_t = np.mean([each.squared_t()[weights] for each in fitted.equations], axis=0)
        telling = np.flatnonzero(squared_t > self.ledger.price)
        last = int(telling[-1]) + 1 if len(telling) else 0
        if last < noise.order - 1 and fitted.explanation.with_order(last) not in self.ledger.fitted:
            return last
        return None if hopeless or squared_t[-1] > _NEEDED else noise.order - 1


def screened(start: Equation, source: Equation) -> list[Equation]:
    """Other starts for the noise: for its weights, and for a first feedback that `source` lacks."""
    noise, starts = start.noise, []
    if noise.order:
        parameters = start.parameters.copy()
        parameters[: noise.autoregressive] = 0
        weights = screening.moving_average_start(source, noise.order)
        parameters[noise.autoregressive :][: noise.order] = weights
        starts.append(replace(start, parameters=parameters))
    if noise.autoregressive and not source.noise.autoregressive:
        starts += [replace(start, parameters=np.r_[x, start.parameters[1:]]) for x in _FEEDBACKS]
    return starts
