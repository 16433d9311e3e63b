import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import Phase, assume, given, settings

import causalseq as cs
from analyses.unknown_weights import with_unknown_weights
from causalseq.testing import lagged_graphs
from models import inertia


def test_inertia_is_tied_to_autoregressive_noise_until_the_dynamics_are_noisy():
    exact, noisy = (inertia.model(noise).identifiable(20, 100) for noise in (0.0, 0.3))
    assert "memory" in exact.loc["inertia", "tied_with"]
    assert exact["identified"].to_dict() == {
        "gain": False,
        "inertia": False,
        "memory": False,
        "scale": True,
    }
    assert noisy["identified"].all()
    assert not any(noisy["tied_with"])


def test_never_is_kept_apart_from_not_with_this_much_data():
    def action(v):
        return dist.Normal(v["faint"] * v["s[t]"] / 20 + v["one"] + v["other"], 1.0)

    priors = dict.fromkeys(("faint", "one", "other", "unused"), dist.Normal())
    model = cs.Model(
        cs.Graph.parse("s[t] -> a[t]"), {"s": dist.Normal(), "a": action}, priors=priors
    )
    for episodes, steps in ((2, 50), (400, 100)):
        table, told = model.identifiable(episodes, steps), episodes * steps / 400
        assert list(table["identified"]) == [True, False, False, False]
        assert list(table["tied_with"]) == [(), ("other",), ("one",), ()]
        np.testing.assert_allclose(
            table["contraction"], [told / (1 + told), 0.5, 0.5, 0], atol=0.04
        )


def test_an_unknown_in_an_exact_relation_is_pinned_down():
    mechanisms = {
        "s": lambda v: v["b"] * v["a[t-1]"],
        "a": lambda v: dist.Normal(v["k"] * v["s[t]"]),
    }
    priors = {"b": dist.Uniform(0.3, 0.9), "k": dist.Uniform(-1.0, 1.0)}
    table = cs.Model(
        cs.Graph.parse("a[t-1] -> s[t] -> a[t]"), mechanisms, priors=priors
    ).identifiable(1, 20)
    assert table["identified"].all()
    assert table.loc["k", "contraction"] < 0.9 < 0.99 < table.loc["b", "contraction"]


@settings(max_examples=2, phases=[Phase.generate])
@given(lagged_graphs(max_variables=3, max_lag=1))
def test_an_effect_with_a_route_is_identified_in_a_random_linear_model(graph):
    assume(cs.identify(graph).identified and any(v.latent for v in graph.variables.values()))
    model, effect = with_unknown_weights(graph)
    assume(effect is not None)
    assert model.identifiable(20, 100).loc[effect, "identified"]


def test_an_effect_without_a_route_is_not():
    model, effect = with_unknown_weights(cs.Graph.parse("s -> a; u -> {s a}; u [latent]"))
    assert not model.identifiable(1000, 1).loc[effect, "identified"]
    with pytest.raises(cs.InputError, match="episodes"):
        model.identifiable(0)


def test_a_twin_is_found_beside_a_sampled_constant_and_a_moving_bound_is_refused():
    def model(action):
        mechanisms = {"s": dist.Normal(), "z": dist.LogNormal(0.0, 0.2), "a": action}
        graph = cs.Graph.parse("{s[t] z} -> a[t]; z [latent]")
        return cs.Model(graph, mechanisms, priors={"k": dist.Normal()})

    squared = model(lambda v: dist.Normal(v["k"] ** 2 * v["s[t]"], v["z"]))
    assert not squared.identifiable().loc["k", "identified"]
    with pytest.raises(cs.InputError, match="moves a bound"):
        model(lambda v: dist.Uniform(v["k"], v["k"] + 1)).identifiable()
