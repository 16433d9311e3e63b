"""Logs that mislead are named as such, sound ones are not, and the advice mends them."""

import json
import shlex

import numpy as np
import pytest

import causalseq as cs
from causalseq.cli import main
from tests.codes import cause, failed
from tests.data.logs import from_regulated, regulated


def kinds(log, **roles):
    return [fault.kind for fault in from_regulated(log, **roles)._faults]


def with_cells(column, values, log=None):
    log = regulated() if log is None else log
    log.loc[np.arange(len(values)) * 3 + 177, column] = values
    return log


def with_angle(period=2 * np.pi):
    log = regulated()
    return log.assign(s=np.angle(np.exp(1j * (log.s + 2.9))) * period / (2 * np.pi))


def with_holds():
    log = regulated()
    return log.assign(a=log.a.mask(log.t.between(50, 89)).ffill())


def with_true_zeros():
    log = regulated().round(1)
    return with_cells("s", [0] * 160, log.assign(s=log.s + 70))


def with_short_idling():
    log = regulated()
    return log.assign(a=log.a.mask(log.t % 40 >= 32, 0))


MISLEADING = {
    "dropouts to a zero that the action takes too": (with_true_zeros(), "wild_cells", -2),
    "short idle spells": (with_short_idling(), "idle_steps", -2),
    "a heading that seldom crosses north": (
        regulated().assign(s=lambda log: (8 * (log.s - log.s.nsmallest(4).max())) % 360),
        "wrapped_state",
        -2 / 8,
    ),
    "codes in the state": (with_cells("s", [-9999] * 4), "wild_cells", -2),
    "one code in the action": (with_cells("a", [-9999]), "wild_cells", -2),
    "two codes in a quarter of the rows": (with_cells("s", [-999, 32767] * 250), "wild_cells", -2),
    "glitches": (with_cells("a", np.arange(8) * 13.7 + 400), "wild_cells", -2),
    "an idle start": (regulated(idle=40), "idle_steps", -2),
    "held actions": (with_holds(), "idle_steps", -2),
    "radians": (with_angle(), "wrapped_state", -2),
    "degrees": (with_angle(360), "wrapped_state", -2 * np.pi / 180),
}


@pytest.mark.parametrize("name", MISLEADING)
def test_the_advised_command_recovers_the_gain(name, tmp_path, capsys):
    log, code, gain = MISLEADING[name]
    assert kinds(log) == [code]
    log.to_csv(tmp_path / "log.csv", index=False)
    command = [
        "fit",
        str(tmp_path / "log.csv"),
        *["--state", "s", "--action", "a", "--episode", "ep"],
    ]
    main(command)
    said = capsys.readouterr().out
    assert said.startswith("Verdict: contradicted")
    assert "MLP" not in said
    assert "suggested state" not in said
    main([*command, *shlex.split(said.partition("To mend the log, add:")[2]), "--json"])
    record = json.loads(capsys.readouterr().out)
    assert record["verdict"] == "identified"
    assert record["coefficients"]["a"]["s"]["mean"] == pytest.approx(gain, rel=0.04)


def test_wild_cells_are_placed_and_decide_no_explanation(tmp_path):
    demos = from_regulated(with_cells("s", [-9999] * 2), state=["s", "s[t-1]"])
    assert demos.notices[0].startswith("Column 's' holds -9999 in row 177")
    assert "row 180" in demos.notices[0]
    cs.fit(demos).save(tmp_path)
    fit = cs.fit(cs.load(tmp_path).demos)
    assert (failed(fit), fit.diagnosis.explanations, fit.graph) == (["wild_cells"], (), None)
    assert fit.posterior["posterior"].attrs["verdict"] == fit.verdict == "contradicted"


def test_arrays_are_examined_too():
    log = with_cells("a", [9999])
    demos = cs.Demonstrations.from_arrays(*(log[c].to_numpy().reshape(10, 200, 1) for c in "sa"))
    assert "'a0' holds 9999 in step 177 of episode 0" in demos.notices[0]
    assert cause(cs.fit(demos, cs.BC())) == "wild_cells"


def test_a_code_counts_for_as_long_as_a_kept_row_reads_it():
    log = with_cells("s", [-9999])
    assert kinds(log, where="s > -100") == []
    assert kinds(log, where="s > -100", state=["s", "s[t-1]"]) == ["wild_cells"]
    assert kinds(log, state="x", derive={"x": "sin(s)"}) == ["wild_cells"]


def test_the_advised_bounds_cover_each_lag():
    log, state = with_cells("s", np.arange(8) * 13.7 + 400), ["s", "s[t-1]"]
    (fault,) = from_regulated(log, state=state)._faults
    assert kinds(log, state=state, where=fault.flags[1]) == []


def test_an_idle_actuator_with_coarse_steps_is_not_cut_by_its_value():
    (fault,) = from_regulated(regulated(idle=50).round(1))._faults
    assert (fault.kind, fault.flags) == ("idle_steps", [])


