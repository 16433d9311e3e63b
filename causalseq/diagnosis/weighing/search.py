"""Fit the plausible explanations of a log, and rank them by BIC."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.explanation import Explanation, Habits
from causalseq.diagnosis.weighing import screening
from causalseq.diagnosis.weighing.likelihood import Design, Fitted
from causalseq.diagnosis.weighing.openings import opens_mid_noise, opens_unlike_the_rest
from causalseq.stats.arma import Noise

# A family that trails the best by this many parameters' worth is not pursued.
_HOPELESS = 6
# A last weight with a squared t above this is plainly needed.
_NEEDED = 100
_MOST_MOVES = 5

Ranking = list[tuple[Fitted, float]]


class Search:
    """The explanations fitted so far. Each family's order is found by climbing from a guess."""

    def __init__(self, demos: Demonstrations, running: bool = False) -> None:
        self._demos = demos
        self._present = Design(demos, Explanation(), running)
        self._designs = {Habits(): self._present}
        self._longest = screening.longest_order(self._present)
        self._price = np.log(len(self._present.rows))
        self._racing = False
        self._fitted = {Explanation(): self._present.fit(Explanation())}

    def everything(self) -> Ranking:
        """Each explanation that was tried, best first, with how far its BIC trails the best."""
        if self._longest:
            # The cheapest member of each family comes first, to set a bar for the costly ones.
            first_order = self.exactly(Noise(autoregressive=1))
            families = [Explanation(habits=Habits(inertia=True))]
            if len(set(self._demos.episode[self._present.rows])) > 1:
                families.append(Explanation(Noise(offset=True)))
            if delays := screening.likeliest_delays(self._present):
                families.append(Explanation(habits=Habits(delays)))
            plain = [self._visit(family, []) for family in families]
            self._racing = True
            finite = self.family(Noise())
            fading = self._climb([first_order, self._carried(finite, first_order.explanation)])
            self._climb([self._carried(fading, Explanation(Noise(autoregressive=2)))])
            for seed in plain:
                source = fading if seed.explanation.habits.inertia else finite
                self._climb([seed, self._carried(source, seed.explanation)])
            # A richer family may have won only by escaping a local optimum of the plain one.
            best = self._best(list(self._fitted.values()))
            if not best.explanation.finite:
                self._climb([self._carried(best, Explanation())])
        scores = self._scores(self._inflation())
        ranked = sorted(scores, key=scores.__getitem__)
        return [(self._fitted[e], scores[e] - scores[ranked[0]]) for e in ranked]

    def overlooks_cuts(self, fitted: Fitted, whole: Demonstrations) -> bool:
        """Whether `fitted` takes the `whole` log's episodes for fresh, and they look cut."""
        cloned = self._fitted[Explanation()].weights
        if self._present.running:
            return False
        # If the expert may read the past, `fitted` is no guide to a fresh episode's first action.
        doubtful = self._best(list(self._fitted.values())).explanation.habits
        if doubtful and opens_unlike_the_rest(whole, cloned):
            return False
        return opens_mid_noise(whole, fitted.weights, cloned)

    def family(self, noise: Noise) -> Fitted:
        """The best moving-average order to go with the rest of `noise`."""
        orders = {0, screening.likeliest_order(self._present)}
        return self._climb([self.exactly(replace(noise, order=order)) for order in orders])

    def exactly(self, noise: Noise) -> Fitted:
        """This noise and no other."""
        if Explanation(noise) in self._fitted:
            return self._fitted[Explanation(noise)]
        starts = []
        if noise.autoregressive:
            starts.append(_resized(screening.feedback_start(self._present), Noise(0, 1), noise))
        return self._visit(Explanation(noise), starts)

    def _carried(self, source: Fitted, family: Explanation) -> Fitted:
        """Another family at the order that `source` found, and started from there."""
        noise = source.explanation.noise
        explanation = family.with_order(noise.order)
        return self._visit(explanation, [_resized(source.parameters, noise, explanation.noise)])

    def _climb(self, seeds: Sequence[Fitted]) -> Fitted:
        best = self._best(seeds)
        for direction in (1, -1):
            for _ in range(_MOST_MOVES):
                if (order := self._next_order(best, direction)) is None:
                    break
                noise, explanation = best.explanation.noise, best.explanation.with_order(order)
                start = _resized(best.parameters, noise, explanation.noise)
                neighbour = self._visit(explanation, [start])
                if self._best([best, neighbour]) is not best:
                    best = neighbour
                elif abs(order - noise.order) == 1:
                    break
        return best

    def _next_order(self, fitted: Fitted, direction: int) -> int | None:
        """The order to try next, above or below this one; None if that is not worth the time."""
        noise, scores = fitted.explanation.noise, self._scores()
        actions = len(fitted.equations)
        deficit = scores[fitted.explanation] - min(scores.values())
        hopeless = self._racing and noise.order >= 2 and deficit > _HOPELESS * self._price * actions
        if direction > 0:
            return None if hopeless or noise.order >= self._longest else noise.order + 1
        if not noise.order:
            return None
        squared_t = np.mean(
            [
                e.parameters**2 / ((e.influence() ** 2).sum(0)[len(e.slopes) :] + 1e-12)
                for e in fitted.equations
            ],
            axis=0,
        )[noise.autoregressive :][: noise.order]
        telling = np.flatnonzero(squared_t > self._price)
        last = int(telling[-1]) + 1 if len(telling) else 0
        if last < noise.order - 1 and fitted.explanation.with_order(last) not in self._fitted:
            return last
        return None if hopeless or squared_t[-1] > _NEEDED else noise.order - 1

    def _visit(self, explanation: Explanation, starts: list[np.ndarray]) -> Fitted:
        reads, noise = explanation.habits, explanation.noise
        if reads not in self._designs:
            self._designs[reads] = Design(
                self._demos, Explanation(habits=reads), self._present.running
            )
        design = self._designs[reads]
        if noise.order and explanation not in self._fitted:
            weights = screening.moving_average_start(design, noise.order)
            starts = [*starts, _resized(weights, Noise(noise.order), noise)]
        known = self._fitted.get(explanation)
        needed = self._needed(explanation, design) if self._racing else ()
        self._fitted[explanation] = design.fit(explanation, starts, known, needed)
        return self._fitted[explanation]

    def _needed(self, explanation: Explanation, design: Design) -> list[float]:
        """The deviance at which each action's fit would come within reach of the best so far."""
        best = self._best(list(self._fitted.values()))
        extra = self._penalty(explanation) - self._penalty(best.explanation)
        slack = _HOPELESS * self._price - extra / len(best.equations)
        return [
            design.runs.count * equation.deviance / equation.runs.count + slack
            for equation in best.equations
        ]

    def _best(self, candidates: Sequence[Fitted]) -> Fitted:
        scores = self._scores()
        return min(candidates, key=lambda fitted: scores[fitted.explanation])

    def _scores(self, inflation: float = 1.0) -> dict[Explanation, float]:
        """BIC, but for a constant.

        An explanation that reads the past cannot score an episode's first rows. It is credited
        there with the best of those that can.
        """
        scores: dict[Explanation, float] = {}
        reference, base = self._fitted[Explanation()].deviances, 0.0
        for reads in sorted(self._designs, key=lambda h: max(h.delays, default=h.inertia / 2)):
            fits = {
                e: base + np.nansum(fitted.deviances - reference) / inflation
                for e, fitted in self._fitted.items()
                if fitted.design is self._designs[reads]
            }
            scores |= {e: float(fit + self._penalty(e)) for e, fit in fits.items()}
            if (best := min(scores, key=scores.__getitem__)) in fits:
                reference, base = self._fitted[best].deviances, fits[best]
        return scores

    def _penalty(self, explanation: Explanation) -> float:
        each = len(self._demos.action_names) * (explanation.noise.size + explanation.habits.inertia)
        return self._price * (each + len(set(explanation.habits.delays) - {0}) / 2)

    def _inflation(self) -> float:
        """How much shocks that come in bursts exaggerate a Gaussian likelihood ratio."""
        best = self._best(list(self._fitted.values()))
        runs = best.design.runs
        paired = runs.position > runs.given
        if not paired.any():
            return 1.0
        squares = np.column_stack([(e.innovations / e.shock) ** 2 for e in best.equations])
        return max(1.0, float((squares * runs.earlier(squares, 1))[paired].mean()))


def _resized(parameters: np.ndarray, old: Noise, new: Noise) -> np.ndarray:
    """(action, parameter) values carried to another shape of noise; new ones start small."""
    sizes = (new.autoregressive, new.order, int(new.offset))
    parts = [
        np.pad(part[:, :size], ((0, 0), (0, max(size - part.shape[1], 0))), constant_values=fill)
        for part, size, fill in zip(old.split(parameters), sizes, (0.0, 0.0, -1.0), strict=True)
    ]
    return np.hstack(parts)
