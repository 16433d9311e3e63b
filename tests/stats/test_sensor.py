import numpy as np
import pytest
from scipy import linalg

from causalseq.stats.arma import Runs
from causalseq.stats.sensor import Sensor
from tests import plant

DYNAMICS = np.array([[0.9, 0.2, 0.1, 0.3], [-0.1, 0.8, 0.5, 0.0]])
SIZES = np.array([0.5, 0.3, 0.4, 0.1, 0.2])
PROCESS = np.array([[0.4, 0], [0.1, 0.2]]) @ np.array([[0.4, 0.1], [0, 0.2]])


def dense(states, actions):
    """The mean and covariance of the true states, by least squares with a flat prior."""
    steps = len(states)
    moves = np.kron(np.eye(steps)[1:], np.eye(2)) - np.kron(np.eye(steps)[:-1], DYNAMICS[:, :2])
    pushes = np.column_stack([actions, np.ones(steps)])[:-1] @ DYNAMICS[:, 2:].T
    sensing = np.diag(np.tile(SIZES[:2] ** -2, steps))
    moving = np.kron(np.eye(steps - 1), linalg.inv(PROCESS))
    covariance = linalg.inv(sensing + moves.T @ moving @ moves)
    mean = covariance @ (sensing @ states.ravel() + moves.T @ moving @ pushes.ravel())
    return mean.reshape(steps, 2), covariance


def test_the_smoothed_states_and_their_error_are_the_dense_posteriors():
    random, lengths = np.random.default_rng(0), [60, 2, 7]
    states, actions = random.normal(size=(69, 2)), random.normal(size=(69, 1))
    runs = Runs(np.repeat(range(3), lengths), np.concatenate(list(map(np.arange, lengths))))
    sensor = Sensor(runs, states, actions, DYNAMICS, SIZES)
    parts = [dense(states[rows], actions[rows]) for rows in np.split(np.arange(69), [60, 62])]
    np.testing.assert_allclose(sensor.smoothed, np.vstack([mean for mean, _ in parts]), atol=1e-7)

    response = np.array([[0.0, 0.0], [1.0, -2.0], [0.5, 0.5]])
    through = [np.pad(response[::-1], ((at, 57 - at), (0, 0))).ravel() for at in range(28, 32)]
    weights = sensor.blur(response)
    found = np.correlate(weights, weights, "full")[len(weights) - 1 :][:4]
    np.testing.assert_allclose(found, through @ parts[0][1] @ through[0], atol=0.01 * found[0])


def test_the_plant_and_the_sensor_are_recovered_in_closed_loop_under_fading_noise():
    states, actions = plant.simulate(weights=(1,), feedback=0.8, process=0.1, sensor=0.15)
    runs = Runs(np.repeat(range(20), 200), np.tile(range(200), 20))
    sensor = Sensor.fitted(runs, states.reshape(-1, 2), actions.reshape(-1, 1))
    np.testing.assert_allclose(sensor.dynamics[:, :3], np.hstack([plant.A, plant.B]), atol=0.02)
    assert sensor.scales == pytest.approx([0.15, 0.15], rel=0.06)
