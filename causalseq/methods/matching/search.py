"""A cross-entropy search for the linear correction under which the moments match."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from causalseq.methods.interaction.arena import Arena
from causalseq.methods.matching.moments import Frame, Target
from causalseq.methods.matching.replay import Replay
from causalseq.methods.stage import Run, simulated, staged
from causalseq.policies.base import Policy
from causalseq.policies.corrected import corrected
from causalseq.progress import track
from causalseq.scm.environment import simulator_of

# The first steps of the search, in standard deviations of the action: where the log has shown
# the expert, and where it has not.
_NUDGE, _LEAP = 0.03, 4.0
_NUMBERS_AT_ONCE = 4_000_000
_TRIALS = 4


class Matched(NamedTuple):
    """The policy, and the distance of its moments from the expert's before and after."""

    policy: Policy
    before: float
    after: float
    unseen: int


class Search(NamedTuple):
    """`doubt` is how far the start may be from the expert on the log; None if it earns no trust."""

    arena: Arena
    start: Policy
    doubt: float | None
    white: bool
    rounds: int
    population: int

    def run(self, seed: int) -> Matched:
        arena, demos = self.arena, self.arena.demos
        random, replay = np.random.default_rng(seed), Replay(demos, self.start, arena.steps)
        simulator, base = simulator_of(arena.env), self.start.controller().step
        # Such an environment adds the expert's noise itself, and does not show the result.
        disturbed = simulator is not None and simulator.site != simulator.system.action

        def script() -> tuple[np.ndarray, np.ndarray, int]:
            noise, scheduled = replay.draw(arena.episodes, random, self.white)
            return noise * (not disturbed), scheduled, int(random.integers(2**30))

        with staged(arena, arena.episodes) as run:
            logged = demos.states[demos.usable]
            frame, (noise, _, key) = Frame.of(logged, logged), script()
            unit = np.maximum(demos.actions[demos.usable].std(0), 1e-12)
            visited = run(_rule(base, frame, np.zeros((frame.shown + 1, len(unit)))), noise, key)[0]
            frame = Frame.of(logged, np.asarray(visited, float).reshape(-1, logged.shape[1]))
            target = Target.of(demos, frame, replay.residuals, acts=not disturbed)
            shown = np.arange(frame.axes.shape[1] + 1)[:, None] <= frame.shown
            trust = shown * shown.sum() * len(unit) / self.doubt**2 if self.doubt else 0

            def distances(changes: np.ndarray) -> np.ndarray:
                if simulator is None:
                    return _played(run, base, target, changes, *script())
                return np.asarray(_simulated(simulator, base, target, changes, *script()))

            def losses(changes: np.ndarray) -> np.ndarray:
                return distances(changes) + (trust * changes**2).sum((1, 2))

            found, spread = np.zeros((len(shown), len(unit))), np.where(shown, _NUDGE, _LEAP) * unit
            # What the log leaves open comes first, or the rest would bend to make up for it.
            early = 0 if shown.all() else self.rounds // 3
            found, left = self._minimum(losses, found, spread * ~shown, early, random)
            spread = np.where(shown, spread, left)
            found, _ = self._minimum(losses, found, spread, self.rounds - early, random)
            # Both meet fresh episodes, and the start stays unless the search has beaten it.
            pair = np.resize(
                [0 * found, found], (self.population if simulator else 2, *found.shape)
            )
            before, after = np.mean([distances(pair)[:2] for _ in range(_TRIALS)], axis=0)
        if not after < before:
            found, after = 0 * found, before
        gain = (frame.axes @ found[1:]).T
        policy = corrected(self.start, gain, found[0] - gain @ frame.centre)
        return Matched(policy, float(before), float(after), int((~shown).sum()))

    def _minimum(
        self,
        losses: Callable[[np.ndarray], np.ndarray],
        mean: np.ndarray,
        spread: np.ndarray,
        rounds: int,
        random: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the last few rounds' means, and the last spread."""
        elite = self.population // 2
        ranks = np.log(elite + 0.5) - np.log(np.arange(1, elite + 1))
        means = [mean]
        for _ in track(range(rounds), "Matching moments"):
            steps = random.normal(size=(elite, *spread.shape)) * spread
            steps = np.concatenate([steps, -steps])
            best = steps[np.argsort(losses(means[-1] + steps))[:elite]]
            means.append(means[-1] + np.average(best, 0, ranks))
            # Measured from the old mean, the spread does not collapse on a slope.
            spread = np.sqrt((spread**2 + np.average(best**2, 0, ranks)) / 2)
        return np.mean(means[-(rounds // 3 + 1) :], axis=0), spread


def _rule(base: Any, frame: Frame, change: Any) -> Partial:
    return Partial(_act, base, frame, change)


def _act(base: Any, frame: Frame, change: Any, state: Any, noise: Any) -> Any:
    return base((), state, None)[1] + frame.inputs(state) @ change + noise


@jax.jit
def _distance(base: Any, target: Target, change: Any, episodes: Any, scheduled: Any) -> Any:
    states, actions = episodes
    plain = jax.vmap(jax.vmap(lambda state: base((), state, None)[1]))(states)
    return target.distance(states, actions - plain, scheduled, change)


@jax.jit
def _simulated(
    simulator: Any, base: Any, target: Target, changes: Any, noise: Any, scheduled: Any, seed: Any
) -> Any:
    def one(change: Any) -> Any:
        episodes = simulated(simulator, _rule(base, target.frame, change), noise, seed)
        return _distance(base, target, change, episodes, scheduled)

    if len(changes) * scheduled.size * len(target.moments) <= _NUMBERS_AT_ONCE:
        return jax.vmap(one)(changes)
    return jax.lax.map(one, changes)


def _played(
    run: Run, base: Any, target: Target, changes: Any, noise: Any, scheduled: Any, seed: int
) -> np.ndarray:
    def one(change: Any) -> Any:
        episodes = run(_rule(base, target.frame, change), noise, seed)
        return _distance(base, target, change, episodes, scheduled)

    return np.array([one(change) for change in changes])
