"""The parts of a network's fit, each against what it must give in closed form."""

from types import SimpleNamespace

import numpy as np
import pytest

import causalseq as cs
from causalseq.methods.networks.finite_noise import FiniteNoise
from causalseq.methods.networks.first_stage import FirstStage
from causalseq.methods.networks.half_samples import squared_errors
from causalseq.stats.route import Route, present_state, terms
from causalseq.training.sample import Sample
from tests.methods.networks.logs import expert, pendulum


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_a_cross_fitted_first_stage_has_not_learned_the_noise():
    random = np.random.default_rng(0)
    extra = {f"z{index}": random.normal(size=(600, 1, 1)) for index in range(100)}
    demos = cs.Demonstrations.from_arrays(*random.normal(size=(2, 600, 1, 1)), extra=extra)
    sample, route = Sample(demos, 0), Route(present_state(demos), terms(extra, [0]))
    clone = SimpleNamespace(sample=sample, start=SimpleNamespace(on=np.tanh), basis=None)
    stage = FirstStage.of(clone, route)
    # On its own rows, a regression on 100 irrelevant columns has a correlation of 0.41.
    assert abs(correlation(stage.states, sample.states)) < 0.15
    assert abs(correlation(stage.expected(sample.states), sample.states)) < 0.15


def test_noise_filtered_against_its_future_is_white_and_owes_nothing_to_older_shocks():
    sample = Sample(pendulum(), 0)
    outputs, noise = sample.action_units.standard(expert(pendulum().states)), FiniteNoise(sample, 1)
    residuals = sample.actions - outputs
    filtered = noise.forward_filtered(outputs, residuals, sample.rows)
    older = noise.older_shocks(outputs)
    assert abs(correlation(filtered, sample.earlier(filtered, 1))) < 0.05
    assert abs(correlation(filtered, older)) < 0.05
    # u[t-2] is half of the variance of the last step's noise, u[t-1] + u[t-2].
    assert correlation(older, sample.earlier(residuals, 1)) == pytest.approx(0.5**0.5, abs=0.05)


def test_refits_to_halves_give_the_variance_of_least_squares():
    random, estimates, powers = np.random.default_rng(0), [], 10

    def fitted(sample):
        design = np.polynomial.legendre.legvander(sample.states[:, 0] / 3**0.5, powers + 1)

        def on(rows):
            return design @ np.linalg.lstsq(design[rows], sample.actions[rows])[0]

        return SimpleNamespace(
            layer=SimpleNamespace(sample=sample, mean_square=lambda moves: np.zeros((1, 1))),
            moves=None,
            rows=sample.rows,
            outputs=on(sample.rows),
            refit=lambda rows: SimpleNamespace(on=lambda _: on(sample.split(rows)[0])),
        )

    for seed in range(40):
        log = random.uniform(-1, 1, (20, 100, 1)), random.normal(size=(20, 100, 1))
        estimates.append(squared_errors(fitted(Sample(cs.Demonstrations.from_arrays(*log), seed))))
    assert np.mean(estimates, axis=0)[1, 0] == pytest.approx(powers / 2000, rel=0.2)
