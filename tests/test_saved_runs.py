"""Runs that earlier releases saved. Add to `saved_runs/`, and never change what is there.

A new one needs only a small log, and a few draws of any posterior.
"""

import json
import re
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import causalseq as cs
from causalseq.policies.storage import KINDS
from tests.codes import cause

RUNS = Path(__file__).parent / "saved_runs"
EXPECTED = json.loads((RUNS / "expected.json").read_text())
LAW = cs.Parametric(lambda s, p: p["k"] * s["x"] ** 3, {"k": dist.Normal(0, 3)}, varying="k")
MODEL = cs.Model(
    cs.Graph.parse("{s[t] k} -> a[t]; k [latent]"),
    {
        "s": dist.Normal(),
        "k": lambda v: dist.LogNormal(v["level"], 0.3),
        "a": lambda v: dist.Normal(v["k"] * v["s[t]"], 0.5),
    },
    priors={"level": dist.Normal()},
)


def opened(name):
    likes = {"module": eqx.nn.Linear(2, 1, key=jax.random.key(1)), "law": LAW, "model": MODEL}
    return cs.load(RUNS / name, like=likes.get(name.rpartition("-")[2]))


@pytest.mark.filterwarnings("ignore:The verdict is")
@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_run_acts_as_it_did(name):
    fit, expected = opened(name), EXPECTED[name]
    states, agent = expected["states"], fit.policy.start(greedy=True)
    actions = [agent(state) for state in states]
    if fit.demos.discrete:
        assert actions == expected["actions"]
    else:
        np.testing.assert_allclose(actions, expected["actions"], rtol=1e-5)
    assert (fit.verdict, fit.demos.steps) == (expected["verdict"], expected["steps"])
    if expected["error"] is not None:
        assert float(fit.error_of(fit.policy).mean()) == pytest.approx(expected["error"], 1e-4)
    if "predicted" in expected:
        predicted = fit.policy.predict(fit.demos)[: len(states)]
        np.testing.assert_allclose(predicted, expected["predicted"], rtol=1e-5)
    if "rewards" in expected:
        rewards = fit.reward(states), fit.reward(states, actions)
        np.testing.assert_allclose(rewards, expected["rewards"], rtol=1e-5)


@pytest.mark.parametrize("name", ["v1-linear", "v1-mlp", "v1-tabular", "v1-contexts-table"])
def test_an_old_run_gives_its_report(name, tmp_path):
    opened(name).report(tmp_path / "report.html")
    assert EXPECTED[name]["verdict"] in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_checks_of_version_1_gain_their_codes_and_keep_their_words(tmp_path):
    opened("v1-linear").save(tmp_path)
    checks = cs.load(tmp_path).diagnosis.checks
    saved = json.loads((RUNS / "v1-linear/run.json").read_text())["diagnosis"]["checks"]
    assert [check.code for check in checks] == ["innovations", "hausman", "markov", "linearity"]
    assert [{key: getattr(check, key) for key in saved[0]} for check in checks] == saved


def test_every_kind_that_can_be_saved_has_a_run():
    manifests = "".join(file.read_text("utf-8") for file in RUNS.glob("*/run.json"))
    assert set(KINDS) == set(re.findall(r'"kind": "(.+)",\s*"fields"', manifests))


def test_a_run_of_version_2_keeps_its_roles_and_its_faults():
    demos = opened("v2-recipe").demos
    assert (demos.exogenous_names, demos.group_labels) == (("gear=lo",), (0, 1, 0, 1))
    assert (demos.recipe["where"], demos.recipe["missing"]) == ("a > -1", [-9999])
    assert cause(cs.fit(demos, cs.BC())) == "action_cut"


def test_a_run_keeps_its_held_out_audit_and_an_older_one_makes_its_own():
    table = opened("v2-audit").audit
    assert table["replay_error"].to_dict() == pytest.approx(EXPECTED["v2-audit"]["replay_error"])
    assert table.attrs["held_out"]
    assert not opened("v1-linear").audit.attrs["held_out"]


@pytest.mark.parametrize("name", ["v2-law", "v2-model"])
def test_a_hierarchy_keeps_each_groups_parameters(name):
    policy = opened(name).policy
    own = [policy.of(group).parameters["k"] for group in range(4)]
    assert own == pytest.approx(EXPECTED[name]["by_group"])
