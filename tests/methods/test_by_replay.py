import pickle
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

import causalseq as cs
from causalseq.methods.output_error import OutputError
from causalseq.methods.trial import Pending
from causalseq.stats.censoring import no_limits
from causalseq.stats.habits import Habits
from tests import plant
from tests.codes import cause, remarks

GAIN = np.array([[-0.6, 0.6]])


def follower(seed=0, jolts=0.0, inertia=0.0, episodes=30, steps=30):
    """It tracks a goal, under slow noise that rings, as no explanation does."""
    random = np.random.default_rng(seed)
    poles = np.poly([0.97 * np.exp(1j * angle) for angle in (0.1, -0.1, 0.9, -0.9, 2, -2)]).real
    hum = lfilter([1], poles, random.normal(size=(episodes, steps + 100)))[:, 100:]
    goal = lfilter([1], [1, -0.95], random.normal(size=(episodes, steps)))
    (own, actions), smooth = np.zeros((2, episodes, steps + 1)), 0.0
    for t in range(steps):
        smooth = inertia * smooth + (1 - inertia) * 0.6 * (goal[:, t] - own[:, t])
        actions[:, t] = smooth + hum[:, t] / hum.std()
        own[:, t + 1] = own[:, t] + 0.5 * actions[:, t] + jolts * random.normal(size=episodes)
    states = np.stack([own[:, :-1], goal], -1)
    return cs.Demonstrations.from_arrays(states, actions[:, :-1], exogenous="s1")


@cache
def unexplained():
    return cs.fit(follower(), policy=cs.Linear())


def teleoperated(seen):
    """Two joints follow targets that lead to an object, which the log has only if it is `seen`."""
    random, shape = np.random.default_rng(0), (12, 120, 2)
    scene = lfilter([0.01], np.poly([0.95, 0.95]), random.normal(size=shape), axis=1)
    scene += random.normal(size=(12, 1, 2))
    joints, targets = np.zeros((2, *shape)) + scene[:, :1]
    for t in range(119):
        pull = np.tanh(3 * (scene - joints)[:, t]) / 5
        targets[:, t] = joints[:, t] + pull + 0.002 * random.normal(size=(12, 2))
        joints[:, t + 1] = (joints + targets)[:, t] / 2
    states = np.dstack([joints, scene]) if seen else joints
    return cs.Demonstrations.from_arrays(states, targets[:, :-1])


def test_the_output_error_fit_finds_the_expert_under_any_noise():
    demos = follower(inertia=0.7, episodes=40, steps=200)
    fit = OutputError(demos, Habits(inertia=True), no_limits(1))
    np.testing.assert_allclose([*fit.law.gain[0], *fit.law.inertia], [-0.6, 0.6, 0.7], atol=0.06)
    assert 0.003 < fit.draws(0).gain[..., 0, 1].std() < 0.06
    assert np.abs(fit.start[:, :2] - GAIN).max() > 0.2  # the clone's


def test_with_no_explanation_the_policy_is_the_one_that_replays_best():
    fit = unexplained()
    table, own = fit.audit, fit.audit.attrs["policy"]
    assert (fit.verdict, cause(fit), table.attrs["held_out"]) == ("contradicted", "explained", True)
    assert own == table["replay_error"].idxmin() != table["action_error"].idxmin()
    assert table.loc[own, "high"] < 0
    assert plant.error(fit.policy, fit.demos, GAIN) < plant.error(fit.bc, fit.demos, GAIN) / 3
    np.testing.assert_allclose(
        fit.posterior["posterior"]["coefficients"].mean(("chain", "draw")), fit.policy.gain
    )
    assert own.startswith(fit.method)
    assert own in fit.diagnosis.reason


def test_the_clone_is_kept_where_nothing_is_clearly_better():
    fit = cs.fit(follower(episodes=16), policy=cs.Linear())
    assert (fit.verdict, fit.method, fit.audit.attrs["policy"]) == ("contradicted", "BC", "clone")
    assert np.array_equal(fit.policy.gain, fit.bc.gain)
    assert fit.audit["difference"].min() < 0 <= fit.audit["high"].min()


