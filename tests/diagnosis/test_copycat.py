import numpy as np
import pytest

import causalseq as cs
from causalseq.diagnosis.copycat import copycat_note, echoes

random = np.random.default_rng(0)
STATES = random.normal(size=(10, 200))
STICKY = np.cumsum(random.random((10, 200)) < 0.02, axis=1) % 2


@pytest.mark.parametrize(
    ("actions", "discrete", "warns"),
    [
        (STATES.cumsum(1), False, True),
        (STATES, False, False),
        (np.ones_like(STATES), False, False),
        (STICKY, True, True),
        (STATES > 0, True, False),
        (STATES > 2, True, False),  # repeated only because one action is rare
    ],
)
def test_it_warns_only_if_the_last_action_predicts_the_next(actions, discrete, warns):
    warning = copycat_note(cs.Demonstrations.from_arrays(STATES, actions, discrete=discrete))
    assert (warning is not None) == warns


def test_a_state_that_shows_the_last_action_is_named():
    states = np.stack([STATES, 3 * np.roll(STICKY, 1, axis=1) + 1], axis=-1)
    demos = cs.Demonstrations.from_arrays(states, STICKY, state=["view", "light"], discrete=True)
    assert echoes(demos) == ("light",)
