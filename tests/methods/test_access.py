import numpy as np
import pytest

import causalseq as cs
from causalseq.diagnosis.check import Code, skipped
from causalseq.diagnosis.findings import Findings
from causalseq.methods.estimate import Estimate
from tests.codes import cause, remarks
from tests.methods.contexts.worlds import Bandit, bandit_log, tracking_log
from tests.methods.test_hybrid_iv import Slope, slope_log

CONTEXT = "c -> a[t]; c -> s[t] <- a[t-1]; c [latent]"
DRIFTING = "x[t-1] -> x[t] -> {s[t] a[t]}; a[t-1] -> s[t]; x [latent]"
NOISE = "s[t-1] -> s[t] <- a[t-1]; {s[t] u[t]} -> a[t]; u [latent]; s [deterministic]"
FADING = f"{NOISE}; u[t-1] -> u[t]"


def plain_log(states=None):
    random = np.random.default_rng(0)
    states = random.integers(2, size=(30, 40)) if states is None else states
    actions = (states > 0) ^ (random.random(states.shape) < 0.1)
    return cs.Demonstrations.from_arrays(states, actions.astype(int), discrete=True)


def smooth_log():
    return plain_log(np.random.default_rng(1).normal(size=(30, 40)))


@pytest.fixture(autouse=True)
def untrained(monkeypatch):
    """The choice is under test here. Each online method's own tests train it."""

    def stand_in(method, problem, start=None):
        findings = Findings().adding(skipped(Code.POSTERIOR, "online"))
        return Estimate(type(method).__name__, None, findings)

    for method in (cs.GAIL, cs.MaxEntIRL, cs.DAgger):
        monkeypatch.setattr(method, "_estimate", stand_in)
    monkeypatch.setattr(cs.HybridIV, "_from", stand_in)


def expert(observation, info):
    return 0


@pytest.mark.parametrize(
    ("log", "graph", "given", "method"),
    [
        (plain_log, None, {}, "BC"),
        (plain_log, None, {"env": Bandit(2)}, "MaxEntIRL"),
        (smooth_log, None, {}, "BC"),
        (smooth_log, None, {"env": Bandit(2)}, "GAIL"),
        (bandit_log, None, {}, "Deconfounded"),
        (bandit_log, CONTEXT, {}, "Deconfounded"),
        (bandit_log, None, {"policy": cs.Tabular()}, "BC"),
        (bandit_log, None, {"env": Bandit()}, "Deconfounded"),
        (bandit_log, CONTEXT, {"env": Bandit(), "policy": cs.Recurrent()}, "GAIL"),
        (bandit_log, DRIFTING, {"env": Bandit()}, "GAIL"),
        (lambda: bandit_log(switch=True), None, {"env": Bandit()}, "GAIL"),
        (bandit_log, None, {"env": Bandit(), "expert": expert}, "DAgger"),
        (slope_log, None, {"env": Slope()}, "HybridIV"),
        (slope_log, f"{NOISE}; u[t-1] -> a[t]", {"env": Slope()}, "HybridIV"),
        (slope_log, FADING, {"env": Slope(), "expert": expert}, "DAgger"),
        (lambda: tracking_log([-1, -1], [-2, 2]), None, {"policy": cs.Recurrent()}, "Deconfounded"),
    ],
)
def test_it_picks_by_graph_log_and_access_and_says_why(log, graph, given, method):
    fit = cs.fit(log(), graph=graph and cs.Graph.parse(graph), **given)
    assert fit.method == method
    assert "chosen" in remarks(fit)


@pytest.mark.parametrize(
    ("log", "graph", "given", "code"),
    [
        (lambda: bandit_log(error=0), None, {}, "exploration"),
        (slope_log, FADING, {"env": Slope()}, "graph_route"),
        (plain_log, f"{NOISE}; u[t-1] -> a[t]", {"env": Bandit(2)}, "graph_allows_cloning"),
    ],
)
def test_it_names_the_access_that_would_help(log, graph, given, code):
    fit = cs.fit(log(), graph=graph and cs.Graph.parse(graph), **given)
    assert (fit.verdict, cause(fit)) == ("unidentified", code)
    assert ("ask_the_expert" in remarks(fit)) == ("env" in given)


def test_an_expert_without_an_environment_is_not_silently_ignored():
    fit = cs.fit(slope_log(), expert=expert)
    assert fit.posterior is not None
    assert "unused_expert" in remarks(fit)
