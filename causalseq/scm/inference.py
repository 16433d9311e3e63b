"""The posterior of a model's unknowns, with all that ArviZ needs to criticise it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import xarray as xr

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.phrases import counted, listed
from causalseq.progress import track
from causalseq.scm import filtering
from causalseq.scm.entries import all_known
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.logs import alphabetical_actions, axes, from_demonstrations
from causalseq.scm.marginal import Marginal, integrable
from causalseq.scm.predictive import replicated
from causalseq.scm.sampling import Sample, Settings, sample
from causalseq.scm.system import ModelVariable, System, Values, name_of
from causalseq.scm.unknowns import Unknowns, unknown_names
from causalseq.stats.chains import (
    ADVISED_EFFECTIVE,
    ADVISED_R_HAT,
    Variables,
    chain_dataset,
    mixing,
)

_TRIED_DRAWS = 64
# How many simulated logs to keep step by step: at most this many, and this many numbers.
_KEPT_LOGS, _KEPT_NUMBERS, _FEWEST_LOGS = 400, 2_000_000, 40
# A second mode counts if it has at least a twentieth of the first one's mass.
_RIVAL_MASS = np.log(20)


def infer(system: System, demos: Demonstrations, settings: Settings) -> xr.DataTree:
    """See `Model.infer`."""
    with jax.enable_x64(True):
        drawn = sampled(system, demos, settings)
        variables = posterior_variables(drawn)
        groups = {"posterior": chain_dataset(variables, **episodes_of(demos, variables))}
        groups |= further_groups(drawn, demos)
        doubts = list(_doubts(drawn, demos))
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    return xr.DataTree.from_dict(
        {name: group.assign_attrs(inference_library="numpyro") for name, group in groups.items()}
    )


def sampled(system: System, demos: Demonstrations, settings: Settings, **options: Any) -> Sample:
    """Refused if the model rules the log out. `options` are those of `make_plan`."""
    logged = from_demonstrations(system, demos)
    unknown_names(system)
    likelihood = jax.device_put(Likelihood.of(system, logged, **options))
    unknowns, prior = Unknowns.of(system, settings.seed)
    if not likelihood.sampled:
        tried = [_by_episode(likelihood, unknowns, position) for position in prior[:_TRIED_DRAWS]]
        best = np.max(np.nan_to_num(tried, nan=0.0), axis=0)
        if not filtering.possible(best).all():
            episode = demos.episode_labels[int(best.argmin())]
            raise InputError(
                f"The model cannot produce episode {episode!r}, whatever its parameters. Widen the "
                "distribution of the variable that it rules out."
            )
    return sample(likelihood, unknowns, prior, settings)


def lasting(likelihood: Likelihood) -> list[ModelVariable]:
    """The latent variables that have one value in each episode, and bear on the log."""
    constants = likelihood.plan.constants
    return [v for v in constants if v.latent and not v.shared and v.name == name_of(v.name)]


def posterior_variables(drawn: Sample) -> Variables:
    """The unknown parameters, and each episode's `lasting` variables."""
    likelihood, system = drawn.likelihood, drawn.likelihood.system
    variables = {name: (tuple(axes(system[name])), x) for name, x in drawn.parameters.items()}
    if lasting(likelihood):
        found = drawn.over_draws(_constants, "Drawing the latent variables")
        variables |= {v.name: (("episode", *axes(v)), found[v.name]) for v in lasting(likelihood)}
    return variables


def episodes_of(demos: Demonstrations, variables: Variables) -> dict[str, list[Any]]:
    """The coordinate `episode`, if any variable has that axis."""
    needed = any("episode" in dimensions for dimensions, _ in variables.values())
    return {"episode": list(demos.episode_labels)} if needed else {}


