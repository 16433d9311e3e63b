"""A law's NumPyro priors, and the coordinates in which its parameters are fitted.

A `position` holds every parameter on its prior's unconstrained scale, less that prior's median and
over its scale. `values` are the parameters as the law reads them. Both are flat.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to

from causalseq.errors import InputError
from causalseq.policies.shapes import Shapes, labels_of, unpacked
from causalseq.stats.rowwise import UNOPTIMISED, Rowwise

_DRAWS, _NORMAL_QUARTILES, _NUDGE = 4096, 1.349, 1e-5


def located(
    free: Mapping[str, Any], shapes: Shapes, advice: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From unconstrained draws by name: flat medians and spreads, and the draws in those units."""
    draws = np.hstack([np.reshape(free[name], (len(free[name]), -1)) for name in shapes])
    low, centre, high = np.quantile(draws, [0.25, 0.5, 0.75], axis=0, method="nearest")
    scale = (high - low) / _NORMAL_QUARTILES
    for label, spread in zip(labels_of(shapes), scale, strict=True):
        if not 0 < spread < np.inf:
            raise InputError(
                f"The prior of {label!r} has no finite, positive spread. Check its arguments, "
                f"and {advice}."
            )
    return centre, scale, (draws - centre) / scale


class Priors:
    """`derived` may turn the sampled parameters into others of the same shapes.

    Attributes:
        shapes: Of the parameters.
        free_shapes: Of their unconstrained forms. A simplex has one number fewer.
        draws: (draw, position) from the priors.
        centre, scale: Their medians, and standard deviations by their quartiles, unconstrained.
    """

    def __init__(
        self, distributions: Mapping[str, Any], derived: Callable[[dict], dict] = dict
    ) -> None:
        self._distributions, self._derived = distributions, derived
        self.shapes = {name: tuple(each.shape()) for name, each in distributions.items()}
        with jax.enable_x64(True):
            free = jax.jit(self._unconstrained_draws, compiler_options=UNOPTIMISED)()
        self.free_shapes = {name: tuple(free[name].shape[1:]) for name in distributions}
        self.centre, self.scale, self.draws = located(
            free, self.free_shapes, "write a parameter that you know into the law as a number"
        )
        self._evaluate = Rowwise(self._evaluated, light=True)

    def __len__(self) -> int:
        return len(self.centre)

    def places(self, names: tuple[str, ...]) -> np.ndarray:
        """Where these parameters stand in a position."""
        places = unpacked(np.arange(len(self)), self.free_shapes)
        return np.array([at for name in places if name in names for at in places[name].flat], int)

    def at(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values and the log density at (..., position) positions."""
        values, densities, _ = self._evaluate(positions.reshape(-1, len(self)))
        return values.reshape(*positions.shape[:-1], -1), densities.reshape(positions.shape[:-1])

    def jacobians(self, positions: np.ndarray) -> np.ndarray:
        """(point, value, position). These are smooth and well scaled, so differences serve."""
        nudges = _NUDGE * np.eye(len(self))
        ahead, behind = self.at(positions[:, None] + np.array([nudges, -nudges])[:, None])[0]
        return (ahead - behind).mT / (2 * _NUDGE)

    def slopes(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density's gradient and Hessian."""
        gradients = self._evaluate(position + _NUDGE * np.eye(len(self) + 1, len(self), -1))[2]
        return gradients[0], (gradients[1:] - gradients[0]) / _NUDGE

    def values(self, position: Any) -> jax.Array:
        """In traced code."""
        return self._constrained(position)[1]

    def log_density(self, position: Any) -> jax.Array:
        """In traced code, and but for a constant."""
        return self._constrained(position)[0]

    def _constrained(self, position: Any) -> tuple[Any, jax.Array]:
        named, density = {}, 0.0
        for name, free in unpacked(self.centre + self.scale * position, self.free_shapes).items():
            prior = self._distributions[name]
            transform = biject_to(prior.support)
            named[name] = value = transform(free)
            density += (
                prior.log_prob(value).sum() + transform.log_abs_det_jacobian(free, value).sum()
            )
        named = self._derived(named)
        return density, jnp.concatenate([jnp.ravel(named[name]) for name in self.shapes])

    def _evaluated(self, position: Any) -> tuple[jax.Array, ...]:
        (density, values), slopes = jax.value_and_grad(self._constrained, has_aux=True)(position)
        return values, density, slopes

    def _unconstrained_draws(self) -> dict[str, jax.Array]:
        draws = {}
        for seed, (name, each) in enumerate(self._distributions.items()):
            try:
                drawn = each.sample(jax.random.key(seed, impl="rbg"), (_DRAWS,))  # quick to compile
                draws[name] = biject_to(each.support).inv(drawn)
            except (NotImplementedError, TypeError, ValueError) as error:
                raise InputError(
                    f"The prior of {name!r} must be a continuous distribution that can be drawn "
                    f"from, and {type(each).__name__} is not. For a flat one, use a wide Normal."
                ) from error
        return draws
