"""Runs that earlier releases saved. Add to `saved_runs/`, and never change what is there."""

import json
from pathlib import Path

import numpy as np
import pytest

import causalseq as cs

RUNS = Path(__file__).parent / "saved_runs"
EXPECTED = json.loads((RUNS / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_run_opens_whole(name, tmp_path):
    fit, expected = cs.load(RUNS / name), EXPECTED[name]
    agent = fit.policy.start(greedy=True)
    actions = [agent(state) for state in expected["states"]]
    if fit.demos.discrete:
        assert actions == expected["actions"]
    else:
        np.testing.assert_allclose(actions, expected["actions"], rtol=1e-5)
    assert (fit.verdict, fit.demos.steps) == (expected["verdict"], expected["steps"])
    if expected["error"] is not None:
        assert float(fit.error_of(fit.policy).mean()) == pytest.approx(expected["error"], 1e-4)
    fit.report(tmp_path / "report.html")
    assert str(fit.verdict) in (tmp_path / "report.html").read_text(encoding="utf-8")
