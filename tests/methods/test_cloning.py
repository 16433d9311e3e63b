import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import causalseq as cs
from causalseq.diagnosis.residual_checks import Residuals
from causalseq.stats.logistic import softmax
from causalseq.training.splits import held_out
from models import bandit, brake_light
from tests.codes import cause, failed, remarks
from tests.methods.contexts.worlds import Bandit, bandit_log, late_rate

TABLE = np.array([[0.7, 0.2, 0.1], [0.1, 0.1, 0.8], [0.3, 0.4, 0.3], [0.05, 0.9, 0.05]])
WEIGHTS = np.array([[0, 1.0, -1.0], [0, 0.5, 1.5]])


def chosen(probabilities, random):
    return (np.log(probabilities) + random.gumbel(size=probabilities.shape)).argmax(-1)


def tabular_log(seed, labels=(0, 1, 2), shape=(10, 50)):
    random = np.random.default_rng(seed)
    states = random.integers(4, size=shape)
    actions = np.take(labels, chosen(TABLE[states], random))
    return cs.Demonstrations.from_arrays(states, actions, discrete=list(labels))


def logit_log(seed, bend=0.0):
    random = np.random.default_rng(seed)
    states = random.normal(size=(10, 80, 2))
    actions = chosen(softmax((states + bend * states**2) @ WEIGHTS), random)
    return cs.Demonstrations.from_arrays(states, actions, discrete=True)


def variation(first, second):
    return np.sqrt(np.mean((np.abs(first - second).sum(1) / 2) ** 2))


def test_a_table_holds_the_frequencies_and_speaks_the_logs_labels(tmp_path):
    demos = tabular_log(0, ("stop", "go", "turn"))
    cs.fit(demos, cs.BC()).save(tmp_path)
    fit = cs.load(tmp_path)
    counts = np.bincount(demos.actions[demos.states[:, 0] == 1, 0].astype(int))
    expected = [counts / counts.sum(), np.full(3, 1 / 3)]
    np.testing.assert_allclose(fit.policy.probabilities([[1], [9]]), expected)
    assert fit.policy([[0], [1], [3]]).tolist() == [["stop"], ["turn"], ["go"]]
    assert fit.policy.start(greedy=True)(3) == "go"
    assert fit.verdict == "identified"


@pytest.mark.parametrize(
    ("make", "shape", "truth", "runs"),
    [
        (tabular_log, cs.Tabular(), lambda s: TABLE[s[:, 0].astype(int)], 20),
        (logit_log, cs.Linear(), lambda s: softmax(s @ WEIGHTS), 8),
    ],
    ids=["Dirichlet", "Laplace"],
)
def test_the_posterior_has_the_size_of_the_true_error(make, shape, truth, runs):
    true, believed, verdicts = [], [], []
    for seed in range(runs):
        fit = cs.fit(demos := make(seed), cs.BC(), policy=shape)
        true.append(variation(fit.policy.predict(demos), truth(demos.states)))
        believed.append(fit.posterior["posterior"].policy_error.quantile([0.05, 0.5, 0.95]).values)
        verdicts.append(fit.verdict)
    low, middle, high = np.transpose(believed)
    assert np.mean((low < true) & (true < high)) >= 0.75
    assert np.mean(middle) == pytest.approx(np.mean(true), rel=0.2)
    assert verdicts.count("identified") >= runs - 1


def test_error_of_is_total_variation():
    demos = tabular_log(0, (0, 2, 3), (20, 500))
    always_two = variation(TABLE[demos.states[:, 0].astype(int)], np.array([0, 1, 0]))
    error = cs.fit(demos, cs.BC()).error_of(lambda states: np.full(len(states), 2))
    assert error.mean() == pytest.approx(always_two, abs=0.01)


def test_linear_logits_match_statsmodels_in_any_units():
    demos = logit_log(0)
    design = sm.add_constant(demos.states)
    expected = sm.MNLogit(demos.actions[:, 0], design).fit(disp=0).predict(design)
    states = (demos.states * [1, 1e-6] + [5.4e6, 0]).reshape(10, 80, 2)
    shifted = cs.Demonstrations.from_arrays(states, demos.actions.reshape(10, 80), discrete=True)
    np.testing.assert_allclose(
        cs.fit(shifted, cs.BC()).policy.predict(shifted), expected, atol=2e-3
    )


def test_a_curved_expert_contradicts_a_line_and_gets_a_network():
    demos = logit_log(0, bend=1.5)
    line, chosen_fit = cs.fit(demos, cs.BC(), policy=cs.Linear()), cs.fit(demos, cs.BC())
    assert line.verdict == "contradicted"
    assert (chosen_fit.verdict, chosen_fit.posterior) == (None, None)
    truth = softmax((demos.states + 1.5 * demos.states**2) @ WEIGHTS)
    errors = [variation(fit.policy.predict(demos), truth) for fit in (chosen_fit, line)]
    assert errors[0] < errors[1] / 2


