import ast
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import causalseq as cs
from causalseq.cli import main
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.linear import LinearPolicy
from causalseq.policies.mlp import MLPPolicy
from causalseq.policies.window import Window, WindowPolicy
from causalseq.stats.habits import OPENINGS, Law
from causalseq.stats.least_squares import Units
from tests.policies import fitted
from tests.policies.export.exported import Graph, acted, assert_both_files_act_alike, module_of
from tests.test_saved_runs import EXPECTED, RUNS, opened

NAMES = ("x", "y", "z")
EPISODES = np.random.default_rng(0).normal(size=(3, 9, 3))
REFUSED = {"module": "ModulePolicy", "contexts": "ContextPolicy", "model": "ModelPolicy"}


def network(width=5):
    normal = np.random.default_rng(1).normal
    shapes = (3, width), (width, width), (3 + width, 2)
    layers = [(normal(size=x).astype("f"), normal(size=x[1]).astype("f")) for x in shapes]
    states = Units(normal(size=3), np.array([2, 0, 0.5]))
    return MLPPolicy(NAMES, states, Units(normal(size=2), np.array([3, 0.1])), layers)


def habitual(habits, openings=("settled", "settled"), curved=None):
    """Two actions, each with habits of its own."""
    normal, has = np.random.default_rng(2).normal, habits.split().__contains__
    law = Law(
        gain=normal(size=(2, 3)) * (curved is None),
        intercept=normal(size=2) * (curved is None),
        delays=np.array([[2, 0, 1], [0, 3, 3]]) * has("delay") + 2 * has("shared_delay"),
        inertia=np.array([0.7, 0.2]) * has("inertia"),
        integral=normal(size=(2, 3)) * has("integral"),
        drift=normal(size=2) * has("integral"),
        derivative=normal(size=(2, 3)) * has("derivative"),
        opening=np.array([OPENINGS.index(each) for each in openings]),
        first=normal(size=2) * np.equal(openings, "level"),
    )
    limits = [[-0.5, -np.inf], [0.8, 1]] if has("limits") else [[-np.inf] * 2, [np.inf] * 2]
    return DynamicPolicy(NAMES, law, np.array(limits), curved)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_run_exports_or_is_refused_by_name(name, tmp_path):
    fit = opened(name)
    if refused := REFUSED.get(name.split("-")[1]):
        for file in (tmp_path / "kept.py", tmp_path / "kept.onnx"):
            file.write_text("earlier")
            with pytest.raises(cs.InputError, match=refused):
                fit.policy.export(file)
            assert file.read_text() == "earlier"
        return
    for policy in {fit.policy, fit.bc} - {None}:
        states = [EXPECTED[name]["states"]]
        module, _ = assert_both_files_act_alike(policy, states, tmp_path, fit.demos.discrete)
        assert tuple(module.ACTION) == fit.demos.action_names


@pytest.mark.parametrize(("shape", "discrete"), fitted.KINDS, ids=str)
def test_windows_tables_and_recurrent_policies_act_as_they_did(shape, discrete, tmp_path):
    demos = fitted.log(discrete)
    policy, episodes = fitted.policy(shape, demos), demos.states.reshape(4, 12, 2).copy()
    episodes[0, 5] += 0.5  # a table has never met this one
    module, graph = assert_both_files_act_alike(policy, episodes, tmp_path, discrete)
    if "memory" in graph.inputs:
        with pytest.raises(ValueError, match="start"):
            module.policy(demos.states)
    else:
        np.testing.assert_array_equal(module.policy(episodes), policy(episodes), strict=True)
    if discrete:  # on a log of its own greedy actions, `predict` has the history that it had
        actions = acted(policy, episodes, greedy=True)
        own = cs.Demonstrations.from_arrays(episodes, actions, discrete=fitted.LABELS)
        chances = graph.along(episodes)["probabilities"].reshape(48, 3)
        np.testing.assert_allclose(chances, policy.predict(own), 1e-6)


