"""The general losses, given a linear policy, against two-stage least squares by linearmodels."""

import equinox as eqx
import jax
import numpy as np
import pytest
from linearmodels.iv import IV2SLS
from scipy import stats

from causalseq.methods.doubil import two_draw_rounds
from causalseq.methods.networks.critic import Critic
from causalseq.methods.networks.network_checks import _violation, density_check
from causalseq.methods.networks.state_density import StateDensity
from causalseq.methods.residuil import game_rounds
from causalseq.policies.module import Wrapped
from causalseq.stats.least_squares import standardised
from causalseq.training.sample import Sample
from tests.methods.networks.logs import instrumented


@pytest.fixture(scope="module")
def critic():
    sample = Sample(instrumented(lambda z, u: z + 1.5 * u, lambda x: -x, draws=8000), seed=0)
    features, constant = standardised(sample.demos.extras), np.ones((len(sample.rows), 1))
    return Critic(sample, sample.rows, sample.blocks(0), 0 * sample.rows, constant, features)


@pytest.fixture(scope="module")
def exact(critic):
    sample = critic.sample
    solved = IV2SLS(sample.actions, critic.given, sample.states, critic.features).fit()
    cloned = np.polyfit(sample.states[:, 0], sample.actions[:, 0], 1)[0]
    assert abs(solved.params.iloc[1] - cloned) > 0.3
    return solved.params.iloc[1]


@pytest.fixture(scope="module")
def draw(critic):
    sample, z = critic.sample, critic.features
    return StateDensity.fitted(sample, z, z * np.mean(z * sample.states), sample.rows)


def slope_after(descent, *arguments, critic):
    line = Wrapped.of(eqx.nn.Linear(1, 1, key=jax.random.key(0)))
    lines = list(descent(*arguments, critic, line, critic.rows, 45))
    return np.mean([each.module.weight[0, 0] for each in lines[-15:]])


def test_the_iterated_game_converges_to_the_exact_solution(critic, exact):
    # The critic falls silent within a standard error of it, which is 0.02.
    assert slope_after(game_rounds, critic=critic) == pytest.approx(exact, abs=0.015)


def test_the_two_draw_loss_converges_to_the_exact_solution(critic, draw, exact):
    assert slope_after(two_draw_rounds, draw, critic=critic) == pytest.approx(exact, abs=0.015)


def test_one_draw_used_twice_shrinks_the_slope_by_the_first_stages_r_squared(critic, draw, exact):
    drawn = {}

    def repeated(rows):
        key = rows.tobytes()
        return drawn[key] if key in drawn else drawn.setdefault(key, draw(rows))

    explained = np.mean(critic.features * critic.sample.states) ** 2
    assert explained < 0.6
    slope = slope_after(two_draw_rounds, repeated, critic=critic)
    assert slope == pytest.approx(exact * explained, abs=0.015)


def test_the_first_stage_learns_a_spread_that_depends_on_the_instrument():
    sample = Sample(instrumented(lambda z, u: np.exp(z / 3) * u), seed=0)
    z = standardised(sample.demos.extras)
    drawn = StateDensity.fitted(sample, z, np.zeros_like(z), sample.rows)(sample.rows)
    for side in (z < -0.8, z > 0.8):
        assert drawn[side].std() == pytest.approx(sample.states[side].std(), rel=0.15)


@pytest.mark.parametrize("kick", [np.sign, lambda u: np.exp(0.7 * u)], ids=["bimodal", "skewed"])
def test_the_first_stage_learns_a_shape_that_a_normal_misses(kick):
    sample = Sample(instrumented(lambda z, u: z / 3 + kick(u)), seed=0)
    z, rows = standardised(sample.demos.extras), sample.rows
    means = z * np.mean(z * sample.states)
    misses, density = sample.states - means, StateDensity.fitted(sample, z, means, rows)
    assert stats.ks_2samp((density(rows) - means)[:, 0], misses[:, 0]).statistic < 0.04

    def normal(rows):
        return sample.random.normal(means[rows], misses.std())

    critic = Critic(sample, rows, sample.blocks(0), 0 * rows, np.ones_like(z), z)
    outcomes = [density_check(draw, critic).outcome for draw in (density, normal)]
    assert outcomes == ["passed", "failed"]


def test_the_violation_measures_the_conditional_mean_and_not_the_noise(critic):
    noise = 3 * np.random.default_rng(1).normal(size=(len(critic.rows), 400))
    values = critic.violation(noise + 0.05 * critic.features, critic.rows).by_action
    # Counting each block's product with itself would add 9 / 8000, nearly half as much again.
    assert values.mean() == pytest.approx(0.05**2, rel=0.2)


@pytest.mark.parametrize(("error", "outcome"), [(0.0, "passed"), (0.3, "failed")])
def test_a_wrong_slope_violates_the_moments(critic, exact, error, outcome):
    assert _violation(critic, (exact + error) * critic.sample.states).outcome == outcome