def test_an_expert_who_changes_within_an_episode_is_contradicted():
    random = np.random.default_rng(0)
    states = random.integers(2, size=(200, 20))
    actions = states ^ (random.random(states.shape) < np.linspace(0.4, 0.1, 20))
    fit = cs.fit(cs.Demonstrations.from_arrays(states, actions, discrete=True), cs.BC())
    assert fit.verdict == "contradicted"
    assert cause(fit) == "steady_expert"


def test_the_tests_of_residuals_keep_their_level_under_noise_that_lasts():
    p_values = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        states, noise = random.normal(size=(2, 20, 15)).cumsum(-1)
        demos = cs.Demonstrations.from_arrays(states, noise)
        residuals = Residuals(demos, demos.states, demos.states + demos.actions)
        p_values.append([residuals.steadiness().p_value, residuals.linearity().p_value])
    for column in np.transpose(p_values):
        assert stats.kstest(column, "uniform").pvalue > 0.01


def test_a_table_of_continuous_actions_holds_the_means():
    random = np.random.default_rng(0)
    states = random.integers(4, size=(10, 100))
    demos = cs.Demonstrations.from_arrays(states, states**2 + random.normal(size=states.shape))
    fit = cs.fit(demos, cs.BC(), policy=cs.Tabular())
    np.testing.assert_allclose(fit.policy([[3], [7]])[:, 0], [9, demos.actions.mean()], atol=0.2)
    squared = fit.posterior["posterior"].policy_error ** 2
    assert squared.mean() == pytest.approx(4 / 1000, rel=0.15)  # states over steps, times variance


def test_a_short_log_is_weak_and_too_many_states_are_refused():
    assert cs.fit(tabular_log(0, shape=(2, 10)), cs.BC(), policy=cs.Tabular()).verdict == "weak"
    states = np.arange(5000.0).reshape(5, -1)
    with pytest.raises(cs.InputError, match="4,096 distinct states"):
        cs.fit(cs.Demonstrations.from_arrays(states, states), cs.BC(), policy=cs.Tabular())


def test_a_hidden_context_shows_in_the_log_and_a_clone_with_memory_latches():
    demos, graph = bandit_log(100, 40, 5, 0.1), cs.Graph.read(bandit.GRAPHS / "bandit.dag")
    assert cs.fit(demos, cs.BC()).verdict == "contradicted"
    fit = cs.fit(demos, cs.BC(), graph=graph)
    assert (fit.verdict, fit.posterior) == (None, None)
    assert cause(fit) == "expert_inputs_logged"
    assert "copycat" in remarks(fit)
    assert fit.diagnosis.measures["held_out_accuracy"] > 0.85
    assert late_rate(fit.policy, Bandit(5), 100, 40) < 0.45


def test_the_brake_light_is_never_called_identified():
    model = brake_light.model()
    fit = cs.fit(model.demonstrate(20, 200), cs.BC())
    assert fit.diagnosis.measures["held_out_accuracy"] > 0.95
    assert (fit.verdict, cause(fit)) == ("unidentified", "no_echo")
    assert "copycat" in remarks(fit)


def test_the_graph_decides():
    graphs = {name: cs.Graph.read(bandit.GRAPHS / f"{name}.dag") for name in ("mdp", "tcn_short")}
    verdicts = [cs.fit(tabular_log(0), cs.BC(), graph=graph).verdict for graph in graphs.values()]
    assert verdicts == ["identified", "unidentified"]


def test_held_out_rows_are_whole_episodes_or_blocks_with_a_gap():
    random = np.random.default_rng(0)
    train, held = held_out(demos := tabular_log(0), random).split(np.arange(500))
    assert not set(demos.episode[train]) & set(demos.episode[held])
    train, held = held_out(tabular_log(0, shape=(1, 1000)), random).split(np.arange(1000))
    assert np.abs(train[:, None] - held).min() >= 5


def test_episodes_that_cycle_through_tasks_do_not_hide_a_curve():
    random = np.random.default_rng(0)
    states = random.uniform(-1, 1, (30, 60)) + 2 * (np.arange(30) % 3)[:, None]
    actions = 2 * np.cos(np.pi * states) + random.logistic(size=states.shape) > 0
    demos = cs.Demonstrations.from_arrays(states, actions.astype(int), discrete=True)
    assert cause(cs.fit(demos, cs.BC(), policy=cs.Linear())) == "linear_logits"


def test_a_mostly_empty_log_is_not_judged_on_its_training_rows():
    random = np.random.default_rng(0)
    states = random.normal(size=(1, 3000))
    actions = 2 * states + random.logistic(size=states.shape) > 0
    states[:, 140:] = np.nan
    demos = cs.Demonstrations.from_arrays(states, actions.astype(int), discrete=True)
    assert "linear_logits" not in failed(cs.fit(demos, cs.BC(), policy=cs.Linear()))
