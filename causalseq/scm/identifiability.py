"""Which parameters a log would pin down, from logs that are simulated at draws from the priors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro import distributions as dist
from scipy.sparse import csr_array
from scipy.sparse.csgraph import structural_rank

from causalseq.errors import InputError, whole_number
from causalseq.phrases import listed
from causalseq.progress import track
from causalseq.scm.elimination import Plan, exact_relations, make_plan
from causalseq.scm.entries import Masked, masked
from causalseq.scm.information import Information
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.logs import extras
from causalseq.scm.marginal import MOST_INTEGRATED, Marginal, integrable
from causalseq.scm.simulation import diverges, simulate
from causalseq.scm.system import ModelVariable, System, name_of
from causalseq.scm.unknowns import Unknowns, unknown_names

_POINTS, _MOST_TRIES, _TWIN_STARTS = 15, 300, 4
# "Never" is judged on episodes of at least the first length. Past the second, it is extrapolated.
_STEPS = (100, 2000)
_FEWEST_EPISODES, _FEWEST_TERMS, _INTEGRATED_EPISODES, _TERMS_PER_UNKNOWN = 24, 2400, 200, 20
# An exact relation is taken as a reading with noise of this share of its size.
_NEARLY_EXACT = 0.01
# A parameter is tied if knowing the others would divide its variance by this. Its partners are
# those whose correlation with it is at least the second.
_TIED_INFLATION, _TIED_CORRELATION = 100.0, 0.9


def identifiable(system: System, episodes: int, steps: int, seed: int) -> pd.DataFrame:
    """See `Model.identifiable`."""
    episodes, steps = whole_number("episodes", episodes), whole_number("steps", steps)
    seed = whole_number("seed", seed, least=0, most=2**32 - 1)
    system.require_roles("A log")
    with jax.enable_x64(True):
        unknowns, prior = Unknowns.of(system, seed)
        design = _Design.of(unknowns, prior, steps, seed)
        logs = list(islice(design.logs(prior, seed), _POINTS))
        starts = np.clip(prior[::-1], -3, 3)[: len(logs) * _TWIN_STARTS]
        starts = starts.reshape(len(logs), _TWIN_STARTS, -1)
        work = track(list(zip(logs, starts, strict=True)), "Simulating logs")
        found = [design.judged(*log, own, episodes, steps) for log, own in work]
    blind, twinned, nearly, covariances = map(np.array, zip(*found, strict=True))
    # A direction that is blind at only some values is not blind for ever.
    never = blind[blind.diagonal(axis1=1, axis2=2).sum(1).argmin()] | twinned.any(0)
    variances = covariances.diagonal(axis1=1, axis2=2)
    inflation = np.median(
        variances * np.linalg.pinv(covariances, hermitian=True).diagonal(axis1=1, axis2=2), axis=0
    )
    correlations = np.abs(covariances) / np.sqrt(variances[:, :, None] * variances[:, None])
    close = (inflation > _TIED_INFLATION)[:, None] & (
        np.median(correlations, 0) > _TIED_CORRELATION
    )
    labels = np.array(unknowns.labels)
    tied = (never | nearly.any(0) | close | close.T) & ~np.eye(len(labels), dtype=bool)
    table = {
        "identified": ~never.diagonal(),
        "contraction": np.clip(1 - np.median(variances, axis=0), 0, 1),
        "tied_with": [tuple(labels[row].tolist()) for row in tied],
    }
    return pd.DataFrame(table, pd.Index(labels.tolist(), name="parameter"))


@dataclass(frozen=True, eq=False)
class _Design:
    """How the logs are simulated. `system` has a noisy reading of each of the `exact` relations."""

    system: System
    unknowns: Unknowns
    exact: tuple[str, ...]
    episodes: int
    steps: int

    @classmethod
    def of(cls, unknowns: Unknowns, prior: np.ndarray, steps: int, seed: int) -> _Design:
        system = unknowns.system
        plan = make_plan(system, _logged(system), unknown_names(system))
        exact = tuple(n for n, by in exact_relations(system, plan).items() if system[by].shared)
        exact += _outnumbering(system, plan)
        steps = int(np.clip(steps, *_STEPS)) if system[system.action].timed else 1
        needed = _TERMS_PER_UNKNOWN * prior.shape[1]
        episodes = max(_FEWEST_EPISODES, -(-max(_FEWEST_TERMS, needed) // steps))
        if any(not variable.shared for variable in plan.sampled):
            episodes = max(episodes, _INTEGRATED_EPISODES, needed)
        design = cls(system, unknowns, exact, episodes, steps)
        if not exact:
            return design
        log = next(design.logs(prior, seed))[1]
        readings = (_reading(system[name], np.std(log[name_of(name)])) for name in exact)
        return replace(design, system=replace(system, variables=(*system.variables, *readings)))

    def logs(self, prior: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        """Positions from the priors at which the model does not diverge, each with a log."""
        values, stable = self.unknowns.named(prior)[0], False
        for index, position in enumerate(prior[:_MOST_TRIES]):
            fixed = self.system.fixing({name: each[index] for name, each in values.items()})
            arrays = simulate(fixed, self.episodes, self.steps, (seed << 32) + index)
            log = {name: arrays[name].astype(float) for name in _logged(self.system)}
            if not any(map(diverges, log.values())):
                stable = True
                yield position, log
        if not stable:
            raise InputError(
                f"The model diverged at each of {_MOST_TRIES} draws from its priors. Narrow them "
                "to where the loop is stable."
            )

    def judged(
        self, position: np.ndarray, log: Any, starts: np.ndarray, episodes: int, steps: int
    ) -> tuple[np.ndarray, ...]:
        """The pairs that are blind, twinned or nearly twinned; and the posterior's covariance."""
        likelihood = Likelihood.of(self.system, log, cut=tuple(map(name_of, self.exact)))
        if not integrable(likelihood):
            names = listed(sorted({name_of(variable.name) for variable in likelihood.sampled}))
            raise InputError(
                f"identifiable needs the latent variables summed out, and {names} cannot be. It "
                f"takes discrete and linear-Gaussian ones, and up to {MOST_INTEGRATED} further "
                "numbers an episode. Use causalseq.calibrate(model, model.infer) instead."
            )
        likelihood = replace(likelihood, non_centred=likelihood.shiftable)
        whole = asked = self._information(likelihood, position)
        if not whole.regular:
            raise InputError(
                "identifiable cannot judge a model in which an unknown moves a bound on what is "
                "logged, as in a Uniform. Use causalseq.calibrate(model, model.infer) instead."
            )
        if steps < self.steps:
            early = np.arange(self.steps) < steps
            cut = {n: Masked(x.value, x.known & early) for n, x in masked(self.system, log).items()}
            asked = self._information(replace(likelihood, logged=cut), position)
        size = episodes / self.episodes * (max(steps / self.steps, 1) if self.steps > 1 else 1)
        blind = whole.blind_pairs()
        twinned, nearly = np.zeros((2, *blind.shape), bool)
        for twin in whole.twins(starts):
            if (twin.differs & ~blind.diagonal()).any():
                (twinned if twin.exact else nearly)[np.outer(twin.differs, twin.differs)] = True
        sizes, axes = np.linalg.eigh(size * asked.matrix)
        return blind, twinned, nearly, axes / (1 + np.maximum(sizes, 0)) @ axes.T

    def _information(self, likelihood: Likelihood, position: np.ndarray) -> Information:
        marginal = Marginal(jax.device_put(likelihood), self.unknowns)
        return Information(marginal.near(position), position)


