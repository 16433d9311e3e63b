"""`infer` as ArviZ's users meet it."""

import arviz_plots
import arviz_stats
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pytest
import xarray as xr
from scipy import stats

import causalseq as cs
from models import two_loads
from tests.scm.examples import REGULATOR

pytestmark = pytest.mark.filterwarnings("ignore:The chains have not mixed")
TRUTH = {"gain": -1.0, "trim": -1.5, "memory": 0.7, "scale": 0.5}
WORLD = two_loads.model().do(**TRUTH)


@pytest.fixture(scope="module")
def tree():
    return two_loads.model().infer(WORLD.demonstrate(60, 12), draws=300, warmup=100, chains=2)


def test_a_context_under_autoregressive_noise_is_recovered_and_loo_counts_four_unknowns(tree):
    for name, truth in TRUTH.items():
        draws = tree["posterior"][name]
        assert abs(draws.mean() - truth) < 3 * draws.std() < 0.6
    assert 2 < arviz_stats.loo(tree).p < 7
    loaded, belief = WORLD.sample(60, 12)["c"][:, 0], tree["posterior"]["c"].mean(("chain", "draw"))
    assert np.mean(np.abs(belief.values - loaded.values)) < 0.2

    assert float(tree["prior"]["memory"].std()) == pytest.approx(0.9 / 12**0.5, rel=0.05)
    np.testing.assert_allclose(
        tree["log_prior"]["gain"], stats.norm(-1, 0.4).logpdf(tree["posterior"]["gain"])
    )
    actions = WORLD.sample(60, 12)["a"].values
    np.testing.assert_allclose(tree["observed_data"]["log"], actions.mean(1), atol=1e-6)
    assert stats.kstest(arviz_stats.loo_pit(tree)["log"], "uniform").pvalue > 0.01
    # A simulated episode starts from its logged twin's state, and the gain answers that at once.
    first = tree["by_step/posterior_predictive"]["a"].values[..., ::12].mean((0, 1))
    slope = stats.linregress(WORLD.sample(60, 12)["s"][:, 0], first).slope
    assert slope == pytest.approx(float(tree["posterior"]["gain"].mean()), abs=0.03)


def test_arviz_takes_it_as_it_is(tree, tmp_path):
    small = tree.sel(episode=slice(0, 11))
    assert set(TRUTH) < set(arviz_stats.summary(small).index)
    assert arviz_stats.psense_summary(small).loc["scale", "likelihood"] > 0
    assert len(arviz_stats.compare({"one": small, "other": small})) == 2
    for plot in (arviz_plots.plot_ppc_dist, arviz_plots.plot_ppc_interval):
        assert plot(small).viz["figure"].item().axes
        assert plot(tree["by_step"]).viz["figure"].item().axes
    assert arviz_plots.plot_loo_pit(small).viz["figure"].item().axes
    plt.close("all")
    tree.to_netcdf(tmp_path / "tree.nc")
    with xr.open_datatree(tmp_path / "tree.nc") as saved:
        assert saved.equals(tree)


def test_a_latent_chain_that_is_sampled_is_said_to_spoil_loo():
    model = cs.Model(
        cs.Graph.parse("x[t-1] -> x[t] -> a[t] <- s[t]; x [latent]"),
        {
            "s": dist.Normal(),
            "x": lambda v: dist.Normal(0.9 * v["x[t-1]"], 0.1),
            "a": lambda v: dist.Normal(v["k"] * v["s[t]"], jnp.exp(v["x[t]"])),
        },
        priors={"k": dist.Normal(0.0, 3.0)},
    )
    with pytest.warns(UserWarning, match="conditional on x"):
        tree = model.infer(model.do(k=2.0).demonstrate(4, 25), draws=100, warmup=100, chains=1)
    assert tree["log_likelihood"].attrs["conditional_on"] == "x"
    assert float(tree["posterior"]["k"].mean()) == pytest.approx(2, abs=0.3)
    assert tree["sample_stats"]["n_steps"].mean() < 40
    with pytest.raises(cs.InputError, match="x cannot be"):
        model.identifiable()


def test_the_samplers_settings_are_used_and_its_troubles_are_warned_of():
    demos = REGULATOR.demonstrate(4, 400)
    with pytest.warns(UserWarning, match="diverged|mixed|depth") as caught:
        tree = REGULATOR.infer(
            demos, draws=60, warmup=60, target_accept_prob=0.02, max_tree_depth=2
        )
    assert tree["sample_stats"]["n_steps"].max() <= 3
    said = " ".join(str(each.message) for each in caught)
    assert f"{int(tree['sample_stats']['diverging'].sum())} draws diverged" in said
    assert "have not mixed" in said
    with pytest.raises(cs.InputError, match="target_accept_prob"):
        REGULATOR.infer(demos, target_accept_prob=95)
