"""A cross-entropy search for the linear correction under which the moments match."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from causalseq.methods.interaction.arena import Arena
from causalseq.methods.interaction.scripted import Run, simulated, staged
from causalseq.methods.matching.targets import Frame, Replay, Target
from causalseq.policies.base import Policy
from causalseq.policies.corrected import corrected
from causalseq.progress import track
from causalseq.scm.environment import simulator_of

Script = tuple[np.ndarray, np.ndarray, int]  # noise, the steps that count, the environment's seed
Losses = Callable[[np.ndarray], np.ndarray]

# Steps in standard deviations of the action: where the log shows the expert, and where it does not.
_NUDGE, _SIZES = 0.03, (0.05, 20.0)
_TIED = 2.0  # a smaller difference between chi-squares is noise
_NUMBERS_AT_ONCE = 4_000_000
_PROBES, _TRIALS = 8, 3


class Matched(NamedTuple):
    """The policy, and the distance of its moments from the expert's before and after."""

    policy: Policy
    before: float
    after: float
    unseen: int


class CrossEntropy(NamedTuple):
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
        simulator, base = simulator_of(arena.env), self.start._controller().step
        # Such an environment adds the expert's noise itself, and does not show the result.
        disturbed = simulator is not None and simulator.site != simulator.system.action
        logged = demos.states[demos.usable]
        unit = np.maximum(demos.actions[demos.usable].std(0), 1e-12)

        def script() -> Script:
            noise, scheduled = replay.draw(arena.episodes, random, self.white)
            return noise * (not disturbed), scheduled, int(random.integers(2**30))

        with staged(arena, arena.episodes) as run:
            probes = [script() for _ in range(_PROBES)]
            worst, frame = _worst(run, Partial(_plain, base), probes, logged)
            target = Target.of(demos, frame, replay.residuals, acts=not disturbed)
            shown = np.arange(frame.axes.shape[1] + 1)[:, None] <= frame.shown
            trust = shown * shown.sum() * len(unit) / self.doubt**2 if self.doubt else 0

            def distances(changes: np.ndarray, episodes: Script) -> np.ndarray:
                if simulator is None:
                    return _played(run, base, target, changes, *episodes)
                return np.asarray(_simulated(simulator, base, target, changes, *episodes))

            def losses(changes: np.ndarray) -> np.ndarray:
                return distances(changes, script()) + (trust * changes**2).sum((1, 2))

            # What the log leaves open comes first, or the rest would bend to make up for it.
            # It then stays: most rounds meet no trouble, and would whittle it away.
            early = 0 if shown.all() else -(-self.rounds // 3)
            found = self._survey(lambda c: distances(c, worst), ~shown * unit, early, random)
            found = self._descend(losses, found, shown * _NUDGE * unit, self.rounds - early, random)
            # The start stays unless the search has beaten it, mostly on fresh episodes.
            pair = np.resize(
                [0 * found, found], (self.population if simulator else 2, *found.shape)
            )
            trials = [worst, *(script() for _ in range(_TRIALS))]
            before, after = np.mean([distances(pair, trial)[:2] for trial in trials], axis=0)
        if not after < before:
            found, after = 0 * found, before
        gain = (frame.axes @ found[1:]).T
        policy = corrected(self.start, gain, found[0] - gain @ frame.centre)
        return Matched(policy, float(before), float(after), int((~shown).sum()))

    def _survey(
        self, losses: Losses, unit: np.ndarray, rounds: int, random: np.random.Generator
    ) -> np.ndarray:
        """Keep the best of steps of every size: nothing says how large a change is needed."""
        best, half = np.zeros_like(unit), self.population // 2
        tried, scores = np.zeros((0, *unit.shape)), np.zeros(0)
        for done in track(range(rounds), "Surveying what the log does not show"):
            sizes = np.geomspace(*_SIZES, half)[:, None, None] * random.uniform(0.7, 1.4)
            steps = random.normal(size=(half, *unit.shape)) * (unit != 0)
            steps *= sizes * unit / np.sqrt((steps**2).sum(1, keepdims=True))
            candidates = best + np.concatenate([steps, -steps])
            if done % 2 and best.any():
                candidates = best * np.geomspace(0.1, 4, self.population)[:, None, None]
            tried, scores = (
                np.concatenate([tried, candidates]),
                np.append(scores, losses(candidates)),
            )
            best = tried[scores.argmin()]
        if not rounds:
            return best
        # The very best only just copes with these episodes, so take the middle of its equals.
        tied = tried[scores <= scores.min() + _TIED]
        return tied[np.argsort((tied**2).sum((1, 2)))[len(tied) // 2]]

    def _descend(
        self,
        losses: Losses,
        mean: np.ndarray,
        spread: np.ndarray,
        rounds: int,
        random: np.random.Generator,
    ) -> np.ndarray:
        """The cross-entropy method. Its last few means are averaged, as each round is noisy."""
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
        return np.mean(means[-(rounds // 2 + 1) :], axis=0)


def _worst(run: Run, rule: Any, probes: list[Script], logged: np.ndarray) -> tuple[Script, Frame]:
    """The script under which the learner strays most, since trouble may be rare; and its frame."""
    visits = np.array([run(rule, noise, seed)[0] for noise, _, seed in probes], dtype=float)
    visits = visits.reshape(len(probes), -1, logged.shape[1])
    frame = Frame.of(logged, np.concatenate(visits))
    unseen = np.abs(frame.inputs(visits)[..., frame.shown + 1 :])
    strayed = np.nan_to_num(np.minimum(unseen, 1), nan=1).sum((1, 2))
    return probes[strayed.argmax()], frame


def _plain(base: Any, state: Any, noise: Any) -> Any:
    return base((), state, None)[1] + noise


def _rule(base: Any, frame: Frame, change: Any) -> Partial:
    return Partial(_act, base, frame, change)


def _act(base: Any, frame: Frame, change: Any, state: Any, noise: Any) -> Any:
    return _plain(base, state, noise) + frame.inputs(state) @ change


@jax.jit
def _distance(base: Any, target: Target, change: Any, episodes: Any, scheduled: Any) -> Any:
    states, actions = episodes
    plain = jax.vmap(jax.vmap(lambda state: _plain(base, state, 0)))(states)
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
