"""A law's posterior as a NumPyro program, for NUTS.

The chains move in the standard normals of the hierarchy at the peak. There each group is centred as
far as its own steps pin it down, so no funnel forms, whether the groups say much or little.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist

from causalseq.diagnosis.posterior_checks import sampler_check
from causalseq.methods.parametric.importance import Sample
from causalseq.methods.parametric.peaks import Peak
from causalseq.methods.parametric.target import Target
from causalseq.stats.hierarchy import Point
from causalseq.stats.nuts import factor, run_chains

_CHAINS, _WARMUP, _DRAWS = 4, 200, 500


def program(peak: Peak) -> None:
    target, (shared, deviations, spreads) = peak.target, peak.point
    sizes = np.cumsum([len(shared), deviations.size, len(spreads)])
    # The normal only places the chains' starts; masked, it adds nothing to the density.
    moves = numpyro.sample("moves", dist.Normal(np.zeros(sizes[-1])).mask(False))
    common, own, wider = jnp.split(moves, sizes[:-1])
    given = peak.quadratic.given(spreads * jnp.exp(wider / np.sqrt(2 * len(deviations))))
    point = Point(*given.at(common, own.reshape(deviations.shape)))
    for name, part in point._asdict().items():
        numpyro.deterministic(name, part)
    position, rest = jnp.split(point.shared, [target.size])
    factor("volume", given.log_volume)
    factor("priors", target.law.priors.log_density(position))
    factor("groups", point.log_prior())
    factor("nuisance", dist.Normal(0, target.scales).log_prob(rest).sum())
    nuisance = target.nuisance(point.shared)
    factor("log", target.likelihood.traced(_outputs(target, point), nuisance) / target.temper)


def by_nuts(peak: Peak, seed: int) -> Sample:
    target = peak.target
    with jax.enable_x64(True):
        model = partial(program, peak)
        draws, statistics = run_chains(
            model, seed, _DRAWS, _WARMUP, _CHAINS, deterministic=True, acceptance=0.9
        )
    points = Point(*(draws[name] for name in Point._fields))
    densities = [
        list(map(target.densities, map(target.outputs, values), shared))
        for values, shared in zip(target.values(points), points.shared, strict=True)
    ]
    judged = [points.shared[..., : target.size], points.spreads]
    check = sampler_check(judged, statistics["diverging"])
    return Sample(points, np.array(densities), check, statistics)


def _outputs(target: Target, point: Point) -> Any:
    """With forward slopes: a gradient taken backward is NaN if a branch that is not taken is."""
    formula, states = target.law.formula, target.likelihood.states
    values = jax.vmap(target.law.priors.values)(target.positions(point))[target.readers]
    held = jax.lax.stop_gradient(values)
    slopes = jax.vmap(formula.step_slopes)(held, states)
    return jax.vmap(formula.step)(held, states) + (slopes * (values - held)[:, None]).sum(-1)
