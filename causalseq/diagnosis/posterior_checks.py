"""Whether a posterior can be relied on: it has mixed, reproduces the log, and is precise."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, by_p_value, failure, judged
from causalseq.diagnosis.explanation import Explanation
from causalseq.stats.arma import Runs
from causalseq.stats.chains import mixing
from causalseq.stats.significance import Significance

_PER_CHAIN, _LAGS, _BURN_IN = 100, 20, 500
_NAME = "residual_autocorrelation"


def sampler_check(draws: Iterable[np.ndarray], diverging: np.ndarray) -> Check:
    """Whether the chains agree on some (chain, draw, ...) quantities, and ran smoothly."""
    r_hat, effective = mixing(draws)
    return judged(
        Code.SAMPLER,
        r_hat < thresholds.WORST_R_HAT
        and effective > thresholds.FEWEST_EFFECTIVE
        and diverging.mean() < thresholds.MOST_DIVERGENT,
        r_hat,
        effective=effective,
        divergent=diverging.sum(),
        draws=diverging.size,
    )


def step_count_check(steps: int, needed: int) -> Check | None:
    return failure(Code.STEP_COUNT, steps, needed=needed) if steps < needed else None


def precision_check(error: float, spread: float, limit: float) -> Check:
    """Whether a policy's `error` is within the share `limit` of the actions' `spread`."""
    share = error / spread if spread > 0 else 0.0
    return judged(Code.PRECISION, share <= limit, error, effect_size=share, limit=limit)


def predictive_groups(
    residuals: np.ndarray,
    runs: Runs,
    actions: tuple[str, ...],
    noise: dict[str, np.ndarray],
    seed: int,
) -> dict[str, xr.Dataset]:
    """ArviZ's `observed_data` and `posterior_predictive`, from noise simulated anew at some draws.

    `noise` holds (chain, draw, action, ...) draws under the posterior's names, and perhaps
    `sensor_share`: the size of what a noisy sensor adds to the residual.
    """
    from scipy.signal import lfilter  # it is slow to import, and most fits never come here

    random = np.random.default_rng(seed)
    chains, draws, _ = noise["noise_scale"].shape
    chosen = np.linspace(0, draws - 1, _PER_CHAIN).astype(int)
    lags = np.arange(1, max(min(_LAGS, runs.longest // 2), 1) + 1)
    # Gaps between the runs make them independent, and let the noise reach its stationary size.
    places = np.arange(len(residuals)) + _BURN_IN * np.cumsum(runs.position == 0)
    simulated = np.empty((chains, len(chosen), len(actions), len(lags)))
    for chain, index, action in np.ndindex(simulated.shape[:3]):
        drawn = {name: values[chain, chosen[index], action] for name, values in noise.items()}
        weights = np.append(1, drawn.get("moving_average", ()))
        feedback = np.append(1, -np.asarray(drawn.get("autoregression", ())))
        series = drawn["noise_scale"] * lfilter(
            weights, feedback, random.normal(size=places[-1] + 1)
        )
        white, offsets = random.normal(size=(2, len(places)))
        series = series[places] + drawn.get("sensor_share", 0) * white
        series += drawn.get("offset_scale", 0) * offsets[runs.episode_start]
        simulated[chain, index, action] = _autocorrelation(series, runs, lags)
    coordinates = {"action": list(actions), "residual_lag": lags}
    observed = [_autocorrelation(column, runs, lags) for column in residuals.T]
    return {
        "observed_data": xr.Dataset({_NAME: (tuple(coordinates), observed)}, coordinates),
        "posterior_predictive": xr.Dataset(
            {_NAME: (("chain", "draw", *coordinates), simulated)},
            coordinates | {"chain": np.arange(chains), "draw": chosen},
        ),
    }


def predictive_check(groups: dict[str, xr.Dataset], explanation: Explanation) -> Check:
    """Whether the log strays further from the simulations than any of them does.

    The effect size is the largest difference in autocorrelation.
    """
    simulated = groups["posterior_predictive"][_NAME]
    centre, spread = simulated.mean(("chain", "draw")), simulated.std(("chain", "draw"))

    def furthest(values: xr.DataArray) -> xr.DataArray:
        return (abs(values - centre) / spread).max(("action", "residual_lag"))

    observed = groups["observed_data"][_NAME]
    stranger = furthest(simulated) >= furthest(observed)
    p_value = (int(stranger.sum()) + 1) / (stranger.size + 1)
    result = Significance(float(furthest(observed)), p_value, float(abs(observed - centre).max()))
    return by_p_value(Code.POSTERIOR_PREDICTIVE, result, explanation=explanation)


def _autocorrelation(series: np.ndarray, runs: Runs, lags: np.ndarray) -> np.ndarray:
    centred = series - series.mean()
    products = [centred @ runs.earlier(centred, lag) for lag in lags]
    return np.array(products) / max(centred @ centred, np.finfo(float).tiny)
