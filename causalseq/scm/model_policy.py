"""A model's decision at fitted parameters, as a policy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.errors import InputError, WrongModule, suggest
from causalseq.policies.agents import Agents
from causalseq.policies.base import Agent, Controller, Policy
from causalseq.policies.belief import BeliefAgents, BeliefPolicy
from causalseq.policies.choice import Labels, action_values, likeliest, one_state, refuse_missing
from causalseq.policies.storage import fields_of
from causalseq.policies.window import MemoryPolicy
from causalseq.scm.beliefs import tracking
from causalseq.scm.deciding import believing, on_readings, remembers
from causalseq.scm.elimination import Plan
from causalseq.scm.model import Model, as_model
from causalseq.scm.system import System

_PROBED_STEPS = 48


@dataclass(frozen=True, eq=False, repr=False)
class ModelPolicy(Policy):
    """The decision's mean, or its chances, under the on-policy belief about what it reads.

    Attributes:
        parameters: The fitted values of the model's unknowns, by name.
        labels: The log's names for the model's discrete actions; None if they are continuous.
        by_episode: For each of the `episodes`, the values of its random latent constants.
        probe: Some logged states and actions, by which a saved run knows its model again.
    """

    state_names: tuple[str, ...]
    model: Model
    parameters: Mapping[str, Any]
    labels: Labels | None = None
    episodes: tuple[Any, ...] = ()
    by_episode: Mapping[str, np.ndarray] = field(default_factory=dict)
    probe: tuple[np.ndarray, ...] = ()

    def __call__(self, states: ArrayLike) -> np.ndarray:
        if self.labels is None:
            return self._at_once(states)
        refuse_missing(chances := self._at_once(states))
        return likeliest(chances, self.labels)

    def start(self, seed: int = 0, greedy: bool = False) -> Agent:
        with jax.enable_x64(True):
            numbered = self._belief.start(seed, greedy)

        def agent(observation: ArrayLike) -> Any:
            with jax.enable_x64(True):
                action = numbered(one_state(self, observation))
            return action if self.labels is None else self.labels[action]

        return agent

    def predict(self, demos: Demonstrations) -> np.ndarray:
        demos = self._aligned(demos)
        if not self._remembers:
            return self._at_once(demos.states)
        actions = action_values(demos, self.labels)
        if self.labels is not None:
            actions = actions @ np.arange(len(self.labels))[:, None]
        with jax.enable_x64(True):
            return self._belief.predict(replace(demos, actions=actions))

    def of(self, group: Any) -> Self:
        """One episode's own policy, with its latent constants known."""
        names = list(map(str, self.episodes))
        if not self.by_episode:
            raise InputError(
                "This policy is the same in every episode: no latent constant moves it."
            )
        if str(group) not in names:
            raise InputError(f"The log has no episode {group!r}. {suggest(str(group), names)}")
        own = {name: each[names.index(str(group))] for name, each in self.by_episode.items()}
        return replace(self, parameters={**self.parameters, **own}, episodes=(), by_episode={})

    def __repr__(self) -> str:
        return f"ModelPolicy({', '.join(self.parameters)})"

    def _at(self, parameters: Mapping[str, Any]) -> Self:
        """At other values of the same parameters, which need no new plan."""
        (system, plan), moved = self._planned, replace(self, parameters=parameters)
        vars(moved)["_planned"] = replace(system, settings={**system.settings, **parameters}), plan
        return moved

    def _probing(self, demos: Demonstrations) -> Self:
        rows = np.flatnonzero(demos.usable)[:_PROBED_STEPS]
        return replace(self, probe=(demos.states[rows], demos.actions[rows]))

    @cached_property
    def _planned(self) -> tuple[System, Plan]:
        values = {name: np.asarray(value) for name, value in self.parameters.items()}
        return believing(on_readings(self.model.graph, self.model._system), values)

    @cached_property
    def _remembers(self) -> bool:
        return remembers(*self._planned)

    @cached_property
    def _belief(self) -> BeliefPolicy:
        with jax.enable_x64(True):
            return tracking(*self._planned, self.state_names)

    def _at_once(self, states: ArrayLike) -> np.ndarray:
        if self._remembers:
            return MemoryPolicy.__call__(self, states)  # type: ignore[arg-type]
        states = self._checked(states)
        rows = states.reshape(-1, states.shape[-1])
        with jax.enable_x64(True):
            actions = self._belief._opening(np.nan_to_num(rows))
        actions = np.where(np.isnan(rows).any(1, keepdims=True), np.nan, actions)
        return actions.reshape(*states.shape[:-1], actions.shape[1])

    def _agents(self, count: int) -> Agents:
        return (
            BeliefAgents(self._belief, count, self.labels or ())
            if self._remembers
            else Agents(self)
        )

    def _controller(self, greedy: bool = False) -> Controller:
        return tracking(*self._planned, self.state_names)._controller(greedy)

    def _answers(self) -> np.ndarray:
        log = Demonstrations.from_arrays(*([each] for each in self.probe))
        return self.predict(replace(log, action_labels=self.labels))

    def __getstate__(self) -> dict[str, Any]:
        return fields_of(self)

    def _saved(self) -> dict[str, Any]:
        return fields_of(self) | {"model": None, "answers": self._answers()}

    @classmethod
    def _restored(cls, fields: dict[str, Any], like: Any) -> ModelPolicy:
        answers = fields.pop("answers")
        try:
            fields["model"] = as_model(like)
        except (InputError, TypeError):
            raise WrongModule(
                "This run's policy is your own model's, and a run holds no code. Open it with "
                "causalseq.load(path, like=model), or --policy MODEL.py, giving the Model that was "
                "fitted."
            ) from None
        policy = cls(**fields)
        system = policy.model._system
        shapes = {name: system[name].shape for name in system.unknowns}
        alike = shapes == {name: np.shape(value) for name, value in policy.parameters.items()}
        alike &= system.observation_size == len(policy.state_names)
        alike &= (system.actions or system[system.action].size) == answers.shape[1]
        if not (alike and np.allclose(policy._answers(), answers, 1e-5, 1e-9, equal_nan=True)):
            raise WrongModule(
                "This is not the model that was fitted: it has other unknowns, or gives other "
                "actions for the same log. Give the same code, with the same constants."
            )
        return policy
