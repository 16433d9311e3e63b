import gymnasium
import numpy as np
import pytest

import causalseq as cs


def noise_of(episodes=40, **options):
    recorder = cs.Recorder(gymnasium.make("Pendulum-v1"), **options)
    demos = recorder.demonstrate(lambda observation: observation[:1], episodes, steps=100)
    return (demos.actions - demos.states[:, :1])[demos.usable].reshape(episodes, 100)


@pytest.mark.parametrize(
    ("options", "covariances"),
    [
        ({"order": 1}, [2, 1, 0]),
        ({"order": [1, 0, 0.5]}, [1.25, 0, 0.5]),
        ({"order": 0, "autoregression": 0.5}, [4 / 3, 2 / 3, 1 / 3]),
    ],
)
def test_the_noise_has_the_stated_autocovariance(options, covariances):
    noise = noise_of(noise=2.0, **options) / 2
    measured = [np.mean(noise[:, lag:] * noise[:, : 100 - lag]) for lag in range(3)]
    np.testing.assert_allclose(measured, covariances, atol=0.15)


def test_a_recording_repeats_and_may_be_clipped():
    np.testing.assert_array_equal(noise_of(2, noise=5.0), noise_of(2, noise=5.0))
    assert np.abs(noise_of(2, noise=5.0, log_clipped=True)).max() <= 3


def test_a_discrete_shock_replaces_the_action_for_its_whole_length():
    recorder = cs.Recorder(gymnasium.make("MountainCar-v0"), noise=0.1, order=2)
    demos = recorder.demonstrate(lambda observation: 1, episodes=30, steps=100)
    assert demos.action_labels == (0, 1, 2)
    assert np.mean(demos.actions[demos.usable] != 1) == pytest.approx(
        (1 - 0.9**3) * 2 / 3, abs=0.04
    )


@pytest.mark.parametrize(
    "options", [{"noise": -1}, {"noise": [1, 1]}, {"order": -1}, {"autoregression": 1}]
)
def test_bad_noise_is_refused(options):
    with pytest.raises(cs.InputError, match=next(iter(options))):
        cs.Recorder(gymnasium.make("Pendulum-v1"), **options)
