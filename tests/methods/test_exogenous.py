"""A follower whose noise never dies out, in a wind that the log lacks."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

import causalseq as cs
from tests.codes import remarks

GAIN = np.array([0.2, -0.8, 0.6])
FOLLOWING = """
    lead[t-1] -> lead[t]; {gap[t-1] lead[t-1] speed[t-1]} -> gap[t]
    {speed[t-1] accel[t-1] u[t]} -> speed[t]; {gap[t] speed[t] lead[t] u[t]} -> accel[t]
    u[t-1] -> u[t]; u [latent]
"""


@cache
def following(shaken, episodes=20, steps=400):
    """If `shaken`, its noise is that wind."""
    random = np.random.default_rng(0)
    lead, noise, wind = (
        lfilter([size], [1, -memory], random.normal(size=(episodes, steps)))
        for size, memory in ((0.5, 0.98), (0.1, 0.9), (0.1, 0.9))
    )
    gap, speed, rows = np.zeros(episodes), np.zeros(episodes), []
    own = 0.1 * random.normal(size=(steps, episodes))
    for t in range(steps):
        speed = (
            speed + 0.1 * (noise if shaken else wind)[:, t] + 0.02 * random.normal(size=episodes)
        )
        states = np.column_stack([gap, speed, lead[:, t]])
        rows.append(np.column_stack([states, states @ GAIN + noise[:, t] + own[t]]))
        gap, speed = gap + 0.1 * (lead[:, t] - speed), speed + 0.1 * rows[-1][:, -1]
    table, names = np.stack(rows, axis=1), {"state": ["gap", "speed", "lead"], "action": "accel"}
    return cs.Demonstrations.from_arrays(table[..., :3], table[..., 3], **names, exogenous="lead")


def test_a_graphs_exogenous_instruments_are_spread_over_their_memory():
    fit = cs.fit(following(shaken=True), graph=cs.Graph.parse(FOLLOWING))
    assert (fit.verdict, fit.method) == ("identified", "DoubIL")
    np.testing.assert_allclose(fit.policy.gain[0], GAIN, atol=0.03)
    assert np.abs(fit.bc.gain - GAIN).max() > 0.05


@pytest.mark.parametrize("method", [cs.Auto(), cs.DoubIL()])
def test_with_no_graph_an_exogenous_column_serves_where_no_lag_does(method):
    assert cs.fit(following(shaken=True), method).verdict != "identified"  # it looks like a habit
    fit = cs.fit(following(shaken=False), method)
    assert (fit.verdict, "exogenous" in remarks(fit)) == ("identified", True)
    np.testing.assert_allclose(fit.policy.gain[0], GAIN, atol=0.03)