def further_groups(drawn: Sample, demos: Demonstrations) -> dict[str, xr.Dataset]:
    """All groups but `posterior`, by their paths."""
    system, log_priors = drawn.likelihood.system, drawn.unknowns.named(drawn.positions)[1]
    groups = {
        "sample_stats": chain_dataset({name: ((), x) for name, x in drawn.statistics.items()}),
        "log_likelihood": _log_likelihood(drawn, demos),
        "log_prior": chain_dataset({name: ((), x) for name, x in log_priors.items()}),
        **_predictive(drawn, demos),
    }
    if drawn.unknowns.proper:
        prior = drawn.unknowns.named(drawn.prior[None])[0]
        groups["prior"] = chain_dataset({n: (tuple(axes(system[n])), x) for n, x in prior.items()})
    return groups


def rival_modes(drawn: Sample) -> Iterator[tuple[np.ndarray, list[str]]]:
    """Each mode that the chains should have visited and did not, and what differs there."""
    positions = np.concatenate(drawn.positions)
    for mode in drawn.modes[1:]:
        outside = (mode.position < positions.min(0)) | (mode.position > positions.max(0))
        if outside.any() and mode.log_mass > drawn.modes[0].log_mass - _RIVAL_MASS:
            yield mode.position, np.array(drawn.unknowns.labels)[outside].tolist()


def unscored(drawn: Sample) -> int:
    """How many logged actions the likelihood leaves out, because they read a gap."""
    likelihood, acted = drawn.likelihood, np.asarray(drawn.likelihood.acted)
    if not likelihood.system[likelihood.system.action].timed:
        return int(acted[:, 1:].sum())
    if likelihood.plan.gapless or likelihood.system.action not in likelihood.plan.scored:
        return 0
    return int((acted & ~np.asarray(_informed(likelihood, *drawn.at((0, 0))))).sum())


def _doubts(drawn: Sample, demos: Demonstrations) -> Iterator[str]:
    statistics, settings = drawn.statistics, drawn.settings
    if divergences := int(statistics["diverging"].sum()):
        yield (
            f"{counted(divergences, 'draw')} diverged, so the posterior may be biased. Raise "
            "target_accept_prob toward 1, or tighten the priors."
        )
    if (cut := np.mean(statistics["n_steps"] >= 2**settings.depth - 1)) > 0.1:
        yield f"{cut:.0%} of the draws reached max_tree_depth, which slows mixing. Raise it."
    r_hat, effective = mixing([drawn.positions])
    if r_hat > ADVISED_R_HAT or not effective >= ADVISED_EFFECTIVE:
        yield (
            "The chains have not mixed well: "
            + f"R-hat is up to {r_hat:.3f} ({ADVISED_R_HAT} is advised), and " * (r_hat > 0)
            + f"the effective sample size is as low as {effective:,.0f} ({ADVISED_EFFECTIVE} is "
            "advised). Take more draws, or see model.identifiable."
        )
    for _, names in list(rival_modes(drawn))[:1]:
        yield (
            f"The posterior has a second mode, with other values of {listed(names)}, and the draws "
            "cover only one. Rule one out with a prior, such as one that fixes a sign or an order."
        )
    if not integrable(drawn.likelihood):
        yield (
            f"The pointwise log likelihood is conditional on {_sampled_names(drawn)}, which could "
            "not be summed out. LOO and compare do not hold for it."
        )
    if order := alphabetical_actions(demos):
        yield (
            f"The labels {listed(order)} are taken as the model's actions 0, 1 and so on. For "
            "another order, list them in discrete=."
        )
    if lost := unscored(drawn):
        yield (
            f"{lost:,} of the log's {demos.steps:,} actions are left out, as their mechanism reads "
            "a step that the log lacks. Fill the gaps, or start a new episode after each."
        )


def _sampled_names(drawn: Sample) -> str:
    return listed(sorted({name_of(variable.name) for variable in drawn.likelihood.sampled}))


def _log_likelihood(drawn: Sample, demos: Demonstrations) -> xr.Dataset:
    if marginal := drawn.marginal:
        positions = track(list(np.concatenate(drawn.positions)), "Scoring the episodes")
        values = np.array([_marginal_by_episode(marginal, each) for each in positions])
        values = values.reshape(*drawn.positions.shape[:2], -1)
    else:
        values = drawn.over_draws(_conditional_by_episode, "Scoring the episodes")
    group = chain_dataset({"log": (("episode",), values)}, episode=list(demos.episode_labels))
    return group.assign_attrs(conditional_on="" if marginal else _sampled_names(drawn))


