"""Experts with habits: the policy class, and a fitted policy."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.errors import InputError, whole_number
from causalseq.policies.agents import LONGEST_HISTORY, Agents
from causalseq.policies.base import Agent, Controller, Policy, bound
from causalseq.policies.choice import one_state
from causalseq.policies.linear import Linear, LinearPolicy, MaybeLinear
from causalseq.policies.policy_class import PolicyClass, Trainable, Traits
from causalseq.stats.arma import Runs
from causalseq.stats.habits import OPENINGS, Law, Wanted, acting, seen, smoothed, time_constant

_LONGEST_DELAY = 200
_FORGOTTEN = 20  # time constants
_VARIED = ("gain", "intercept", "inertia", "derivative")


@dataclass(frozen=True, eq=False)
class Dynamic(PolicyClass):
    """The class of experts who are late, smooth, accumulating or saturated.

    With `z[t] = s[t - delay]`, and π from the wrapped class:

        m[t] = inertia m[t-1] + (1 - inertia) (π(z[t]) + integral Σz + derivative (z[t] - z[t-1]))
        a[t] = clip(m[t] + noise[t], limits)

    For each habit, None lets the data decide, False rules it out, True includes it, and a value
    fixes it.

    Args:
        policy: `Linear()` if left out; a `Parametric`; or an `MLP`, which takes no integral or
            derivative.
        delay: In steps.
        inertia: From 0 to below 1; one number, or one for each action.
        integral: Gains for each step, as (action, state) or anything that broadcasts to it.
        derivative: Gains on the change over one step, shaped like `integral`.
        limits: `(low, high)`, each one number or one for each action. None is no limit.

    Examples:
        >>> Dynamic(delay=3, integral=False).delay
        3
    """

    policy: PolicyClass | None = None
    _: KW_ONLY
    delay: int | bool | None = None
    inertia: Any = None
    integral: Any = None
    derivative: Any = None
    limits: Any = None

    def __post_init__(self) -> None:
        inner = self._inner.traits if isinstance(self._inner, PolicyClass) else None
        if not inner or not inner.deconfoundable or inner.history or inner.habits:
            raise InputError(
                "Dynamic wraps Linear(), MLP() or Parametric, without history, not "
                f"{self.policy!r}."
            )
        wanted = self._wanted
        if self._is_network and (wanted.requires("integral") or wanted.requires("derivative")):
            raise InputError(
                "A network takes a delay, inertia and limits. For an integral or a derivative, use "
                "Dynamic(Linear())."
            )

    @property
    def traits(self) -> Traits:
        inner, wanted = self._inner.traits, self._wanted
        if self._is_network:
            wanted = wanted._replace(integral=False, derivative=False)
        return inner._replace(habits=wanted)

    def _network(self, states: int, actions: int, random: np.random.Generator) -> Trainable:
        return self._inner._network(states, actions, random)

    def _declared(self, demos: Demonstrations) -> Any:
        return self._inner._declared(demos)

    @property
    def _is_network(self) -> bool:
        return not (self._inner.traits.linear or self._inner.traits.parametric)

    @property
    def _inner(self) -> PolicyClass:
        return Linear() if self.policy is None else self.policy

    @property
    def _wanted(self) -> Wanted:
        said = {habit: getattr(self, habit) for habit in Wanted._fields}
        return Wanted(*(_checked(habit, value) for habit, value in said.items()))


def _checked(habit: str, value: Any) -> Any:
    if value is None or isinstance(value, bool | np.bool_):
        return None if value is None else bool(value)
    if habit == "delay":
        value = int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else value
        return whole_number("delay, in steps,", value, least=0, most=_LONGEST_DELAY)
    try:
        if habit == "limits":
            low, high = value
            pairs = (low, -np.inf), (high, np.inf)
            ends = [np.where(np.equal(end, None), none, end) for end, none in pairs]  # type: ignore[call-overload]
            numbers = np.array(np.broadcast_arrays(*ends), dtype=float).reshape(2, -1)
            valid = (numbers[0] < numbers[1]).all()
        else:
            numbers = np.array(value, dtype=float)
            valid = np.isfinite(numbers).all() and not isinstance(value, str)
            valid &= habit != "inertia" or ((numbers >= 0) & (numbers < 1)).all()
    except (TypeError, ValueError):
        valid = False
    if not valid:
        kinds = {
            "limits": "(low, high), with low below high",
            "inertia": "a number from 0 to below 1",
        }
        raise InputError(
            f"{habit}= takes None, True, False or {kinds.get(habit, 'gains')}, not {value!r}."
        )
    return numbers


@dataclass(frozen=True, eq=False, repr=False)
class DynamicPolicy(MaybeLinear):
    """A policy with habits. Deploy it with `start`: called on states, it has settled on each.

    Attributes:
        law: By action.
        limits: (2, action) lowest and highest actions; infinite where there is no limit.
        network: π, if it is a network or a user's law. `law` then has no gain or intercept.
    """

    state_names: tuple[str, ...]
    law: Law
    limits: np.ndarray
    network: Policy | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        """Those of a `Parametric` law, by name."""
        return self.network.parameters  # type: ignore[union-attr]

    def of(self, group: Any) -> Self:
        if self.network is None:
            return super().of(group)
        return replace(self, network=self.network.of(group))._with_legend(self._legend)

    def __call__(self, states: ArrayLike) -> np.ndarray:
        """The settled response: the action once a state has held still, with no integral."""
        states = self._checked(states)
        curved = 0 if self.network is None else self.network(states)
        return np.clip(states @ self.law.gain.T + self.law.intercept + curved, *self.limits)

    def start(self, seed: int = 0, greedy: bool = False) -> Agent:
        memory, arrays = self._first_memory(), self._arrays()

        def agent(observation: ArrayLike) -> np.ndarray:
            nonlocal memory
            memory, action = _advance(self.network, arrays, memory, one_state(self, observation))
            return action

        return agent

    def predict(self, demos: Demonstrations) -> np.ndarray:
        shown = Shown(self._aligned(demos), int(self.law.delays.max(initial=0)))
        return np.clip(shown.at_rows(self._unclipped(shown)), *self.limits)

    def _unclipped(self, shown: Shown) -> np.ndarray:
        if not len(shown.states):
            return np.zeros((0, len(self.law.gain)))
        laws = [self.law[action] for action in range(len(self.law.gain))]
        actions = np.column_stack([law.actions(shown.states, shown.runs) for law in laws])
        if self.network is not None:
            network = self.network
            curved = cache(lambda habits: network(seen(shown.states, shown.runs, habits)))
            for action, law in enumerate(laws):
                own = curved(law.habits)[:, [action]]
                actions[:, [action]] += smoothed_by(law, own, shown.runs)
        return actions

    def _agents(self, count: int) -> Agents:
        return DynamicAgents(self, count)

    def _controller(self, greedy: bool = False) -> Controller:
        network = None if self.network is None else self.network._controller().step
        return Controller(self._first_memory(), bound(_step, network, self._arrays()))

    def _first_memory(self) -> tuple[np.ndarray, ...]:
        """The recent states, the integral, m, and whether no step has been taken."""
        # A power of two, so that draws with different delays mostly share one compiled rollout.
        depth = 1 << int(self.law.delays.max(initial=0) + 1).bit_length()
        zeros = np.zeros(len(self.law.gain))
        return np.zeros((depth, len(self.state_names))), zeros, zeros, np.zeros((), int)

    def _arrays(self) -> dict[str, np.ndarray]:
        opening = np.array(OPENINGS)[self.law.opening]
        flags = {
            "held": opening != "zero",
            "settled": ~np.isin(opening, ("rest", "zero", "idle", "level")),
        }
        flags["idle"] = opening == "idle"
        return (
            vars(self.law) | flags | {"delays": self.law.delays.astype(int), "limits": self.limits}
        )

    @property
    def _settled(self) -> LinearPolicy | None:
        """π, if it is linear."""
        linear = LinearPolicy(self.state_names, self.law.gain, self.law.intercept)
        return getattr(self.network, "_settled", None) if self.network else linear

    def _saved(self) -> dict[str, Any]:
        """A linear policy's `gain` and `intercept` stand where those of the kind `linear` do."""
        fields = {"state_names": self.state_names, "limits": self.limits, "network": self.network}
        return fields | ({"law": self.law} if self.network else vars(self.law))

    @classmethod
    def _restored(cls, fields: dict[str, Any], like: Any) -> DynamicPolicy:
        own = {name: fields.pop(name) for name in ("state_names", "limits", "network")}
        return cls(law=fields.get("law") or Law(**fields), **own)

    def __repr__(self) -> str:
        return f"DynamicPolicy(state: {', '.join(self.state_names)})"


