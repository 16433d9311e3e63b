"""`graph.test` and `causalseq check`."""

import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import assume, given, settings
from scipy.signal import lfilter
from statsmodels.stats.multitest import multipletests

import causalseq as cs
from causalseq.cli import main
from causalseq.graph.independences import independences
from causalseq.stats.partial_correlation import clustered_correlation, holm
from causalseq.testing import graphs, lagged_graphs
from models import lqg
from tests.graph.worked import FOLDER, worked

CHAIN = cs.Graph.parse("x -> m -> y")


def rows(x, m, y):
    frame = pd.DataFrame({"x": x, "m": m, "y": y})
    return cs.Demonstrations.from_frame(frame, state="x", action="y", extra="m")


@settings(max_examples=60)
@given(graphs())
def test_the_claims_of_a_static_graph_are_networkxs_separations_and_none_is_missed(graph):
    dag, claims = graph.to_networkx(), list(independences(graph))
    for claim in claims:
        assert nx.is_d_separator(dag, {str(claim.effect)}, {str(claim.cause)}, set(claim.given))
    seen = {name for name, variable in graph.variables.items() if not variable.latent}
    separable = {
        frozenset((x, y))
        for x in seen
        for y in seen - {x}
        if nx.find_minimal_d_separator(dag, x, y, restricted=seen - {x, y}) is not None
    }
    assert {frozenset((claim.effect.name, claim.cause.name)) for claim in claims} == separable


@settings(max_examples=15)
@given(lagged_graphs(max_variables=3, max_lag=1))
def test_the_claims_of_a_lagged_graph_are_separations_once_it_is_unrolled(graph):
    assume(not any(variable.deterministic for variable in graph.variables.values()))
    dag = graph.to_networkx(7)
    for claim in independences(graph):
        assert nx.is_d_separator(dag, {str(claim.effect)}, {str(claim.cause)}, set(claim.given))


def test_a_failure_names_the_missing_edge_and_has_the_partial_correlation():
    x, e, f = np.random.default_rng(0).normal(size=(3, 20_000))
    (true,), (wrong,) = (CHAIN.test(rows(x, x + e, x + e + f + k * x)).itertuples() for k in (0, 1))
    assert (true.claim, true.outcome, true.detail) == ("y _||_ x | m", "passed", "")
    assert wrong.outcome == "failed"
    assert "x -> y" in wrong.detail
    assert wrong.low < wrong.correlation == pytest.approx(3**-0.5, abs=0.015)
    assert wrong.high - wrong.low == pytest.approx(2 * 1.645 * (2 / 3) / 20_000**0.5, rel=0.2)


def test_a_curved_common_cause_is_no_failure():
    m, e, f = np.random.default_rng(0).normal(size=(3, 4000))
    table = cs.Graph.parse("x <- m -> y").test(rows(np.cos(m) + e / 3, m, np.cos(m) + f / 3))
    assert list(table["outcome"]) == ["passed"]