def _predictive(drawn: Sample, demos: Demonstrations) -> dict[str, xr.Dataset]:
    """Each episode's mean action at every draw, and under `by_step` each action at some."""
    likelihood, system = drawn.likelihood, drawn.likelihood.system
    acted, (chains, draws) = np.asarray(likelihood.acted), drawn.positions.shape[:2]
    logged = np.asarray(likelihood.logged[system.action].value, float).reshape(*acted.shape, -1)
    count = np.clip(_KEPT_NUMBERS // logged[acted].size, _FEWEST_LOGS, _KEPT_LOGS) // chains
    chosen = np.unique(np.linspace(0, draws - 1, max(count, 1)).astype(int))

    def mean(actions: np.ndarray) -> np.ndarray:
        return np.where(acted, actions[..., 0], 0).sum(1) / np.maximum(acted.sum(1), 1)

    means, kept = [], []
    for index, draw in enumerate(track(list(np.ndindex(chains, draws)), "Simulating new logs")):
        # Beyond any seed of `demonstrate`, or a simulated log would meet its own noise again.
        actions = replicated(likelihood, drawn.at(draw)[0], (drawn.settings.seed + 1 << 32) + index)
        with np.errstate(invalid="ignore", over="ignore"):  # a draw's closed loop may diverge
            means.append(mean(actions))
            kept += [actions[acted].astype(np.float32)] * (draw[1] in chosen)
    labels, (episode, step) = list(demos.episode_labels), np.nonzero(acted)
    rows = {"episode": ("row", np.array(labels)[episode]), "step": ("row", step)}
    simulated = np.reshape(kept, (chains, len(chosen), len(step), -1))
    names = list(enumerate(demos.action_names))
    by_episode: Variables = {"log": (("episode",), np.reshape(means, (chains, draws, -1)))}
    by_row: Variables = {name: (("row",), simulated[..., at]) for at, name in names}
    seen = {name: ("row", logged[acted][:, at]) for at, name in names}
    return {
        "observed_data": xr.Dataset({"log": ("episode", mean(logged))}, {"episode": labels}),
        "posterior_predictive": chain_dataset(by_episode, episode=labels),
        "by_step/observed_data": xr.Dataset(seen, rows),
        "by_step/posterior_predictive": chain_dataset(by_row, **rows).assign_coords(draw=chosen),
    }


@jax.jit
def _by_episode(likelihood: Likelihood, unknowns: Unknowns, position: Any) -> jax.Array:
    """Each episode's log likelihood, where nothing but the parameters is sampled."""
    parameters = unknowns.at(position)[0]
    return likelihood.each(lambda episode: episode.terms(parameters, {}).sum())


def _marginal_by_episode(marginal: Marginal, position: np.ndarray) -> jax.Array:
    if marginal.grid is None:
        return _by_episode(marginal.likelihood, marginal.unknowns, position)
    return _integrated(marginal, position)


@jax.jit
def _integrated(marginal: Marginal, position: jax.Array) -> jax.Array:
    return marginal.refined(position).terms(position).sum(1)


@jax.jit
def _conditional_by_episode(likelihood: Likelihood, parameters: Values, own: Values, _: Any) -> Any:
    return likelihood.each(lambda episode, own: episode.given_own(parameters, own), own)


@jax.jit
def _constants(likelihood: Likelihood, parameters: Values, own: Values, key: jax.Array) -> Values:
    first = likelihood.completed(parameters, own, key, lambda *_: ())[0]
    return {variable.name: first[variable.name].value for variable in lasting(likelihood)}


@jax.jit
def _informed(likelihood: Likelihood, parameters: Values, own: Values, key: jax.Array) -> jax.Array:
    reads = likelihood.system[likelihood.system.action].reads
    return likelihood.completed(parameters, own, key, lambda known, *_: all_known(known, reads))[1]
