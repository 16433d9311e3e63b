"""A graph decides by its structure, and never by the names in it."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import causalseq as cs
from causalseq.diagnosis.binding import Binding
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.explanation_graphs import drawn_by, graph_of
from causalseq.stats.arma import Noise
from causalseq.stats.habits import Habits
from tests import plant

GRAPHS = Path(__file__).parents[2] / "graphs"
DEMOS = plant.log(weights=(1, 0.5), offset=0.7, process=0.05, episodes=20, steps=40)
explanations = st.builds(
    Explanation,
    st.builds(Noise, st.integers(0, 3), st.integers(0, 2), st.booleans()),
    st.tuples(st.builds(Habits, st.sampled_from([(), (2, 2)]), *[st.booleans()] * 3)),
    st.booleans(),
    st.sampled_from(["none", "own", "shared"]),
)
# The usual names are among them, so that a variable may take another's.
names = st.permutations(["u", "pi", "x", "offset", "bias", "aardvark", "zed", "r"])
OFFSET = graph_of(Explanation(Noise(1, offset=True)))
DECLARED = [OFFSET, graph_of(Explanation(Noise(offset=True), disturbance="none"))]
DECLARED += [
    cs.Graph.read(GRAPHS / f"{name}.dag") for name in ("tcn_short", "autoregressive_noisy")
]


def renamed(graph, names):
    latent = [name for name, variable in graph.variables.items() if variable.latent]
    new = dict(zip(latent, names, strict=False))
    return cs.Graph.parse(re.sub(r"\w+", lambda word: new.get(word[0], word[0]), str(graph)))


def read(graph):
    return drawn_by(Binding(graph, DEMOS, {}), 1)


@given(explanations, names)
def test_any_combination_of_parts_is_read_back_under_any_names(explanation, names):
    drawn = read(renamed(graph_of(explanation), names))
    assert replace(drawn.explanation, habits=(drawn.wanted.fewest(2),)) == explanation


@pytest.mark.parametrize(
    "more",
    [
        "offset -> s[t]",
        "offset -> pi[t]",
        "other -> a[t]; other [latent]",
        "s[t] <-> a[t]",
        "s[t] -> u[t]",
        "offset -> wind[t] -> s[t]; wind [latent]",
        "pi[t-2] -> pi[t]",
        "a[t-1] -> a[t]",
        "pi[t-1] -> a[t]",
    ],
)
def test_a_graph_that_draws_more_is_no_explanation(more):
    assert read(cs.Graph.parse(f"{OFFSET}\n{more}")) is None


@pytest.mark.parametrize(
    "more", ["s[t-2] -> s[t]", "a[t] -> r[t]; r [latent]", "w[t-1] -> w[t] -> s[t]; w [latent]"]
)
def test_more_of_the_plant_changes_nothing_in_the_expert(more):
    assert read(cs.Graph.parse(f"{OFFSET}\n{more}")) == read(OFFSET)


def outcome(graph, method):
    fit = cs.fit(DEMOS, method, graph=graph)
    checks = [(check.code, check.outcome, check.p_value) for check in fit.diagnosis.checks]
    return fit.verdict, fit.method, fit.lag, checks, fit.policy.predict(DEMOS).tolist()


as_declared = cache(lambda index, method: outcome(DECLARED[index], method))


@settings(max_examples=25)
@given(
    st.sampled_from(range(len(DECLARED))),
    st.sampled_from([cs.Auto(), cs.NoiseModel(), cs.DoubIL(), cs.Adjustment()]),
    names,
)
@example(0, cs.Auto(), ["bias", "u", "pi"])
def test_renaming_latent_variables_changes_nothing(index, method, names):
    assert outcome(renamed(DECLARED[index], names), method) == as_declared(index, method)


def test_an_offset_is_fitted_whatever_the_observed_variables_are_called():
    spelt = cs.Graph.parse("""
        {p[t-1] v[t-1] force[t-1]} -> {p[t] v[t]}; {p[t] v[t]} -> aim[t] -> force[t]
        {bias gust[t] gust[t-1]} -> force[t]; {bias gust} [latent]; aim [latent, deterministic]
    """)
    fit = cs.fit(DEMOS, graph=spelt)
    assert fit.method == "NoiseModel"
    np.testing.assert_array_equal(fit.policy.gain, cs.fit(DEMOS, graph=OFFSET).policy.gain)
