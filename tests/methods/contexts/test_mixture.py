import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import optimize, special, stats

import causalseq as cs
from causalseq.methods.contexts import mixture_program as program
from causalseq.methods.contexts.dirichlet_tables import Counts
from causalseq.methods.contexts.growth import best_mixture
from causalseq.methods.contexts.log import Log
from causalseq.methods.contexts.regressions import PRIOR_SCALE, Lines, Logits
from tests.methods.contexts.worlds import bandit_log, tracking_log


def site_of(log, role):
    return next(site for site in log.sites if site.role == role)


def halves(log):
    return np.eye(2)[np.arange(log.episodes) % 2]


def tied_design(model, varying):
    context = (model.episode % 2)[:, None]
    return np.hstack([model.design, *(model.design[:, :varying] * (context == c) for c in (0, 1))])


def choices(seed=0):
    """Three actions whose logits are linear in a state, with a slope that the context flips."""
    random = np.random.default_rng(seed)
    side = np.arange(30)[:, None] % 2 * 2 - 1
    x = random.normal(size=(30, 40))
    actions = (2 * (side * x)[..., None] * [-1, 0, 1] + random.gumbel(size=(30, 40, 3))).argmax(-1)
    states = np.dstack([x, side + 2 * random.normal(size=x.shape)])
    return cs.Demonstrations.from_arrays(states, actions, discrete=True)


def test_a_tables_evidence_is_the_product_of_its_forecasts():
    log = Log.of(bandit_log(episodes=6, steps=20))
    site = site_of(log, "next_state")
    fit = Counts(log, site, (1,)).fit(np.ones((6, 1)), 0)
    counts, total = np.full((4, 2), fit.strength / 2), 0.0
    for pull, signal in log.rows[site.rows][:, [1, 2]].astype(int):
        total += np.log(counts[pull, signal] / counts[pull].sum())
        counts[pull, signal] += 1
    assert fit.evidence == pytest.approx(total)


def test_a_tables_chances_sum_to_one_in_every_cell_and_context():
    log = Log.of(bandit_log(episodes=8, steps=10))
    membership = np.random.default_rng(0).dirichlet(np.ones(3), 8)
    table = Counts(log, site_of(log, "next_state"), (0, 1)).fit(membership, 1).factor()
    np.testing.assert_allclose(np.exp(table.log_table).sum(-1), 1)


@pytest.mark.parametrize("varying", [0, 1, 3])
def test_a_lines_evidence_is_the_gaussian_marginal(varying):
    log = Log.of(tracking_log([-1, -2], [-1, 1], episodes=6, steps=15))
    model = Lines(log, site := site_of(log, "expert"))
    fit, design = model.fit(halves(log), varying), tied_design(model, varying)
    covariance = PRIOR_SCALE**2 * design @ design.T + fit.variance * np.eye(len(design))
    marginal = stats.multivariate_normal(
        np.full(len(design), model.centre), covariance * model.spread**2
    )
    assert fit.evidence == pytest.approx(marginal.logpdf(log.rows[site.rows, site.target]))


def test_logits_reach_the_mode_that_scipy_finds():
    log = Log.of(choices())
    model = Logits(log, site := site_of(log, "expert"))
    design = tied_design(model, 3)

    def logs(weights):
        return special.log_softmax(
            np.pad(design @ weights.reshape(-1, 2), [(0, 0), (1, 0)]), axis=1
        )

    def loss(weights):
        taken = logs(weights)[np.arange(len(design)), model.value]
        return weights @ weights / PRIOR_SCALE**2 / 2 - taken.sum()

    expected = logs(optimize.minimize(loss, np.zeros(18)).x)
    found = model.fit(halves(log), 3).factor().log_chances(log.rows[site.rows])
    found = found[np.arange(len(design)), model.episode % 2]
    np.testing.assert_allclose(np.exp(found), np.exp(expected), atol=2e-3)


def test_contexts_that_differ_only_in_a_slope_are_found():
    mixture = best_mixture(Log.of(choices()), None, 0)
    assert mixture.contexts == 2
    assert len({*zip(mixture.membership.argmax(1), np.arange(30) % 2, strict=True)}) == 2


def test_contexts_that_differ_only_in_an_interaction_are_found():
    random = np.random.default_rng(0)
    states = random.integers(2, size=(40, 30))
    actions = states ^ np.arange(40)[:, None] % 2 ^ (random.random(states.shape) < 0.1)
    log = Log.of(cs.Demonstrations.from_arrays(states, actions, discrete=True))
    assert best_mixture(log, None, 0).contexts == 2


def test_em_ends_at_the_mode_of_the_numpyro_program():
    mixture = best_mixture(Log.of(choices()), None, 0)
    parts = [part for part in mixture.parts if part.varying]
    point = {f"{i}/{k}": v for i, part in enumerate(parts) for k, v in program._point(part).items()}

    @jax.jit
    def density(values):
        shares = {"shares": np.exp(mixture.log_prior)}
        return log_density(program.program, (mixture, parts), {}, values | shares)[0]

    top, random = density(point), np.random.default_rng(0)
    assert {type(part.model) for part in parts} == {Lines, Logits}
    for _ in range(10):
        moved = {name: v + 0.03 * random.normal(size=v.shape) for name, v in point.items()}
        assert density(moved) < top
