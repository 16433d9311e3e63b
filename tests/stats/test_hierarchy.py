"""The arrow-shaped normal against the same posterior written out densely."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import block_diag

from causalseq.stats.hierarchy import Point, Quadratic


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 5), st.sampled_from([(0,), (2,), (0, 2), (0, 1, 2)]))
def test_eliminating_the_groups_gives_the_dense_posterior_and_evidence(seed, groups, varying):
    random, varying = np.random.default_rng(seed), np.array(varying)
    inputs, targets = random.normal(size=(groups, 4, 3)), random.normal(size=(groups, 4))
    point = Point(random.normal(size=3), random.normal(size=(groups, len(varying))), None)
    errors = targets - (inputs * point.by_group(varying)[:, None]).sum(-1)
    gradients = (inputs * errors[..., None]).sum(1)
    quadratic = Quadratic(point, varying, gradients, inputs.mT @ inputs, -point.shared, np.eye(3))
    design = np.hstack([np.vstack(inputs), block_diag(*inputs[..., varying])])

    evidences = []
    for spreads in random.lognormal(size=(2, len(varying))):
        prior = np.diag(np.append(np.ones(3), np.tile(spreads**2, groups)))
        covariance = np.linalg.inv(design.T @ design + np.linalg.inv(prior))
        found, normals = quadratic.given(spreads), np.eye(len(prior) + 1, len(prior), -1)
        drawn = found.at(normals[:, :3], normals[:, 3:].reshape(len(normals), groups, -1))
        flat = np.hstack([drawn.shared, drawn.deviations.reshape(len(normals), -1)])
        np.testing.assert_allclose(flat[0], covariance @ design.T @ targets.ravel(), atol=1e-8)
        root = flat[1:] - flat[0]
        np.testing.assert_allclose(root.T @ root, covariance, atol=1e-8)
        marginal = stats.multivariate_normal(cov=design @ prior @ design.T + np.eye(len(design)))
        exact = marginal.logpdf(targets.ravel()) + np.sum(stats.t(4).logpdf(spreads))
        evidences.append(found.log_marginal - exact - np.log(spreads).sum())
    np.testing.assert_allclose(*evidences, atol=1e-7)
