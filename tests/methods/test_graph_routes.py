from pathlib import Path

import numpy as np
import pytest

import causalseq as cs
from tests import plant
from tests.codes import cause, remarks

GRAPHS = Path(__file__).parents[2] / "graphs"
FADING = {"weights": (1,), "feedback": 0.8}


def graph(name):
    return cs.Graph.read(GRAPHS / f"{name}.dag")


@pytest.mark.parametrize(
    ("name", "settings", "method", "lag"),
    [
        ("mdp", {"weights": (1,)}, "BC", 0),
        ("tcn_short", {}, "DoubIL", 1),
        ("tcn_long", {"weights": [1] * 6}, "DoubIL", 5),
        ("autoregressive_noisy", {**FADING, "process": 0.05}, "Adjustment", 0),
        ("noisy_sensor", {"process": 0.05, "sensor": 0.15}, "DoubIL", 1),
    ],
)
def test_the_graph_picks_the_route(name, settings, method, lag):
    demos = plant.log(**settings)
    fit = cs.fit(demos, graph=graph(name))
    assert (fit.verdict, fit.method, fit.lag, fit.graph) == ("identified", method, lag, graph(name))
    assert plant.error(fit.policy, demos) < plant.bound(fit) < 0.8


@pytest.mark.parametrize(
    ("name", "method", "settings"),
    [
        ("autoregressive_exact", cs.Auto(), FADING),
        ("autoregressive_exact", cs.NoiseModel(), FADING),
        ("autoregressive_noisy", cs.Auto(), FADING),  # a route, but exact dynamics give it no rank
        ("autoregressive_exact", cs.DoubIL(), FADING),
        ("tcn_short", cs.BC(), {}),
        ("noisy_sensor", cs.Adjustment(), {"process": 0.05, "sensor": 0.15}),
    ],
)
def test_no_route_is_unidentified_and_still_gives_a_policy(name, method, settings):
    fit = cs.fit(plant.log(**settings), method, graph=graph(name))
    assert fit.verdict == "unidentified"
    assert np.isfinite(fit.policy([[1.0, 0.0]])).all()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mdp", {}),
        ("tcn_short", {"weights": [1] * 6}),
        ("autoregressive_noisy", {"process": 0.05, "sensor": 0.15}),
    ],
)
def test_a_wrong_graph_is_contradicted(name, settings):
    assert cs.fit(plant.log(**settings), graph=graph(name)).verdict == "contradicted"


@pytest.mark.parametrize("method", [cs.DoubIL(2), cs.NoiseModel(2)])
def test_a_lag_that_the_graph_forbids_is_refused(method):
    with pytest.raises(cs.InputError, match="forbids lag 2"):
        cs.fit(plant.log(steps=30), method, graph=graph("tcn_long"))


def static(width=1, **names):
    """x is confounded with y through u, and z is an instrument only once w is held."""
    random = np.random.default_rng(0)
    w, u, e = random.normal(size=(3, 3000, 1, 1))
    z = w + random.normal(size=w.shape)
    x = z + u + random.normal(size=(3000, 1, width))
    y = 2 * x.sum(-1, keepdims=True) + 3 * u + 2 * w + e + 5
    return cs.Demonstrations.from_arrays(x, y, extra={"z": z, "w": w}, **names)


CONDITIONAL = "w -> z -> s -> a <- w; s <- u -> a; u [latent]"


def test_a_conditional_instrument_from_extra_columns():
    fit = cs.fit(static(), graph=cs.Graph.parse(CONDITIONAL))
    assert fit.verdict == "identified"
    np.testing.assert_allclose(fit.policy([[0.0], [1.0]]).ravel(), [5, 7], atol=0.25)


def test_one_instrument_lacks_the_rank_for_two_states():
    fit = cs.fit(static(2), graph=cs.Graph.parse(CONDITIONAL))
    assert (fit.verdict, cause(fit)) == ("unidentified", "rank")


def test_columns_override_names():
    renamed = cs.Graph.parse("w -> gust -> X -> Y <- w; X <-> Y")
    columns = {"gust": "z", "X": ["s0"], "Y": "a0"}
    fit = cs.fit(static(), graph=renamed, columns=columns)
    assert fit.policy.gain.item() == pytest.approx(2, abs=0.2)
    with pytest.raises(cs.InputError, match="'gust' is observed, but no column"):
        cs.fit(static(), graph=renamed, columns={"X": "s0", "Y": "a0"})
    with pytest.raises(cs.InputError, match="Did you mean 'gust'"):
        cs.fit(static(), graph=renamed, columns=columns | {"gusts": "z"})


def test_a_state_spelt_out_column_by_column():
    spelt = cs.Graph.parse("""
        {p[t-1] v[t-1] a[t-1]} -> p[t]; {v[t-1] a[t-1]} -> v[t]
        {p[t] v[t] u[t] u[t-1]} -> a[t]; u [latent]; {p v} [deterministic]
    """)
    demos = plant.log()
    fit = cs.fit(demos, graph=spelt)
    assert (fit.verdict, fit.lag) == ("identified", 1)
    assert plant.error(fit.policy, demos) < plant.bound(fit) < 0.3


@pytest.mark.parametrize(
    ("settings", "state"),
    [({"delay": 2}, ["p[t-2]", "v[t-2]"]), ({"inertia": 0.4}, ["p", "v", "force[t-1]"])],
)
def test_lagged_columns_are_the_graphs_earlier_nodes(settings, state):
    demos = plant.log(process=0.05, **settings)
    reads = "s[t-2]" if "delay" in settings else "{s[t] a[t-1]}"
    text = f"s[t-1] -> s[t] <- a[t-1]; {reads} -> a[t]; {{u[t] u[t-1]}} -> a[t]; u [latent]"
    fit = cs.fit(plant.reread(demos, state), graph=cs.Graph.parse(text))
    assert fit.verdict == "identified"
    np.testing.assert_allclose(fit.policy.gain[0, :2], plant.K[0], atol=0.35)
    memoryless = cs.fit(demos, policy=cs.Linear(), graph=fit.graph)
    assert (memoryless.verdict, "unlisted_inputs" in remarks(memoryless)) == ("contradicted", True)
    honoured = cs.fit(demos, graph=fit.graph).posterior["posterior"]
    assert {"delay", "inertia"} & set(honoured) == set(settings)


def test_a_confounder_that_bends_the_regression_is_not_a_nonlinear_expert():
    random = np.random.default_rng(0)
    z, u = random.uniform(-3, 3, (2000, 1, 1)), random.normal(size=(2000, 1, 1))
    declared = cs.Graph.parse("z -> s -> a; s <-> a")
    for expert, verdict in (
        (lambda x: 2 * x, "identified"),
        (lambda x: x + abs(x), "contradicted"),
    ):
        demos = cs.Demonstrations.from_arrays(z + u, expert(z + u) + u, extra={"z": z})
        assert cs.fit(demos, graph=declared).verdict == verdict


def test_a_graph_that_needs_process_noise_is_unidentified_without_it_even_for_a_curved_expert():
    demos = plant.log(**FADING, bend=lambda state: 0.3 * np.tanh(5 * state))
    fit = cs.fit(demos, cs.NoiseModel(), graph=graph("autoregressive_noisy"))
    assert (fit.verdict, cause(fit)) == ("unidentified", "declared_process_noise")
