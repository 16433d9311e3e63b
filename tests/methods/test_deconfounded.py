import pickle
from dataclasses import replace

import jax
import numpy as np
import pytest

import causalseq as cs
from causalseq.methods.contexts import mixture_program
from models import bandit
from tests.codes import cause, failed
from tests.methods.contexts.worlds import (
    Bandit,
    bandit_arrays,
    bandit_log,
    corridor_log,
    late_rate,
    logit_log,
    tracking_log,
)

METHOD = cs.Deconfounded()
BANDIT = "c -> a[t]; c -> s[t] <- a[t-1]; c [latent]"


@pytest.fixture(scope="module")
def fit():
    return cs.fit(bandit_log(), METHOD)


@pytest.mark.parametrize(("arms", "error", "noise"), [(2, 0.3, 0.1), (4, 0.15, 0.2), (7, 0.2, 0.1)])
def test_it_counts_the_contexts_and_matches_the_expert(arms, error, noise):
    fit = cs.fit(bandit_log(arms=arms, error=error, noise=noise), METHOD)
    assert (fit.verdict, fit.diagnosis.measures["contexts"]) == ("identified", arms)
    assert late_rate(fit.policy, Bandit(arms, noise)) == pytest.approx(1 - error, abs=0.04)
    assert fit.posterior is None


def test_its_belief_takes_no_evidence_from_the_actions():
    fit = cs.fit(bandit_log(episodes=1000), METHOD)
    states, pulls = bandit_arrays(episodes=5, steps=12, seed=1)
    hits = pulls[:, :-1, None] == np.arange(4)
    belief = np.cumprod(np.where(hits == states[:, 1:, None], 0.8, 0.2), axis=1)
    belief /= belief.sum(-1, keepdims=True)
    log = cs.Demonstrations.from_arrays(states, pulls, discrete=list(range(4)))
    found = fit.policy.predict(log).reshape(5, 12, 4)[:, 1:]
    np.testing.assert_allclose(found, 0.05 + 0.8 * belief, atol=0.06)


def test_a_flawless_expert_is_unidentified_until_the_learner_explores():
    states, pulls = bandit_arrays(error=0)
    demos = cs.Demonstrations.from_arrays(states, pulls + 3, discrete=True)
    logged = cs.fit(demos, METHOD)
    assert logged.verdict == "unidentified"
    assert cause(logged) == "exploration"
    explored = cs.fit(demos, cs.Deconfounded(explore=50), env=Bandit(first=3))
    assert explored.verdict == "identified"
    assert late_rate(explored.policy, Bandit(first=3)) > 0.97


def test_it_explores_a_model():
    model = bandit.model(arms=3, expert_error=0)
    fit = cs.fit(bandit_log(20, 40, 3, error=0), METHOD, env=model.env, graph=model.graph)
    assert fit.verdict == "identified"
    assert late_rate(fit.policy, Bandit(3), steps=40) > 0.97


def test_a_flawless_expert_is_enough_if_the_learner_never_has_to_guess():
    """A T-maze: the first state shows the side to take at the end of a corridor."""
    side = np.arange(20) % 2
    states = np.column_stack([side, np.tile([2, 3, 4], (20, 1))])
    actions = [["on", "on", "on", ["left", "right"][each]] for each in side]
    fit = cs.fit(cs.Demonstrations.from_arrays(states, np.array(actions), discrete=True), METHOD)
    assert fit.verdict == "identified"
    for cue, turn in enumerate(["left", "right"]):
        agent = fit.policy.start(greedy=True)
        assert [agent(state) for state in (cue, 2, 3, 4)] == ["on", "on", "on", turn]


@pytest.mark.parametrize(
    ("settings", "graph", "verdict", "code"),
    [
        ({"noise": 0.5}, None, "unidentified", "contexts_distinct"),
        ({"switch": True}, None, "contradicted", "constant_context"),
        ({"episodes": 3, "arms": 2}, None, "weak", "episode_count"),
        ({"episodes": 10, "steps": 20, "error": 0.1}, None, "weak", "ample_exploration"),
        ({}, BANDIT, "identified", None),
        ({}, "c -> a[t]; s[t] <- a[t-1]; c [latent]", "unidentified", "context_moves_states"),
        ({}, "a[t-1] -> s[t] -> a[t]", "contradicted", "context_in_graph"),
        ({}, f"{BANDIT}; s[t] <- x[t] -> a[t]; x [latent]", "unidentified", "graph_allows_cloning"),
    ],
)
def test_verdicts(settings, graph, verdict, code):
    fit = cs.fit(bandit_log(**settings), METHOD, graph=graph and cs.Graph.parse(graph))
    assert (fit.verdict, cause(fit)) == (verdict, code)


