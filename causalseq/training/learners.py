"""The policy classes while they train: pytrees from coded inputs to coded actions or logits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from causalseq.policies.base import Policy
from causalseq.policies.mlp import Layers
from causalseq.policies.policy_class import PolicyClass
from causalseq.policies.recurrent import read_out, remember, think
from causalseq.policies.reward import drawn_in
from causalseq.policies.softmax import outputs
from causalseq.policies.tabular import StateIndex, row_of
from causalseq.policies.window import slide
from causalseq.stats.logistic import softmax
from causalseq.training.coding import Coding


class Examples(NamedTuple):
    """Shaped (sequence, step, ...). A weight of zero marks padding."""

    inputs: Any
    targets: Any
    weights: Any


def static(**options: Any) -> Any:
    """A field of a pytree that compiled code is specialised to."""
    return field(metadata={"static": True}, **options)


def fresh_layers(
    inputs: int, outputs: int, shape: PolicyClass, random: np.random.Generator
) -> Layers:
    """A network whose outputs start at zero, in JAX's default precision."""
    layers = shape._network(inputs, outputs, random).exposed.layers
    return tuple((weights.astype(float), bias.astype(float)) for weights, bias in layers)


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    """`sizes` are those of a coded state and a coded action."""

    weights: Any
    discrete: bool = static()
    sizes: tuple[int, int] = static()

    # How many standard deviations from the log a state may lie before its episode counts as lost.
    reach: ClassVar[float] = 1e4
    recurrent: ClassVar[bool] = False
    tabular: ClassVar[bool] = False

    @property
    @abstractmethod
    def rate(self) -> float:
        """A step size that suits these weights."""

    @property
    def width(self) -> int:
        """The number of inputs."""
        return self.sizes[0]

    @property
    def full(self) -> bool:
        """Whether it has run out of room for new states."""
        return False

    @property
    def index(self) -> StateIndex | None:
        """The states that it tells apart, if it reads them as labels."""
        return None

    @property
    def exact(self) -> bool:
        """Whether `solved` fits it to labels with no descent."""
        return False

    def solved(self, examples: Examples) -> Self:
        raise NotImplementedError

    def loss(self, inputs: Any, targets: Any, weights: Any) -> Any:
        """The mean log loss, or squared error, on the parts of some `Examples`."""
        outputs = self.apply(inputs)[0]
        if self.discrete:
            each = optax.softmax_cross_entropy(outputs, targets)
        else:
            each = jnp.mean((outputs - targets) ** 2, axis=-1)
        return jnp.sum(each * weights) / weights.sum()

    def begin(self) -> Any:
        """The memory before an episode."""
        return ()

    def step(self, memory: Any, state: Any, last: Any, first: Any) -> tuple[Any, Any, Any]:
        """The next memory, the inputs and the outputs, at one step of one episode."""
        return memory, state, self.apply(state)[0]

    @abstractmethod
    def apply(self, inputs: Any) -> tuple[Any, Any]:
        """The outputs for (episode, step, input) inputs, and the features that a critic reads."""

    def describe(self, states: Any) -> Any:
        """States as a discriminator or a reward reads them."""
        return drawn_in(states)

    def meet(self, states: Any, live: Any) -> Self:
        """The learner, with room made for these states."""
        return self

    @abstractmethod
    def policy(self, coding: Coding) -> Policy:
        """The fitted policy, in NumPy."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Dense(Learner):
    """`Linear` or `MLP`, on a window of history that may be empty."""

    history: int = static()

    @classmethod
    def of(cls, coding: Coding, layers: Layers) -> Dense:
        """From layers that read only the state, or the whole window."""
        states, actions = coding.sizes
        lacking = states + coding.history * (states + actions)
        lacking -= len(layers[0][0])
        padded = list(layers)
        for index in {0, len(layers) - 1}:  # the last layer reads the inputs too
            weights, bias = layers[index]
            padded[index] = np.insert(weights, [states] * lacking, 0, axis=0), bias
        return cls(tuple(padded), coding.demos.discrete, coding.sizes, coding.history)

    @property
    def linear(self) -> bool:
        return len(self.weights) == 1

    @property
    def rate(self) -> float:
        return 3e-3 if not self.linear else 5e-2 if self.discrete else 1e-2

    @property
    def width(self) -> int:
        return len(self.weights[0][0])

    @property
    def exact(self) -> bool:
        return self.linear and not self.discrete

    def solved(self, examples: Examples) -> Self:
        """A damped Newton step in compiled code, so each round mends the rounding of the last."""
        inputs, targets, weights = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), examples)
        design = jnp.column_stack([inputs, jnp.ones(len(inputs))])
        weighted = design.T * (weights / weights.sum())
        products = weighted @ design
        products += jnp.diag(1e-4 * jnp.diag(products) + 1e-9)
        move = jnp.linalg.solve(products, weighted @ (targets - self.apply(inputs)[0]))
        ((gain, bias),) = self.weights
        return replace(self, weights=((gain + move[:-1], bias + move[-1]),))

    def begin(self) -> Any:
        return jnp.zeros(self.width)

    def step(self, memory: Any, state: Any, last: Any, first: Any) -> tuple[Any, Any, Any]:
        inputs = slide(memory, state, last, first) if self.history else state
        return inputs, inputs, outputs(self.weights, inputs)

    def apply(self, inputs: Any) -> tuple[Any, Any]:
        return outputs(self.weights, inputs), drawn_in(inputs)

    def policy(self, coding: Coding) -> Policy:
        return coding.layered(self.weights)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Gated(Learner):
    """`Recurrent`."""

    recurrent: ClassVar[bool] = True

    @classmethod
    def of(cls, coding: Coding, line: tuple[Any, Any], random: np.random.Generator) -> Gated:
        """A random memory that is not yet read, beside a linear policy on the state."""
        (states, actions), width = coding.sizes, coding.shape.traits.recurrent
        # Time constants from one step to some tens, so that evidence can add up from the start.
        change = -np.log(np.geomspace(0.5, 30, width))
        weights = {
            "drive": random.normal(0, (states + 1) ** -0.5, (states + actions, 3 * width)),
            "bias": np.concatenate([change, np.zeros(2 * width)]),
            "loop": random.normal(0, width**-0.5, (width, 3 * width)),
            "direct": np.vstack([line[0], np.zeros((actions, actions))]),
            "readout": np.zeros((width, actions)),
            "level": line[1],
        }
        return cls(weights, coding.demos.discrete, coding.sizes)

    @property
    def rate(self) -> float:
        return 1e-2

    @property
    def width(self) -> int:
        return sum(self.sizes)

    def begin(self) -> Any:
        return jnp.zeros(len(self.weights["loop"]))

    def step(self, memory: Any, state: Any, last: Any, first: Any) -> tuple[Any, Any, Any]:
        inputs = jnp.concatenate([state, last])
        memory, outputs = think(self.weights, memory, inputs)
        return memory, inputs, outputs

    def apply(self, inputs: Any) -> tuple[Any, Any]:
        weights = self.weights

        def step(memory: Any, driven: Any) -> tuple[Any, Any]:
            memory = remember(weights, memory, driven)
            return memory, memory

        start = jnp.tile(self.begin(), (len(inputs), 1))
        driven = inputs.swapaxes(0, 1) @ weights["drive"] + weights["bias"]
        memories = jax.lax.scan(step, start, driven)[1].swapaxes(0, 1)
        features = jnp.concatenate([drawn_in(inputs), memories], axis=-1)
        return read_out(weights, memories, inputs), features

    def policy(self, coding: Coding) -> Policy:
        return coding.recurrent(self.weights)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Lookup(Learner):
    """`Tabular`. Free rows of `known` are NaN. `weights` has one more row, for unknown states."""

    known: Any = field(kw_only=True)

    reach: ClassVar[float] = np.inf
    tabular: ClassVar[bool] = True

    @classmethod
    def of(cls, coding: Coding, index: StateIndex, outputs: np.ndarray, capacity: int) -> Lookup:
        free = ((0, capacity - len(index.states)), (0, 0))
        known = np.pad(index.states, free, constant_values=np.nan)
        return cls(np.pad(outputs, free), coding.demos.discrete, coding.sizes, known=known)

    @property
    def rate(self) -> float:
        return 0.1 if self.discrete else 2e-2

    @property
    def full(self) -> bool:
        return not np.isnan(self.known[-1, 0])

    @property
    def exact(self) -> bool:
        return True

    def solved(self, examples: Examples) -> Self:
        """Each row becomes the mean of its targets. A row with none stays as it was."""
        rows, weights = self.rows(examples.inputs), examples.weights[..., None]
        sums = jnp.zeros_like(self.weights).at[rows].add(weights * examples.targets)
        counts = jnp.zeros_like(self.weights[:, :1]).at[rows].add(weights)
        means = sums / jnp.where(counts > 0, counts, 1)
        means = jnp.log(means + 1e-12) if self.discrete else means
        return replace(self, weights=jnp.where(counts > 0, means, self.weights))

    def rows(self, states: Any) -> Any:
        return row_of(self.known, states)

    def apply(self, inputs: Any) -> tuple[Any, Any]:
        return self.weights[self.rows(inputs)], self.describe(inputs)

    def describe(self, states: Any) -> Any:
        return jax.nn.one_hot(self.rows(states), len(self.known))

    def meet(self, states: Any, live: Any) -> Self:
        states = states.reshape(-1, states.shape[-1]).astype(jnp.float32)
        capacity = len(self.known)

        def add(carry: Any) -> Any:
            known, size, new = carry
            state = states[new.argmax()]
            return known.at[size].set(state), size + 1, new & (states != state).any(-1)

        size = jnp.isfinite(self.known[:, 0]).sum()
        start = self.known, size, live.ravel() & (self.rows(states) == capacity)
        known = jax.lax.while_loop(lambda c: c[2].any() & (c[1] < capacity), add, start)[0]
        return replace(self, known=known)

    @property
    def index(self) -> StateIndex:
        known = np.array(self.known)
        return StateIndex(known[~np.isnan(known[:, 0])])

    def policy(self, coding: Coding) -> Policy:
        index = self.index
        table = np.pad(np.array(self.weights, float)[: len(index.states)], ((0, 1), (0, 0)))
        return coding.tabular(index, softmax(table) if self.discrete else table)
