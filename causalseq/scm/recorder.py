"""A Gymnasium wrapper that confounds an expert, and logs it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError, whole_number

try:
    import gymnasium
except ImportError as error:
    raise ImportError("Recorder needs Gymnasium: install causalseq[gym].") from error

from causalseq.scm.evaluation import evaluate
from causalseq.scm.spaces import as_action, as_observation


class Recorder(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Adds temporally correlated noise to the actions, and records what a logger would see.

    The environment gets the disturbed action, clipped to its bounds. The log holds it unclipped,
    so that the noise stays additive, unless `log_clipped`. A discrete action has no sum: there a
    shock is a random action, which takes the expert's place for `order` + 1 steps.

    Args:
        env: Any Gymnasium environment whose actions are a `Box` or `Discrete`.
        noise: The standard deviation of each shock, as one number or one for each action. For
            discrete actions, the probability of a shock at each step.
        order: How many further steps a shock lasts. Or the weights of the present shock and of
            the earlier ones, as in `[1.0, 0.5, 0.25]`.
        autoregression: Each shock also keeps this share of the one before.
        log_clipped: Whether to log the action that the environment got.
        seed: Seeds the noise, together with the seed of `reset`.

    Examples:
        >>> recorder = Recorder(gymnasium.make("Pendulum-v1"), noise=0.5)
        >>> recorder.demonstrate(lambda observation: -observation[2:], episodes=2, steps=50)
        Demonstrations(2 episodes, 100 steps; state: s0, s1, s2; action: a0)
    """

    def __init__(
        self,
        env: gymnasium.Env,
        noise: float | Sequence[float] = 0.0,
        order: int | Sequence[float] = 1,
        *,
        autoregression: float = 0.0,
        log_clipped: bool = False,
        seed: int = 0,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"Recorder wraps a Gymnasium environment, not a {type(env).__name__}.")
        gymnasium.utils.RecordConstructorArgs.__init__(
            self,
            noise=noise,
            order=order,
            autoregression=autoregression,
            log_clipped=log_clipped,
            seed=seed,
        )
        gymnasium.Wrapper.__init__(self, env)
        space = self.action_space
        if not isinstance(space, gymnasium.spaces.Box | gymnasium.spaces.Discrete):
            raise InputError(f"Actions must be a Box or Discrete, not {space}.")
        self._labels = None
        if isinstance(space, gymnasium.spaces.Discrete):
            self._labels = list(range(space.start, space.start + space.n))
        self._size = int(np.prod(space.shape or 1))
        self._scale = np.ravel(noise).astype(float)
        most = 1 if self._labels else np.inf
        if self._scale.size not in (1, self._size) or not all(0 <= x <= most for x in self._scale):
            wanted = (
                "a probability" if self._labels else f"1 or {self._size} numbers, none negative"
            )
            raise InputError(f"noise must be {wanted}, not {noise!r}.")
        if not abs(autoregression) < 1 or (self._labels and autoregression):
            raise InputError("autoregression must lie within ±1, and be 0 for discrete actions.")
        listed = np.ndim(order) == 1 and np.size(order)
        weights = order if listed else [1] * (whole_number("order", order, 0, 10_000) + 1)
        self._weights = np.asarray(weights, dtype=float)
        self._autoregression, self._log_clipped = autoregression, log_clipped
        self._seed = whole_number("seed", seed, least=0)
        self._generator = np.random.default_rng([self._seed, 1])
        self._episodes: list[tuple[list[np.ndarray], list[Any]]] = []

    @property
    def demonstrations(self) -> Demonstrations:
        """All that has been recorded. Each episode ends with its final observation."""
        recorded = [episode for episode in self._episodes if episode[1]]
        if not recorded:
            raise InputError(
                "Nothing is recorded yet. Call demonstrate(expert), or reset and step."
            )
        states, actions = (
            [np.array(rows) for rows in side] for side in zip(*recorded, strict=True)
        )
        return Demonstrations.from_arrays(states, actions, discrete=self._labels or False)

    def demonstrate(
        self, expert: Any, episodes: int = 20, steps: int = 200, seed: int = 0
    ) -> Demonstrations:
        """Forget what was recorded, and log new episodes of anything that `evaluate` takes."""
        self._episodes = []
        evaluate(expert, self, episodes, steps, seed)
        return self.demonstrations

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._generator = np.random.default_rng([self._seed, 1, seed])
        # The noise is already stationary at step 0.
        spread = (1 - self._autoregression**2) ** -0.5
        self._shocks = [self._shock() * spread]
        for _ in self._weights[1:]:
            self._remember()
        self._episodes.append(([as_observation(self.observation_space, observation)], []))
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if not self._episodes:
            raise InputError("Call reset() before the first step().")
        action = as_action(self.action_space, action)
        self._remember()
        if self._labels:
            lasting = [int(shock[0]) for shock in self._shocks if not np.isnan(shock[0])]
            disturbed = lasting[0] if lasting else action
        else:
            disturbed = np.ravel(action) + self._weights @ np.array(self._shocks)
        applied = as_action(self.action_space, disturbed)
        observation, *outcome = self.env.step(applied)
        states, actions = self._episodes[-1]
        actions.append(np.ravel(applied if self._log_clipped else disturbed))
        states.append(as_observation(self.observation_space, observation))
        return observation, *outcome  # type: ignore[return-value]

    def _shock(self) -> np.ndarray:
        if not self._labels:
            return self._scale * self._generator.standard_normal(self._size)
        struck, label = self._generator.random() < self._scale, self._generator.choice(self._labels)
        return np.where(struck, label, np.nan)

    def _remember(self) -> None:
        kept = self._autoregression * self._shocks[0] if self._autoregression else 0.0
        self._shocks = [kept + self._shock(), *self._shocks[: len(self._weights) - 1]]
