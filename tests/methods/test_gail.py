import jax
import numpy as np
import pytest

import causalseq as cs
from causalseq.methods.interaction.actor_critic import ActorCritic
from causalseq.methods.interaction.rollouts import Episodes
from causalseq.training.learners import Dense
from models import bandit, lqg
from tests import plant
from tests.codes import remarks
from tests.methods.contexts.worlds import Bandit, bandit_log, late_rate
from tests.methods.interaction.worlds import Corridor, corridor_log


def test_with_memory_it_finds_the_hidden_context():
    model, demos = bandit.model(arms=3, observation_error=0.1), bandit_log(50, 20, 3, 0.1, 0.1)
    fit = cs.fit(demos, cs.GAIL(rounds=25, episodes=64), graph=model.graph, env=model.env)
    assert late_rate(fit.policy, Bandit(3, 0.1), steps=20) > 0.75  # chance is a third


def test_it_learns_continuous_actions_from_nothing_and_warns_of_lasting_noise(from_nothing):
    env, white, lasting = lqg.model().env, *(plant.log(0, w, steps=40) for w in ([1], [1] * 4))
    fit = cs.fit(white, cs.GAIL(episodes=32), env=env)
    np.testing.assert_allclose(fit.policy.gain, plant.K, rtol=0.25)
    assert not fit.diagnosis.warnings
    warned = cs.fit(lasting, cs.GAIL(1, 32), env=env)
    assert "noise_lasts" in remarks(warned)


def test_an_action_answers_for_its_later_effects():
    """As in balancing, a push pays at once and costs more later, and the critic cannot tell."""
    random, shape = np.random.default_rng(0), (64, 40, 1)
    learner = Dense(((np.zeros((1, 1)), np.zeros(1)),), False, (1, 1), 0)
    actor = ActorCritic.of(learner, np.ones(1), False, random)
    pushes, still, live = random.normal(size=shape), np.zeros(shape), np.ones(shape[:2], bool)
    rewards = pushes[..., 0] - 4 * np.pad(pushes[:, :-4, 0], [(0, 0), (4, 0)])
    episodes = Episodes(still, still, pushes, live, ~live)
    actor = jax.jit(ActorCritic.improved)(actor, episodes, rewards, actor.draws(random, 64), 1.0)
    assert actor.learner.weights[0][1] < 0


def test_it_ends_episodes_as_the_expert_does(from_nothing):
    method = cs.GAIL(rounds=10)
    fit = cs.fit(corridor_log(), method, env=Corridor())
    assert fit.policy.probabilities(np.arange(1, 5)[:, None])[:, 0].min() > 0.9


def test_bad_settings_are_refused():
    with pytest.raises(cs.InputError, match="rounds must be a whole number"):
        cs.GAIL(rounds=0)
    with pytest.raises(cs.InputError, match="Tabular"):
        cs.fit(corridor_log(), cs.GAIL(), policy="mlp", env=Corridor())
