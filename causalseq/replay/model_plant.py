"""A `Model` as the plant: its state's mechanisms, with all their noise at its mean."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.replay.plant import Plant
from causalseq.replay.roles import Roles, moved_by
from causalseq.scm.logs import check_widths, logged_columns
from causalseq.scm.model import Model
from causalseq.scm.system import lag_of, name_of
from causalseq.stats.route import Term


class ModelPlant:
    """`exogenous` has the columns that the model's graph lets no action reach."""

    def __init__(self, model: Model, demos: Demonstrations) -> None:
        self.system = system = model._system
        check_widths(system, demos)
        self.demos, self.moved = demos, moved_by(model.graph, [system.action])
        logged, own = logged_columns(system, demos), (*system.state, system.action)
        self.logged = {
            name: x for name, x in logged.items() if name in own or name not in self.moved
        }
        self.order = [part for name in system.state for part in logged[name]]
        fixed = (name for name in logged if name not in self.moved and name != system.action)
        self.exogenous = [part for name in fixed for part in logged[name]]

    def plant(self, roles: Roles) -> Plant:
        inputs: dict[Term, None] = {}

        def noted(term: Term) -> float:
            inputs[term] = None
            return 0.0

        jax.eval_shape(lambda: self._next_state(noted))
        order = [self.order.index(self.demos.state_names[column]) for column in roles.own]
        step = jax.vmap(lambda row: self._next_state(dict(zip(inputs, row, strict=True)).get))
        compiled = jax.jit(step)

        def predict(values: np.ndarray) -> np.ndarray:
            padding = (1 << len(values).bit_length()) - len(values)  # so that few shapes compile
            with jax.enable_x64(True):
                following = compiled(np.pad(values, ((0, padding), (0, 0)), "edge"))
                return np.asarray(following)[: len(values), order]

        return Plant("model", tuple(inputs), predict)

    def _next_state(self, read: Any) -> jax.Array:
        parts = (self._value(name, -1, read, ()) for name in self.system.state)
        return jnp.concatenate([jnp.ravel(part) * 1.0 for part in parts])

    def _value(self, name: str, lag: int, read: Any, asking: tuple[str, ...]) -> Any:
        """A variable `lag` steps before the action. `asking` are those that are waiting for it."""
        variable = self.system[name]
        if name in self.logged and (lag >= 0 or name not in self.moved):
            return variable.cast(jnp.array([read(Term(part, lag)) for part in self.logged[name]]))
        self._check(name, name in asking)
        if name in asking:  # noise that lasts, which the recovered disturbance holds
            return variable.zeros()
        parents = {
            key: self._value(name_of(key), lag + lag_of(key), read, (*asking, name))
            for key in variable.reads
        }
        outcome = self.system.outcome(variable, parents)
        mean = outcome.mean if isinstance(outcome, Distribution) else outcome
        return jnp.reshape(mean, variable.shape) if variable.words else variable.cast(mean)

    def _check(self, name: str, remembered: bool) -> None:
        variable = self.system[name]
        if variable.shared and variable.words:
            raise InputError(
                f"The plant depends on {name!r}, which has only a prior. Give it a value, as in "
                f"plant=model.do({name}=...)."
            )
        if name in self.moved and (remembered or (variable.words and variable.kind is not float)):
            why = "the log lacks it" if remembered else "its noise does not add to it"
            raise InputError(
                f"This model cannot be the plant: actions move {name!r}, and {why}. Pass a "
                "function of the logged state and action, or leave plant= out."
            )