@pytest.mark.parametrize("labels", [["go", "it's \\", "stop"], [-0.5, 0.25, 2], [1, "two", 3.5]])
def test_labels_keep_their_kind(labels, tmp_path):
    demos = fitted.log(True)
    inner = replace(fitted.policy(cs.Tabular(), demos), labels=tuple(labels))
    episodes = demos.states.reshape(4, 12, 2)
    module, _ = assert_both_files_act_alike(inner, episodes, tmp_path, discrete=True)
    np.testing.assert_array_equal(module.policy(episodes), inner(episodes), strict=True)
    np.testing.assert_array_equal(module.probabilities(episodes), inner.probabilities(episodes))
    window = Window(1, np.zeros(3), inner.labels, np.array([1, 2]), ("s1", "s0[t-1]"))
    policy = WindowPolicy(demos.state_names, window, replace(inner, state_names=window.names))
    assert_both_files_act_alike(policy, episodes, tmp_path, discrete=True)


@pytest.mark.parametrize(
    "policy",
    [
        *(habitual(x) for x in ("delay", "shared_delay", "inertia", "integral", "derivative")),
        *(habitual("delay inertia integral derivative", (x, "rest")) for x in OPENINGS),
        habitual("shared_delay derivative limits", ("zero", "settled")),
        habitual("delay inertia limits", ("idle", "zero"), network()),
        habitual("shared_delay inertia", ("zero", "zero"), network()),
        replace(habitual("inertia"), network=network()),
    ],
)
def test_habits_act_as_they_did_from_an_episodes_first_step(policy, tmp_path):
    module, _ = assert_both_files_act_alike(policy, EPISODES, tmp_path)
    np.testing.assert_allclose(module.policy(EPISODES), policy(EPISODES), 1e-12)


def test_limits_alone_need_no_memory(tmp_path):
    _, graph = assert_both_files_act_alike(habitual("limits"), EPISODES, tmp_path)
    assert graph.inputs == {"state": ["n", 3]}
    assert graph(state=np.zeros((0, 3)))["action"].shape == (0, 2)


def test_a_large_offset_costs_no_precision(tmp_path):
    policy = habitual("inertia integral")
    far = np.array([1e5, -3e4, 2e5])
    law = policy.law
    law = replace(law, intercept=-law.gain @ far, drift=-law.integral @ far + 1e-3)
    assert_both_files_act_alike(replace(policy, law=law), EPISODES + far, tmp_path)


def test_a_slow_action_far_from_zero_does_not_stall(tmp_path):
    policy = habitual("inertia", ("level", "level"))
    slow = {
        "inertia": np.full(2, 0.999),
        "first": np.full(2, 1e4),
        "intercept": np.full(2, 1e4 + 0.4),
    }
    policy = replace(policy, law=replace(policy.law, **slow))
    assert_both_files_act_alike(policy, np.zeros((1, 100, 3)), tmp_path)


def test_a_state_that_single_precision_blurs_is_warned_of(tmp_path):
    states = EPISODES.reshape(1, -1, 3).repeat(4, 0) + np.array([0, 1.7e9, 100])
    demos = cs.Demonstrations.from_arrays(states, np.sin(states[..., 0]), state=NAMES)
    with pytest.warns(UserWarning, match="blurs y:"):
        cs.fit(demos, cs.BC()).policy.export(tmp_path / "far.onnx")