def test_each_episode_is_judged_by_a_fit_that_did_not_see_it():
    random = np.random.default_rng(0)
    states, actions = random.normal(size=(20, 10, 60)), random.normal(size=(20, 10))
    fit = cs.fit(cs.Demonstrations.from_arrays(states, actions), cs.BC())
    fitted = np.std(fit.policy.predict(fit.demos) - fit.demos.actions)
    assert fitted < 0.9 < 1.15 < fit.audit.loc["clone", "action_error"]


def test_an_identified_fit_is_audited_only_when_asked(monkeypatch, tmp_path):
    calls, run = [], Pending.__call__
    monkeypatch.setattr(Pending, "__call__", lambda self: calls.append(1) or run(self))
    fit = cs.fit(plant.log(weights=np.ones(5), steps=100))
    str(fit), fit._repr_html_(), fit.save(tmp_path)
    assert (fit.verdict, calls, cs.load(tmp_path)._audit) == ("identified", [], None)
    table = pickle.loads(pickle.dumps(fit)).audit
    assert table.loc["NoiseModel", "high"] < 0 < table["action_error"].diff().iloc[1]
    assert fit.audit is fit.audit
    assert len(calls) == 2
    assert not cs.load(tmp_path).audit.attrs["held_out"]
    fit.save(tmp_path)
    assert cs.load(tmp_path).audit.equals(table)


def test_a_doubted_fit_leads_with_its_audit_and_warns_of_its_posterior(tmp_path):
    unexplained().save(tmp_path / "run")
    fit = cs.load(tmp_path / "run")
    text, table = str(fit), fit.audit
    assert text == str(unexplained())
    assert f"{table.loc['clone', 'replay_error']:.3g}" in "".join(text.splitlines()[:10])
    assert "Distance from the expert" not in text
    fit.report(tmp_path / "report.html")
    header = (tmp_path / "report.html").read_text("utf-8").partition("</header>")[0]
    for page in (header, fit._repr_html_()):
        assert f"{table.loc['clone', 'replay_error']:.3g}" in page
        assert f"{fit.summary().loc['bc_error', 'mean']:.3g}" not in page
    with pytest.warns(UserWarning, match="contradicted"):
        fit.error_of(fit.bc)


def test_a_teleoperator_is_said_to_have_seen_what_the_log_lacks():
    fit = cs.fit(teleoperated(seen=False))
    errors = fit.audit["action_error"]
    assert (cause(fit), fit.method, fit.diagnosis.suggested_state) == ("unseen_inputs", "BC", None)
    leads = (fit.demos.actions - fit.demos.states)[fit.demos.usable]
    assert errors["hold position"] == pytest.approx(np.sqrt(np.mean(np.sum(leads**2, axis=1))))
    assert errors["hold position"] < errors["clone"]
    assert cause(cs.fit(teleoperated(seen=True), cs.BC())) not in (None, "unseen_inputs")


def test_advice_to_add_the_last_action_gives_its_cost():
    fit = cs.fit(plant.log(weights=[1], inertia=0.6, process=0.1, steps=80), policy=cs.Linear())
    assert "force[t-1]" in fit.diagnosis.suggested_state
    assert "copycat_cost" in remarks(fit)


def test_a_weak_fit_with_memory_gives_way_to_the_clone_and_to_its_posterior():
    shocks = " ".join(["u[t]", *(f"u[t-{lag}]" for lag in range(1, 9))])
    graph = cs.Graph.parse(f"{{s[t-1] a[t-1]}} -> s[t] -> a[t]; {{{shocks}}} -> a[t]; u [latent]")
    fit = cs.fit(follower(2, jolts=1.0), graph=graph, policy=cs.Linear(history=1))
    assert (fit.verdict, fit.method) == ("weak", "BC")
    assert fit.audit.loc["DoubIL(lag=8)", "low"] > 0
    assert "strength" not in fit.diagnosis.measures
    drawn = fit.posterior["posterior"]["coefficients"].mean(("chain", "draw"))
    np.testing.assert_allclose(drawn, fit.policy.inner.gain, atol=1e-3)
