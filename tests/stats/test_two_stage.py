import json

import numpy as np
import pytest
import statsmodels.api as sm
from linearmodels.iv import IV2SLS
from scipy import stats
from statsmodels.multivariate.cancorr import CanCorr

import causalseq as cs
from tests import plant


def estimates(fit):
    """Coefficients and 90% half-widths, with the intercept last."""
    table = fit.summary().filter(regex="^(coefficients|intercepts)", axis=0)
    point = np.append(fit.policy.gain[0], fit.policy.intercept)
    return point, ((table["high"] - table["low"]) / 2).to_numpy()


def macro():
    frame = sm.datasets.macrodata.load_pandas().data.query("year >= 1980")
    return frame, cs.Demonstrations.from_frame(
        frame, state=["infl", "unemp"], action="tbilrate", time=["year", "quarter"]
    )


@pytest.mark.parametrize("lag", [0, 1])
def test_one_episode_agrees_with_linearmodels_on_macro_data(lag):
    frame, demos = macro()
    states = frame[["infl", "unemp"]]
    other = IV2SLS(
        frame["tbilrate"][lag:],
        np.ones(len(frame) - lag),
        states[lag:],
        states.shift(lag).add_prefix("z")[lag:],
    ).fit(cov_type="kernel", bandwidth=4, debiased=True)
    point, half = estimates(cs.fit(demos, cs.DoubIL(lag) if lag else cs.BC()))
    np.testing.assert_allclose(point, np.roll(other.params, -1), rtol=1e-8)
    # Blocks of 12 quarters allow for longer dependence than a bandwidth of 4, with Student's t.
    ratio = half / (1.645 * np.roll(other.std_errors, -1))
    assert ((ratio > 0.8) & (ratio < 1.5)).all(), ratio


@pytest.mark.parametrize("method", [cs.DoubIL, cs.ResiduIL])
def test_stacked_lags_and_clustered_errors_agree_with_linearmodels(method):
    demos = plant.log(process=0.05, weights=(1, 1, 1))
    frame = demos.to_frame()
    for lag in (2, 4):
        frame[[f"p{lag}", f"v{lag}"]] = frame.groupby("episode")[["p", "v"]].shift(lag)
    frame = frame.dropna()
    other = IV2SLS.from_formula("force ~ 1 + [p + v ~ p2 + v2 + p4 + v4]", frame).fit(
        cov_type="clustered", clusters=frame["episode"].astype(int), debiased=True
    )
    fit = cs.fit(demos, method(lag=(4, 2)))
    point, half = estimates(fit)
    assert fit.lag == 2
    np.testing.assert_allclose(point, np.roll(other.params, -1), rtol=1e-8)
    np.testing.assert_allclose(half, stats.t.ppf(0.95, 19) * np.roll(other.std_errors, -1), 0.06)
    smallest = CanCorr(frame[["p", "v"]], frame[["p2", "v2", "p4", "v4"]]).cancorr.min()
    assert fit.diagnosis.measures["kappa"] == pytest.approx(1 / smallest)


@pytest.mark.parametrize("lag", [0, 1, 5, 10])
def test_ngsim_matches_the_reference_fits(shared, lag):
    record = json.loads((shared / "data" / "reference_fits.json").read_text())["ngsim"]
    states, known = (
        record["specification"]["states"],
        record["fits"][f"iv_lag_{lag}" if lag else "ols"],
    )
    demos = cs.read(
        shared / "data" / record["file"],
        state=states,
        action="follower_acc(m/s^2)",
        episode="trajectory_number",
        time="Time",
        derive={"gap": "`leader_position(m)` - `follower_position(m)`"},
    )
    graph = cs.Graph.parse("s[t-1] -> s[t] <- a[t-1]; s[t] -> a[t]")
    point, half = estimates(cs.fit(demos, cs.DoubIL(lag) if lag else cs.BC(), graph=graph))
    order = [*states, "const"]
    np.testing.assert_allclose(point, [known["coefficients"][name] for name in order], rtol=1e-7)
    errors = np.array([known["std_errors_small_sample"][name] for name in order])
    np.testing.assert_allclose(half, stats.t.ppf(0.95, 15) * errors, rtol=0.06)


