"""How much a policy leans on its own last action, found by intervening on that action.

Twin agents see the same logged states. One is made to believe that its last action was another,
in its memory and in any state column that echoes it. The score is the share of that change which
carries over into its next action: ρ for `a[t] = ρ a[t−1] + (1 − ρ) π(s[t])`.

The memory of another library's agent cannot be set. It is led to another action instead, by a
single step that is not the logged one. If the twins then come together all at once, and not by
degrees, it was a window of states that they remembered, and not an action.

A policy with a memory can also read its last action off the way that the state has changed, as an
acceleration from two speeds. So the plant's answer to the other action is shown to a twin too, and
counts if the policy follows it. Feedback, which opposes it, does not.
"""

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.replay.contenders import Contender
from causalseq.replay.rollout import Loop, show_history
from causalseq.stats.least_squares import Units, least_squares, with_constant
from causalseq.stats.subsamples import consecutive_rows

_TWINS, _FEW_TWINS, _HISTORY, _LONGEST_DELAY = 400, 100, 20, 40
_UNMOVED, _APART = 1e-12, 1e-6


class Interventions:
    """Stretches of a log to show to the twins, and another step of it for each."""

    def __init__(self, demos: Demonstrations, loop: Loop | None, seed: int) -> None:
        self.demos, self.loop, random = demos, loop, np.random.default_rng(seed)
        rows, before = consecutive_rows(demos)
        self.possible = len(rows) > 1
        if not self.possible:
            return
        # An episode's first state stands in for its past, so a change there would seem to last.
        settled = demos.step[before] >= min(_HISTORY, np.median(demos.step[before]))
        self.rows, self.others = random.choice(before[settled], (2, _TWINS))
        self.units = Units.of(demos.actions[demos.usable])
        last, states = with_constant(self._coded(demos.actions[before])), demos.states[rows]
        slopes = least_squares(last, states, rcond=1e-10)
        left = (states - last @ slopes).var(0)
        self.echoes = np.flatnonzero(left < thresholds.EXACT_ECHO * Units.of(states).spread ** 2)
        self.slopes = slopes[:, self.echoes]

    def copycat(self, contender: Contender) -> float:
        if not self.possible:
            return 0.0
        agents = contender.agents(self.rows[:1])
        if agents.opaque:
            # An agent that only ever repeats its first action can be led only at its first step.
            sums = self._led(contender, _HISTORY)
            sums = sums if sums[1] else self._led(contender, 0)
        else:
            sums = self._imposed(contender)
        share = _share(sums)
        if self.loop is not None and (agents.remembers or self.loop.roles.copies):
            share += self._through(self.loop, contender)
        return min(share, 1.0)

    def _through(self, loop: Loop, contender: Contender) -> float:
        """Only as far as it answers the state's motion, and not the place that it has moved to."""
        own, others, demos = self.rows[:_FEW_TWINS], self.others[:_FEW_TWINS], self.demos
        rows, last = np.tile(own, 2), demos.actions[np.concatenate([own, others])]
        moved = np.zeros((len(rows), len(demos.state_names)))
        moved[:, loop.roles.own] = loop.effect(rows, last - demos.actions[rows])
        moved[:, self.echoes] = 0
        always = moved.copy()
        for column, term in loop.roles.copies.items():
            if term.column in demos.state_names:
                always[:, column] = always[:, demos.state_names.index(term.column)]

        def carried(earlier: np.ndarray | None, now: np.ndarray) -> np.ndarray:
            agents = contender.agents(rows)
            show_history(agents, demos, rows + 1, min(_HISTORY, agents.remembers), earlier)
            following = agents.act(np.arange(len(rows)), demos.states[rows + 1] + now)
            return self._carried(last, following).sum(1)

        sudden, settled = carried(None, moved), carried(always, always)
        return _share(sudden - [max(settled[0], 0), 0])

    def _imposed(self, contender: Contender) -> np.ndarray:
        rows = np.tile(self.rows, 2)
        agents, who = contender.agents(rows), np.arange(len(rows))
        show_history(agents, self.demos, rows, min(_HISTORY, agents.remembers))
        agents.act(who, self.demos.states[rows])
        last = self.demos.actions[np.concatenate([self.rows, self.others])]
        agents.impose(who, last)
        following = agents.act(who, self._echoing(self.demos.states[rows + 1], last))
        return self._carried(last, following).sum(1)

    def _led(self, contender: Contender, history: int) -> np.ndarray:
        """From the first step at which each pair's actions part, which a delay puts off."""
        own, others, demos = self.rows[:_FEW_TWINS], self.others[:_FEW_TWINS], self.demos
        rows = np.tile(own, 2)
        agents = contender.agents(rows)
        show_history(agents, demos, rows, history)
        who, sums, apart = np.arange(len(rows)), np.zeros(2), 0.0
        waiting = np.ones(len(own), bool)
        last = agents.act(who, demos.states[np.concatenate([own, others])])
        after = np.where(demos.usable[demos.earlier(-1)], demos.earlier(-1), -1)
        for _ in range(_LONGEST_DELAY):
            going = after[rows[who]] >= 0
            if not going.any():
                break
            who, last = who[going], last[going]
            rows[who] += 1
            following = agents.act(who, self._echoing(demos.states[rows[who]], last))
            carried = self._carried(last, following)
            pairs = who[: len(who) // 2]
            sums += carried[:, waiting[pairs]].sum(1)
            waiting[pairs] &= carried[1] == 0
            if apart > _APART and not (carried[1].any() or demos.discrete):
                return sums * [0, 1]
            last, apart = following, carried[1].mean()
        return sums

    def _echoing(self, states: np.ndarray, last: np.ndarray) -> np.ndarray:
        shown = with_constant(self._coded(last)) @ self.slopes
        states[:, self.echoes] = shown.round(9) if self.demos.discrete else shown
        return states

    def _carried(self, last: np.ndarray, following: np.ndarray) -> np.ndarray:
        """(2, pair): the product of the two changes, and the square of the first."""
        cause, effect = (np.subtract(*np.split(self._coded(x), 2)) for x in (last, following))
        sums = np.array([(cause * effect).sum(1), (cause**2).sum(1)])
        return np.where(np.isfinite(sums).all(axis=0) & (sums[1] > _UNMOVED), sums, 0)

    def _coded(self, actions: np.ndarray) -> np.ndarray:
        labels = self.demos.action_labels
        return (
            self.units.standard(actions)
            if labels is None
            else 1.0 * (actions == range(len(labels)))
        )


def _share(sums: np.ndarray) -> float:
    return max(float(sums[0] / sums[1]), 0.0) if sums[1] else 0.0
