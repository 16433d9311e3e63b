import arviz_plots
import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import causalseq as cs
from causalseq.stats import laplace
from tests import plant
from tests.codes import failed


@pytest.fixture(scope="module")
def sampled():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(laplace, "_WARMUP", 40)
        patch.setattr(laplace, "_DRAWS", 160)
        demos = plant.log(episodes=40, steps=15, weights=(1, 0.7))
        return cs.fit(demos, cs.NoiseModel(1, sampler="nuts"))


def test_nuts_agrees_with_the_approximation_and_serves_arviz(sampled, tmp_path):
    quick, exact = cs.fit(sampled.demos, cs.NoiseModel(1)).summary(), sampled.summary()
    assert "r_hat" not in quick
    assert exact["r_hat"].max() < 1.02
    assert (abs(quick["mean"] - exact["mean"]) < 0.3 * exact["sd"]).all()
    np.testing.assert_allclose(quick["sd"], exact["sd"], rtol=0.25)
    assert sampled.verdict == "identified"
    assert {"sampler", "posterior_predictive"} <= {c.code for c in sampled.diagnosis.checks}

    assert sampled.posterior["log_likelihood"]["log"].sizes["episode"] == 40
    # Unit normal shocks have an entropy of 1.42 a step.
    assert arviz_stats.loo(sampled.posterior).elpd / sampled.demos.steps == pytest.approx(
        -1.44, abs=0.08
    )
    sampled.save(tmp_path / "run")
    assert cs.load(tmp_path / "run").posterior.identical(sampled.posterior)


def test_arviz_criticises_the_sampled_posterior(sampled, tmp_path):
    tree = sampled.posterior
    sensitivity = arviz_stats.psense_summary(tree, var_names=["coefficients"])
    assert (sensitivity["prior"] < 0.05).all()
    assert (sensitivity["likelihood"] > 0.05).all()
    assert arviz_plots.plot_ppc_dist(tree).viz["figure"].item().axes
    one = {"action": sampled.demos.action_names[0]}
    assert arviz_plots.plot_ppc_interval(tree, coords=one).viz["figure"].item().axes
    plt.close("all")
    tree.to_netcdf(tmp_path / "tree.nc")
    with xr.open_datatree(tmp_path / "tree.nc") as saved:
        assert saved.equals(tree)


def test_a_noisy_sensor_contradicts_the_plain_model_and_is_mended_by_modelling_it():
    demos = plant.log(process=0.05, sensor=0.15, episodes=60, steps=50)
    plain = cs.fit(demos, cs.NoiseModel(1))
    assert (plain.verdict, failed(plain)) == ("contradicted", ["innovations", "hausman", "markov"])
    fit = cs.fit(demos, cs.NoiseModel(1, sensor_noise=True))
    assert fit.verdict == "identified"
    assert plant.error(fit.policy, demos) < plant.bound(fit) < plant.error(fit.bc, demos) / 2
    scale = fit.posterior["posterior"]["sensor_scale"].mean(("chain", "draw"))
    np.testing.assert_allclose(scale, 0.15, rtol=0.1)


def test_too_short_a_noise_is_contradicted():
    assert cs.fit(plant.log(weights=(1, 1, 1, 1)), cs.NoiseModel(lag=1)).verdict == "contradicted"


def test_an_offset_is_measured():
    demos = plant.log(weights=(1,), offset=0.5, process=0.05, episodes=60, steps=50)
    fit = cs.fit(demos, cs.NoiseModel(offset=True))
    assert float(fit.posterior["posterior"]["offset_scale"].mean()) == pytest.approx(0.5, abs=0.12)
    assert plant.error(fit.policy, demos) < plant.bound(fit)


@pytest.mark.parametrize("settings", [{"sampler": "gibbs"}, {"lag": -1}, {"autoregressive": 99}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(cs.InputError, match=next(iter(settings))):
        cs.NoiseModel(**settings)
