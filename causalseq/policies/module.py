"""A user's own Equinox module as a policy."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from causalseq.errors import InputError, WrongModule
from causalseq.policies.mlp import ROWS_AT_ONCE, NetworkPolicy
from causalseq.policies.policy_class import PolicyClass, Traits
from causalseq.policies.storage import fields_of
from causalseq.stats.least_squares import Units


@dataclass(frozen=True, eq=False)
class ModuleClass(PolicyClass):
    """Whatever else was passed as `policy=`. It is refused unless it is an Equinox module."""

    module: Any

    def __post_init__(self) -> None:
        if not isinstance(self.module, eqx.Module) or not callable(self.module):
            raise InputError(
                "policy= takes Linear(), Dynamic(), MLP(), Recurrent(), Tabular() or a callable "
                f"Equinox module, not a {type(self.module).__name__}. To fit a law of your own, "
                "wrap it in Parametric(law, priors). To score a policy from another library, use "
                "fit.error_of."
            )

    @property
    def traits(self) -> Traits:
        return Traits(foreign=True)

    def _network(self, states: int, actions: int, random: np.random.Generator) -> Wrapped:
        network = Wrapped.of(eqx.nn.inference_mode(self.module))
        wanted = (
            f"The module must map a state of shape ({states},) to an action of shape ({actions},)"
        )
        try:
            returned = jax.eval_shape(network, jax.ShapeDtypeStruct((1, states), np.float32))
        except Exception as error:  # the user's code, which may raise anything
            raise InputError(f"{wanted}, but calling it raised {error!r}.") from error
        if returned.shape != (1, actions):
            raise InputError(f"{wanted}, but it returns {returned.shape[1]} numbers.")
        if not network.weights:
            raise InputError("The module has nothing to train. Give it float arrays as weights.")
        return network


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Wrapped:
    """A module as a pytree of its trainable arrays, which takes one state or a batch of them."""

    weights: list[Any]
    buffers: list[Any]
    structure: Any = field(metadata={"static": True})

    @classmethod
    def of(cls, module: Any) -> Wrapped:
        weights, rest = eqx.partition(module, eqx.is_inexact_array)
        buffers, fixed = eqx.partition(rest, eqx.is_array)
        leaves, shapes = zip(*map(jax.tree.flatten, (weights, buffers, fixed)), strict=True)
        return cls(leaves[0], leaves[1], (shapes, tuple(leaves[2])))

    @property
    def module(self) -> Any:
        shapes, fixed = self.structure
        return eqx.combine(*map(jax.tree.unflatten, shapes, (self.weights, self.buffers, fixed)))

    def __call__(self, inputs: Any) -> jax.Array:
        module = self.module
        outputs = jax.vmap(lambda state: jnp.ravel(module(state)))(
            inputs.reshape(-1, inputs.shape[-1])
        )
        return outputs.reshape(*inputs.shape[:-1], -1)

    def on(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs for any number of rows, from and to NumPy."""
        # An agent's single state, or padded blocks: two shapes, so two compilations at most.
        size = 1 if len(inputs) == 1 else ROWS_AT_ONCE
        shape = (max(-(-len(inputs) // size), 1), size, inputs.shape[1])
        blocks = np.resize(inputs.astype(np.float32), shape)
        return np.concatenate([_apply(self, block) for block in blocks], dtype=float)[: len(inputs)]

    def started(self, inputs: np.ndarray, targets: np.ndarray) -> Wrapped:
        return self

    def policy(self, state_names: tuple[str, ...], states: Units, actions: Units) -> ModulePolicy:
        return ModulePolicy(state_names, states, actions, self)

    @property
    def exposed(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class ModulePolicy(NetworkPolicy):
    """A trained module, with the units of the states and actions that it was trained in."""

    network: Wrapped

    @property
    def module(self) -> Any:
        """The trained module. It maps one standardised state to one standardised action."""
        return self.network.module

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self.network.on(inputs)

    def _function(self) -> Wrapped:
        return self.network

    def _saved(self) -> dict[str, Any]:
        # Arrays do not show the activations, so a few answers are kept to check `like=` against.
        inputs = np.random.default_rng(0).normal(size=(8, len(self.state_names)))
        return fields_of(self) | {
            "network": (self.network.weights, self.network.buffers),
            "probe": (inputs, self.network.on(inputs)),
        }

    @classmethod
    def _restored(cls, fields: dict[str, Any], like: Any) -> Self:
        if not isinstance(like, eqx.Module):
            raise WrongModule(
                "This run's policy is your own Equinox module, and a run holds only its arrays. "
                "In Python, open it with causalseq.load(path, like=module), where the module has "
                "the structure of the one that was fitted."
            )
        network = Wrapped.of(eqx.nn.inference_mode(like))
        weights, buffers = fields["network"]
        saved = [array.shape for array in (*weights, *buffers)]
        given = [array.shape for array in (*network.weights, *network.buffers)]
        if saved != given:
            raise WrongModule(
                f"The saved module has arrays of shapes {saved}, and like= has {given}. Pass a "
                "module with the structure of the one that was fitted."
            )
        weights, buffers = jax.tree.map(jnp.asarray, (list(weights), list(buffers)))
        network = replace(network, weights=weights, buffers=buffers)
        inputs, outputs = fields["probe"]
        if not np.allclose(network.on(inputs), outputs, rtol=0.01, atol=0.01, equal_nan=True):
            raise WrongModule(
                "With the saved arrays, like= does not act as the fitted module did. Pass a module "
                "with the same code and settings, its activations included."
            )
        return cls(fields["state_names"], fields["states"], fields["actions"], network)


@jax.jit
def _apply(network: Wrapped, inputs: Any) -> jax.Array:
    return network(inputs)
