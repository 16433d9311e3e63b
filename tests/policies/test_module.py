"""A user's own Equinox module as a policy."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import causalseq as cs
from tests.methods.networks.logs import error, pendulum


class Own(eqx.Module):
    """It has dropout, an integer array and a frozen matrix, and returns a scalar."""

    network: eqx.nn.MLP
    dropout: eqx.nn.Dropout
    order: jax.Array
    frozen: jax.Array

    def __init__(self, width=16, seed=0, activation=jnp.tanh):
        self.network = eqx.nn.MLP(2, "scalar", width, 1, activation, key=jax.random.key(seed))
        self.dropout, self.order, self.frozen = eqx.nn.Dropout(), jnp.array([1, 0]), jnp.eye(2)

    def __call__(self, state):
        return self.network(self.dropout(jax.lax.stop_gradient(self.frozen) @ state[self.order]))


class Root(eqx.Module):
    gain: jax.Array

    def __call__(self, state):
        return jnp.sqrt(self.gain @ state)


@pytest.fixture(scope="module")
def fitted():
    return cs.fit(pendulum(), cs.ResiduIL(), policy=Own())


def test_a_module_is_deconfounded(fitted):
    demos = pendulum()
    assert fitted.verdict == "identified"
    assert error(fitted.policy, demos) < 0.5 * error(fitted.bc, demos)
    assert isinstance(fitted.policy.module, Own)
    assert np.array_equal(fitted.policy.module.frozen, np.eye(2))


def test_it_loads_into_a_module_of_the_same_structure(fitted, tmp_path):
    fitted.save(tmp_path)
    loaded, states = cs.load(tmp_path, like=Own(seed=1)), pendulum().states
    assert np.array_equal(loaded.policy(states), fitted.policy(states))
    assert np.array_equal(loaded.error_of(loaded.bc), fitted.error_of(fitted.bc))
    assert loaded.policy.start()(states[3]) == pytest.approx(fitted.policy(states)[3], abs=1e-4)
    with pytest.raises(cs.InputError, match="like=module"):
        cs.load(tmp_path)
    with pytest.raises(cs.InputError, match="shapes"):
        cs.load(tmp_path, like=Own(width=8))
    with pytest.raises(cs.InputError, match="activations"):
        cs.load(tmp_path, like=Own(activation=jax.nn.relu))


def test_a_module_too_simple_for_the_expert_is_contradicted():
    line = eqx.nn.Linear(2, 1, key=jax.random.key(0))
    result = cs.fit(pendulum(order=0), cs.BC(), policy=line)
    assert result.verdict == "contradicted"
    assert "your module" in str(result)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (lambda: Root(np.ones(3)), "calling it raised"),
        (lambda: Root(np.ones((4, 2))), "returns 4 numbers"),
        (lambda: eqx.nn.Lambda(jnp.sum), "nothing to train"),
        (lambda: Root(np.ones(2)), "diverged"),
    ],
)
def test_a_module_that_cannot_be_trained_is_refused(module, message):
    with pytest.raises(cs.InputError, match=message):
        cs.fit(pendulum(), cs.BC(), policy=module())
