"""What a fit leaves unexplained: by the past, by curves in the state, or by the step's number."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, judged, skipped
from causalseq.diagnosis.form_checks import shapes
from causalseq.stats.least_squares import Curves, orthonormal, residualise, standardised
from causalseq.stats.logistic import softmax
from causalseq.stats.significance import NO_EFFECT, Significance, bonferroni, score_test
from causalseq.stats.subsamples import at_most, consecutive_rows
from causalseq.training.coding import Coding
from causalseq.training.exact_fits import linear_layer, losses
from causalseq.training.splits import folds

_MOST_ROWS = 20_000
_RECENT = 10
_MOST_GROUPS, _FLIPS = 100, 4000
_RIDGE = 0.01  # directions of the inputs with less variance than this count for little


class Residuals(NamedTuple):
    """A fit's actions, or their probabilities, beside the `targets` at each row of a log.

    Attributes:
        context: Each row's context, if the expert may differ between them.
    """

    demos: Demonstrations
    fitted: np.ndarray
    targets: np.ndarray
    context: np.ndarray | None = None

    def by_past(self) -> Significance | None:
        """Regress them on the last, the recent ones, and the change in the fitted action.

        If the fit is right its residuals cannot be predicted, so their scores are uncorrelated.
        None if the log has too few steps in a row.
        """
        demos, fitted, targets, _ = self
        before, (rows, last) = demos.earlier(1), consecutive_rows(demos, _MOST_ROWS)
        if len(rows) < 30:
            return None
        residuals = np.nan_to_num(targets - fitted)
        recent, earlier = np.zeros_like(residuals[rows]), rows
        for _ in range(_RECENT):
            earlier = np.where(earlier < 0, -1, before[earlier])
            recent += residuals[earlier] * (earlier[:, None] >= 0)
        now = residuals[rows]
        if np.sum(now**2) <= 1e-12 * len(rows):
            return NO_EFFECT
        past = np.stack([residuals[last], recent, fitted[last] - fitted[rows]], axis=-1)
        scores = np.einsum("rak,ra->rk", past, now)
        score = scores.sum(0)
        statistic = max(score @ np.linalg.pinv(scores.T @ scores) @ score, 0)
        gain = score @ np.linalg.pinv(np.einsum("rak,ral->kl", past, past)) @ score
        return Significance(statistic, chdtrc(len(score), statistic), self._share(gain, rows))

    def memory(self) -> Check:
        if (test := self.by_past()) is None:
            return skipped(Code.PAST_ADDS_NOTHING, "few_steps")
        return _material(Code.PAST_ADDS_NOTHING, test)

    def linearity(self) -> Check:
        """Whether the expert's response to the state has a shape that the fit lacks."""
        rows = at_most(np.flatnonzero(self.demos.usable), _MOST_ROWS)
        states = standardised(self.demos.states[rows])
        curves = _with_curves(states, self.demos)(slice(None))
        return _material(Code.LINEAR_LOGITS, self._by(rows, curves, given=states))

    def shape_beyond(self, slopes: np.ndarray) -> Check:
        """The score test that a constant, lines or curves would add to a law's logits.

        `slopes` are the logits' (row, label, parameter) slopes in the law's own parameters.
        """
        rows = at_most(np.flatnonzero(self.demos.usable), _MOST_ROWS)
        chances, extra, tests = self.fitted[rows], shapes(self.demos.states[rows]), []
        if len(rows) < 10 * extra.shape[1]:
            return skipped(Code.LINEAR_LOGITS, "few_steps")
        centred = slopes[rows] - (chances[..., None] * slopes[rows]).sum(1, keepdims=True)
        for label in range(1 if chances.shape[1] == 2 else chances.shape[1]):
            spread = np.sqrt(np.maximum(chances[:, label] * (1 - chances[:, label]), 1e-4))
            own = centred[:, label] * (chances[:, label] / spread)[:, None]
            own = orthonormal(own / (np.abs(own).max(0) + 1e-300))
            errors = (self.targets[rows, label] - chances[:, label]) / spread
            added = residualise(extra * spread[:, None], own)
            tests.append(score_test(added, residualise(errors, own)))
        test = bonferroni(tests) or NO_EFFECT
        # What chance alone would explain is taken off, and the rest measured as `_by` measures it.
        share = max(test.effect_size - extra.shape[1] / len(rows), 0)
        share *= self._share(np.sum((self.targets[rows] - chances) ** 2), rows)
        check = _material(Code.LINEAR_LOGITS, test._replace(effect_size=share))
        return replace(check, facts={"names": self.demos.action_names})

    def steadiness(self, slopes: bool = True) -> Check:
        """Whether the expert changes within an episode: in its level, or in its `slopes` too."""
        rows = at_most(np.flatnonzero(self.demos.usable), _MOST_ROWS)
        step, acted = self.demos.step[rows], standardised(self.fitted[rows])
        times = standardised(np.column_stack([step, np.log1p(step)]))
        inputs = np.hstack([times, *(time[:, None] * acted for time in times.T if slopes)])
        test = self._by(rows, inputs, given=acted if slopes else acted[:, :0])
        return _material(Code.STEADY_EXPERT, test)

    def _by(self, rows: np.ndarray, inputs: np.ndarray, given: np.ndarray) -> Significance:
        """Regress them on what `inputs` add to `given`, in all contexts alike and in each alone.

        Under a right fit each episode's score is as likely to have either sign, however long its
        noise lasts. So this is a sign-flipping permutation test of the regression's gain.
        """
        residuals = (self.targets - self.fitted)[rows]
        context = np.zeros(len(rows), int) if self.context is None else self.context[rows]
        group = np.unique(_clusters(self.demos)[rows], return_inverse=True)[1] % _MOST_GROUPS
        members, inputs = [context == index for index in np.unique(context)], inputs.copy()
        for own in members:
            weights, bias = linear_layer(given[own], inputs[own], discrete=False)
            inputs[own] -= given[own] @ weights + bias

        def agreement(own: np.ndarray) -> np.ndarray:
            """(group, group) products of scores, whose sum is the regression's gain."""
            products = inputs[own].T @ inputs[own] + _RIDGE * own.sum() * np.eye(inputs.shape[1])
            white = np.linalg.solve(np.linalg.cholesky(products), inputs[own].T).T
            parts = (group[own] == index for index in range(group.max() + 1))
            scores = np.array([(white[part].T @ residuals[own][part]).ravel() for part in parts])
            return scores @ scores.T

        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_FLIPS, group.max() + 1))
        tests = []
        for grouping in ([np.ones(len(rows), bool)], members)[: min(len(members), 2)]:
            pairs = np.sum([agreement(own) for own in grouping], axis=0)
            np.fill_diagonal(pairs, 0)  # an episode agrees with itself even under a right fit
            as_large = ((signs @ pairs * signs).sum(1) >= pairs.sum() - 1e-9).sum()
            share = max(self._share(pairs.sum(), rows), 0.0)
            tests.append(Significance(pairs.sum(), (as_large + 1) / (_FLIPS + 1), share))
        return bonferroni(sorted(tests, key=lambda test: -test.effect_size)) or NO_EFFECT

    def _share(self, squares: float, rows: np.ndarray) -> float:
        left = np.sum((self.targets[rows] - self.fitted[rows]) ** 2)
        return float(squares / max(len(rows) * self.targets[rows].var(0).sum(), left, 1e-12))