def test_a_copy_of_the_state_is_no_action():
    log = regulated()
    fit = cs.fit(from_regulated(log.assign(a=log.s.astype("float32"))))
    assert (fit.verdict, cause(fit)) == ("unidentified", "action_copies_state")
    assert kinds(log, action="s[t+1]") == []


def test_the_rate_of_a_wrapped_angle_is_named():
    log = with_angle()
    assert kinds(log, state="a", action="turn", derive={"turn": "rate(s)"}) == ["wrapped_action"]
    assert kinds(log, state="a", action="turn", derive={"turn": "wrap(s[t+1] - s)"}) == []
    fast = from_regulated(log.assign(t=log.t / 10), state="a", action="r", derive={"r": "rate(s)"})
    assert "divided by the step of 0.1" in fast.notices[0]


@pytest.mark.parametrize("gain", [6, 350])
def test_a_step_of_the_set_point_is_no_turn(gain):
    log = regulated().assign(goal=lambda log: log.t // 50 % 2)
    assert kinds(log.assign(a=log.a / 5 + gain * log.goal), state=["s", "goal"]) == []


def test_an_angle_that_goes_round_is_not_moved():
    log = regulated()
    target = np.angle(np.exp(0.05j * log.t))
    log = log.assign(target=target, s=np.angle(np.exp(1j * (log.s + target))))
    faults = from_regulated(log, state=["s", "target"])._faults
    assert [(fault.kind, fault.flags) for fault in faults] == [("wrapped_state", ())] * 2
    error = from_regulated(log, state="e", derive={"e": "s - target"})
    assert "{'e': 'wrap(s - target)'}" in error.notices[0]


def sound_logs(seed):
    random, log = np.random.default_rng(seed), regulated(seed, echo=0.8)
    yield "lasting noise", log
    yield "saturated", regulated(seed, limit=0.3)
    yield "bang-bang", log.assign(a=np.sign(log.a))
    yield "dead band", log.assign(a=log.a.where(log.a.abs() > 0.8, 0))
    yield "coarse", log.round(0)
    yield "heavy tails", log.assign(a=log.a + 0.3 * random.standard_t(4, size=2000))
    yield "a shock", with_cells("a", [-80], with_cells("s", [40], log.copy()))
    yield "percentages", log.assign(s=(50 + 40 * log.s).clip(0, 99))
    yield "a switch", log.assign(s=np.where(log.s > 0.5, 99, -1))
    yield "as wide as a turn", log.assign(s=random.uniform(-np.pi, np.pi, 2000))
    angle = with_angle()
    yield "acts on the angle as logged", angle.assign(a=log.a - 2 * angle.s)
    wound_up = log.s.groupby(log.ep).cumsum() / 5
    yield "an integral against a limit", log.assign(a=(log.a / 5 - wound_up).clip(-1, 1))


@pytest.mark.parametrize("seed", range(5))
def test_a_sound_log_has_no_fault(seed):
    assert {name: found for name, log in sound_logs(seed) if (found := kinds(log))} == {}


def test_a_skewed_column_is_sound_under_its_logarithm():
    log = regulated().assign(size=lambda log: np.exp(12 * log.s))
    log.loc[5, "size"] = log["size"].max() * 10
    assert kinds(log, state="x", derive={"x": "log(size)"}) == []


@pytest.mark.parametrize(
    ("where", "echo", "roles", "code"),
    [
        ("a > -1", 0, {}, "action_cut"),
        ("not abs(a) > 1 and t > 3", 0, {}, "action_cut"),
        ("s > -0.3", 0.8, {}, "state_cut"),
        ("s > -0.3", 0, {}, None),
        ("a > -3.2", 0, {}, None),  # too few rows to matter
        ("not saturated", 0, {}, "action_cut"),
        ("not dropped", 0, {}, None),
        ("t < 50 or t > 70", 0.8, {}, None),
        ("lead > -1", 0.8, {"state": ["s", "lead"], "exogenous": "lead"}, None),
    ],
)
def test_rows_chosen_by_the_noise_are_not_identified(where, echo, roles, code):
    log = regulated(episodes=30, echo=echo).assign(lead=lambda log: 1.2 * np.sin(log.t / 9))
    log = log.assign(saturated=log.a.abs() > 1, dropped=log.t % 7 == 0)
    fit = cs.fit(from_regulated(log, where=where, **roles))
    assert cause(fit) == code
    if code != "state_cut":  # whose bias takes more episodes to stand out
        assert (abs(fit.policy.gain[0, 0] + 2) > 0.07) == bool(code)


def test_only_a_cut_by_the_value_of_the_action_counts_as_one():
    log = regulated()
    assert kinds(log.round(1), where="a != 0") == ["action_cut"]
    assert kinds(log.assign(a=log.a.mask(log.t % 7 == 0, 0)), where="a != 0") == []
    exact = log.assign(a=log.a / 100 - 2 * log.s, high=log.s > 0.3)
    assert kinds(exact, where="not high") == []
