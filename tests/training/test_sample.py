import numpy as np
import pytest

import causalseq as cs
from causalseq.training.sample import Sample


def sample_of(episodes, steps):
    values = np.random.default_rng(0).normal(size=(episodes, steps, 1))
    return Sample(cs.Demonstrations.from_arrays(values, values), seed=0)


@pytest.mark.parametrize(("episodes", "steps"), [(10, 300), (50, 200), (2000, 1), (700, 3)])
def test_a_fifth_of_the_episodes_are_held_out_whole(episodes, steps):
    sample = sample_of(episodes, steps)
    training, held = (set(sample.demos.episode[rows]) for rows in sample.split(sample.rows))
    assert not training & held
    assert len(held) == pytest.approx(episodes / 5, rel=0.05)
    assert len(training) + len(held) == episodes


def test_one_long_episode_holds_out_blocks_with_a_gap_around_them():
    sample = sample_of(1, 4000)
    training, held = sample.split(sample.rows)
    assert len(held) == 800
    assert np.abs(training[:, None] - held).min() == 11


def test_too_short_a_log_is_refused():
    with pytest.raises(cs.InputError, match=r"at least 50 complete steps.*has 40.*Linear"):
        sample_of(2, 20)
