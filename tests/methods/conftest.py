import functools
from dataclasses import replace

import jax
import numpy as np
import pytest

from causalseq.methods.interaction.session import Session


@pytest.fixture
def from_nothing(monkeypatch):
    """Training starts from zero weights, where a clone would leave it nothing to learn."""
    cloned = Session.learners

    def blank(session):
        zeroed = functools.partial(jax.tree.map, np.zeros_like)
        return [replace(each, weights=zeroed(each.weights)) for each in cloned(session)]

    monkeypatch.setattr(Session, "learners", blank)
