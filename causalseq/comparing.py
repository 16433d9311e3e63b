"""The verb `compare`: methods by sample sizes by seeds, on a model whose expert is known."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from causalseq.copying import exact_copies, warn_of_inexact_copies
from causalseq.data import Demonstrations
from causalseq.errors import InputError, suggest, whole_number
from causalseq.fitting import fit
from causalseq.methods.method import Method
from causalseq.parallel import run_all
from causalseq.policies.base import Policy
from causalseq.policies.choice import distance
from causalseq.results.result import Fit
from causalseq.scm.environment import simulator_of
from causalseq.scm.evaluation import evaluate
from causalseq.scm.logs import to_demonstrations
from causalseq.scm.model import Model, as_model
from causalseq.scm.simulation import checked_sizes, simulate
from causalseq.scm.system import Values
from causalseq.scm.truth import expert_actions

Measure = Callable[[Fit, np.ndarray], Mapping[str, Any]]
MOST_RUNS = 1_000_000
_COLUMNS = ("method", "episodes", "seed", "verdict", "policy_error", "value", "seconds", "failure")
_KEYWORDS = ("method", "policy", "graph", "columns", "env", "expert", "model")
_UNSEEN = 2**32  # added to a seed, so that a policy is evaluated on noise that it was not fitted to


def compare(
    model: Model,
    methods: Any,
    episodes: int | Iterable[int] = (10, 20),
    steps: int = 200,
    seeds: int | Iterable[int] = range(5),
    executor: Any = None,
    *,
    policy: Any = None,
    env: Any = None,
    measure: Measure | None = None,
) -> pd.DataFrame:
    """Fit each method to each simulated log, and measure it against the model's expert.

    All methods see the same logs, and each gets the environment and the expert only if it needs
    them. A model with unknown parameters draws them anew for each seed.

    Args:
        model: It gives the demonstrations and the truth.
        methods: A list of methods, or a dictionary from a name to a method or to keywords of `fit`.
            A `Model` in a method's place stands for `fit(demos, model=...)`.
        episodes: The sample sizes.
        steps: The length of each episode.
        seeds: The seeds, or how many.
        executor: Any `concurrent.futures` executor, or a Dask client. The numbers do not change.
        policy: The policy class for every method that names none.
        env: Where methods act and values are measured. `model.env` if left out.
        measure: `measure(fit, truth)` returns further columns. `truth` is the expert's noise-free
            action, or each discrete action's probability, at each row of `fit.demos`.

    Returns:
        A row for each run: `method`, `episodes`, `seed`, `verdict`, `policy_error`, `value` (the
        mean return, NaN without a reward), `seconds` to fit, and `failure`, which is empty unless
        the run raised an error.
    """

    def further(fit: Fit, truth: np.ndarray, _: Values) -> Mapping[str, Any]:
        return measure(fit, truth) if measure else {}

    study = _Fits(as_model(model), _entries(methods, policy), steps, env, further)
    return run_study(study, episodes, seeds, executor)


class Run(NamedTuple):
    method: str
    episodes: int
    seed: int


@dataclasses.dataclass(frozen=True)
class Study(ABC):
    """What is done with each run's simulated log. `entries` holds each method's keywords."""

    model: Model
    entries: dict[str, dict[str, Any]]
    steps: int
    _: dataclasses.KW_ONLY
    in_parallel: bool = False
    x64: bool = dataclasses.field(default_factory=lambda: jax.config.read("jax_enable_x64"))

    def __call__(self, run: Run) -> dict[str, Any]:
        with jax.enable_x64(self.x64):  # the caller's precision does not reach a worker by itself
            return self.row(run, *simulated(self.model, run.episodes, self.steps, run.seed))

    @abstractmethod
    def row(
        self, run: Run, drawn: Values, demos: Demonstrations, truth: np.ndarray
    ) -> dict[str, Any]:
        """The run's columns in the table."""


@dataclasses.dataclass(frozen=True)
class _Fits(Study):
    env: Any
    measure: Callable[[Fit, np.ndarray, Values], Mapping[str, Any]]
    valued: bool = True

    def row(
        self, run: Run, drawn: Values, demos: Demonstrations, truth: np.ndarray
    ) -> dict[str, Any]:
        model = self.model.do(**drawn)
        keywords = self._keywords(model, run.method)
        start = time.perf_counter()
        result = fit(demos, seed=run.seed, **keywords)
        seconds = time.perf_counter() - start
        return {
            "verdict": result.verdict,
            "policy_error": true_error(result.policy, demos, truth),
            "value": self._value(model, result.policy, run.seed),
            "seconds": seconds,
            **self.measure(result, truth, drawn),
        }

    def _keywords(self, model: Model, name: str) -> dict[str, Any]:
        keywords = dict(self.entries[name])
        access = getattr(keywords.get("method"), "access", "offline")
        if "env" in keywords:
            keywords["env"] = self._own(keywords["env"])
        elif access != "offline":
            keywords["env"] = model.env if self.env is None else self._own(self.env)
        if access == "interactive" and "expert" not in keywords:
            keywords["expert"] = model.expert
        return keywords

    def _own(self, env: Any) -> Any:
        """An environment that no other run steps meanwhile."""
        if env is None or simulator_of(env) is not None:
            return env
        if copies := exact_copies(env, 1):
            return copies[0]
        if not self.in_parallel:
            return env
        warn_of_inexact_copies()
        return copy.deepcopy(env)

    def _value(self, model: Model, policy: Policy, seed: int) -> float:
        system = model._system
        rewarded = system.reward is not None and system[system.action].timed
        if not self.valued or (self.env is None and not rewarded):
            return np.nan
        env = model.env if self.env is None else self._own(self.env)
        return float(evaluate(policy, env, steps=self.steps, seed=seed + _UNSEEN).mean())


