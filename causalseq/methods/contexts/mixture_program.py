"""The latent-context model as a NumPyro program, with each episode's context summed out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist

from causalseq.diagnosis.check import Check
from causalseq.diagnosis.posterior_checks import sampler_check
from causalseq.methods.contexts.dirichlet_tables import TableFit
from causalseq.methods.contexts.mixture import Mixture, Part
from causalseq.methods.contexts.regressions import PRIOR_SCALE, LinesFit, LogitsFit
from causalseq.policies.factors import Factor
from causalseq.stats.nuts import factor, run_chains

_CHAINS, _WARMUP, _DRAWS = 2, 200, 300


def program(mixture: Mixture, parts: Sequence[Part]) -> None:
    """Each part draws its parameters, and scores every episode in every context."""
    shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(mixture.contexts)))
    scores = jnp.log(shares) + jnp.zeros(mixture.membership.shape)
    for index, part in enumerate(parts):
        with numpyro.handlers.scope(prefix=str(index)):
            scores += _SCORES[type(part)](part, mixture.contexts)
    factor("episodes", jax.nn.logsumexp(scores, axis=1).sum())


def posterior_means(mixture: Mixture, seed: int) -> tuple[np.ndarray, dict[Part, Factor], Check]:
    """The log prior and the factors that differ by context, by NUTS; and a check of the chains.

    The chains start where EM ended, so that they keep to one labelling of the contexts.
    """
    parts = [part for part in mixture.parts if part.varying]
    start = {"shares": np.exp(mixture.log_prior)}
    for index, part in enumerate(parts):
        start |= {f"{index}/{name}": value for name, value in _point(part).items()}

    with jax.enable_x64(True):
        model = partial(program, mixture, parts)
        draws, statistics = run_chains(model, seed, _DRAWS, _WARMUP, _CHAINS, starts=start)
    means = {name: value.mean((0, 1)) for name, value in draws.items()}
    factors = {
        part: _factor(part, {name: means[f"{index}/{name}"] for name in _point(part)})
        for index, part in enumerate(parts)
    }
    return np.log(means["shares"]), factors, sampler_check(draws.values(), statistics["diverging"])


def _table(part: TableFit, contexts: int) -> jax.Array:
    model = part.model
    prior = dist.Dirichlet(jnp.full(model.size, part.strength / model.size))
    rows = _rows(part)
    chances = numpyro.sample("chances", prior.expand([rows.max() + 1]).to_event())
    return model.by_episode.toarray() @ jnp.log(chances[rows[model.cell], model.value[:, None]])


def _rows(part: TableFit) -> np.ndarray:
    """(cell, context): which row of chances applies, under each cell's likeliest pattern."""
    contexts = part.contexts
    patterns = np.vstack([np.zeros(contexts), np.arange(contexts), np.eye(contexts)])
    groups = patterns[part.patterns.argmax(1)] + contexts * np.arange(len(part.patterns))[:, None]
    return np.unique(groups, return_inverse=True)[1].reshape(groups.shape)


def _weights(part: LinesFit | LogitsFit) -> jax.Array:
    common, shifts = (
        numpyro.sample(name, dist.Normal(0, PRIOR_SCALE).expand(value.shape).to_event())
        for name, value in part.weights._asdict().items()
    )
    return common + jnp.pad(shifts, [(0, 0), (0, len(common) - shifts.shape[1])])


def _lines(part: LinesFit, contexts: int) -> jax.Array:
    products = part.model.products
    signed = jnp.column_stack([_weights(part), -jnp.ones(contexts)])
    squares = jnp.einsum("ci,eij,cj->ec", signed, products, signed)
    return -0.5 * squares / part.variance


def _logits(part: LogitsFit, contexts: int) -> jax.Array:
    model = part.model
    weights = _weights(part).reshape(contexts, model.size, model.free)
    logits = jnp.pad(jnp.einsum("rf,cfv->rcv", model.design, weights), [(0, 0), (0, 0), (1, 0)])
    scores = dist.Categorical(logits=logits).log_prob(model.value[:, None])
    return jax.ops.segment_sum(scores, model.episode, model.log.episodes)


_SCORES: dict[type, Any] = {TableFit: _table, LinesFit: _lines, LogitsFit: _logits}


def _point(part: Part) -> dict[str, np.ndarray]:
    if not isinstance(part, TableFit):
        return part.weights._asdict()
    rows, table = _rows(part), np.exp(part.factor().log_table[:-1])
    chances = np.zeros((rows.max() + 1, table.shape[-1]))
    chances[rows] = table
    return {"chances": chances}


def _factor(part: Part, means: dict[str, np.ndarray]) -> Factor:
    if not isinstance(part, TableFit):
        return replace(part, weights=part.weights._replace(**means)).factor()
    table = part.factor()
    table.log_table[:-1] = np.log(means["chances"][_rows(part)])
    return table