@pytest.mark.parametrize("lag", [0, 1])
def test_us_macro_matches_the_reference_fits(shared, lag):
    record = json.loads((shared / "data" / "reference_fits.json").read_text())["us_macro"]
    known = record["fits"]["iv_lag_1" if lag else "ols"]["coefficients"]
    point, _ = estimates(cs.fit(macro()[1], cs.DoubIL(lag) if lag else cs.BC()))
    np.testing.assert_allclose(point, [known[name] for name in ("infl", "unemp", "const")], 1e-7)


def test_lags_count_time_and_never_cross_episodes():
    demos = plant.log(episodes=12, steps=60)
    frame = demos.to_frame().sample(frac=0.8, random_state=0)
    earlier = frame.assign(step=frame["step"] + 1)
    pairs = frame.merge(earlier, on=["episode", "step"], suffixes=("", "1"))
    other = IV2SLS.from_formula("force ~ 1 + [p + v ~ p1 + v1]", pairs).fit()
    fit = cs.fit(plant.reread(demos, ["p", "v"], frame), cs.DoubIL(1))
    np.testing.assert_allclose(estimates(fit)[0], np.roll(other.params, -1), rtol=1e-8)


@pytest.mark.parametrize(("episodes", "steps"), [(20, 60), (1, 1200)])
def test_the_interval_of_bc_error_covers_the_truth(episodes, steps):
    covered = []
    logs = plant.simulate(episodes=50 * episodes, steps=steps)
    for states, actions in zip(*(np.split(array, 50) for array in logs), strict=True):
        demos = cs.Demonstrations.from_arrays(states, actions)
        fit = cs.fit(demos, cs.DoubIL(1))
        low, high = fit.posterior["posterior"]["bc_error"].quantile([0.05, 0.95])
        covered.append(low <= plant.error(fit.bc, demos) <= high)
    assert 0.78 <= np.mean(covered) < 1


def moving_together(seed, strength=0.0):
    """Each state is well predicted by the last, but their difference is not."""
    random = np.random.default_rng(seed)
    common, apart, hidden = random.normal(size=(3, 30, 100))
    for t in range(1, 100):
        common[:, t] += 0.9 * common[:, t - 1]
        apart[:, t] += strength * apart[:, t - 1]
    states = np.stack([common + 0.3 * (apart + hidden), common - 0.3 * (apart + hidden)], axis=-1)
    return cs.Demonstrations.from_arrays(states, states @ [1.0, 2.0] + hidden)


def test_strength_is_judged_jointly():
    fit = cs.fit(moving_together(0), cs.DoubIL(1))
    assert fit.verdict == "weak"
    assert fit.diagnosis.measures["strength"] < 10
    assert "valid if weak" in str(fit)
    assert cs.fit(moving_together(0, 0.6), cs.DoubIL(1)).verdict == "identified"


def test_robust_intervals_cover_under_weak_instruments():
    covered, unbounded = [], []
    for seed in range(25):
        intervals = cs.fit(moving_together(seed, 0.04), cs.DoubIL(1)).diagnosis.robust_intervals
        if intervals:
            low, high = intervals["a0"]["s0"]
            covered.append((low is None or low <= 1) and (high is None or high >= 1))
            unbounded.append(low is None or high is None)
    assert len(covered) >= 20
    assert np.mean(covered) >= 0.88
    assert 0 < np.mean(unbounded) < 1


def test_collinear_stacked_lags_count_by_rank():
    demos = plant.log()
    fit = cs.fit(demos, cs.DoubIL((1, 2, 3)))
    assert fit.verdict == "identified"
    assert plant.error(fit.policy, demos) < plant.bound(fit) < 0.3
