"""The noise that the learner suffers while it trains."""

from __future__ import annotations

import numpy as np

from causalseq.data import Demonstrations
from causalseq.policies.base import Policy


class Replay:
    """Each demonstration's sequence of residuals about a policy."""

    def __init__(self, demos: Demonstrations, policy: Policy, steps: int) -> None:
        rows = demos.usable
        self.residuals = demos.actions[rows] - policy(demos.states[rows])
        kept, episode = np.unique(demos.episode[rows], return_inverse=True)
        self.sequences = np.zeros((len(kept), steps, demos.actions.shape[1]))
        self.sequences[episode, demos.step[rows]] = self.residuals
        self.lengths = np.zeros(len(kept), dtype=int)
        np.maximum.at(self.lengths, episode, demos.step[rows] + 1)

    def draw(
        self, episodes: int, random: np.random.Generator, white: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Noise for whole episodes, and which of their steps the demonstrations would hold.

        The sign is flipped at random, and the start is a fresh one. Without that any gain would
        retrace its own demonstrations exactly.
        """
        chosen = np.resize(random.permutation(len(self.lengths)), episodes)
        noise = self.sequences[chosen]
        if white:
            noise = random.choice(self.residuals, noise.shape[:2])
        signs = random.choice([-1.0, 1.0], (episodes, 1, 1))
        return signs * noise, np.arange(noise.shape[1]) < self.lengths[chosen, None]
