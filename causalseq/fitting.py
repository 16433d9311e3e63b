"""The verb `fit`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.binding import checked_columns
from causalseq.errors import InputError, whole_number
from causalseq.graph import Graph
from causalseq.methods.auto import Auto
from causalseq.methods.method import Method, Problem
from causalseq.phrases import counted
from causalseq.policies.policy_class import PolicyClass
from causalseq.results.building import build_fit
from causalseq.results.result import Fit
from causalseq.stats.habits import Wanted
from causalseq.threads import one_blas_thread

if TYPE_CHECKING:
    from causalseq.scm.model import Model


def fit(
    demos: Demonstrations,
    method: Method | None = None,
    *,
    policy: Any = None,
    graph: Graph | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    env: Any = None,
    expert: Any = None,
    seed: int = 0,
    model: Model | None = None,
) -> Fit:
    """Learn the expert's policy, with a verdict and a posterior over its error.

    Args:
        demos: From `causalseq.read`, `Demonstrations` or `model.demonstrate`.
        method: Such as `DoubIL(lag=2)`; `Auto()` if left out.
        policy: A policy class such as `MLP()` or `Parametric`, or your own Equinox module. Left
            out, the method picks the simplest class that suits it and the data.
        graph: The causal graph that you believe. Left out, the data choose among the usual ones.
        columns: The columns that a variable of the graph stands for, where its name does not say.
        env: An environment to act in: a model's, or Gymnasium's.
        expert: An expert to ask: `expert(observation, info) -> action`.
        seed: Seeds everything random.
        model: Your own `Model`, with unknowns in its `priors`. It takes the place of the method,
            the policy and the graph: its decision is the policy.

    Examples:
        >>> import numpy as np
        >>> random = np.random.default_rng(0)
        >>> states = random.normal(size=(20, 100))
        >>> actions = -2 * states + 0.1 * random.normal(size=(20, 100))
        >>> result = fit(Demonstrations.from_arrays(states, actions))
        >>> result.verdict, result.policy([[1.0]]).round(1)
        ('identified', array([[-2.]]))
    """
    seed = whole_number("seed", seed, least=0, most=2**32 - 1)
    if model is not None:
        others = {"method": method, "policy": policy, "graph": graph, "columns": columns}
        return _fit_model(demos, model, seed, others | {"env": env, "expert": expert})
    method = Auto() if method is None else method
    mapped = checked_columns(graph, columns)
    problem = Problem(demos, _policy_class(policy), graph, mapped, env, expert, seed)
    _check_arguments(method, problem)
    if env is not None:
        from causalseq.scm.matching import in_observed_order  # it loads JAX

        problem = replace(problem, demos=in_observed_order(demos, env))
    return _fitted(method, problem)


def _fitted(method: Method, problem: Problem) -> Fit:
    with one_blas_thread():
        return build_fit(method, problem, method._estimate(problem))


def _fit_model(demos: Demonstrations, model: Model, seed: int, others: Mapping[str, Any]) -> Fit:
    for name in (name for name, given in others.items() if given is not None):
        raise InputError(
            f"A model has its own graph and policy, and is fitted from the log alone. Leave out "
            f"the argument {name!r}."
        )
    from causalseq.methods.by_model import ByModel, as_modelled  # they load JAX
    from causalseq.scm.model import as_model

    method = ByModel(as_model(model))
    problem = Problem(as_modelled(method.model, demos), seed=seed)
    return _fitted(method, problem)


def _policy_class(policy: Any) -> PolicyClass | None:
    if isinstance(policy, type):
        raise InputError(f"The policy must be an instance: write {policy.__name__}().")
    if policy is None or isinstance(policy, PolicyClass):
        return policy
    from causalseq.policies.module import ModuleClass

    return ModuleClass(policy)


def _check_arguments(method: Method, problem: Problem) -> None:
    if not isinstance(problem.demos, Demonstrations):
        raise InputError(
            f"fit takes Demonstrations, not a {type(problem.demos).__name__}. Make them with "
            "causalseq.read, Demonstrations.from_frame or Demonstrations.from_arrays."
        )
    if isinstance(method, type):
        raise InputError(f"The method must be an instance: write {method.__name__}().")
    if isinstance(method, PolicyClass):
        raise InputError(f"{type(method).__name__} is a policy, not a method. Pass it as policy=.")
    if hasattr(method, "infer"):
        raise InputError("A Model is not a method. Pass it as model=.")
    if not isinstance(method, Method):
        raise InputError(f"The method must be one such as causalseq.DoubIL(), not {method!r}.")
    name = type(method).__name__
    if problem.traits.parametric and (not method._takes_laws or problem.env is not None):
        raise InputError(
            "Parametric and Linear(varying=True) are fitted from the log alone, with no env=, by "
            "Auto, BC, NoiseModel, DoubIL, ResiduIL or Adjustment."
        )
    if problem.traits.habits:
        _check_habits(method, problem)
    if method.access != "offline" and problem.env is None:
        raise InputError(
            f"{name} learns by acting, so it needs an environment. Pass env= to causalseq.fit, or "
            "choose an offline method such as Auto."
        )
    if method.access == "interactive" and problem.expert is None:
        raise InputError(
            f"{name} asks the expert what it would do. Pass expert= to causalseq.fit, or choose "
            "an online method such as GAIL."
        )


def _check_habits(method: Method, problem: Problem) -> None:
    demos, wanted = problem.demos, problem.traits.habits
    if not method._takes_habits or problem.env is not None or demos.discrete:
        raise InputError(
            "Dynamic is fitted by Auto or NoiseModel (--method), to continuous actions, with no "
            "env=. Otherwise put earlier steps in the state, or use history= or Recurrent()."
        )
    actions, states = len(demos.action_names), len(demos.state_names)
    shapes = {"inertia": (actions,), "limits": (2, actions)}
    for habit in Wanted._fields[1:]:
        value, shape = wanted and wanted.value(habit), shapes.get(habit, (actions, states))
        try:
            np.broadcast_to(np.asarray(value), shape)
        except ValueError:
            sizes = f"{counted(actions, 'action')} and {counted(states, 'state column')}"
            raise InputError(f"The shape of {habit}= does not suit a log of {sizes}.") from None
