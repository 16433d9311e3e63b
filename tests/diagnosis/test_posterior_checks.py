import numpy as np
import pytest
from scipy.signal import lfilter

from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.posterior_checks import predictive_check, predictive_groups, sampler_check
from causalseq.stats.arma import Noise, Runs

RANDOM = np.random.default_rng(0)
MIXED = RANDOM.normal(size=(4, 500, 2))


@pytest.mark.parametrize(
    ("draws", "divergent", "outcome"),
    [
        (MIXED, 0, "passed"),
        (MIXED + np.arange(4)[:, None, None] * [0, 0.5], 0, "failed"),
        (MIXED, 100, "failed"),
    ],
    ids=["mixed", "apart", "divergent"],
)
def test_chains_must_agree_and_run_smoothly(draws, divergent, outcome):
    diverging = np.arange(2000).reshape(4, 500) < divergent
    assert sampler_check([draws], diverging).outcome == outcome


@pytest.mark.parametrize(("weight", "outcome"), [(0.7, "passed"), (0.3, "failed")])
def test_simulated_noise_must_look_like_the_residuals(weight, outcome):
    residuals = lfilter([1, 0.7], [1], np.random.default_rng(1).normal(size=2000))[:, None]
    noise = {"noise_scale": np.ones((4, 100, 1)), "moving_average": np.full((4, 100, 1, 1), weight)}
    groups = predictive_groups(residuals, Runs(np.zeros(2000), np.arange(2000)), ("a",), noise, 0)
    assert predictive_check(groups, Explanation(Noise(1))).outcome == outcome