def _outnumbering(system: System, plan: Plan) -> tuple[str, ...]:
    """Logged sums of latent variables, if they outnumber those: then some are exact relations."""
    timed = system[system.action].timed
    sums, shocks = (
        [
            v
            for v in map(system.__getitem__, sorted(names))
            if v.timed == timed
            for _ in range(v.size)
        ]
        for names in (plan.gaussian.observed, plan.gaussian.latent)
    )
    sums, names = [v for v in sums if not v.words], [v.name for v in shocks]
    reach = [np.isin(names, [*system.hidden_causes(v.name, plan.logged)]) for v in sums]
    enough = not sums or (shocks and structural_rank(csr_array(np.array(reach))) == len(sums))
    return () if enough else tuple(dict.fromkeys(v.name for v in sums))


def _logged(system: System) -> tuple[str, ...]:
    return (*system.state, system.action, *(variable.name for variable in extras(system)))


def _reading(variable: ModelVariable, size: float) -> ModelVariable:
    def mechanism(parents: Any) -> dist.Distribution:
        exact = jnp.reshape(variable.mechanism(parents), variable.shape)
        return dist.Normal(exact, _NEARLY_EXACT * (size or 1))

    name = f"reading of {variable.name.replace('[0]', ' at first')}"
    noisy = {"words": variable.size, "family": dist.Normal, "kind": float, "initial": None}
    return replace(variable, name=name, mechanism=mechanism, **noisy)  # type: ignore[arg-type]