def test_the_module_takes_what_the_policy_takes(tmp_path):
    policy = network(width=150)  # wide enough that a layer is written as text
    module, states = module_of(policy, tmp_path), EPISODES[0].repeat(200, 0)
    table = pd.DataFrame(states, columns=NAMES)[["z", "x", "y"]].assign(other="text")
    for given in (states, table, states[0].tolist(), states[:0], [[np.nan, 0, 0]]):
        np.testing.assert_allclose(module.policy(given), policy(given), 1e-9, strict=True)
    with pytest.raises(ValueError, match="shape"):
        module.policy(states[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        module_of(habitual("inertia"), tmp_path).start()([0, np.nan, 0])


def test_the_module_runs_where_only_numpy_can_be_imported(tmp_path):
    policy = habitual("delay inertia limits", curved=network())
    policy.export(tmp_path / "deployed.py")
    program = f"""
import json, sys
import numpy
sys.path[:] = [{str(tmp_path)!r}]
sys.meta_path[:] = [x for x in sys.meta_path if "importlib" in x.__module__]
for absent in ("causalseq", "jax", "scipy", "pandas"):
    sys.modules[absent] = None
import deployed
print(json.dumps([x.tolist() for x in map(deployed.start(), {EPISODES[0].tolist()})]))
"""
    printed = subprocess.check_output([sys.executable, "-I", "-c", program], cwd=tmp_path)
    np.testing.assert_allclose(json.loads(printed), acted(policy, EPISODES)[0], 1e-9)


def test_names_stay_text(tmp_path):
    names = ('"""\nraise SystemExit\n"""', "'''\\", "a\"b'c\r#", "{{ 1/0 }} %s", "λ\u2028\0\ud800é")
    trees = []
    for columns in (names, tuple("abcde")):
        policy = LinearPolicy(columns, np.ones((1, 5)), np.zeros(1))
        module, graph = assert_both_files_act_alike(policy, np.ones((1, 1, 5)), tmp_path)
        assert tuple(module.STATE) == tuple(graph.metadata["state_names"]) == columns
        trees.append(ast.parse((tmp_path / "exported.py").read_bytes()))
    differences = [
        (first.value, second.value)
        if isinstance(first, ast.Constant)
        else (type(first), type(second))
        for first, second in zip(*map(ast.walk, trees), strict=True)
    ]
    assert [pair for pair in differences if pair[0] != pair[1]] == list(
        zip(names, "abcde", strict=True)
    )


def test_both_files_say_what_each_column_is(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(80, 3)), columns=["lead", "own", "u"])
    frame = frame.assign(gear=random.choice(["hi", "lo"], 80), t=np.arange(80) / 2)
    derive = {"gap": "lead - own", "unused": "2 * own", "closing": "rate(gap)"}
    state = ["own", "closing", "gap[t-2]", "gear"]
    demos = cs.Demonstrations.from_frame(
        frame, state=state, action="u", time="t", derive=derive, categorical=["gear"]
    )
    policy = cs.fit(demos, cs.BC()).bc
    module, graph = module_of(policy, tmp_path), Graph.of(policy, tmp_path)
    meanings = {
        "own": "as logged",
        "closing": "closing = rate(gap); gap = lead - own",
        "gap[t-2]": "gap, 2 steps earlier; gap = lead - own",
        "gear=lo": "1 if gear is 'lo', and otherwise 0",
        "u": "as logged",
    }
    assert module.STATE | module.ACTION == graph.metadata["meanings"] == meanings
    assert module.STEP_DURATION == graph.metadata["step_duration"] == 0.5


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("policy.pt", "onnx or .py"),
        ("absent/policy.py", "no folder"),
        ("folder.py", "not a folder"),
    ],
)
def test_a_path_that_cannot_be_written_is_refused(out, message, tmp_path):
    (tmp_path / "folder.py").mkdir()
    with pytest.raises(cs.InputError, match=message):
        network().export(tmp_path / out)
    assert [each.name for each in tmp_path.iterdir()] == ["folder.py"]


def test_an_export_replaces_an_export_but_no_other_code(tmp_path):
    for _ in range(2):
        network().export(tmp_path / "policy.py")
    (tmp_path / "law.py").write_text("policy = 1\n")
    with pytest.raises(cs.InputError, match="other code"):
        network().export(tmp_path / "law.py")
    assert (tmp_path / "law.py").read_text() == "policy = 1\n"


def test_the_command_reports_what_the_graph_takes(tmp_path, capsys):
    out = tmp_path / "policy.ONNX"
    assert main(["export", str(RUNS / "v2-dynamic"), "--out", str(out), "--json"]) == 0
    printed, graph = json.loads(capsys.readouterr().out), Graph(out)
    assert graph.inputs == {
        "state": ["n", len(printed["state_names"])],
        "memory": ["n", printed["memory"]],
    }
    assert (printed["format"], printed["verdict"]) == ("onnx", EXPECTED["v2-dynamic"]["verdict"])