def exceeds(test: Significance | None, share: float = thresholds.MATERIAL_SHARE) -> bool:
    """Whether a test is significant, and explains more than this share of the actions' variance."""
    return test is not None and test.p_value < thresholds.LEVEL and test.effect_size > share


def _material(code: Code, test: Significance) -> Check:
    return judged(code, not exceeds(test), *test)


def _clusters(demos: Demonstrations) -> np.ndarray:
    """Each row's episode or, if there are too few of those, its block of time."""
    if len(np.unique(demos.episode[demos.usable])) >= 10:
        return demos.episode
    return 20 * np.arange(len(demos.episode)) // len(demos.episode)


def curvature(coding: Coding) -> tuple[Check, np.ndarray]:
    """A check that random curves do not beat lines on held-out episodes, and the better fit."""
    demos, inputs, targets = coding.demos, coding.inputs(), coding.targets()
    designs = {False: inputs.__getitem__, True: _with_curves(inputs, demos)}

    def fitted(curved: bool, train: np.ndarray, rows: np.ndarray) -> np.ndarray:
        design, train, ridge = designs[curved], at_most(train, 3000), 1.0 if curved else 0.01
        weights, bias = linear_layer(design(train), targets[train], demos.discrete, ridge)
        blocks = np.split(rows, range(_MOST_ROWS, len(rows), _MOST_ROWS))
        outputs = np.concatenate([design(block) @ weights + bias for block in blocks])
        return softmax(outputs) if demos.discrete else outputs

    by_group = []
    group = _clusters(demos)
    for fold in folds(demos, np.random.default_rng(0), 3 if demos.discrete else 5):
        train, held = fold.split(np.flatnonzero(demos.usable))
        held = at_most(held, 5000)
        members = np.unique(group[held], return_inverse=True)[1]
        each = (losses(fitted(c, train, held), targets[held], demos.discrete) for c in designs)
        by_group.append([np.bincount(members, loss) / np.bincount(members) for loss in each])
    straight, bent = np.hstack(by_group)
    # As shares of each episode's own loss, so that one far from the rest does not decide.
    gains = (straight - bent) / (straight + bent + 0.01)
    error = gains.std(ddof=1) / math.sqrt(len(gains)) if len(gains) > 1 else np.inf
    bends = bool(gains.mean() > max(2 * error, thresholds.MATERIAL_SHARE))
    check = judged(Code.LINEAR_LOGITS, not bends, effect_size=gains.mean(), held_out=True)
    return check, fitted(bends, np.flatnonzero(demos.usable), np.arange(len(inputs)))


def _with_curves(inputs: np.ndarray, demos: Demonstrations) -> Callable[[Any], np.ndarray]:
    """A function from some rows to their standardised `inputs`, and random curves of those."""
    curves = Curves.drawn(inputs.shape[1], min(64 if demos.discrete else 192, demos.steps // 12))
    return lambda rows: np.hstack([inputs[rows], curves(inputs[rows])])
