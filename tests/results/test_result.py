import json
import os

import arviz_stats
import numpy as np
import pytest

import causalseq as cs
from tests import plant


@pytest.fixture(scope="module")
def fit():
    return cs.fit(plant.log(steps=50), cs.DoubIL(1))


def test_error_of_is_each_draws_distance(fit):
    def bent(states):
        return np.sin(states[:, 0]) + 3

    draws, states = fit.posterior["posterior"], fit.demos.states
    experts = draws["coefficients"].values[0, :5, 0] @ states.T + draws["intercepts"].values[0, :5]
    direct = np.sqrt(((experts - bent(states)) ** 2).mean(1))
    assert fit.error_of(bent).dims == ("chain", "draw")
    np.testing.assert_allclose(fit.error_of(bent)[0, :5], direct)
    np.testing.assert_allclose(fit.error_of(lambda s: fit.bc(s)), draws["bc_error"])
    np.testing.assert_allclose(fit.error_of(fit.policy), draws["policy_error"])


@pytest.mark.parametrize("wrong", [lambda s: s, lambda s: s[:, :1] * np.nan, 3])
def test_error_of_refuses_what_is_no_policy(fit, wrong):
    with pytest.raises(cs.InputError):
        fit.error_of(wrong)


def test_a_policy_for_other_columns_is_refused(fit):
    states, actions = plant.simulate(steps=20)
    others = {
        "order": plant.reread(fit.demos, ["v", "p"]),
        "takes 1": plant.reread(fit.demos, ["p"]),
        "gives 2": cs.Demonstrations.from_arrays(states, np.dstack([actions, -actions])),
    }
    for message, demos in others.items():
        with pytest.raises(cs.InputError, match=message):
            fit.error_of(cs.fit(demos, cs.BC()).policy)
    with pytest.raises(cs.InputError, match="order"):
        fit.policy.predict(others["order"])


def test_value_gap_is_small_for_the_fit_and_large_for_no_control(fit):
    from models.lqg import model

    env = model().env
    idle = float(fit.value_gap(env, lambda states: 0 * fit.policy(states)).mean())
    assert fit.value_gap(env).dims == ("chain", "draw")
    assert abs(float(fit.value_gap(env).mean())) < 0.01 * idle


def test_arviz_takes_the_posterior(fit):
    table = arviz_stats.summary(fit.posterior, kind="stats", ci_prob=0.9, round_to="none")
    assert table.loc["coefficients[force, p]", "mean"] == pytest.approx(fit.policy.gain[0, 0])
    assert "not a Markov chain" in fit.posterior["posterior"].attrs["kind"]


def test_every_output_leads_with_a_doubtful_verdict():
    doubtful = cs.fit(plant.log(), cs.BC())
    assert str(doubtful).startswith("Verdict: contradicted")
    assert set(doubtful.summary().iloc[:, 0]) == {"contradicted"}
    assert doubtful.posterior["posterior"].attrs["verdict"] == "contradicted"


def test_an_agent_acts_as_the_policy_does(fit):
    np.testing.assert_array_equal(fit.policy.start()([0.5, -1]), fit.policy([[0.5, -1]])[0])
    with pytest.raises(cs.InputError, match="p, v"):
        fit.policy([[1, 2, 3]])


def test_a_saved_run_reloads_whole(fit, tmp_path):
    fit.save(tmp_path / "run")
    loaded = cs.load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.policy(fit.demos.states), fit.policy(fit.demos.states))
    assert (str(loaded), loaded.graph, loaded.diagnosis) == (str(fit), fit.graph, fit.diagnosis)
    assert loaded.posterior.identical(fit.posterior)
    assert loaded.error_of(lambda s: s[:, 0]).identical(fit.error_of(lambda s: s[:, 0]))


@pytest.mark.parametrize("step", ["savez", "fsync", "replace"])
def test_an_interrupted_save_leaves_the_earlier_run(fit, tmp_path, monkeypatch, step):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    other = cs.fit(fit.demos, cs.DoubIL(2))
    fit.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(np if step == "savez" else os, step, interrupt)
        with pytest.raises(KeyboardInterrupt):
            other.save(tmp_path)
    assert cs.load(tmp_path).lag == 1
    other.save(tmp_path)
    assert cs.load(tmp_path).lag == 2
    assert len(list(tmp_path.iterdir())) == 2


def test_saving_never_mixes_with_other_files(fit, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    for place in (tmp_path, tmp_path / "thesis.tex", tmp_path / "thesis.tex" / "run"):
        with pytest.raises(cs.InputError, match="Name a"):
            fit.save(place)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_damaged_foreign_and_newer_runs_are_refused(fit, tmp_path):
    with pytest.raises(cs.InputError, match="not a saved run"):
        cs.load(tmp_path)
    fit.save(tmp_path)
    arrays = next(tmp_path.glob("*/arrays.npz"))
    arrays.write_bytes(arrays.read_bytes()[:999])
    with pytest.raises(cs.InputError, match="damaged"):
        cs.load(tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(manifest | {"version": 99}))
    with pytest.raises(cs.InputError, match="Upgrade"):
        cs.load(tmp_path)


def test_a_loaded_clone_keeps_its_caveat(tmp_path):
    cloned = cs.fit(plant.log(weights=(1,), steps=30), cs.BC())
    cloned.save(tmp_path)
    assert str(cs.load(tmp_path)) == str(cloned)
