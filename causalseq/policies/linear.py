"""Linear policies."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.errors import InputError, whole_number
from causalseq.policies.base import Controller, ExpertDraws, Policy, bound
from causalseq.policies.policy_class import PolicyClass, Traits
from causalseq.stats.rounding import rounded, rounded_weights


@dataclass(frozen=True)
class Linear(PolicyClass):
    """The class of policies `action = gain @ state + intercept`.

    Args:
        history: How many earlier steps' states and actions the policy also reads.
        varying: Whether the gains and the intercept differ between the log's groups, or between
            its episodes if it has none.
    """

    history: int = 0
    varying: bool = False

    def __post_init__(self) -> None:
        whole_number("history", self.history, least=0, most=100)
        if self.varying not in (True, False):
            raise InputError(f"Linear takes varying=True or False, not {self.varying!r}.")
        if self.varying and self.history:
            raise InputError(
                "varying=True takes no history=. Put earlier steps in the state, as in x[t-1]."
            )

    @property
    def traits(self) -> Traits:
        return Traits(linear=True, history=self.history, parametric=bool(self.varying))

    def _declared(self, demos: Demonstrations) -> Any:
        from causalseq.policies.parametric import linear_law  # it loads JAX

        return linear_law(demos)


@dataclass(frozen=True, eq=False)
class LinearPolicy(Policy):
    """`gain` is (action, state) and `intercept` is (action,), in the log's own units."""

    state_names: tuple[str, ...]
    gain: np.ndarray
    intercept: np.ndarray

    def __call__(self, states: ArrayLike) -> np.ndarray:
        return self._checked(states) @ self.gain.T + self.intercept

    def _controller(self, greedy: bool = False) -> Controller:
        return Controller((), bound(_step, self.gain, self.intercept))


class MaybeLinear(Policy):
    """A policy that has a gain and an intercept if its settled response is linear."""

    @property
    def gain(self) -> np.ndarray:
        """(action, state): the settled response of a linear policy."""
        return self._linear.gain

    @property
    def intercept(self) -> np.ndarray:
        return self._linear.intercept

    @property
    @abstractmethod
    def _settled(self) -> LinearPolicy | None: ...

    @property
    def _linear(self) -> LinearPolicy:
        if (settled := self._settled) is None:
            raise AttributeError(
                "Only a linear policy has a gain and an intercept. A law has .parameters."
            )
        return settled


@dataclass(frozen=True, eq=False)
class LinearDraws(ExpertDraws):
    """`gains` is (chain, draw, action, state) and `intercepts` is (chain, draw, action).

    `centre` and `covariance` are those of the demonstrated states: all that the distance between
    two linear policies depends on. `misfit` is the (chain, draw, action) mean squared distance of
    the expert from every linear policy, as far as the log shows it. It adds to the error of each.
    """

    gains: np.ndarray
    intercepts: np.ndarray
    centre: np.ndarray
    covariance: np.ndarray
    misfit: np.ndarray | float = 0.0

    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        # Measured from the mean draw, so that the expanded square loses no digits.
        mean = LinearPolicy(
            demos.state_names, self.gains.mean((0, 1)), self.intercepts.mean((0, 1))
        )
        states = demos.states[demos.usable]
        miss = actions[demos.usable] - mean(states)
        slopes, levels = self._minus(mean)
        trend = miss.T @ (states - self.centre) / len(states)
        cross = (slopes * trend).sum(-1) + levels * miss.mean(0)
        return np.maximum((miss**2).mean(0) - 2 * cross + self.squared_errors_of(demos, mean), 0)

    def squared_errors_of(self, demos: Demonstrations, policy: Policy) -> np.ndarray:
        if not isinstance(policy, LinearPolicy) or policy.state_names != demos.state_names:
            return super().squared_errors_of(demos, policy)
        squared = np.empty(self.intercepts.shape)
        for action in range(len(policy.gain)):  # all at once would take twice the draws' memory
            slopes, levels = self._minus(policy, action)
            spread = np.einsum("...s,...s->...", slopes @ self.covariance, slopes)
            squared[..., action] = np.maximum(spread, 0) + levels**2
        return squared + self.misfit

    def policy(self, draw: tuple[int, int], state_names: tuple[str, ...]) -> Policy:
        return LinearPolicy(state_names, self.gains[draw], self.intercepts[draw])

    def rounded(self) -> "LinearDraws":
        """The intercepts make up for the gains' rounding, however far the states are from zero."""
        gains = rounded_weights(self.gains, self.covariance)
        levels = self.intercepts + self.gains @ self.centre
        intercepts = rounded(levels - gains @ self.centre, levels.std((0, 1)))
        return replace(self, gains=gains, intercepts=intercepts)

    def _minus(
        self, policy: LinearPolicy, action: int | slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw less `policy`: in gain, and in action at the centre."""
        slopes = self.gains[:, :, action] - policy.gain[action]
        levels = self.intercepts[:, :, action] - policy.intercept[action]
        return slopes, levels + slopes @ self.centre


def _step(gain: Any, intercept: Any, memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    return memory, gain @ state + intercept
