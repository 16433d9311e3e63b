"""Where a learner acts: an environment and an expert, checked against the log."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.methods.interaction.rollouts import Episodes, Simulation, Trainee, tidied
from causalseq.phrases import counted
from causalseq.policies.choice import numbered
from causalseq.progress import track
from causalseq.scm.actors import accepts
from causalseq.scm.environment import Expert, simulator_of
from causalseq.training.coding import Coding

if TYPE_CHECKING:
    from causalseq.methods.interaction.vector import Spaces

State = TypeVar("State", bound=Trainee)
MOST_STEPS = 10_000
_STEPS_A_ROUND = 6400
_AT_ONCE = 5  # rounds in one compiled call, between which progress is shown


@dataclass(frozen=True, eq=False)
class Arena:
    """`demos` have the environment's own discrete actions. `expert` is None for online methods.

    Attributes:
        episodes: How many there are in a round.
        steps: Their length: that of the longest demonstration.
        bounds: The least and the greatest continuous action.
        states: How many states there are, if the environment says that they are labels.
    """

    demos: Demonstrations
    env: Any
    expert: Any
    episodes: int
    steps: int
    bounds: tuple[Any, Any] = (-np.inf, np.inf)
    states: int | None = None

    @classmethod
    def of(
        cls, demos: Demonstrations, env: Any, expert: Any = None, episodes: int | None = None
    ) -> Arena:
        """Refuses an environment or an expert that does not fit the log. It runs neither."""
        steps = int(demos.step[demos.usable].max()) + 1
        if steps > MOST_STEPS:
            raise InputError(
                f"Training episodes are as long as the demonstrations, here {steps:,} steps, and "
                f"the limit is {MOST_STEPS:,}. Split the log into shorter episodes."
            )
        if expert is not None:
            _check_expert(expert)
        episodes = episodes or 4 * int(np.clip(_STEPS_A_ROUND // (4 * steps), 2, 64))
        arena = cls(demos, env, expert, episodes, steps)
        if (simulator := simulator_of(env)) is not None:
            actions = range(simulator.action_size) if simulator.discrete else simulator.action_size
            return replace(arena, demos=_matched(demos, simulator.observation_size, actions))
        found = _gymnasium_spaces(env)
        demos = _matched(demos, found.width, found.actions)
        return replace(arena, demos=demos, bounds=found.bounds, states=found.states)

    def train(self, coding: Coding, trainee: State, rounds: int, seed: int, name: str) -> State:
        """Alternate a round of episodes with the trainee's update."""
        random = np.random.default_rng(seed)
        simulation = self._simulation(coding)
        sizes = self.episodes, self.steps
        if simulation is not None and not simulation.viewed:
            for start in track(range(0, rounds, _AT_ONCE), name):
                draws = [
                    (simulation.draws(trainee.learner, random), trainee.draws(random, *sizes))
                    for _ in range(_AT_ONCE)
                ]
                stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *draws)
                trainee = jax.block_until_ready(
                    _rounds(simulation, trainee, stacked, start, rounds)
                )
            return trainee
        with self.collector(coding, random) as collect:
            for done in track(np.arange(rounds) / rounds, name, rounds):
                trainee = _updated(trainee, collect(trainee), trainee.draws(random, *sizes), done)
        return trainee

    @contextmanager
    def collector(
        self, coding: Coding, random: np.random.Generator
    ) -> Iterator[Callable[[Trainee], Episodes]]:
        """A function that runs one round, and asks any expert about it afterwards."""
        if (simulation := self._simulation(coding)) is not None:

            def simulate(trainee: Trainee) -> Episodes:
                episodes, views = _run(
                    simulation, trainee, simulation.draws(trainee.learner, random)
                )
                return episodes if views is None else self._asked(coding, episodes, _seen(views))

            yield simulate
            return
        from causalseq.methods.interaction import vector

        with vector.vectorised(self.env, self.episodes) as envs:

            def play(trainee: Trainee) -> Episodes:
                sizes, viewed = (self.episodes, self.steps), self.expert is not None
                episodes, seen = vector.run(envs, coding, trainee, sizes, random, viewed)
                return self._asked(coding, episodes, seen) if viewed else episodes

            yield play

    def _simulation(self, coding: Coding) -> Simulation | None:
        if (simulator := simulator_of(self.env)) is None:
            return None
        states, actions, expert = coding.states, coding.actions, self.expert
        units = states.centre, states.gain, actions.centre, actions.spread
        own = expert if isinstance(expert, Expert) and expert.understands(simulator) else None
        return Simulation(simulator, own, units, self.episodes, self.steps, own is not expert)

    def _asked(self, coding: Coding, episodes: Episodes, seen: Iterable[Iterable[Any]]) -> Episodes:
        """The expert goes through one episode at a time, in order, so it may have a memory."""
        choices = self.demos.action_labels
        numbers = None if choices is None else numbered(choices)
        size = coding.sizes[1]
        labels = np.zeros((self.episodes, self.steps, size))
        for row, episode in zip(labels, seen, strict=True):
            for step, (observation, info) in enumerate(episode):
                row[step] = _coded(self.expert(observation, info), numbers, size)
        return episodes._replace(labels=coding.actions.standard(labels))


