"""The learner's side of a model: act and observe, in pure JAX. No reward passes through here.

    simulator = simulator_of(env)                   # None unless env is a Model's
    world, observation = simulator.reset(key)
    world, observation = simulator.step(world, action, key)
    label = expert.label(world, another_key)        # if isinstance(expert, Expert)

All of it is for one episode, and works under `jit`, `vmap` and `scan`. A `Simulator` and an
`Expert` are pytrees: pass them as arguments, and other settings of the model compile nothing
again. `world` is opaque: it holds latent variables, so learners carry it and never look inside.
An observation is a flat vector of floats. An action is a flat vector, or a discrete one's number.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.errors import InputError
from causalseq.scm.noise import from_key
from causalseq.scm.simulation import World, advance, begin, next_step
from causalseq.scm.system import ModelVariable, Steered, System, Values, lag_of, name_of


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Simulator:
    """A model in which the caller sets the variable `site`: its action or its decision."""

    system: System
    site: str = field(metadata={"static": True})

    @property
    def observation_size(self) -> int:
        return self.system.observation_size

    @property
    def discrete(self) -> bool:
        return self.system.actions is not None

    @property
    def action_size(self) -> int:
        """The number of discrete actions, or of numbers in a continuous one."""
        return self.system.actions or self.system[self.site].size

    def reset(self, key: jax.Array) -> tuple[World, jax.Array]:
        """Start an episode. It draws its own context, and its own unknown parameters."""
        noise = from_key((*self.system.constants, *self.system.timed), key)
        return self.perceive(begin(self.system, noise), noise)

    def step(self, world: World, action: Any, key: jax.Array) -> tuple[World, jax.Array]:
        """Act, and observe the next state. Give each step a fresh key."""
        noise = from_key(self.system.timed, key)
        return self.perceive(next_step(self.act(world, action, noise)), noise)

    def start_from(self, observation: Any, key: jax.Array) -> World:
        """A world in the middle of an episode that has this state. It needs `settable`."""
        if not self.settable:
            raise InputError(
                "This environment's state cannot be set: the next one also depends on something "
                "that the observation lacks, such as a context or noise that lasts."
            )
        world, _ = self.reset(key)
        values = world.values | self.system.state_values(observation)
        return World(world.step + 1, values, world.memory)

    @cached_property
    def settable(self) -> bool:
        """Whether the next state depends on nothing but this state, the action and fresh noise."""
        system = self.system
        pending = [(name, 0) for name in system.state]  # lags count back from the next step
        seen = set()
        while pending:
            name, lag = item = pending.pop()
            variable = system[name]
            if item in seen or (lag == 1 and name in (*system.state, self.site)):
                continue
            seen.add(item)
            drawn_before = lag > 1 or (lag == 1 and variable.key in system.early)
            if drawn_before if variable.timed else variable.words:
                return False
            pending += [(name_of(key), lag + lag_of(key)) for key in variable.reads]
        return True

    def noise_from(self, keys: jax.Array) -> tuple[Values, Values]:
        """For a `rollout`, the noise that `reset` and then each `step` would draw from `keys`."""
        system = self.system
        first = from_key((*system.constants, *system.timed), keys[0])
        stepwise = jax.vmap(partial(from_key, system.timed))(keys[1:])
        for name, words in stepwise.items():
            if system[name].key in system.early:  # drawn by the step before
                stepwise[name] = jnp.concatenate([first[name][None], words[:-1]])
        return first, stepwise

    def begin(self, noise: Values) -> World:
        return begin(self.system, noise)

    def following(self, world: World) -> World:
        return next_step(world)

    def perceive(self, world: World, noise: Values) -> tuple[World, jax.Array]:
        """The first half of a step: all that comes before the decision."""
        early = [v for v in self.system.timed if v.key in self.system.early]
        world = advance(self.system, early, world, noise)
        return world, self.system.observation(world.values)

    def act(self, world: World, action: Any, noise: Values) -> World:
        """The second half: the action, and all that follows it within the step."""
        late = [v for v in self.system.timed if v.key not in self.system.early]
        return advance(self.system, late, world, noise, forced={self.site: action})


def simulator_of(env: Any) -> Simulator | None:
    """The compiled form of `model.env` or `model.disturbed_env`; None for any other environment."""
    return getattr(env, "_simulator", None)


def check_interactive(system: System, purpose: str) -> None:
    """Refuse a model in which no learner could observe first and then act in the expert's place."""
    system.require_roles(purpose)
    action, decision = system[system.action], system[system.decision]
    for variable in (*map(system.__getitem__, system.state), action, decision):
        if variable.name not in system.state and not variable.timed:
            raise InputError(
                f"{purpose} needs an action at each step, but {variable.name!r} is constant "
                f"within an episode. Write it as {variable.name}[t] in the graph."
            )
    if {action.key, decision.key} & system.early:
        raise InputError(
            f"{purpose} needs the state to come before the action, but it depends on {action.key} "
            f"of the same step. Let it depend on {action.name}[t-1]."
        )
    if action.size != decision.size:
        raise InputError(
            f"The decision {decision.name!r} has shape {decision.shape} and the action "
            f"{action.name!r} has {action.shape}. A decision is the action without its noise: "
            "give them one shape, or leave decision= out."
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Expert:
    """A model's expert: `expert(observation, info)` is its decision for one step of one episode.

    `info` is that of the model's environment. It holds what the expert sees beyond the state.
    """

    _system: System

    def __call__(self, observation: Any, info: Mapping[str, Any] | None = None) -> Any:
        system, info = self._system, info or {}
        observation = np.asarray(observation, dtype=float).ravel()
        if observation.size != system.observation_size:
            raise InputError(
                f"The expert takes one observation of {system.observation_size} numbers, "
                f"not {observation.size}."
            )
        seen = {"step": 1} | {key: info[key] for key in (*self.needs, "step") if key in info}
        if missing := [key for key in self.needs if key not in seen]:
            raise InputError(
                f"The expert also sees {missing[0]!r}, which info lacks. Pass the info that the "
                "model's environment returned with this observation."
            )
        words = info.get("expert_noise")
        if words is None or len(words) != self._decision.words:
            words = self._generator.integers(2**32, size=self._decision.words, dtype=np.uint32)
        action = np.array(_decide_from(self, observation, seen, words))
        return int(action) if system.actions else action

    def label(self, world: World, key: jax.Array) -> jax.Array:
        """The decision in a simulator's `world`. With a key of its own it shares no noise."""
        return self.decide(world, from_key([self._decision], key))

    def decide(self, world: World, noise: Values) -> jax.Array:
        system, decision = self._system, self._decision
        known = {name: value for name, value in system.settings.items() if system[name].shared}
        world = world._replace(values=world.values | known)
        if decision.mechanism is Steered and not self.needs:
            world = world._replace(memory={decision.name: system.settings[decision.name].memory})
        value = advance(system, [decision], world, noise).values[decision.key]
        return value.reshape(()).astype(int) if system.actions else value.ravel().astype(float)

    def view(self, world: World) -> Values:
        """What the expert is privileged to see in `world`, as an environment's `info`."""
        visible = world.values | {"memory": world.memory}
        return {"step": world.step} | {key: visible[key] for key in self.needs}

    def understands(self, simulator: Simulator) -> bool:
        """Whether the simulator's world holds all that this expert reads, so `label` applies."""
        own, other = self._system, simulator.system
        if self._decision.mechanism is Steered and self.needs:
            return own.variables == other.variables
        held = {*(variable.key for variable in other.constants), *other.origins, *other.early}
        return own.state == other.state and all(
            key in held and own[name_of(key)].shape == other[name_of(key)].shape
            for key in (*self.needs, *(own[name].key for name in own.state))
        )

    @cached_property
    def needs(self) -> tuple[str, ...]:
        """The keys that the decision reads, beyond the state and the known parameters."""
        system, decision = self._system, self._decision
        if decision.mechanism is Steered:
            return ("memory",) if jax.tree.leaves(system.settings[decision.name].memory) else ()
        given = {system[name].key for name in system.state}
        given |= set(system.settings) & set(system.parameters)
        start = [decision.initial.name] if decision.initial else []
        return (*(key for key in decision.reads if key not in given), *start)

    @property
    def _decision(self) -> ModelVariable:
        return self._system[self._system.decision]

    @cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def __repr__(self) -> str:
        return f"Expert(decision={self._system.decision!r})"


@jax.jit
def _decide_from(expert: Expert, observation: Any, seen: Values, words: Any) -> jax.Array:
    system = expert._system
    world = World(seen["step"], seen | system.state_values(observation), seen.get("memory", {}))
    return expert.decide(world, {system.decision: jnp.asarray(words)})