@pytest.mark.parametrize(
    ("logit", "codes"),
    [
        (lambda x, side, time: side * (2 * x + 1), []),
        (lambda x, side, time: 200 * x + 100 * side, []),
        (lambda x, side, time: 2 * side * x + x**2, ["linear_logits"]),
        (lambda x, side, time: side * (2 * x**2 - 1), ["linear_logits"]),
        (lambda x, side, time: 4 * side * x * time, ["steady_expert"]),
    ],
    ids=["line", "sharp line", "one curve", "opposite curves", "learning"],
)
def test_each_contexts_expert_must_be_linear_and_steady(logit, codes):
    fit = cs.fit(logit_log(logit), METHOD)
    assert failed(fit) == codes
    assert fit.verdict == ("contradicted" if codes else "identified")


def test_a_continuous_expert_must_be_steady():
    demos = tracking_log([-1, -1], [-2, 2], episodes=20)
    drifting = replace(demos, actions=demos.actions + demos.step[:, None] / 100)
    assert "steady_expert" in failed(cs.fit(drifting, METHOD))


def test_subjects_who_learn_are_not_contexts(shared):
    demos = cs.read(
        shared / "data/bandit_pst/rlddm_data.csv",
        state=["response[t-1]", "feedback[t-1]"],
        action="response",
        episode=["subj_idx", "cond"],
        time="trial",
        discrete=True,
    )
    assert cause(cs.fit(demos, METHOD)) == "steady_expert"


def test_an_expert_with_inertia_is_not_a_context():
    random = np.random.default_rng(0)
    actions = np.cumsum(random.random((40, 60)) < 0.1, axis=1) % 2
    demos = cs.Demonstrations.from_arrays(random.integers(2, size=(40, 60)), actions, discrete=True)
    assert cs.fit(demos, METHOD).verdict == "contradicted"


def test_a_state_that_echoes_the_last_action_is_not_trusted():
    actions = np.cumsum(np.random.default_rng(0).random((30, 100, 1)) < 0.03, axis=1) % 2
    lights = np.roll(actions, 1, axis=1)
    lights[:, 0] = 0
    demos = cs.Demonstrations.from_arrays(lights, actions, discrete=True)
    assert cs.fit(demos, METHOD).verdict == "unidentified"


def test_a_log_without_a_context_is_cloned():
    random = np.random.default_rng(0)
    states = random.integers(3, size=(30, 50))
    actions = np.where(random.random(states.shape) < 0.1, (states + 1) % 3, states)
    fit = cs.fit(cs.Demonstrations.from_arrays(states, actions, discrete=True), METHOD)
    assert (fit.verdict, len(fit.policy.prior)) == ("identified", 1)
    assert fit.policy.predict(fit.demos).max(1) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_position_does_not_hide_the_context_that_led_to_it(seed):
    assert cs.fit(corridor_log(seed), cs.Deconfounded()).diagnosis.measures["contexts"] == 2


def test_a_declared_context_that_does_not_show_is_weak():
    random = np.random.default_rng(0)
    states = random.integers(2, size=(40, 30))
    actions = states ^ (random.random(states.shape) < 0.2)
    demos = cs.Demonstrations.from_arrays(states.astype(float), actions, discrete=True)
    assert cs.fit(demos, cs.Deconfounded()).verdict == "identified"
    assert cs.fit(demos, cs.Deconfounded(contexts=2)).verdict == "weak"


def test_the_number_of_contexts_can_be_given():
    assert len(cs.fit(bandit_log(), cs.Deconfounded(contexts=2)).policy.prior) == 2


def test_gaps_and_ragged_episodes_change_little():
    frame = bandit_log().to_frame()
    kept = (np.random.default_rng(0).random(len(frame)) > 0.1) & (frame.step < frame.episode + 1)
    columns = {"state": "s", "action": "a0", "episode": "episode", "time": "step"}
    fit = cs.fit(cs.Demonstrations.from_frame(frame[kept], discrete=True, **columns), METHOD)
    assert fit.diagnosis.measures["contexts"] == 4
    assert late_rate(fit.policy, Bandit()) > 0.8