@pytest.mark.parametrize("episodes", [1, 20])
def test_errors_allow_for_time(episodes):
    def log(random):
        return lfilter([1], [1, -0.9], random.normal(size=(2, episodes, 3000 // episodes)))

    hidden = "x[t-1] -> x[t] -> s[t]; y[t-1] -> y[t] -> a[t]; {x y} [latent]"
    assert rejections(hidden, log) <= 4


def rejections(graph, log):
    """In 30 logs."""
    logs = (cs.Demonstrations.from_arrays(*log(np.random.default_rng(x))) for x in range(30))
    tables = map(cs.Graph.parse(graph).test, logs)
    return sum({"passed"} != set(table["outcome"]) for table in tables)


def tabular(random):
    following, chances = random.integers(8, size=(8, 2, 2)), random.uniform(0.1, 0.9, 8)
    s, a = np.zeros((2, 20, 200), int)
    for t in range(200):
        s[:, t] = following[s[:, t - 1], a[:, t - 1], random.integers(2, size=20)]
        a[:, t] = random.random(20) < chances[s[:, t]]
    return s * 1.0, a * 1.0


@pytest.mark.parametrize(
    ("graph", "log"),
    [
        ("s[t-1] -> s[t]; a[t-1] -> a[t]", lambda x: x.normal(size=(2, 4, 500)).cumsum(2)),
        ("s[t]; a[t]", lambda x: 1.0 * (x.random((2, 20, 200)) < 0.015)),
        ("{s[t-1] a[t-1]} -> s[t] -> a[t]", tabular),
    ],
    ids=["random walks", "rare flags", "numbered states"],
)
def test_a_true_graph_is_seldom_rejected_whatever_its_variables(graph, log):
    assert rejections(graph, log) <= 4


def test_the_errors_and_their_correction_are_statsmodels():
    x, y = np.random.default_rng(0).normal(size=(2, 600)).cumsum(1)
    clusters = np.arange(600) // 20
    theirs = sm.OLS(x * y, np.ones(600)).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    assert clustered_correlation(x, y, clusters).p_value == pytest.approx(
        theirs.pvalues[0], rel=1e-6
    )
    p_values = np.array([0.04, 0.001, 0.03, 0.5, 0.011])
    np.testing.assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])


def test_exact_relations_are_skipped_with_the_reason():
    model = lqg.model(order=0)
    table = model.graph.test(model.demonstrate())
    skipped = table[table["outcome"] == "skipped"]
    assert "s[t] _||_ s[t-1] | a[t-2], s[t-2]" in set(skipped["claim"])
    assert skipped["detail"].str.contains("exact function").all()
    assert skipped["p_value"].isna().all()
    assert set(table["outcome"]) == {"passed", "skipped"}
    x, e = np.random.default_rng(0).normal(size=(2, 500))
    (row,) = CHAIN.test(rows(x, x + e, (2 * (x + e)).round(4))).itertuples()
    assert (row.outcome, "in this log y" in row.detail) == ("skipped", True)


def test_too_large_a_graph_is_refused():
    wide = cs.Graph.parse("; ".join(f"x{i}[t-200] -> x{i}[t]" for i in range(8)))
    with pytest.raises(cs.InputError, match="5,000 pairs"):
        list(independences(wide))


def test_the_command_and_the_report(tmp_path, capsys):
    demos, log = lqg.model(process_noise=0.1).demonstrate(10, 100), tmp_path / "log.csv"
    demos.to_frame().to_csv(log, index=False)
    table = worked("mdp").test(demos)
    words = ["--state", "s0", "s1", "--action", "a", "--episode", "episode", "--json"]
    assert main(["check", str(FOLDER / "mdp.dag"), str(log), *words]) == 0
    printed = pd.DataFrame(json.loads(capsys.readouterr().out)["claims"])
    pd.testing.assert_frame_equal(printed, table, atol=1e-4)

    (tmp_path / "named.dag").write_text("s1[t-1] -> s1[t] <- a[t-1]; s1[t] -> a[t]")
    assert main(["check", str(tmp_path / "named.dag"), str(log), "--episode", "episode"]) == 0
    assert "lacks a[t-1] -> a[t]" in re.sub(r"\s+", " ", capsys.readouterr().out)
    (tmp_path / "mapped.dag").write_text("x[t-1] -> x[t] <- a[t-1]; x[t] -> a[t]")
    mapped = ["--columns", "x=s0,s1", "--episode", "episode"]
    assert main(["check", str(tmp_path / "mapped.dag"), str(log), *mapped]) == 0
    assert f"{sum(table['outcome'] == 'failed')} failed" in capsys.readouterr().out

    cs.fit(demos, cs.BC(), graph=worked("mdp")).save(tmp_path / "run")
    cs.load(tmp_path / "run").report(tmp_path / "given.html")
    assert "a[t] _||_ a[t-1] | s[t]" in (tmp_path / "given.html").read_text()
