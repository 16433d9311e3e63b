import functools
from dataclasses import replace

import jax
import numpy as np
import pytest

import causalseq as cs
from causalseq.methods.interaction.session import Session
from models import bandit, lqg
from tests.methods.interaction.worlds import Corridor, corridor_log


@pytest.fixture
def from_nothing(monkeypatch):
    """Training starts from zero weights, where a clone would leave it nothing to learn."""
    cloned = Session.learners

    def blank(session):
        zeroed = functools.partial(jax.tree.map, np.zeros_like)
        return [replace(each, weights=zeroed(each.weights)) for each in cloned(session)]

    monkeypatch.setattr(Session, "learners", blank)


def test_with_memory_it_finds_the_hidden_context():
    model = bandit.model(arms=3, observation_error=0.1)
    method = cs.GAIL(rounds=40, episodes=64)
    fit = cs.fit(model.demonstrate(50, 20), method, graph=model.graph, env=model.env)
    assert cs.evaluate(fit.policy, model.env, 1000, 20).mean() / 20 > 0.7  # chance is a third


def test_it_learns_continuous_actions_from_nothing_and_warns_of_lasting_noise(from_nothing):
    white, lasting = lqg.model(order=0), lqg.model(order=3)
    method = cs.GAIL(episodes=32)
    fit = cs.fit(white.demonstrate(50, 40), method, env=white.env)
    costs = [cs.evaluate(actor, white.env, 100, 40).mean() for actor in (fit.policy, white.expert)]
    assert costs[0] == pytest.approx(costs[1], rel=0.1)
    assert not fit.diagnosis.warnings
    warned = cs.fit(lasting.demonstrate(50, 40), cs.GAIL(1, 32), env=white.env)
    assert "HybridIV" in " ".join(warned.diagnosis.warnings)


def test_it_ends_episodes_as_the_expert_does(from_nothing):
    method = cs.GAIL(rounds=10)
    fit = cs.fit(corridor_log(), method, env=Corridor())
    assert fit.policy.probabilities(np.arange(1, 5)[:, None])[:, 0].min() > 0.9


def test_bad_settings_are_refused():
    with pytest.raises(cs.InputError, match="rounds must be a whole number"):
        cs.GAIL(rounds=0)
    with pytest.raises(cs.InputError, match="Tabular"):
        cs.fit(corridor_log(), cs.GAIL(), policy="mlp", env=Corridor())
