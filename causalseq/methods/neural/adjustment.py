"""Adjustment for a network: `action = π(state) + g(given) + noise`, with both parts learned."""

from __future__ import annotations

from causalseq.inference.moments import unexplained
from causalseq.inference.routes import Route
from causalseq.methods.neural.critic import given_features
from causalseq.methods.neural.learner import Learner, Solution


def adjust(learner: Learner, route: Route) -> Solution:
    sample = learner.sample
    _, rows = sample.lagged(route.given)
    given = given_features(sample, route.given, learner.basis, rows)[:, 1:]
    trained, refit = learner.controlled(sample.spread_out(given, rows), rows, "Adjusting")
    network, _ = trained.finished(rows)
    return learner.regressed(network, rows, lambda _, columns: unexplained(columns, given), refit)
