import pytest
from scipy import stats

import causalseq as cs
from causalseq.plot.calibration import calibration
from models import gusts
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


def test_infer_and_the_fit_of_a_model_rank_its_unknowns():
    model, sizes = gusts.model(lasting=False), {"episodes": 20, "steps": 40}
    result = cs.calibrate(model, model.infer, runs=12, draws=50, warmup=50, chains=1, **sizes)
    assert set(result["prior_sbc"]) == {"gain", "gust"}
    assert all(stats.kstest(x[0], "uniform").pvalue > 0.01 for x in result["prior_sbc"].values())
    wrong = cs.calibrate(gusts.model(), model, runs=2, **sizes)
    assert set(wrong["runs"]["verdict"].values) == {"contradicted"}
    assert (wrong["prior_sbc"]["gain"] < 0.01).all()