def settled_action(policy, x, hint):
    states = np.tile([x, hint], (1, 300, 1))
    return policy.predict(cs.Demonstrations.from_arrays(states, np.zeros((1, 300))))[-1, 0]


@pytest.mark.parametrize("gains", [(-1, -1), (-0.7, -2)])
def test_continuous_experts_are_recovered_under_noise_that_lasts(gains):
    graph = "x[t-1] -> x[t] <- a[t-1]; {x[t] c u[t] u[t-1]} -> a[t]; c -> h[t]"
    graph = cs.Graph.parse(f"{graph}; c [latent]; u [latent]; x [deterministic]")
    fit = cs.fit(tracking_log(gains, [-2, 2], lasting=1, episodes=80), METHOD, graph=graph)
    assert (fit.verdict, fit.lag, len(fit.policy.prior)) == ("identified", 1, 2)
    for gain, target in zip(gains, [-2, 2], strict=True):
        assert settled_action(fit.policy, target + 1, target) == pytest.approx(gain, abs=0.15)


def test_a_continuous_expert_without_noise_does_not_explore():
    assert cs.fit(tracking_log([-1, -1], [-2, 2], noise=0), METHOD).verdict == "unidentified"


@pytest.mark.parametrize("discrete", [True, False])
def test_agent_controller_prediction_and_saved_copies_agree(discrete, fit, tmp_path):
    fit = fit if discrete else cs.fit(tracking_log([-1, -1], [-2, 2], episodes=10), METHOD)
    fit.save(tmp_path / "run")
    policy, states = fit.policy, fit.demos.states[:30]
    acted = np.array(list(map(policy.start(greedy=True), states)))
    memory, step = policy._controller(greedy=True)
    compiled = jax.lax.scan(lambda m, s: step(m, s, jax.random.key(0)), memory, states)[1]
    np.testing.assert_allclose(compiled, acted, atol=1e-4)
    for copy in (cs.load(tmp_path / "run").policy, pickle.loads(pickle.dumps(policy))):
        np.testing.assert_array_equal(list(map(copy.start(greedy=True), states)), acted)
    labels = list(range(4)) if discrete else False
    predicted = policy.predict(cs.Demonstrations.from_arrays([states], [acted], discrete=labels))
    np.testing.assert_allclose(predicted.argmax(1) if discrete else predicted, acted)


def test_a_state_never_seen_is_no_evidence(fit):
    demos = fit.demos
    belief = fit.policy.belief(replace(demos, states=np.full_like(demos.states, 7)))
    np.testing.assert_allclose(belief, np.tile(fit.policy.prior, (len(belief), 1)))


def test_nuts_agrees_with_em(monkeypatch):
    monkeypatch.setattr(mixture_program, "_WARMUP", 100)
    monkeypatch.setattr(mixture_program, "_DRAWS", 200)
    demos = bandit_log(arms=2, episodes=30)
    sampled, em = (cs.fit(demos, cs.Deconfounded(sampler=s)) for s in ("nuts", None))
    assert (sampled.diagnosis.checks[-1].code, failed(sampled)) == ("sampler", [])
    assert 0 < np.abs(sampled.policy.predict(demos) - em.policy.predict(demos)).max() < 0.05


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.policy([[0.0]]), "policy.start"),
        (lambda fit: fit.policy.start()([np.nan]), "NaN"),
        (lambda fit: cs.Deconfounded(contexts=0), "contexts"),
        (lambda fit: cs.Deconfounded(sampler="gibbs"), "nuts"),
        (lambda fit: cs.fit(bandit_log(episodes=2), cs.Deconfounded(contexts=3)), "more episodes"),
        (lambda fit: cs.fit(single_steps(), METHOD), "two complete steps"),
        (lambda fit: cs.fit(fit.demos, METHOD, env=Bandit(arms=2)), "from 0 to 1"),
        (lambda fit: cs.fit(wide_log(), METHOD), "up to 40"),
    ],
)
def test_refusals(call, words, fit):
    with pytest.raises(cs.InputError, match=words):
        call(fit)


def wide_log():
    return cs.Demonstrations.from_arrays(np.zeros((2, 5, 50)), np.zeros((2, 5)))


def single_steps():
    return cs.Demonstrations.from_arrays(np.zeros((9, 1, 1)), np.zeros((9, 1, 1)))
