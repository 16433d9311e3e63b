"""The policy that `Deconfounded` learns: each context's expert, mixed by a belief under do(a)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.policies.agents import LONGEST_HISTORY, Agents
from causalseq.policies.base import Agent, Controller, bound
from causalseq.policies.choice import (
    Labels,
    action_values,
    as_read,
    choose,
    chooser,
    likeliest,
    numbered,
    one_state,
)
from causalseq.policies.factors import (
    Factor,
    Gains,
    ProbabilityTable,
    Softmax,
    from_record,
    to_record,
)
from causalseq.policies.filters import filter_step
from causalseq.policies.mlp import by_blocks
from causalseq.policies.window import MemoryPolicy
from causalseq.stats.logistic import log_normalised

_ROWS_REMEMBERED = 4096


class Contexts(NamedTuple):
    """What the learner knows of each context, as a `Filter` in which no action is evidence.

    Its memory is the log belief, the last state and action, and whether there has been a step.
    """

    log_prior: Any
    first_state: tuple[Factor, ...]
    next_state: tuple[Factor, ...]
    experts: ProbabilityTable | Softmax | Gains

    def actions(self, rows: Any) -> Any:
        """(..., context, action): each expert's action, or its probability of each."""
        if isinstance(self.experts, Gains):
            gain, intercept = self.experts
            return (gain * rows[..., None, None, -gain.shape[-1] :]).sum(-1) + intercept
        return rows.__array_namespace__().exp(self.experts.log_chances(rows))

    def propose(self, memory: Any, state: Any) -> tuple[Any, Any]:
        log_belief, row = self._conditioned(memory, state[0])
        return row.__array_namespace__().exp(log_belief), self.actions(row)

    def update(self, memory: Any, state: Any, action: Any) -> Any:
        log_belief, row = self._conditioned(memory, state[0])
        xp = row.__array_namespace__()
        return log_belief, xp.append(state[0], action[0]), xp.asarray(True)

    def _conditioned(self, memory: Any, state: Any) -> tuple[Any, Any]:
        log_belief, last, started = memory
        xp = last.__array_namespace__()
        row = xp.concatenate([last, state])
        first, later = _evidence(self.first_state, row), _evidence(self.next_state, row)
        return log_normalised(log_belief + xp.where(started, later, first)), row


