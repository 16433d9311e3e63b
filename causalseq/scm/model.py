"""A structural causal model: one declaration that simulates, intervenes and infers."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.graph import Graph
from causalseq.graph.causal_graph import as_graph
from causalseq.scm import logs
from causalseq.scm.declaration import declare
from causalseq.scm.environment import Expert, Simulator, check_interactive
from causalseq.scm.gym_view import ModelEnv
from causalseq.scm.intervention import intervene
from causalseq.scm.simulation import simulate

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from causalseq.policies.base import Policy
    from causalseq.scm.beliefs import Revelation


class Model:
    """A causal graph with one mechanism for each variable. It never changes.

    A parentless variable is also drawn for the steps before 0. Any other value before step 0 is
    that variable's `initial`, else zeros.

    Args:
        graph: It limits what each mechanism may read.
        mechanisms: For each variable, a function of its parents `v`, as in `v["s[t-1]"]`, that
            returns a NumPyro distribution or an array, for one step of one episode.
        initial: What replaces a mechanism at step 0: a distribution, a value, or a function of
            the variable's constant parents.
        priors: Parameters that all episodes share and any mechanism may read, as in `v["K"]`.
            A distribution declares an unknown, and a value one that is known.
        state: The variable, or several, that a policy reads. `s` if left out.
        action: The variable that the log records as the action. `a` if left out.
        decision: The expert's action before any disturbance. The action if left out.
        reward: The variable that `evaluate` sums.
        actions: How many discrete actions there are. Left out, it is read from the action's
            distribution, or is one more than the largest that a trial run takes.

    Examples:
        >>> import numpyro.distributions as dist
        >>> model = Model(
        ...     Graph.parse("s[t-1] -> s[t] <- a[t-1]; s[t] -> a[t]"),
        ...     mechanisms={
        ...         "s": lambda v: v["s[t-1]"] + v["a[t-1]"],
        ...         "a": lambda v: dist.Normal(-0.5 * v["s[t]"], 1.0),
        ...     },
        ... )
        >>> model.do(a=1.0).sample(episodes=1, steps=3)["s"].values
        array([[1., 2., 3.]], dtype=float32)
    """

    def __init__(
        self,
        graph: Graph,
        mechanisms: Mapping[str, Any],
        *,
        initial: Mapping[str, Any] | None = None,
        priors: Mapping[str, Any] | None = None,
        state: str | Sequence[str] | None = None,
        action: str | None = None,
        decision: str | None = None,
        reward: str | None = None,
        actions: int | None = None,
    ) -> None:
        self._graph = as_graph(graph)
        roles = state, action, decision, reward, actions
        self._system = declare(graph, mechanisms, initial or {}, priors or {}, *roles)

    @property
    def graph(self) -> Graph:
        """The causal graph, as interventions have left it."""
        return self._graph

    def sample(self, episodes: int = 20, steps: int = 200, seed: int = 0) -> xr.Dataset:
        """Every variable, latent or not, shaped (episode, step, ...).

        A constant repeats along `step`. Unknown parameters are drawn once for all episodes, and
        are included with their own shape.
        """
        return logs.to_dataset(self._system, simulate(self._system, episodes, steps, seed))

    def demonstrate(self, episodes: int = 20, steps: int = 200, seed: int = 0) -> Demonstrations:
        """What a logger would have seen of `sample`: no latent variable, and no reward.

        A vector `s` gives the columns `s0`, `s1`, ... Other observed variables become extras.
        """
        self._system.require_roles("A demonstration")
        return logs.to_demonstrations(self._system, simulate(self._system, episodes, steps, seed))

    def do(self, /, **interventions: Any) -> Model:
        """A new model, in which each named variable or parameter is set from outside.

        A value or a distribution cuts the variable from its parents, a function is a new mechanism
        over the same parents, and a `Policy` reads the state's history. With one seed, both models
        meet the same noise, so their samples are counterfactuals of each other.
        """
        model = copy.copy(self)
        for name, setting in interventions.items():
            model._graph, model._system = intervene(model._graph, model._system, name, setting)
        return model

    def program(
        self, episodes: int = 20, steps: int = 200, demos: Demonstrations | None = None
    ) -> Any:
        """The model as a NumPyro program, for `Predictive`, `NUTS` and the handlers.

        Without `demos` each variable is a site, shaped (step, episode, ...) as in any NumPyro
        `scan`. With them the sites are the unknowns, and the log's likelihood is a factor.
        Called under no handler, it returns the program with these arguments bound.
        """
        from causalseq.scm.program import program

        return program(self._system, episodes, steps, demos)

    def infer(
        self,
        demos: Demonstrations,
        seed: int = 0,
        *,
        draws: int = 1000,
        warmup: int = 500,
        chains: int = 4,
        target_accept_prob: float = 0.8,
        max_tree_depth: int = 10,
    ) -> xr.DataTree:
        """The posterior of the unknowns in `priors`, and of each episode's latent constants.

        Discrete and linear-Gaussian latent variables are summed out, and NUTS samples the rest. It
        warns of divergences, poor mixing and a second mode. It does not test the model:
        `causalseq.fit(demos, model=model)` does.

        Args:
            draws: How many to keep of each chain, after `warmup` more.
            target_accept_prob: Nearer to 1, NUTS takes smaller steps and diverges less.
            max_tree_depth: A draw takes fewer than 2 to this power of steps.

        Returns:
            The groups `posterior`, `prior`, `log_prior` and `sample_stats`. By episode,
            `log_likelihood`, and the mean action in `observed_data` and `posterior_predictive`.
            `by_step` has those last two for every logged action.
        """
        from causalseq.scm.inference import infer
        from causalseq.scm.sampling import Settings

        settings = seed, draws, warmup, chains, target_accept_prob, max_tree_depth
        return infer(self._system, demos, Settings(*settings).checked())

    def identifiable(self, episodes: int = 20, steps: int = 200, seed: int = 0) -> pd.DataFrame:
        """Before any data are recorded: which unknowns a log of this size would pin down.

        It simulates logs at several draws from the priors.

        Returns:
            By parameter: `identified`, which is false if no length of log would tell it;
            `contraction`, the share of its prior's variance that a log of this size removes; and
            `tied_with`, the parameters with which that log tells it only in combination.
        """
        from causalseq.scm.identifiability import identifiable

        return identifiable(self._system, episodes, steps, seed)

    def belief(self, demos: Demonstrations, on_policy: bool = True) -> xr.DataArray:
        """The exact posterior of the discrete context, given all that came before each action.

        Args:
            demos: The histories.
            on_policy: If true, the actions are interventions and tell nothing of the context. If
                false they are the expert's, and count as evidence.

        Returns:
            Probabilities shaped (episode, step, context), with one axis for each context variable.
        """
        from causalseq.scm.beliefs import belief

        return belief(self._system, demos, on_policy)

    def belief_policy(self, on_policy: bool = True, *, likeliest: bool = False) -> Policy:
        """The policy that acts as the expert would, averaged over its `belief` about the context.

        On policy, it is what DAgger tends to; off policy, what cloning with a history tends to.

        Args:
            on_policy: As for `belief`.
            likeliest: Whether to assume the most probable context, and not average over them.
        """
        from causalseq.scm.beliefs import belief_policy

        return belief_policy(self._system, on_policy, likeliest)

    def reveals_context(
        self, policy: Policy | None = None, *, episodes: int = 100, steps: int = 500, seed: int = 0
    ) -> Revelation:
        """Whether a learner's own history eventually tells it the context. Judged by simulation.

        Args:
            policy: How the learner acts. The on-policy `belief_policy` if left out.
        """
        from causalseq.scm.beliefs import reveals

        learner = self.do(**{self._system.action: policy or self.belief_policy()})
        return reveals(self._system, simulate(learner._system, episodes, steps, seed))

    @cached_property
    def env(self) -> ModelEnv:
        """A Gymnasium environment in which the caller sets the action, free of disturbances."""
        check_interactive(self._system, "An environment")
        return ModelEnv(Simulator(self._system, self._system.action))

    @cached_property
    def disturbed_env(self) -> ModelEnv:
        """An environment in which the caller sets the decision, under the expert's disturbances."""
        check_interactive(self._system, "An environment")
        return ModelEnv(Simulator(self._system, self._system.decision))

    @cached_property
    def expert(self) -> Expert:
        """`expert(observation, info)`: the decision, given what either environment returned."""
        check_interactive(self._system, "An expert")
        return Expert(self._system)

    def __getstate__(self) -> dict[str, Any]:
        # A copy must not inherit the environments, which may be in the middle of an episode.
        return {"_graph": self._graph, "_system": self._system}

    def __repr__(self) -> str:
        parts = (f"{v.key}{list(v.shape) or ''}" for v in self._system.variables)
        return f"Model({', '.join(parts)})"


def as_model(model: Any) -> Model:
    """`model` itself, or what it returns when called with no arguments."""
    built = model() if callable(model) else model
    if not isinstance(built, Model):
        raise InputError(
            f"Expected a Model, or a function that returns one, not a {type(built).__name__}."
        )
    return built
