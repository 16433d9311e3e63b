import numpy as np
import pytest

import causalseq as cs
from causalseq.data import column_warnings

X, Y, Z = np.random.default_rng(0).normal(size=(3, 500))


def warnings_for(action=Z, discrete=False, **states):
    demos = cs.Demonstrations.from_arrays(
        [np.column_stack(list(states.values()))], [action], state=list(states), discrete=discrete
    )
    return column_warnings(demos)


def test_offsets_and_scales_raise_no_warning():
    assert (
        warnings_for(north=5_400_000 + X, tiny=Y * 1e-12, near=X + Z * 1e-3, huge=X**2 * 1e9) == []
    )


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (5_400_000, 1), (0, 1e-6)])
def test_constants_and_combinations_are_named(offset, scale):
    x = offset + scale * X
    constant, combined = warnings_for(x=x, y=Y, free=X * Y, k=x * 0 + 0.1, mix=x - 2 * scale * Y)
    assert "Constant state columns: 'k'." in constant
    assert "others: 'mix' (of 'x', 'y')." in combined


def test_a_wide_log_of_low_rank_names_every_redundant_column():
    random = np.random.default_rng(1)
    states = random.normal(size=(600, 53)) @ random.normal(size=(53, 94))
    (warning,) = column_warnings(cs.Demonstrations.from_arrays([states], [states[:, 0]]))
    assert warning.count("(of ") == 41


def test_a_column_that_moves_once_in_a_long_log_is_not_constant():
    x = np.random.default_rng(0).normal(size=600_000)
    assert warnings_for(x, x=x, blip=np.arange(len(x)) == 77) == []


def test_a_saturated_actuator_is_named():
    (warning,) = warnings_for(np.clip(Z, -1, 1), x=X)
    assert f"'a0' ({np.mean(np.abs(Z) > 1):.0%} at -1 or 1)" in warning


def test_a_few_values_past_a_limit_do_not_hide_it():
    (warning,) = warnings_for(np.where(Z < -2.3, Z, np.maximum(Z, 0)), x=X)
    assert "% at 0)" in warning


def test_whole_numbers_and_labels_are_not_saturation():
    assert warnings_for(np.round(2 * Z), x=X) == []
    assert warnings_for(np.arange(500) % 5, x=X) == []
    assert warnings_for(Z > 0, discrete=True, x=X) == []


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("parts_rounded", [False, True])
def test_a_combination_is_seen_through_rounding(parts_rounded, precision):
    columns = (
        {"x": X, "y": Y, "z": Z**2}
        if not parts_rounded
        else {"x": X.round(3), "y": Y.round(3), "z": Z**2}
    )
    columns["sum"] = (5 * X - Y).round(3)
    (warning,) = warnings_for(**{name: x.astype(precision) for name, x in columns.items()})
    assert "'sum' (of 'x', 'y')" in warning
    assert warnings_for(x=X.round(3), near=(X + Z * 3e-3).round(3)) == []
