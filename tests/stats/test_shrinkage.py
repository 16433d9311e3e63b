import numpy as np
import pytest
from scipy.stats import multivariate_normal

from causalseq.stats.shrinkage import Ridge

NOISE = 0.3


@pytest.fixture
def seen():
    return np.random.default_rng(0).normal(size=(5, 7))


def ridge(seen, shapes, scales):
    return Ridge(seen, shapes, np.array(scales), NOISE * np.eye(len(seen)))


def test_one_prior_gives_the_normal_posterior(seen):
    random, shape = np.random.default_rng(1), np.diag(np.arange(1, 8) / 7)
    model, moments = ridge(seen, [shape], [2.0]), random.normal(size=5)
    covariance = np.linalg.inv(np.linalg.inv(4 * shape**2) + seen.T @ seen / NOISE**2)
    assert model.mean(moments) == pytest.approx(covariance @ seen.T @ moments / NOISE**2)
    noise = NOISE * random.normal(size=(100_000, 5))
    errors = model.errors(model.plausibility(moments), noise, 0.0, random)
    assert np.cov(errors.T) == pytest.approx(covariance, abs=0.02)


def test_priors_are_weighed_by_their_marginal_likelihoods(seen):
    shapes, scales = [np.eye(7), np.eye(7)[:, :2]], [0.1, 0.5, 2.0]
    moments = np.random.default_rng(2).normal(size=5)
    densities = [
        multivariate_normal(cov=NOISE**2 * np.eye(5) + scale**2 * seen @ s @ s.T @ seen.T).pdf(
            moments
        )
        for s in shapes
        for scale in scales
    ]
    weighed = ridge(seen, shapes, scales).plausibility(moments)
    assert weighed.ravel() == pytest.approx(densities / np.sum(densities))
