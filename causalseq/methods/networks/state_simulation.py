"""DoubIL's stage 1, p(s | z), by a simulator."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from causalseq.errors import InputError
from causalseq.methods.networks.padding import in_blocks
from causalseq.policies.policy_class import Trainable
from causalseq.scm.environment import Simulator
from causalseq.training.sample import Sample


def simulated_sampler(
    sample: Sample, simulator: Simulator, cloned: Trainable, lag: int, rows: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Step from the state `lag` steps earlier, which all `rows` have, under the cloned policy."""
    demos, states, actions = sample.demos, sample.state_units, sample.action_units
    sizes = simulator.observation_size, simulator.action_size
    if simulator.discrete or sizes != (len(states.centre), len(actions.centre)):
        raise InputError(
            f"env has {sizes[0]} numbers a state and {sizes[1]} an action, and the log has "
            f"{len(states.centre)} and {len(actions.centre)}. Pass the environment of this log."
        )
    residuals = (sample.actions - cloned.on(sample.states)) * demos.usable[:, None]
    earlier = {back: demos.earlier(back) for back in range(lag, 0, -1)}

    def draw(wanted: np.ndarray) -> np.ndarray:
        # The noise is another row's run of residuals, which keeps its size and its memory.
        drawn, donors = sample.states[earlier[lag][wanted]], sample.random.choice(rows, len(wanted))
        for sources in earlier.values():
            noise = residuals[sources[donors]] * (sources[donors] >= 0)[:, None]
            taken = actions.natural(cloned.on(drawn) + noise)
            origins = states.natural(drawn)
            drawn = states.standard(
                in_blocks(partial(_step, simulator), sample.random, origins, taken)
            )
        if not np.isfinite(drawn).all():
            raise InputError(
                "env gave NaN or infinity from a logged state. Mend it, or leave it out."
            )
        return drawn

    return draw


@jax.jit
def _step(simulator: Simulator, seed: Any, states: Any, actions: Any) -> jax.Array:
    def one(state: Any, action: Any, keys: jax.Array) -> jax.Array:
        return simulator.step(simulator.start_from(state, keys[0]), action, keys[1])[1]

    return jax.vmap(one)(states, actions, jax.random.split(jax.random.key(seed), (len(states), 2)))