def measure_runs(
    model: Model, keywords: dict[str, Any], steps: int, measure: Any, **runs: Any
) -> pd.DataFrame:
    """`compare` for one method, without its value. `measure` also takes the true unknowns."""
    study = _Fits(
        as_model(model), _entries({"": keywords}, None), steps, None, measure, valued=False
    )
    return run_study(study, **runs)


def run_study(study: Study, episodes: Any, seeds: Any, executor: Any) -> pd.DataFrame:
    system = study.model._system
    system.require_roles("A comparison")
    sizes = _numbers("episodes", episodes if isinstance(episodes, Iterable) else [episodes], 1)
    listed = seeds if isinstance(seeds, Iterable) else range(whole_number("seeds", seeds))
    seeds = _numbers("seeds", listed, 0)
    checked_sizes(system, max(sizes), study.steps, 0)
    if (count := len(study.entries) * len(sizes) * len(seeds)) > MOST_RUNS:
        raise InputError(f"That is {count:,} runs, and the limit is {MOST_RUNS:,}. Ask for fewer.")
    runs = [Run(*run) for run in itertools.product(study.entries, sizes, seeds)]
    rows, study = [], dataclasses.replace(study, in_parallel=executor is not None)
    for run, result in zip(runs, run_all(study, runs, executor, "Fitting"), strict=True):
        if isinstance(result, Exception):
            result = {"failure": f"{type(result).__name__}: {result}"}
        empty = dict.fromkeys(_COLUMNS, np.nan) | {"verdict": None, "failure": None}
        rows.append(empty | result | run._asdict())
    return pd.DataFrame(rows)


def true_error(policy: Policy, demos: Demonstrations, truth: np.ndarray) -> float:
    return distance(policy.predict(demos), truth, demos)


def linear_gains(states: np.ndarray, truth: np.ndarray) -> np.ndarray | None:
    """The expert's (action, state) gains, if it is linear and the states determine them."""
    states, truth = states - states.mean(0), truth - truth.mean(0)
    gains, _, rank, _ = np.linalg.lstsq(states, truth, rcond=1e-6)
    exact = np.abs(truth - states @ gains).max() <= 1e-4 * np.abs(truth).max()
    return gains.T if exact and rank == states.shape[1] else None


def simulated(
    model: Model, episodes: int, steps: int, seed: int
) -> tuple[Values, Demonstrations, np.ndarray]:
    """This seed's unknowns, its log, and the truth at each row."""
    system = model._system
    arrays = simulate(system, episodes, steps, seed)
    drawn = {name: arrays[name] for name in system.unknowns}
    truth = expert_actions(model.graph, system, arrays, seed)
    return drawn, to_demonstrations(system, arrays), truth.astype(float)


def _numbers(name: str, values: Iterable[Any], least: int) -> list[int]:
    listed = itertools.islice(values, MOST_RUNS + 1)
    numbers = [whole_number(name, value, least) for value in listed]
    if not numbers:
        raise InputError(f"{name} is empty. Give at least one.")
    return numbers


def _entries(methods: Any, policy: Any) -> dict[str, dict[str, Any]]:
    """The keywords of `fit`, by the name that the table shows."""
    if not isinstance(methods, Mapping):
        listed = list(methods) if isinstance(methods, list | tuple) else [methods]
        methods = dict(zip(_names(listed), listed, strict=True))
    if not methods:
        raise InputError("methods is empty. Give at least one, such as causalseq.BC().")
    entries = {}
    for name, entry in methods.items():
        keywords = dict(entry) if isinstance(entry, Mapping) else {"method": entry}
        if isinstance(keywords.get("method"), Model):
            keywords["model"] = keywords.pop("method")
        for keyword in keywords.keys() - _KEYWORDS:
            raise InputError(f"{name!r} has the keyword {keyword!r}. {suggest(keyword, _KEYWORDS)}")
        if not isinstance(keywords.get("method"), Method | None):
            raise InputError(
                f"A method is an instance such as causalseq.DoubIL(), not {keywords['method']!r}."
            )
        entries[name] = {"policy": None if "model" in keywords else policy} | keywords
    return entries


def _names(methods: list[Any]) -> list[str]:
    """Class names, told apart by their settings, or by number, where two are of one class."""
    kinds = Counter(type(method) for method in methods)
    names = [type(m).__name__ if kinds[type(m)] == 1 else repr(m) for m in methods]
    return [
        n if names.count(n) == 1 else f"{n} #{names[: i + 1].count(n)}" for i, n in enumerate(names)
    ]
