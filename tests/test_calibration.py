import pytest

import causalseq as cs
from causalseq.plot.calibration import calibration
from tests.scm.examples import LQG


def test_a_valid_instrument_is_calibrated():
    result = cs.calibrate(LQG, cs.DoubIL(lag=1), runs=40)
    assert set(result["prior_sbc"]) == {"policy_error", "bc_error", "a on s0", "a on s1"}
    assert (result["coverage"]["all"].sel(level=0.9) >= 0.75).all()
    assert result["coverage"]["all"].sel(level=0.5).mean() == pytest.approx(0.5, abs=0.2)


def test_cloning_a_confounded_log_is_not():
    result = cs.calibrate(LQG, cs.BC(), runs=5)
    assert (result["prior_sbc"]["policy_error"] == 1).all()
    assert result["coverage"]["all"].sel(quantity="a on s1", level=0.95) == 0
    assert {ax.get_title() for ax in calibration(result).axes} == set(result["prior_sbc"])


def test_it_says_why_if_every_run_fails():
    with pytest.raises(cs.InputError, match=r"Every run failed.*Graph"):
        cs.calibrate(LQG, cs.BC(), runs=2, graph="s -> a")