def _check_expert(expert: Any) -> None:
    if not callable(expert):
        raise InputError(
            f"expert= takes a function of (observation, info), not a {type(expert).__name__}."
        )
    if not accepts(expert, None, None):
        raise InputError(
            "expert= is called with (observation, info). Wrap one that takes only the "
            "observation: lambda observation, info: agent(observation)."
        )


def _gymnasium_spaces(env: Any) -> Spaces:
    if isinstance(env, type):
        raise InputError(f"env= takes an instance: write {env.__name__}().")
    if not all(hasattr(env, n) for n in ("reset", "step", "action_space", "observation_space")):
        raise InputError(
            f"env= takes model.env, model.disturbed_env or a Gymnasium environment, not a "
            f"{type(env).__name__}."
        )
    from causalseq.methods.interaction.vector import Spaces, not_gymnasium

    if not accepts(env.reset, seed=0):
        raise not_gymnasium("reset must take seed=")
    return Spaces.of(env)


def _matched(demos: Demonstrations, width: int, actions: range | int) -> Demonstrations:
    """The log, refused unless it fits. `actions` is a range if they are discrete, else a size."""
    if len(demos.state_names) != width:
        raise InputError(
            f"The environment's observation has {counted(width, 'number')}, but the log's state "
            f"has {len(demos.state_names)}. Read the columns that it observes, in its order."
        )
    if isinstance(actions, int):
        if demos.discrete or len(demos.action_names) != actions:
            logged = "is discrete" if demos.discrete else f"has {len(demos.action_names)}"
            raise InputError(
                f"The environment's action has {counted(actions, 'continuous number')}, but the "
                f"log's {logged}. Read the columns that it takes, without discrete=."
            )
        return demos
    wanted = f"The environment's actions are the whole numbers from {actions[0]} to {actions[-1]}"
    if demos.action_labels is None:
        raise InputError(f"{wanted}, but the log's are continuous. Read it with discrete=True.")
    if foreign := [label for label in demos.action_labels if label not in actions]:
        raise InputError(f"{wanted}, but the log has {foreign[0]!r}. Number them in the same way.")
    places = np.array([*map(actions.index, demos.action_labels), np.nan])
    indices = places[np.nan_to_num(demos.actions, nan=-1).astype(int)]
    return replace(demos, actions=indices, action_labels=tuple(actions))


def _coded(answer: Any, numbers: np.ndarray | None, size: int) -> np.ndarray:
    try:
        action = np.asarray(answer, dtype=float).ravel()
    except (TypeError, ValueError):
        action = np.empty(0)
    if numbers is None:
        if action.size == size and np.isfinite(action).all():
            return action
        wanted = counted(size, "finite number")
    else:
        if action.size == 1 and (chosen := numbers == action[0]).any():
            return chosen
        wanted = f"a whole number from {numbers[0]} to {numbers[-1]}"
    raise InputError(f"The expert returned {answer!r}. It must return one action: {wanted}.")


def _seen(views: Any) -> Iterator[Iterator[Any]]:
    """Each episode's observations and `info`, for as long as they are finite."""
    observations, infos = jax.tree.map(np.array, views)
    leaves, layout = jax.tree.flatten(infos)

    def steps(episode: int) -> Iterator[Any]:
        for step in range(np.cumprod(np.isfinite(observations[episode]).all(-1)).sum()):
            info = jax.tree.unflatten(layout, [leaf[episode, step] for leaf in leaves])
            yield observations[episode, step], info

    return map(steps, range(len(observations)))


@jax.jit
def _rounds(simulation: Simulation, trainee: Trainee, draws: Any, start: int, rounds: int) -> Any:
    def one(number: Any, trainee: Trainee) -> Trainee:
        acting, learning = jax.tree.map(lambda leaf: leaf[number], draws)
        episodes = simulation.run(trainee, acting)[0]
        return _updated(trainee, episodes, learning, (start + number) / rounds)

    return jax.lax.fori_loop(0, jax.numpy.minimum(_AT_ONCE, rounds - start), one, trainee)


@jax.jit
def _updated(trainee: Trainee, episodes: Episodes, draws: Any, done: float) -> Any:
    return trainee.updated(tidied(trainee.learner, episodes), draws, done)


_run = jax.jit(Simulation.run)