@dataclass(frozen=True, eq=False, repr=False)
class ContextPolicy(MemoryPolicy):
    """Acts as the expert would, averaged over what the states so far say about the context.

    Its own actions are interventions, so it never takes them as evidence.
    """

    state_names: tuple[str, ...]
    labels: Labels | None
    _contexts: Contexts

    @property
    def prior(self) -> np.ndarray:
        """How often each context occurs."""
        return np.exp(self._contexts.log_prior)

    def start(self, seed: int = 0, greedy: bool = False) -> Agent:
        labels, pick, read = self.labels, chooser(seed, greedy), self._reader
        log_belief, last, started = self._contexts.log_prior, tuple(self._first_memory[1]), False

        def agent(observation: ArrayLike) -> Any:
            nonlocal log_belief, last, started
            state = tuple(one_state(self, observation).tolist())
            evidence, actions = read(last + state, started)
            log_belief, started = log_belief + evidence, True
            weights = np.exp(log_belief - log_belief.max())
            if labels is None:
                action = weights @ actions / weights.sum()
                last = (*state, *action)
                return action
            last = (*state, pick(weights @ actions))
            return labels[last[-1]]

        return agent

    @cached_property
    def _reader(self) -> Callable[[tuple[Any, ...], bool], tuple[Any, np.ndarray]]:
        """A row's evidence and the experts' actions there. In a finite world rows recur, so an
        agent that keeps them is several times quicker than one that runs the `Filter`.
        """
        contexts = self._contexts

        def read(values: tuple[Any, ...], started: bool) -> tuple[Any, np.ndarray]:
            row, factors = (
                np.array(values),
                contexts.next_state if started else contexts.first_state,
            )
            return _evidence(factors, row), contexts.actions(row)

        return lru_cache(_ROWS_REMEMBERED)(read)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    def belief(self, demos: Demonstrations) -> np.ndarray:
        """(row, context): the belief before each logged action, taking none of them as evidence."""
        return self._belief(demos, self._rows(demos))

    def predict(self, demos: Demonstrations) -> np.ndarray:
        rows = self._rows(demos)
        actions = by_blocks(self._contexts.actions, np.nan_to_num(rows))
        mixed = np.einsum("rc,rca->ra", self._belief(demos, rows), actions)
        return np.where(np.isnan(demos.states).any(1, keepdims=True), np.nan, mixed)

    def _agents(self, count: int) -> Agents:
        return _ContextAgents(self, count)

    def _controller(self, greedy: bool = False) -> Controller:
        import jax

        choice = None if self.labels is None else (numbered(self.labels), greedy)
        memory, *known = jax.tree.map(
            jax.numpy.asarray, (self._first_memory, self._contexts, choice)
        )
        return Controller(memory, bound(_step, *known))

    @property
    def _first_memory(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        experts = self._contexts.experts
        actions = experts.intercept.shape[1] if isinstance(experts, Gains) else 1
        return self._contexts.log_prior, np.zeros(len(self.state_names) + actions), np.array(False)

    def _rows(self, demos: Demonstrations) -> np.ndarray:
        demos = self._aligned(demos)
        if self.labels is not None:  # this log may number its actions otherwise
            indices = action_values(demos, self.labels) @ np.arange(len(self.labels))
            demos = replace(demos, actions=indices[:, None])
        return transitions(demos)[:, : -demos.actions.shape[1]]

    def _belief(self, demos: Demonstrations, rows: np.ndarray) -> np.ndarray:
        contexts = self._contexts
        opening = (demos.step == 0) & ~np.isnan(demos.states).any(1)
        evidence = np.zeros((len(rows), len(contexts.log_prior)))
        for factors, seen in (
            (contexts.first_state, opening),
            (contexts.next_state, ~np.isnan(rows).any(1)),
        ):
            for factor in factors:
                evidence[seen] += by_blocks(factor.log_likelihood, rows[seen])
        episodes = np.split(evidence, np.flatnonzero(np.diff(demos.episode)) + 1)
        totals = np.concatenate([episode.cumsum(0) for episode in episodes])
        return np.exp(log_normalised(contexts.log_prior + totals))

    def _saved(self) -> dict[str, Any]:
        contexts = {name: to_record(part) for name, part in self._contexts._asdict().items()}
        return {"state_names": self.state_names, "labels": self.labels, "contexts": contexts}

    @classmethod
    def _restored(cls, fields: dict[str, Any], like: Any) -> Self:
        contexts = Contexts(**{name: from_record(x) for name, x in fields["contexts"].items()})
        return cls(fields["state_names"], fields["labels"], contexts)

    def __repr__(self) -> str:
        return f"ContextPolicy({len(self.prior)} contexts; state: {', '.join(self.state_names)})"


class _ContextAgents(Agents):
    remembers = LONGEST_HISTORY

    def __init__(self, policy: ContextPolicy, count: int) -> None:
        self.contexts, self.labels = policy._contexts, policy.labels
        self.width = len(policy.state_names)
        memory = (np.tile(part, (count, 1)) for part in policy._first_memory)
        self.log_belief, self.last, self.started = memory

    def act(self, who: np.ndarray, states: np.ndarray) -> np.ndarray:
        contexts, rows = self.contexts, np.hstack([self.last[who], states])
        first, later = _evidence(contexts.first_state, rows), _evidence(contexts.next_state, rows)
        log_belief = log_normalised(
            self.log_belief[who] + np.where(self.started[who], later, first)
        )
        self.log_belief[who], self.started[who] = log_belief, True
        mixed = np.einsum("rc,rca->ra", np.exp(log_belief), contexts.actions(rows))
        actions = mixed if self.labels is None else likeliest(mixed, self.labels)
        self.last[who, : self.width] = states
        self.recall(who, actions)
        return actions

    def recall(self, who: np.ndarray, actions: np.ndarray) -> None:
        read = as_read(actions, self.labels)
        self.last[who, self.width :] = read if self.labels is None else read.argmax(1)[:, None]


def transitions(demos: Demonstrations) -> np.ndarray:
    """(last state, last action, state, action) for each row, NaN where the log does not reach."""
    now, before = np.hstack([demos.states, demos.actions]), demos.earlier(1)
    return np.hstack([np.where(before[:, None] < 0, np.nan, now[before]), now])


def _evidence(factors: tuple[Factor, ...], row: Any) -> Any:
    return sum(factor.log_likelihood(row) for factor in factors)


def _step(contexts: Contexts, choice: Any, memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    import jax

    def mixed(weights: Any, actions: Any, key: Any) -> Any:
        action = weights @ actions
        return action if choice is None else choose(action, jax.random.uniform(key), choice[1])

    memory, action = filter_step(mixed, contexts, memory, state, key)
    return memory, action if choice is None else choice[0][action]
