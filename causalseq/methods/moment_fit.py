"""The stages of DoubIL and ResiduIL for a network. The methods differ only in their descent.

    control function   a start that is efficient if the noise moves the state additively
    descent            on the method's own loss, which needs only valid instruments
    linear part        solved exactly, on efficient moments

Each of the first two is kept only if the moments bear it out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.findings import Note
from causalseq.methods.control_function import cross_fitted, first_stage_residuals, with_controls
from causalseq.methods.networks.clone import Clone, NetworkFit, Refit
from causalseq.methods.networks.critic import PLAIN, Critic
from causalseq.methods.networks.first_stage import FirstStage
from causalseq.methods.networks.linear_part import by_moments
from causalseq.policies.policy_class import Trainable
from causalseq.stats.least_squares import residualise
from causalseq.training.trainer import last

# `descend(network, rows, count)` gives the policy after each of `count` rounds on `rows`.
Descend = Callable[[Trainable, np.ndarray, int], Iterator[Trainable]]
_MOST_ROUNDS = 60


class Progress(NamedTuple):
    """A fit after some of its stages.

    Attributes:
        trial: It has not been trained on the held-out episodes, so they can judge the next stage.
        network: It has taken the same steps on all of the log.
        controlled, rounds: Whether the control function was kept, and how many rounds of descent.
    """

    trial: Trainable
    network: Trainable
    refit: Refit
    controlled: bool = False
    rounds: int = 0


@dataclass(frozen=True)
class Moments:
    """The restriction `E[a − π(s) | z] = 0` on one log, and the stages that meet it.

    `pilot` holds the outputs of a first, cross-fitted policy, which sharpens the instruments.
    """

    clone: Clone
    stage: FirstStage
    pilot: np.ndarray | None
    critic: Critic

    @classmethod
    def of(cls, clone: Clone, stage: FirstStage) -> Moments:
        pilot = cross_fitted(clone, stage) if stage.noise else None
        return cls(clone, stage, pilot, stage.critic(pilot))

    def cloned(self) -> Progress:
        return Progress(self.clone.start, self.clone.fit.network, self.clone.fit.refit)

    def controlled(self) -> Progress:
        """The control function, unless it is weak or plainly leaves half the clone's violation."""
        rows, critic = self.stage.rows, self.critic
        controls = first_stage_residuals(self.stage, self.pilot)
        statistics, _ = critic.strength(self.clone.sample.states[rows])
        mostly_strong = np.sum(statistics >= thresholds.HELD_OUT_T) > len(statistics) / 2
        if not (controls.size and mostly_strong):
            return self.cloned()
        trained, refit = with_controls(self.clone, controls, rows, "Fitting the control function")
        left = critic.of(trained.model[0])
        if left.standard_score > PLAIN and left.total > critic.of(self.clone.start).total / 2:
            return self.cloned()
        return Progress(trained.model[0], trained.finished(rows)[0], refit, controlled=True)

    def descended(self, start: Progress, descend: Descend) -> Progress:
        sample, rows = self.clone.sample, self.stage.rows
        trials = descend(start.trial, sample.split(rows)[0], _MOST_ROUNDS)
        if not (kept := self.critic.best_round(start.trial, trials)):
            return start

        def refit(part: np.ndarray) -> Trainable:
            network = start.refit(part)
            return last(descend(network, sample.split(part)[0], kept), network)

        network = last(descend(start.network, rows, kept), start.network)
        return start._replace(network=network, refit=refit, rounds=kept)

    def solved(self, progress: Progress) -> NetworkFit:
        clone, critic, network = self.clone, self.critic, progress.network
        layer, outputs = clone.layer(network), network.on(clone.sample.states)
        left = self._noise_left(outputs) if progress.controlled and not progress.rounds else 1.0
        move = by_moments(layer, self.stage, critic, outputs, clone.fit.outputs, left)
        fit = clone.solved(network, layer, move, critic.rows, progress.refit)
        value, before = (
            critic.violation(critic.residuals(each.outputs), critic.rows).by_action
            for each in (fit, clone.fit)
        )
        measures = {"game_value": value, "cloned_value": before, "epsilon": value}
        stages = Note("stages", controlled=progress.controlled, rounds=progress.rounds)
        kept = {
            "kept_control_function": float(progress.controlled),
            "kept_rounds": float(progress.rounds),
        }
        return replace(fit, critic=critic, measures=measures, kept=kept, found=(stages,))

    def _noise_left(self, outputs: np.ndarray) -> np.ndarray:
        """The share of each action's noise that the controls do not account for."""
        noise = self.critic.residuals(outputs)
        left = residualise(noise, first_stage_residuals(self.stage, self.pilot))
        return left.var(0) / np.maximum(noise.var(0), 1e-30)
