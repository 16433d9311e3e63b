import ast
import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalseq as cs
from causalseq.diagnosis.check import Check, Code, advisory, failure
from causalseq.diagnosis.verdict import verdict
from causalseq.diagnosis.wording import AUDIT, CHECKS, REMARKS, sentences_of, template
from tests import plant

OUTCOMES = st.dictionaries(st.sampled_from(Code), st.sampled_from(["passed", "failed", "skipped"]))


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ([], "identified"),
        (["overidentification"], "contradicted"),
        (["overidentification", "instrument_strength"], "weak"),
        (["instrument_strength", "rank"], "unidentified"),
        (["linearity", "instrument_strength"], "weak"),
        (["linearity", "no_rival"], "contradicted"),
        (["linearity", "graph_route"], "unidentified"),
        (["precision", "innovations"], "contradicted"),
        (["no_echo", "expert_inputs_logged"], None),
    ],
)
def test_the_gravest_failure_decides(codes, expected):
    assert verdict(failure(Code(code)) for code in codes) == expected


@given(OUTCOMES, st.randoms())
def test_identified_means_that_nothing_failed_in_whatever_order(outcomes, random):
    checks = [Check(code, outcome) for code, outcome in outcomes.items()]
    clean = "failed" not in outcomes.values() and Code.POSTERIOR not in outcomes
    assert (verdict(checks) == "identified") == clean
    assert verdict(random.sample(checks, len(checks))) == verdict(checks)
    assert verdict(map(advisory, checks)) == "identified"


def test_every_code_has_sentences_that_compile():
    assert set(CHECKS) == {*Code, "skipped"}
    for code in Code:
        assert {"name", "reason", "advice"} <= set(sentences_of(code))
    for part in (*CHECKS.values(), *REMARKS.values(), *AUDIT.values()):
        for sentences in part.values():
            list(map(template, np.atleast_1d(sentences)))


def keys_passed_to(function, position):
    """The literal strings that the library passes as that argument."""
    sources = (path.read_text("utf-8") for path in Path(cs.__file__).parent.rglob("*.py"))
    return {
        node.value
        for source in sources
        for call in ast.walk(ast.parse(source))
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == function
        for node in ast.walk(call.args[position])
        if isinstance(node, ast.Constant)
    }


def test_the_keys_in_the_code_are_those_of_the_sentences():
    remarks = (keys for part, keys in REMARKS.items() if part not in ("phrases", "because"))
    audits = (keys for part, keys in AUDIT.items() if part != "obstacles")  # passed by variable
    assert keys_passed_to("Note", 0) == set().union(*remarks, *audits)
    assert keys_passed_to("_because", 0) == set(REMARKS["because"])
    assert keys_passed_to("skipped", 1) == set(CHECKS["skipped"])


@pytest.mark.parametrize(
    ("method", "settings", "expected"),
    [
        (cs.Auto(), {}, "identified"),
        (cs.BC(), {}, "contradicted"),
        (cs.DoubIL(1), {"episodes": 2, "steps": 20}, "weak"),
        (cs.Adjustment(), {}, "unidentified"),
    ],
)
def test_a_saved_runs_checks_give_its_verdict(method, settings, expected, tmp_path):
    cs.fit(plant.log(**{"steps": 60} | settings), method).save(tmp_path)
    loaded = cs.load(tmp_path)
    assert verdict(loaded.diagnosis.checks) == loaded.verdict == expected
    assert json.loads(json.dumps(dataclasses.asdict(loaded.diagnosis)))["verdict"] == expected


def check_of(fit, code):
    return next(check for check in fit.diagnosis.checks if check.code == code)


def test_effect_sizes_are_the_shares_of_variance_that_were_put_in():
    states, shocks = np.random.default_rng(0).normal(size=(2, 100, 201))
    lasting = cs.Demonstrations.from_arrays(states[:, 1:], shocks[:, 1:] + 0.2 * shocks[:, :-1])
    check = check_of(cs.fit(lasting, cs.BC()), "residual_autocorrelation")
    assert check.effect_size == pytest.approx(0.04 / 1.04, rel=0.2)  # the last shock's part

    curve = np.tanh(states / 2) ** 2
    curved = cs.Demonstrations.from_arrays(states, shocks + 0.5 * curve / curve.std())
    check = check_of(cs.fit(curved, cs.BC()), "linearity")
    assert check.effect_size == pytest.approx(0.25 / 1.25, abs=0.03)  # 3 standard errors


def test_hausmans_effect_size_is_the_distance_between_the_two_policies():
    demos = plant.log(process=0.05, sensor=0.15)
    model, instruments = cs.fit(demos, cs.NoiseModel(1)), cs.fit(demos, cs.DoubIL(1))
    distance = (model.policy(demos.states) - instruments.policy(demos.states)).std()
    assert check_of(model, "hausman").effect_size == pytest.approx(distance / demos.actions.std())