class DynamicAgents(Agents):
    """They remember their own noise-free actions, and never the log's.

    With (agent, action) `laws`, each has gains and inertia of its own.
    """

    def __init__(self, policy: DynamicPolicy, count: int, laws: Law | None = None) -> None:
        self.network, self.law = policy.network, policy._arrays()
        self.varied = {name: getattr(laws, name) for name in _VARIED if laws}
        law = policy.law
        fading = law.delays.max(initial=0) + 2 + _FORGOTTEN * time_constant(law.inertia).max()
        accumulates = law.integral.any() or law.drift.any()
        self.remembers = int(min(np.inf if accumulates else fading, LONGEST_HISTORY))
        self.memory = [np.repeat(part[None], count, axis=0) for part in policy._first_memory()]

    def act(self, who: np.ndarray, states: np.ndarray) -> np.ndarray:
        own = [part[who] for part in self.memory]
        law = self.law | {name: values[who] for name, values in self.varied.items()}
        own, actions = _advance(self.network, law, own, states)
        for part, values in zip(self.memory, own, strict=True):
            part[who] = values
        return actions

    def impose(self, who: np.ndarray, actions: np.ndarray) -> None:
        self.memory[2][who] = actions


class Shown:
    """A log's states as a policy with habits is shown them, in one unbroken run an episode.

    Through a gap the last state holds, for as long as a delay of `longest` steps could reach back.
    """

    def __init__(self, demos: Demonstrations, longest: int) -> None:
        self._known = np.flatnonzero(~np.isnan(demos.states).any(axis=1))
        self._count = len(demos.step)
        episode, step = demos.episode[self._known], demos.step[self._known]
        gaps = np.diff(step, append=0) * (np.diff(episode, append=-1) == 0)
        repeats = np.clip(gaps, 1, max(longest + 2, _LONGEST_DELAY // 4))
        self.places = np.cumsum(repeats) - repeats
        self.states = np.repeat(demos.states[self._known], repeats, axis=0)
        self.runs = Runs(np.repeat(episode, repeats), np.arange(len(self.states)))
        self.usable = self.places[demos.usable[self._known]]

    def at_rows(self, values: np.ndarray) -> np.ndarray:
        """Laid out like the log, with NaN where it has no state."""
        laid_out = np.full((self._count, values.shape[1]), np.nan)
        laid_out[self._known] = values[self.places]
        return laid_out


def smoothed_by(law: Law, values: np.ndarray, runs: Runs) -> np.ndarray:
    """Functions of the delayed state, through one action's inertia."""
    values = values * acting(runs, law.habits)
    before = values[runs.position == 0] * law.habits.opens_settled
    return smoothed(values, float(law.inertia), runs, before)


def _advance(network: Any, law: dict[str, Any], memory: Any, state: Any) -> tuple[Any, Any]:
    """One step of the class's equations, for NumPy or JAX arrays with any leading axes."""
    xp, (recent, total, smooth, count) = state.__array_namespace__(), memory
    step, now = count[..., None], state[..., None, :]
    recent = xp.concat([now, xp.where(step[..., None] == 0, now, recent)[..., :-1, :]], axis=-2)

    def read(lags: Any) -> Any:
        shown = law["held"][:, None] | (lags <= step[..., None])
        return recent[..., lags, xp.arange(state.shape[-1])] * shown

    late = read(law["delays"])
    settled = (law["gain"] * late).sum(-1) + law["intercept"]
    if network is not None:
        settled = settled + xp.linalg.diagonal(network(late))  # each action, at what it has seen
    acts = ~(law["idle"] & (step == 0))
    total = total + acts * ((law["integral"] * late).sum(-1) + law["drift"])
    push = settled + total + (law["derivative"] * (late - read(law["delays"] + 1))).sum(-1)
    smooth = xp.where(step == 0, settled * law["settled"] + law["first"], smooth)
    smooth = law["inertia"] * smooth + (1 - law["inertia"]) * push * acts
    return (recent, total, smooth, count + 1), xp.clip(smooth, law["limits"][0], law["limits"][1])


def _step(network: Any, law: dict[str, Any], memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    import jax

    curved = None if network is None else jax.vmap(lambda late: network((), late, key)[1])
    return _advance(curved, law, memory, jax.numpy.asarray(state))
